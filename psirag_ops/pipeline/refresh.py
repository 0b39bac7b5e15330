"""A refresh from start to finish: one path for the first build, each later one, and a rerun after a crash.

`refresh` runs it all in this process. The DAG calls `begin`, then `resume` in each task, and last `abandon`.
"""

import pkgutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from psirag_ops.abstract.estimate import Estimate
from psirag_ops.engine.local import LocalEngine
from psirag_ops.engine.protocol import Engine
from psirag_ops.errors import ConflictError, DamagedError, InputError, PsiragError, RefusedError
from psirag_ops.pipeline import abstracts, journal
from psirag_ops.pipeline.changes import Difference, compare
from psirag_ops.pipeline.definition import completed, define
from psirag_ops.pipeline.gates import gate_failure, rolled_back
from psirag_ops.pipeline.order import STAGES, stages
from psirag_ops.pipeline.publish import DIFFERENCE, TABLES, switch
from psirag_ops.pipeline.report import REPORT, Plan, Report, make_plan, make_report
from psirag_ops.pipeline.retention import USES, keep_only, remove_other_runs, uses_of
from psirag_ops.pipeline.revoke import revoke
from psirag_ops.pipeline.run import Run
from psirag_ops.pipeline.scan import scan
from psirag_ops.pipeline.start import start, started
from psirag_ops.progress import Progress
from psirag_ops.settings.load import Settings
from psirag_ops.store.connect import at_home, work_folder
from psirag_ops.store.home import Home
from psirag_ops.store.manifest import Definition, Frozen, Manifest
from psirag_ops.work.layout import claim, reserve_space
from psirag_ops.work.lease import Lease
from psirag_ops.work.repair import salvage_caches

_BEGUN = "run.json"
_SLACK = 0.25  # after a refresh, a cache segment is rewritten only when more of it than this is unused


class _Begun(Frozen):
    live: Manifest | None
    last: Manifest | None
    definition: Definition
    confirmed: bool
    foreign: bool


def refresh(
    settings: Settings,
    progress: Progress | None = None,
    *,
    confirmed: bool = False,
    records: Mapping[str, Iterable[Mapping[str, Any]]] | None = None,
) -> Report:
    """Make the live version equal to the source. `confirmed` lifts the gates, and lets readers widen."""
    with started(settings, progress, confirmed=confirmed) as run:
        run = replace(run, records=records or {})
        try:
            perform(run, stages("scan", "clean_up"))
        except PsiragError as error:
            if not isinstance(error, ConflictError) and (note := revoke(run)):
                error.args = (f"{error}\n{note}",)
            raise
        return Report.model_validate_json(run.folder.read(REPORT))


def plan(settings: Settings, progress: Progress | None = None, *, confirmed: bool = False) -> Plan:
    """What `refresh` would do. It embeds and caches, but calls no language model and publishes nothing."""
    with started(settings, progress, confirmed=confirmed) as run:
        try:
            try:
                return _plan(run)
            except DamagedError:
                salvage_caches(run.work)
                return _plan(run)
        finally:
            run.folder.clear()


def perform(run: Run, names: list[str]) -> None:
    """Run these stages, unless the run has ended. One that meets damage has what was lost made again."""
    for name in names:
        try:
            _perform(run, [name])
        except DamagedError as error:
            run.met_damage(salvage_caches(run.work) or [error.path])
            # The source is read again only if it must be, since records from Python come once.
            scanned = run.folder.read_optional_table("documents.parquet", ["content"])
            intact = name != "scan" and scanned is not None and not run.texts.missing(scanned["content"])
            _perform(replace(run), stages("chunk" if intact else "scan", name))


def detect_changes(run: Run) -> None:
    """Read the source and apply the gates. If nothing has changed, that ends the run."""
    difference = _scan(run)
    if reason := gate_failure(run, difference):
        raise RefusedError(reason)
    run.folder.write(DIFFERENCE, difference.model_dump_json())
    if not (run.live and _matches_live(run, difference)):
        return
    with run.store() as store:
        status = store.status()
        run.met_damage(store.verify(status.live, thorough=False) if status else ())
        if status and not run.damage():
            live = run.live.model_copy(update={"definition": difference.definition})
            switch(run, store, live, datetime.now(UTC), skipped_file=journal.skipped(run))
            remove_other_runs(run.work, status, run.id)
            _conclude(run, live)


