"""A folder on any fsspec file system, whose files appear whole or not at all."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.implementations.local import LocalFileSystem

from psirag_ops.errors import DamagedError, InputError

PARTIAL = ".partial"


@dataclass(frozen=True)
class Folder:
    fs: fsspec.AbstractFileSystem
    path: str

    @classmethod
    def at(cls, location: str | os.PathLike[str]) -> "Folder":
        location = os.fspath(location)
        if "://" not in location:  # fsspec would read "::" in a plain path as a chain of URLs
            return cls(LocalFileSystem(), Path(location).expanduser().absolute().as_posix())
        try:
            # Other machines write here too, so a remembered listing would be wrong.
            fs, path = fsspec.url_to_fs(location, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise InputError(f"cannot open {location.partition('://')[0]}:// locations: {error}") from None
        return cls(fs, path.rstrip("/"))

    @property
    def local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    def __truediv__(self, name: str) -> "Folder":
        return Folder(self.fs, self.child(name))

    def __str__(self) -> str:
        return self.path if self.local else str(self.fs.unstrip_protocol(self.path))

    def child(self, name: str) -> str:
        return f"{self.path}/{name}"

    def names(self) -> list[str]:
        """What is directly inside, sorted; nothing if the folder does not exist."""
        try:
            paths = os.listdir(self.path) if self.local else self.fs.ls(self.path, detail=False)  # noqa: PTH208
        except (FileNotFoundError, NotADirectoryError):
            return []
        if self.local:
            return sorted(paths)
        return sorted(path.rstrip("/").rpartition("/")[2] for path in paths if path.rstrip("/") != self.path)

    def exists(self, name: str) -> bool:
        return bool(self.fs.exists(self.child(name)))

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self.fs.rm_file(self.child(name))

    def clear(self) -> None:
        """Remove the folder and everything in it."""
        if self.local:  # fsspec's `rm` would read brackets in the path as a pattern
            with suppress(FileNotFoundError):
                shutil.rmtree(self.path)
        else:
            for path in self.fs.find(self.path):
                self.fs.rm_file(path)

    def read(self, name: str) -> bytes:
        return bytes(self.fs.cat_file(self.child(name)))

    def write(self, name: str, data: bytes | str) -> None:
        with self.writing(name) as file:
            file.write(data.encode() if isinstance(data, str) else data)

    def create(self, name: str, data: bytes) -> None:
        """Write a file only if it is not there; of two who race, one gets `FileExistsError`.

        On a local disk, others may see it empty for a moment.
        """
        if not self.local:
            try:
                self.fs.pipe_file(self.child(name), data, mode="create")
            except OSError:  # each S3 server words a lost race in its own way
                if self.exists(name):
                    raise FileExistsError(name) from None
                raise
            return
        Path(self.path).mkdir(parents=True, exist_ok=True)
        with (path := Path(self.child(name))).open("xb") as file:
            try:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            except OSError:
                path.unlink()
                raise

    @contextmanager
    def writing(self, name: str) -> Iterator[IO[bytes]]:
        """A file that takes its name only once it is whole and on disk."""
        if not self.local:
            with tempfile.NamedTemporaryFile(prefix="psirag-") as spool:
                yield spool
                spool.flush()
                self.fs.put_file(spool.name, self.child(name))
            return
        aside = Path(self.child(f"{uuid.uuid4().hex}{PARTIAL}"))
        aside.parent.mkdir(parents=True, exist_ok=True)
        try:
            with aside.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            aside.replace(self.child(name))
        finally:
            aside.unlink(missing_ok=True)

    @contextmanager
    def parquet(self, name: str) -> Iterator[pq.ParquetFile]:
        opener: Any = pa.OSFile if self.local else self.fs.open
        try:
            with opener(self.child(name)) as file:
                yield pq.ParquetFile(file, page_checksum_verification=True)
        except (OSError, pa.ArrowException, UnicodeError) as error:
            # Arrow reports bad bytes as a bare OSError, and a failure of the storage with its own class.
            outage = isinstance(error, OSError) and (error.errno or type(error) is not OSError)
            if isinstance(error, MemoryError) or (outage and not isinstance(error, FileNotFoundError)):
                raise
            raise DamagedError(f"{self}/{name}") from error

    def read_table(self, name: str, columns: Sequence[str] | None = None) -> pa.Table:
        with self.parquet(name) as file:
            return file.read(columns)

    def read_optional_table(self, name: str, columns: Sequence[str] | None = None) -> pa.Table | None:
        """None if it is missing or damaged: for a table that only saves work."""
        with suppress(DamagedError):
            return self.read_table(name, columns)
        return None

    def is_sound(self, name: str) -> bool:
        """Whether every page of a Parquet file can be read. It holds little of the file at a time."""
        with suppress(DamagedError), self.parquet(name) as file:
            return sum(map(len, file.iter_batches())) == int(file.metadata.num_rows)
        return False

    def write_table(self, name: str, table: pa.Table, **options: Any) -> None:
        """With a checksum on each page, which every read verifies. `options` are Parquet's."""
        with self.writing(name) as file:
            pq.write_table(table, file, write_page_checksum=True, **options)
