"""Going back to the previous version, with today's readers."""

import uuid
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.compute as pc

from psirag_ops.arrays import list_column, list_rows
from psirag_ops.errors import PsiragError
from psirag_ops.folder import Folder
from psirag_ops.keys import digest
from psirag_ops.pipeline.access import audiences
from psirag_ops.pipeline.gates import rolled_back
from psirag_ops.pipeline.upkeep import maintaining
from psirag_ops.settings.load import Settings
from psirag_ops.store.connect import work_folder
from psirag_ops.store.manifest import Changes, Manifest, Record, Status, Usage
from psirag_ops.store.nodes import NODES, OCCURRENCE, Nodes
from psirag_ops.store.stores import Stores
from psirag_ops.work.cache import lookup


class RolledBack(Record):
    version: int
    """Now live: `restored` itself, or a new version with its contents if readers have changed since."""
    restored: int
    replaced: int


def roll_back(settings: Settings) -> RolledBack:
    work = work_folder(settings)
    with maintaining(settings, "rollback") as (stores, status):
        live = status.manifest
        target = next((each for each in status.versions if each.version == live.previous), None)
        if target is None:
            raise PsiragError(f"no version before {live.version} is kept, so there is none to roll back to")
        documents = (work / "runs" / target.run).read_table("documents.parquet")
        readers = lookup(_latest_readers(work, status), "id", documents["id"])["readers"]
        restored = target
        if not (readers.equals(documents["readers"]) and stores.hold(target)):
            documents = documents.set_column(documents.schema.get_field_index("readers"), "readers", readers)
            restored = _restage(work, stores, target, documents)
        rolled_back(work).write(live.fingerprint, b"")
        stores.switch(restored.version, expected=live.version, refreshed=status.refreshed)
        rolled_back(work).remove(target.fingerprint)
        return RolledBack(version=restored.version, restored=target.version, replaced=live.version)


def _latest_readers(work: Folder, status: Status) -> pa.Table:
    """Newest first, so that a deleted document keeps its last readers."""
    runs = [work / "runs" / manifest.run for manifest in reversed(status.versions)]
    return pa.concat_tables([run.read_table("documents.parquet", ["id", "readers"]) for run in runs])


def _restage(work: Folder, stores: Stores, target: Manifest, documents: pa.Table) -> Manifest:
    """Stage `target`'s contents as a new version, with the readers of `documents`."""
    manifest = target.model_copy(
        update={
            "version": stores.next_version(),
            "run": f"rollback-{uuid.uuid4().hex[:8]}",
            "created": datetime.now(UTC),
            "fingerprint": digest(target.fingerprint, "restaged"),
            "changes": Changes(),
            "usage": Usage(fallbacks=target.usage.fallbacks),
            "mirrored": stores.servers is not None,
        }
    )
    old, new = work / "runs" / target.run, work / "runs" / manifest.run
    for name in old.names():
        if old.fs.isfile(old.child(name)):
            new.write(name, old.read(name))
    new.write_table("documents.parquet", documents)

    nodes = stores.folder.load(target.version)
    places, rows = list_rows(nodes.table["occurrences"])
    fields = {name: pc.struct_field(places, name).combine_chunks() for name in OCCURRENCE.names}
    fields["readers"] = lookup(documents, "id", fields["document_id"])["readers"].combine_chunks()
    occurrences = pa.StructArray.from_arrays(list(fields.values()), type=OCCURRENCE)
    table = _replace(nodes.table, "occurrences", list_column(occurrences, rows, len(nodes.table)))
    stores.stage(
        manifest, Nodes(_replace(table, "audiences", audiences(table)), nodes.vectors, nodes.centroids)
    )
    if set(stores.counts(manifest.version).values()) != {len(table)}:
        raise PsiragError("the stores did not take every node of the restored version; run rollback again")
    return manifest


def _replace(table: pa.Table, name: str, column: pa.Array) -> pa.Table:
    return table.set_column(NODES.get_field_index(name), NODES.field(name), column)
