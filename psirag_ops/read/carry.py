"""An unreadable document keeps its last good text. This decides which missing ones are only unreadable.

Damage that names no document may hide any that its file has lost. But damage that the live version
already had hides only what it hid then, or one bad line would stop all deletions from its file.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

import pyarrow as pa
import pyarrow.compute as pc

from psirag_ops.folder import Folder
from psirag_ops.read.fields import common_readers
from psirag_ops.tables import DOCUMENTS

_CARRIED = "carried.parquet"  # the documents that were kept or have readers
_DAMAGE = "damage.parquet"
_FLAGS = pa.schema([*map(DOCUMENTS.field, ("id", "readers")), ("own", pa.bool_()), ("kept", pa.bool_())])
_MAX_IDS_SHOWN = 5


@dataclass(frozen=True)
class Losses:
    """What could not be read in this run."""

    rows: pa.Table
    """Damaged parts of files, as `place_rows` gives them."""
    paths: Sequence[str]
    """Files and folders whose bytes could not be had."""

    def marks(self) -> Counter[tuple[str, str]]:
        return _marks(self.rows.filter(pc.is_valid(self.rows["content"])))


def carry_over(
    previous: Folder, present: pa.Table, losses: Losses, path_readers: Callable[[str], list[str] | None]
) -> pa.Table:
    """The live version's documents that `losses` may hide, with `own` and their readers as of now."""
    before = previous.read_table("documents.parquet")
    gone = before.filter(pc.invert(pc.is_in(before["id"], present["id"].combine_chunks())))
    flags = previous.read_table(_CARRIED)
    flags = flags.filter(pc.is_in(flags["id"], gone["id"].combine_chunks()))
    own, kept_before = (set(flags.filter(flags[name])["id"].to_pylist()) for name in ("own", "kept"))
    readers_then = dict(zip(flags["id"].to_pylist(), flags["readers"].to_pylist(), strict=True))
    marks, paths = losses.marks(), set(losses.paths)
    damaged = {source for source, _ in marks}
    newly_damaged = {source for source, _ in marks - _marks(previous.read_table(_DAMAGE))}
    named: dict[str, list[list[str] | None]] = {}
    for row in losses.rows.select(["id", "readers", "own"]).to_pylist():
        named.setdefault(row["id"], []).append(row["readers"] if row["own"] else None)
    kept = []
    for document in gone.to_pylist():
        name, source = document["id"], document["source"]
        if not (
            name in named
            or source in (damaged if name in kept_before else newly_damaged)
            or (paths and not paths.isdisjoint([source, *map(str, PurePosixPath(source).parents)]))
        ):
            continue
        if (said := common_readers(named.get(name, ()))) is not None:
            kept.append(document | {"readers": said, "own": True})
        elif name in own:
            kept.append(document | {"own": True})
        elif document["readers"] != readers_then.get(name):
            # A rollback put newer readers here, and they may have been the record's own.
            readers = common_readers([document["readers"], path_readers(source)])
            kept.append(document | {"readers": readers, "own": True})
        else:
            kept.append(document | {"readers": path_readers(source), "own": False})
    return pa.Table.from_pylist(kept, DOCUMENTS)


def remember(folder: Folder, present: pa.Table, kept: pa.Table, losses: Losses) -> None:
    """What `carry_over` needs in the next run."""
    parts = [(present.filter(pc.is_valid(present["readers"])), False), (kept, True)]
    flags = [
        pa.table([part["id"], part["readers"], part["own"], pa.repeat(was_kept, len(part))], schema=_FLAGS)
        for part, was_kept in parts
    ]
    folder.write_table(_CARRIED, pa.concat_tables(flags))
    folder.write_table(_DAMAGE, losses.rows.select(["source", "content"]))


def report_kept(kept: pa.Table) -> list[tuple[str, str]]:
    report = []
    for row in kept.group_by("source", use_threads=False).aggregate([("id", "list")]).to_pylist():
        ids = row["id_list"]
        more = f" and {len(ids) - _MAX_IDS_SHOWN:,} more" if len(ids) > _MAX_IDS_SHOWN else ""
        shown = ", ".join(map(repr, ids[:_MAX_IDS_SHOWN]))
        report.append((row["source"], f"the last good text of {shown}{more} stays in the index"))
    return report


def _marks(rows: pa.Table) -> Counter[tuple[str, str]]:
    return Counter(zip(rows["source"].to_pylist(), rows["content"].to_pylist(), strict=True))
