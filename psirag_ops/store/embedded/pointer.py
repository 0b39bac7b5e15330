"""The one value that says which version of a folder is live, and which are kept."""

from dataclasses import dataclass

import orjson

from psirag_ops.cas import CasValue
from psirag_ops.errors import DamagedError
from psirag_ops.folder import Folder
from psirag_ops.store.manifest import Manifest, Status


@dataclass(frozen=True)
class Pointer:
    index: Folder

    @property
    def value(self) -> CasValue:
        return CasValue(self.index / "live")

    def version(self, number: int | str) -> Folder:
        return self.index / "versions" / str(number)

    def parse(self, stored: bytes) -> Status:
        try:
            fields = orjson.loads(stored)
            versions = [Manifest.parse(orjson.dumps(manifest)) for manifest in fields["versions"]]
            return Status.model_validate(fields | {"versions": versions})
        except (ValueError, KeyError):
            raise DamagedError(str(self.value.folder)) from None
