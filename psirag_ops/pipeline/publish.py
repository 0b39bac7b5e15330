"""Build aside, check, then switch the pointer."""

from datetime import UTC, datetime

from psirag_ops.pipeline.abstracts import writer_name
from psirag_ops.pipeline.assemble import Assembly
from psirag_ops.pipeline.changes import Difference
from psirag_ops.pipeline.checks import check_stores
from psirag_ops.pipeline.gates import check_canaries
from psirag_ops.pipeline.run import Run
from psirag_ops.pipeline.upkeep import record_uses
from psirag_ops.store.manifest import Manifest
from psirag_ops.store.stores import Stores


def publish(run: Run, stores: Stores, difference: Difference) -> Manifest:
    record_uses(run)
    manifest = Manifest(
        version=stores.next_version(),
        previous=run.live.version if run.live else None,
        run=run.id,
        created=datetime.now(UTC),
        fingerprint=difference.fingerprint,
        encoder=run.encoder,
        builder=run.settings.builder,
        writer=writer_name(run.settings.llm),
        partition_by=run.settings.partition_by,
        documents=difference.documents,
        chunks=len(run.folder.read_table("places.parquet", ["document"])),
        layers=run.layers(),
        changes=difference.changes,
        usage=run.usage(),
        mirrored=stores.servers is not None,
    )
    stores.stage(manifest, Assembly(run))
    check_stores(run, sum(manifest.layers), stores.counts(manifest.version))
    check_canaries(run, manifest.version)
    run.lease.take()  # a run that was paused past its lease must not publish over the next one
    stores.switch(manifest.version, expected=manifest.previous, refreshed=datetime.now(UTC))
    return manifest