def clean_up(run: Run) -> None:
    """Apply the retention, and end the run."""
    with run.store() as store:
        if not (status := store.status()):
            raise ConflictError("the corpus was dropped while this run published it; run it again")
        live = status.manifest
        # What another work folder published is no part of this corpus's history.
        own = [
            each.version for each in status.versions if each.corpus in ("", live.corpus) and not run.foreign
        ]
        rolled_back(run.work).clear()
        keep_only(run.work, store, {*own[-run.settings.refresh.keep_versions :], live.previous or 0}, _SLACK)
    _conclude(run, live)


def begin(
    settings: Settings, engine: Engine, progress: Progress, *, run_id: str, confirmed: bool = False
) -> Run:
    """Start a run whose stages are separate processes. It holds the lease until it ends, or `abandon`."""
    claim(work := work_folder(settings))
    (lease := Lease(work, run_id, detached=True)).take()
    reserve_space(work)
    run = start(lease, settings, engine, progress, confirmed)
    known = {"live": run.live, "last": Home.read(work).last, "definition": define(run.settings)}
    run.folder.write(_BEGUN, _Begun(**known, confirmed=confirmed, foreign=run.foreign).model_dump_json())
    return run


@contextmanager
def resume(settings: Settings, engine: Engine, progress: Progress, run_id: str) -> Iterator[Run]:
    """The run that `begin` started, with its lease renewed throughout the block."""
    lease = Lease(work := work_folder(settings), run_id, detached=True)
    with lease.held():
        folder, home = work / "runs" / run_id, Home.read(work)
        begun = _Begun.model_validate_json(folder.read(_BEGUN)) if folder.exists(_BEGUN) else None
        ended = folder.exists(REPORT) or (home.last and home.last.run == run_id)
        if not begun or not (ended or _version(home.last) == _version(begun.last)):
            lease.release()
            raise ConflictError(f"{work} has moved on since the run {run_id} began; start a new run")
        settings = completed(at_home(settings), begun.live, home)
        if define(settings) != begun.definition:
            lease.release()
            raise ConflictError(f"the settings have changed since the run {run_id} began; start a new run")
        yield Run(run_id, work, settings, engine, progress, begun.live, begun.confirmed, True, begun.foreign)


def abandon(settings: Settings, run_id: str) -> str | None:
    """Let the next run start at once. If this one failed, its revocations take effect, and are described."""
    work = work_folder(settings)
    try:
        if not (work / "runs" / run_id).exists(REPORT):
            with (
                suppress(ConflictError),
                resume(settings, LocalEngine(), Progress(quiet=True), run_id) as run,
            ):
                return revoke(run)
        return None
    finally:
        Lease(work, run_id, detached=True).release()


def _version(manifest: Manifest | None) -> int | None:
    return manifest.version if manifest else None


def _perform(run: Run, names: list[str]) -> None:
    for stage in map(STAGES.__getitem__, names):
        if not run.folder.exists(REPORT):
            with run.progress.timed(stage.timed_as):
                pkgutil.resolve_name(f"{__package__}.{stage.function}")(run, *stage.arguments)
            run.release_tables()


def _scan(run: Run) -> Difference:
    if not (run.settings.source or run.settings.sources):
        raise InputError("no source was named; give SOURCE, or `source` in the settings")
    if not run.live:
        Home.read(run.work).model_copy(update={"attempted": define(run.settings)}).write(run.work)
    scan(run)
    return compare(run)


def _plan(run: Run) -> Plan:
    difference, estimate = _scan(run), Estimate(0)
    if not _matches_live(run, difference):
        if run.settings.builder == "raptor":  # its shape depends on abstracts that are not written yet
            from psirag_ops.pipeline import raptor

            _perform(run, ["chunk"])
            estimate = raptor.estimate(run)
        else:
            _perform(run, stages("chunk", "check_tree"))
            estimate = abstracts.estimate(run)
    return make_plan(run, difference, estimate, gate_failure(run, difference))


def _matches_live(run: Run, difference: Difference) -> bool:
    """A version with stand-in abstracts never matches, so that the model is tried again."""
    live, folder = run.live, run.previous
    if not (live and folder) or run.foreign:
        return False
    lost = [name for name in map("{}.parquet".format, TABLES) if not folder.is_sound(name)]
    run.met_damage(f"{folder}/{name}" for name in lost + [USES] * (not uses_of(folder)))
    return live.fingerprint == difference.fingerprint and not live.usage.fallbacks


def _conclude(run: Run, manifest: Manifest) -> None:
    difference = Difference.model_validate_json(run.folder.read(DIFFERENCE))
    run.folder.write(REPORT, make_report(run, manifest, difference).model_dump_json(indent=1))
