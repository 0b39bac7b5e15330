"""Build aside, check, then switch the pointer."""

import json
import uuid
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from psirag_ops.errors import ConflictError, DamagedError
from psirag_ops.pipeline import journal
from psirag_ops.pipeline.abstracts import abstract_cache, has_own_vectors, writer_name
from psirag_ops.pipeline.access import remember_deleted
from psirag_ops.pipeline.assemble import Assembly, scopes_cache
from psirag_ops.pipeline.changes import Difference, keys_digest
from psirag_ops.pipeline.checks import check_stores
from psirag_ops.pipeline.gates import check_canaries
from psirag_ops.pipeline.labels import labels_cache
from psirag_ops.pipeline.retention import USES, Uses, uses_of
from psirag_ops.pipeline.run import Run
from psirag_ops.pipeline.scan import records_cache
from psirag_ops.store.connect import server_address
from psirag_ops.store.embedded import EmbeddedPublisher
from psirag_ops.store.home import Home
from psirag_ops.store.manifest import FORMAT, Changes, Manifest, Usage
from psirag_ops.store.publisher import OVERTAKEN, Publisher
from psirag_ops.tables import CHUNKS
from psirag_ops.work.cache import Cache

DIFFERENCE = "difference.json"
TABLES = ("documents", "files", "skipped", "leaves", "places", "tree", "abstracts")
"""Of a run's folder: those from which its version can be published again."""
_SAME = ("rows", "settings_hash", "encoder_file")


def publish(run: Run) -> None:
    """Harmless to repeat. If the live version has just these rows, it stays, and so does its history."""
    difference, live = Difference.model_validate_json(run.folder.read(DIFFERENCE)), run.live
    with run.store() as store:
        status = store.status()
        if status and status.manifest.run == run.id:
            return
        if status and not (live and live.version == status.live):
            raise ConflictError(OVERTAKEN)
        rows = _assemble(
            run, run.chunks, record_uses(run), writer_name(run.settings.llm), run.settings.builder
        )
        own = live if live and not run.foreign else None
        manifest = Manifest(
            **_identity(run, store, rows),
            previous=own.version if own else None,
            settings_hash=difference.settings_hash,
            fingerprint=difference.fingerprint,
            definition=difference.definition,
            encoder=run.encoder,
            ranker=own.ranker if own and own.encoder.revision == run.encoder.revision else None,
            builder=run.settings.builder,
            writer=writer_name(run.settings.llm),
            partition_by=run.settings.partition_by,
            documents=difference.documents,
            chunks=len(run.table("places", "document")),
            layers=run.layers(),
            changes=difference.changes,
            usage=run.usage(),
        )
        listed = {"skipped_file": journal.skipped(run)}
        damage = store.verify(status.live, thorough=not status.manifest.fingerprint) if status else []
        run.met_damage(damage)
        if own and all(getattr(own, name) == getattr(manifest, name) for name in _SAME):
            manifest = manifest.model_copy(update={"previous": own.previous})
            if status and not damage:
                usage = own.usage.model_copy(update={"fallbacks": manifest.usage.fallbacks})
                same = own.model_dump(include={"version", "created", "changes_file", "rolled_back"}) | {
                    "changes": own.changes,
                    "usage": usage,
                }
                switch(run, store, manifest.model_copy(update=same), datetime.now(UTC), **listed)
                return
        _stage(run, store, manifest, rows)
        if status and not damage:
            check_canaries(run, store, status.live, manifest.version, difference)
        remember_deleted(run, documents := run.table("documents"))
        switch(
            run, store, manifest, datetime.now(UTC), changes_file=journal.changed(run, documents), **listed
        )


def record_uses(run: Run) -> Uses:
    by_content, abstracts = [("documents.parquet", "content")], "abstracts.parquet"
    caches = {
        records_cache(run): [("files.parquet", "key")],
        run.texts: by_content,
        run.chunks: by_content,
        run.vectors.cache: [("leaves.parquet", "text_key"), (abstracts, "text_key")],
        abstract_cache(run): [(abstracts, "key")],
    }
    run.folder.write(USES, json.dumps(uses := {cache.folder.name: own for cache, own in caches.items()}))
    return uses


def stage_again(run: Run, store: Publisher, base: Manifest, documents: pa.Table) -> Manifest:
    """Stage the contents of `base` as a new version, with the readers of `documents`. It calls no model."""
    holder, old = run, run.work / "runs" / base.run
    run = replace(run, id=f"readers-{uuid.uuid4().hex[:8]}")
    if not (uses := uses_of(old)):
        raise DamagedError(f"{old}/{USES}")
    for name in old.names():
        if name.endswith(".parquet"):
            run.folder.write(name, old.read(name))
    run.folder.write_table("documents.parquet", documents)
    run.folder.write("encoder.json", base.encoder.model_dump_json())
    chunks = Cache(run.work / "cache" / next(name for name in uses if name.startswith("chunks-")), CHUNKS)
    rows = _assemble(run, chunks, uses, base.writer, base.builder)
    manifest = base.model_copy(
        update=_identity(run, store, rows)
        | {
            "fingerprint": keys_digest(base.settings_hash, rows.document_keys),
            "changes": Changes(),
            "usage": Usage(fallbacks=base.usage.fallbacks),
        }
    )
    _stage(holder, store, manifest, rows)
    return manifest


def switch(run: Run, store: Publisher, manifest: Manifest, refreshed: datetime, **lists: pa.Table) -> None:
    """`lists` are new journal entries, by the manifest's field for them.

    The work folder learns first, so that no later run starts from a definition older than the live one.
    """
    run.lease.take()  # a run that was paused past its lease must not publish over the next one
    manifest = manifest.model_copy(update={field: journal.saved(store, lists[field]) for field in lists})
    status, home, servers = store.status(), Home.read(run.work), server_address(run.settings)
    Home(corpus=home.corpus, servers=servers, last=manifest).write(run.work)
    store.switch(manifest, expected=status.live if status else None, refreshed=refreshed)
    if servers:
        EmbeddedPublisher(run.work).drop()  # what it held before the corpus moved would never be refreshed


def _assemble(run: Run, chunks: Cache, uses: Uses, writer: str, builder: str) -> Assembly:
    rows = Assembly(run, chunks, own_vectors=has_own_vectors(writer, builder))
    run.folder.write_table("scopes.parquet", pa.table({"key": rows.scope_keys}))
    derived = {
        run.centroids.cache: ("tree.parquet", "id"),
        scopes_cache(run): ("scopes.parquet", "key"),
        labels_cache(run): ("labels.parquet", "key"),
    }
    run.folder.write(
        USES, json.dumps({**uses, **{cache.folder.name: [key] for cache, key in derived.items()}})
    )
    return rows


def _identity(run: Run, store: Publisher, rows: Assembly) -> dict[str, Any]:
    """The fields of a manifest that belong to one new version."""
    status = store.status()
    known = [*(status.versions if status else ()), *filter(None, [run.live])]
    return {
        "format": FORMAT,
        "version": 1 + max((each.version for each in known), default=0),
        "run": run.id,
        "created": datetime.now(UTC),
        "corpus": Home.read(run.work).corpus,
        "rows": keys_digest("", rows.keys, rows.document_keys),
        "encoder_file": rows.encoder_file.name if rows.encoder_file else None,
        "mirrored": False,
        "rolled_back": None,
    }


def _stage(run: Run, store: Publisher, manifest: Manifest, rows: Assembly) -> None:
    run.lease.take()  # staging clears other unfinished versions, which may be those of the lease's new holder
    store.stage(manifest, rows)
    check_stores(run, len(rows.keys), store.counts(manifest.version))
