"""An unreadable document keeps its last good text. This decides which missing ones are only unreadable.

Damage that names no document can hide only those that left its file when it appeared, or earlier.
Otherwise one bad line would stop all deletions from its file. So each scan, published or not, hands on
a history: in which scan each piece of damage appeared, and in which each kept document went missing.
"""

from collections import Counter
from collections.abc import Callable, Collection
from pathlib import PurePosixPath

import pyarrow as pa
import pyarrow.compute as pc

from psirag_ops.read.fields import common_readers
from psirag_ops.tables import DOCUMENTS

HISTORY = pa.schema(
    [
        ("source", pa.string()),
        ("mark", pa.string()),  # of a piece of damage, or null
        ("id", pa.string()),  # of a kept document, or null
        ("since", pa.int64()),  # grows from scan to scan
    ]
)
_MAX_IDS_SHOWN = 5


def carry_over(
    gone: pa.Table,
    damaged: pa.Table,
    unread: Collection[str],
    history: pa.Table,
    path_readers: Callable[[str], list[str] | None],
) -> tuple[pa.Table, pa.Table]:
    """The DOCUMENTS in `gone` that may only be unreadable, with their readers as of now; and the new HISTORY.

    `damaged` has the damaged parts of files, as `place_rows` gives them. `unread` has the files and folders
    whose bytes could not be had.
    """
    if not len(damaged) and not unread:
        return DOCUMENTS.empty_table(), HISTORY.empty_table()

    def is_unread(source: str) -> bool:
        return source in unread or any(str(folder) in unread for folder in PurePosixPath(source).parents)

    now = (pc.max(history["since"]).as_py() or 0) + 1
    earlier = history.to_pylist()
    appeared = {(row["source"], row["mark"]): row["since"] for row in earlier if row["mark"]}
    went_missing = {row["id"]: row["since"] for row in earlier if row["id"]}
    # A file that could not be opened may well have its old damage still.
    entries = [row for row in earlier if row["mark"] and is_unread(row["source"])]
    newest_damage: dict[str, int] = {}
    named: dict[str, list[list[str] | None]] = {}
    copies: Counter[tuple[str, str]] = Counter()
    for row in damaged.select(["source", "content", "id", "readers", "own"]).to_pylist():
        named.setdefault(row["id"], []).append(row["readers"] if row["own"] else None)
        if row["content"]:
            copies[source := row["source"], row["content"]] += 1
            mark = f"{row['content']}-{copies[source, row['content']]}"
            since = appeared.get((source, mark), now)
            entries.append({"source": source, "mark": mark, "since": since})
            newest_damage[source] = max(since, newest_damage.get(source, 0))

    kept = []
    for document in gone.to_pylist():
        name, source = document["id"], document["source"]
        since = went_missing.get(name, now)
        if name in named or newest_damage.get(source, 0) >= since or is_unread(source):
            entries.append({"source": source, "id": name, "since": since})
            if (said := common_readers(named.get(name, ()))) is not None:
                document |= {"readers": said, "own": True}
            elif not document["own"]:
                document["readers"] = path_readers(source)
            kept.append(document)
    return pa.Table.from_pylist(kept, DOCUMENTS), pa.Table.from_pylist(entries, HISTORY)


def report_kept(kept: pa.Table) -> dict[str, str]:
    """A note for each file that has kept documents."""
    notes = {}
    for row in kept.group_by("source", use_threads=False).aggregate([("id", "list")]).to_pylist():
        ids = row["id_list"]
        more = f" and {len(ids) - _MAX_IDS_SHOWN:,} more" if len(ids) > _MAX_IDS_SHOWN else ""
        shown = ", ".join(map(repr, ids[:_MAX_IDS_SHOWN]))
        notes[row["source"]] = f"the last good text of {shown}{more} stays in the index"
    return notes
