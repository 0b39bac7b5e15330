"""Removing what no kept version needs."""

import json
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from psirag_ops.errors import InputError
from psirag_ops.folder import Folder
from psirag_ops.pipeline.abstracts import abstract_cache
from psirag_ops.pipeline.run import Run
from psirag_ops.pipeline.scan import records_cache, texts_cache
from psirag_ops.settings.load import Settings
from psirag_ops.store.connect import open_stores, work_folder
from psirag_ops.store.embedded import EmbeddedStore
from psirag_ops.store.manifest import Record, Status
from psirag_ops.store.stores import Stores
from psirag_ops.work.cache import Cache
from psirag_ops.work.lease import Lease

_USES = "uses.json"
_SLACK = 0.25  # after a refresh, a segment is rewritten only when more of it than this is unused


class Collected(Record):
    version: int
    removed_versions: list[int]
    freed_bytes: int


def record_uses(run: Run) -> None:
    """Say which columns of the run's tables hold its keys in which cache, so that `gc` needs no settings."""
    leaves, abstracts = [("leaves.parquet", "text_key")], [("abstracts.parquet", "text_key")]
    by_content = [("documents.parquet", "content")]
    uses = [
        (records_cache(run), [("files.parquet", "key")]),
        (texts_cache(run), by_content),
        (run.chunks, by_content),
        (run.words, leaves),
        (run.abstract_words, abstracts),
        (run.vectors.cache, leaves + abstracts),
        (abstract_cache(run), [("abstracts.parquet", "key")]),
    ]
    run.folder.write(_USES, json.dumps({cache.folder.name: columns for cache, columns in uses}))


def expire(run: Run, stores: Stores, status: Status) -> None:
    """Apply the retention, after a publish."""
    newest = [manifest.version for manifest in status.versions][-run.settings.refresh.keep_versions :]
    _keep(run.work, stores, {*newest, status.manifest.previous or status.live}, _SLACK)


def remove_other_runs(work: Folder, status: Status, *spared: str) -> None:
    runs = work / "runs"
    for name in set(runs.names()) - {*spared, *(manifest.run for manifest in status.versions)}:
        (runs / name).clear()


def collect_garbage(settings: Settings) -> Collected:
    """Remove every version but the live one, and each cache entry that it does not use.

    What was cached since the last good refresh stays: it is an unfinished run's work.
    """
    work = work_folder(settings)
    with maintaining(settings, "gc") as (stores, status):
        before = work.fs.du(work.path)
        _keep(work, stores, set(), 0.0)
        removed = [manifest.version for manifest in status.versions if manifest.version != status.live]
        freed = max(0, before - work.fs.du(work.path))
        return Collected(version=status.live, removed_versions=removed, freed_bytes=freed)


@contextmanager
def maintaining(settings: Settings, command: str) -> Iterator[tuple[Stores, Status]]:
    """Every store that the folder publishes to, under the lease."""
    work = work_folder(settings)
    reader = EmbeddedStore(work)
    if any(each.mirrored for each in reader.status().versions) and not settings.postgres:
        raise InputError(
            f"{work} is also published to Postgres and OpenSearch, and {command} must reach them too; "
            "give --postgres, --opensearch and --name as for `psirag index`"
        )
    with Lease(work, f"{command}-{uuid.uuid4().hex[:8]}").held(), open_stores(settings) as stores:
        status = reader.status()
        if stores.servers and stores.served() not in status.versions:
            raise InputError(
                f"the servers' live version is not one from {work}; check --name, or run `psirag index` first"
            )
        yield stores, status


def _keep(work: Folder, stores: Stores, versions: set[int], slack: float) -> None:
    stores.retain(versions)
    status = EmbeddedStore(work).status()
    remove_other_runs(work, status)
    used: dict[str, list[pa.Array]] = defaultdict(list)
    for manifest in status.versions:
        run = work / "runs" / manifest.run
        for name, columns in json.loads(run.read(_USES)).items():
            for table, column in columns:
                used[name] += run.read_table(table, [column])[column].chunks

    # A parsed file's records point to texts, so texts are thinned later and keep what any record names.
    named_by_records: list[pa.Array] = []
    for name in sorted((work / "cache").names(), key=lambda name: name.startswith("texts-")):
        cache = Cache.found_in(work / "cache" / name)
        wanted = used[name] + (named_by_records if name.startswith("texts-") else [])
        cache.retain(pa.chunked_array(wanted, pa.string()), before=status.refreshed, slack=slack)
        if "content" in cache.schema.names:
            named_by_records += cache.column("content").drop_null().chunks
