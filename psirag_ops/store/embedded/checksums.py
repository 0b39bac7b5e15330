"""The size and checksum of each file of a version. Format 1 has none."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import xxhash
from pydantic import ValidationError

from psirag_ops.errors import DamagedError
from psirag_ops.folder import Folder
from psirag_ops.store.embedded.table import MappedTable, checksum
from psirag_ops.store.manifest import Frozen, Manifest

NAME = "checksums.json"


class FileSum(Frozen):
    size: int
    whole: str
    batches: tuple[str, ...] = ()
    """Of an Arrow file."""

    @classmethod
    def of(cls, path: Path) -> "FileSum":
        batches = MappedTable(path).batches if path.suffix == ".arrow" else []
        return cls(size=path.stat().st_size, whole=file_checksum(path), batches=tuple(map(checksum, batches)))


class Checksums(Frozen):
    files: dict[str, FileSum]

    @classmethod
    def read(cls, folder: Folder, manifest: Manifest) -> "Checksums":
        try:
            return cls.model_validate_json(folder.read(NAME)) if manifest.format > 1 else cls(files={})
        except (FileNotFoundError, ValidationError):
            raise DamagedError(f"{folder}/{NAME}") from None

    def damaged(self, path: Path, most: float = float("inf")) -> Iterator[str]:
        """The names of the bad files in `path`. Of one over `most` bytes, only the size is compared."""
        for name, sums in self.files.items():
            whole = (path / name).is_file() and (path / name).stat().st_size == sums.size
            if not whole or (sums.size <= most and file_checksum(path / name) != sums.whole):
                yield name


def file_checksum(path: Path) -> str:
    hasher: Any = xxhash.xxh3_64
    with path.open("rb") as file:
        return str(hashlib.file_digest(file, hasher).hexdigest())
