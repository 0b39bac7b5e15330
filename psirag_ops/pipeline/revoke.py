"""A run that fails still takes readers away: the live contents are published with the narrower readers."""

from dataclasses import replace

import pyarrow as pa

from psirag_ops.errors import DamagedError, PsiragError
from psirag_ops.pipeline import abstracts, chunks, journal, shape
from psirag_ops.pipeline.access import restricted
from psirag_ops.pipeline.definition import bound_by
from psirag_ops.pipeline.publish import record_uses, stage_again, switch
from psirag_ops.pipeline.run import Run
from psirag_ops.store.manifest import Manifest
from psirag_ops.store.publisher import Publisher
from psirag_ops.tables import DOCUMENTS
from psirag_ops.work.repair import salvage_caches


def revoke(run: Run) -> str | None:
    """Says what it did, if anything. The new version takes the live one's place, so no history is evicted."""
    if not (live := run.live) or run.foreign:
        return None
    scanned, patterns = run.folder.read_optional_table("documents.parquet"), run.settings.reader_patterns
    try:
        documents = restricted(run.before, scanned or DOCUMENTS.empty_table(), [patterns])
        definition = live.definition and bound_by(live.definition, [patterns])
        if documents is None and definition == live.definition:
            return None
        with run.store() as store:
            status = store.status()
            if status and status.manifest != live:  # the run failed after it had published
                return None
            manifest = live if documents is None else with_readers(run, store, live, documents)
            if status or documents is not None:
                refreshed = status.refreshed if status else live.created
                lists = {"skipped_file": journal.skipped(run)}
                if documents is not None:
                    lists["changes_file"] = journal.changed(run, documents)
                switch(run, store, manifest.model_copy(update={"definition": definition}), refreshed, **lists)
                store.retain({each.version for each in (status.versions if status else ())} - {live.version})
    except (PsiragError, OSError) as error:
        return f"Any readers that this run removes still have their access: {error}"
    if documents is None:
        return None
    return f"Its revocations took effect: version {manifest.version} has the old contents with fewer readers"


def with_readers(run: Run, store: Publisher, base: Manifest, documents: pa.Table) -> Manifest:
    """Stage the contents of `base` with the readers of `documents`, building them again if need be."""
    try:
        return stage_again(run, store, base, documents)
    except DamagedError:
        salvage_caches(run.work)
    again = replace(run, id=f"{run.id}-again")
    again.folder.write("encoder.json", base.encoder.model_dump_json())
    again.folder.write_table("documents.parquet", documents)
    again.folder.write_table(
        "files.parquet", pa.table({"source": documents["source"][:0], "key": documents["id"][:0]})
    )
    for stage in (chunks.chunk, chunks.embed, shape.pairs, shape.tree, abstracts.abstract_top, record_uses):
        stage(again)
    shaped = {
        "run": again.id,
        "layers": again.layers(),
        "writer": abstracts.writer_name(run.settings.llm),
        "builder": run.settings.builder,
    }
    return stage_again(run, store, base.model_copy(update=shaped | {"settings_hash": ""}), documents)
