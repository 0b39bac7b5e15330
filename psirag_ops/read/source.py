"""What every kind of source is read with, and what it gives."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from psirag_ops.engine.protocol import Engine
from psirag_ops.errors import InputError
from psirag_ops.folder import Folder
from psirag_ops.progress import Progress
from psirag_ops.read.listing import Problem
from psirag_ops.read.resolve import distinct, place_rows, where
from psirag_ops.settings.read import ReadSettings
from psirag_ops.tables import DOCUMENTS
from psirag_ops.work.cache import Cache

FILES = pa.schema([("source", pa.string()), ("key", pa.string())])
"""Each file's key in the records cache."""


@dataclass(frozen=True)
class Contents:
    """All that a source holds. Its paths and ids start with the source's prefix."""

    documents: pa.Table
    """DOCUMENTS, and the `key` of the file that holds each."""
    damaged: pa.Table
    """The parts that could not be read, as `place_rows` gives them."""
    problems: list[Problem]
    files: pa.Table = field(default_factory=FILES.empty_table)
    targets: dict[str, str] = field(default_factory=dict)
    """For each link, the path that it leads to."""
    hashes: dict[str, str] = field(default_factory=dict)
    """The SHA-256 of each object, by `File.version`."""

    def refuse_names(self, names: Collection[str]) -> None:
        """No path or id of the corpus's `source` may look like one of a named source."""
        for name in names:
            if any(pc.any(pc.starts_with(self.documents[c], f"{name}/")).as_py() for c in ("source", "id")):
                raise InputError(
                    f"SOURCE has paths or ids that start with {name}/, as those of [sources.{name}] do; "
                    "give that source another name"
                )


@dataclass(frozen=True)
class Source:
    name: str
    """Empty for the corpus's `source`."""
    settings: ReadSettings
    work: Folder
    records: Cache
    texts: Cache
    engine: Engine
    progress: Progress

    @property
    def prefix(self) -> str:
        return f"{self.name}/" if self.name else ""

    @property
    def label(self) -> str:
        return f"the source {self.name}" if self.name else "SOURCE"

    def contents(
        self, files: pa.Table, parsed: pa.Table, readers: Callable[[str], list[str] | None]
    ) -> Contents:
        """From FILES with paths below the source, and their PARSED rows. `readers` takes prefixed paths."""
        paths = self._prefixed(files, ["source"])
        groups = pa.array(map(readers, paths["source"].to_pylist()), DOCUMENTS.field("readers").type)
        rows = place_rows(
            files.append_column("readers", groups), parsed, ids_per_file=self.settings.ids_per_file
        )
        rows = self._prefixed(rows, ["source", "id"])
        documents, repeats = distinct(rows.filter(pc.is_null(rows["reason"])))
        left_out = rows.filter(pc.is_valid(rows["reason"])).select(["source", "place", "reason"]).to_pylist()
        problems = [Problem(*line) for line in repeats]
        problems += [Problem(where(row["source"], row["place"]), row["reason"]) for row in left_out]
        documents = documents.select([*DOCUMENTS.names, "key"])
        return Contents(documents, rows.filter(rows["unreadable"]), problems, paths)

    def _prefixed(self, table: pa.Table, columns: Sequence[str]) -> pa.Table:
        for name in columns if self.name else ():
            joined = pc.binary_join_element_wise(self.prefix, table[name], "")
            table = table.set_column(table.column_names.index(name), name, joined)
        return table


def named_source(path: str, names: Collection[str]) -> str:
    """Which of `names` a document's path belongs to; empty if it is the corpus's `source`."""
    first, slash, _ = path.partition("/")
    return first if slash and first in names else ""
