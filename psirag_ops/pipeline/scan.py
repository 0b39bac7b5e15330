"""The first stage: what the sources hold now."""

import pyarrow as pa
import pyarrow.compute as pc

from psirag_ops.errors import DamagedError, PsiragError
from psirag_ops.pipeline.run import Run
from psirag_ops.read import formats
from psirag_ops.read.carry import HISTORY, carry_over, report_kept
from psirag_ops.read.corpus import read_source
from psirag_ops.read.listing import Problem
from psirag_ops.read.patterns import ReaderRules
from psirag_ops.read.resolve import SKIPPED
from psirag_ops.read.source import Contents, Source, named_source
from psirag_ops.read.tasks import PARSED
from psirag_ops.settings.sources import SourceSettings
from psirag_ops.tables import DOCUMENTS
from psirag_ops.work.cache import Cache

# Every scan rewrites these in the work folder, whether or not its run goes on to publish.
_STATE, _HISTORY, _HASHES = "scan", "damage.parquet", "objects.parquet"


def records_cache(run: Run) -> Cache:
    """PARSED, by a digest of a file's bytes, its type and the settings that shape its records."""
    return run.cache("records", PARSED, formats.VERSION)


def scan(run: Run) -> None:
    """Write `documents.parquet`, `skipped.parquet` and `files.parquet`.

    If a source is missing or fails, its error is raised only after the tables are written, with that
    source's live documents, so that the other sources' revocations can take effect.
    """
    rules, state = ReaderRules(run.settings.reader_patterns), run.work / _STATE
    parts, failures = _read_sources(run, rules)
    if not parts:
        raise next(iter(failures.values()))
    present = pa.concat_tables([part.documents.select(DOCUMENTS.names).cast(DOCUMENTS) for part in parts])
    problems = [problem for part in parts for problem in part.problems]
    unread = {problem.path for problem in problems if problem.unreadable}
    live_paths = run.before["source"].unique().to_pylist() if failures else []
    unread |= {path for path in live_paths if named_source(path, run.settings.sources) in failures}
    kept, history = carry_over(
        run.before.filter(pc.invert(pc.is_in(run.before["id"], present["id"].combine_chunks()))),
        pa.concat_tables([part.damaged for part in parts]),
        unread,
        state.read_optional_table(_HISTORY) or HISTORY.empty_table(),
        rules.readers,
    )
    state.write_table(_HISTORY, history)

    if len(kept) and not failures and (lost := run.texts.missing(kept["content"])):
        # With its file unreadable and the caches damaged too, a document would stop every run.
        hopeless = pc.is_in(kept["content"], pa.array(run.chunks.missing(lost), pa.string()))
        reason = "its last good text was lost from the work folder, so it is left out until it can be read"
        problems += [Problem(name, reason) for name in kept.filter(hopeless)["id"].to_pylist()]
        kept = kept.filter(pc.invert(hopeless))
    notes = report_kept(kept)
    lines = [(path, f"{why}; {notes.pop(path)}" if path in notes else why) for path, why, _ in problems]
    lines += [(path, f"cannot be read in full; {note}") for path, note in notes.items()]
    skipped = pa.Table.from_pylist([{"source": path, "reason": why} for path, why in lines], SKIPPED)
    if targets := [target for part in parts for target in part.targets.values()]:
        run.folder.write_table("targets.parquet", pa.table({"source": targets}))
    run.folder.write_table("files.parquet", pa.concat_tables([part.files for part in parts]))
    run.folder.write_table("skipped.parquet", skipped.sort_by("source"))
    documents = pa.concat_tables([present, kept]).sort_by("id") if len(kept) or len(parts) > 1 else present
    run.folder.write_table("documents.parquet", documents)
    if failures:
        raise next(iter(failures.values()))


def _read_sources(run: Run, rules: ReaderRules) -> tuple[list[Contents], dict[str, PsiragError]]:
    settings, state = run.settings, run.work / _STATE
    origins = {"": SourceSettings.model_construct(path=settings.source)} if settings.source else {}
    origins |= settings.sources
    saved = state.read_optional_table(_HASHES)
    hashes = dict(zip(*saved.to_pydict().values(), strict=True)) if saved else {}
    tools = run.work, records_cache(run), run.texts, run.engine, run.progress
    parts, failures = [], dict[str, PsiragError]()
    for name, origin in origins.items():
        source, given = (
            Source(name, origin.reading(settings.read) if name else settings.read, *tools),
            run.records.get(name),
        )
        try:
            part = read_source(
                source, origin, rules.readers, records=given, hashes=hashes, confirmed=run.confirmed
            )
        except DamagedError:
            raise
        except PsiragError as error:
            failures[name] = error
            continue
        if not name:
            part.refuse_names(settings.sources)
        parts.append(part)
    now = (hashes if failures else {}) | {key: sha for part in parts for key, sha in part.hashes.items()}
    if now != hashes:
        state.write_table(_HASHES, pa.table({"version": list(now), "sha": list(now.values())}))
    return parts, failures
