"""The one value that says which version of a folder is live, and which are kept."""

from dataclasses import dataclass

import orjson

from psirag_ops.folder import Folder
from psirag_ops.register import Register
from psirag_ops.store.manifest import Manifest, Status


@dataclass(frozen=True)
class Pointer:
    index: Folder

    @property
    def register(self) -> Register:
        return Register(self.index / "live")

    @property
    def versions(self) -> Folder:
        return self.index / "versions"

    def read(self) -> tuple[int, Status | None]:
        turn, stored = self.register.read()
        return turn, parse_status(stored) if stored else None


def parse_status(stored: bytes) -> Status:
    fields = orjson.loads(stored)
    versions = [Manifest.parse(orjson.dumps(manifest)) for manifest in fields["versions"]]
    return Status.model_validate(fields | {"versions": versions})
