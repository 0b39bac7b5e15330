"""What a work folder remembers of its corpus: which one it is, which store holds it, and its last version."""

from contextlib import suppress

from pydantic import Field

from psirag_ops.cas import CasValue
from psirag_ops.errors import DamagedError
from psirag_ops.folder import Folder
from psirag_ops.store.manifest import Definition, Frozen, Manifest


class Home(Frozen):
    corpus: str = ""
    servers: dict[str, str] = Field(default_factory=dict)
    """The settings `postgres`, `opensearch` and `name`, less passwords. Empty if the folder is the store."""
    last: Manifest | None = None
    """The version last made live. The store has it too, unless the store was lost."""
    attempted: Definition | None = None
    """Of the last run, while none has published."""

    @classmethod
    def read(cls, work: Folder) -> "Home":
        with suppress(DamagedError, ValueError):
            return cls.model_validate_json(CasValue(work / "home").read()[1] or "")
        return cls()

    def write(self, work: Folder) -> None:
        """Only the lease's holder may."""
        if self != self.read(work):
            value = CasValue(work / "home")
            value.swap(value.latest(), self.model_dump_json().encode())
