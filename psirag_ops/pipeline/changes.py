"""How a run's corpus and settings differ from the live version's."""

import hashlib

import pyarrow as pa
import pyarrow.compute as pc

from psirag_ops.arrays import count_in
from psirag_ops.keys import digest
from psirag_ops.pipeline.abstracts import writer_identity
from psirag_ops.pipeline.run import Run
from psirag_ops.store.manifest import FORMAT, Changes, Record
from psirag_ops.tables import DOCUMENTS


class Difference(Record):
    fingerprint: str
    documents: int
    changes: Changes
    lost: int
    """Deleted documents whose text is not in the source under another id either."""


def recipe(run: Run) -> str:
    """A digest of every setting that shapes the index."""
    settings = run.settings
    return digest(
        str(FORMAT),
        run.encoder.model_dump_json(),
        run.chunks.folder.name,
        run.words.folder.name,
        settings.model_dump_json(include={"builder", "partition_by", "tree"}),
        writer_identity(settings.llm),
    )


def compare(run: Run) -> Difference:
    now = run.folder.read_table("documents.parquet")
    before = run.previous.read_table("documents.parquet") if run.previous else DOCUMENTS.empty_table()
    rows = _rows(now)
    whole = hashlib.sha256()
    for part in rows.chunks:
        whole.update("".join(part.to_pylist()).encode())
    deleted = before.filter(pc.invert(pc.is_in(before["id"], now["id"])))
    kept = len(before) - len(deleted)
    return Difference(
        fingerprint=digest(recipe(run), whole.hexdigest()),
        documents=len(now),
        changes=Changes(
            added=len(now) - kept, changed=kept - count_in(rows, _rows(before)), deleted=len(deleted)
        ),
        lost=len(deleted) - count_in(deleted["content"], now["content"]),
    )


def _rows(documents: pa.Table) -> pa.ChunkedArray:
    """One string for each document, which changes if anything about it does."""
    readers = pc.binary_join_element_wise("[", pc.binary_join(documents["readers"], "\x1f"), "")
    fields = [documents[name] for name in ("id", "source", "content", "metadata")]
    parts = [field.cast(pa.large_string()) for field in (*fields, pc.fill_null(readers, "public"))]
    return pc.binary_join_element_wise(
        *parts, pa.scalar("", pa.large_string()), pa.scalar("\0", pa.large_string())
    )
