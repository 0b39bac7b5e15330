"""A refresh from start to finish: one path for the first build, each later one, and a rerun after a crash.

`refresh` runs it all in this process. The DAG calls `begin`, then `resume` in each task, then `finish`.
"""

import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from datetime import UTC, datetime

from psirag_ops.abstract.estimate import Estimate
from psirag_ops.engine.local import LocalEngine
from psirag_ops.engine.protocol import Engine
from psirag_ops.errors import ConflictError, InputError, RefusedError
from psirag_ops.pipeline import abstracts, checks, chunks, shape
from psirag_ops.pipeline.changes import Difference, compare, recipe
from psirag_ops.pipeline.gates import objection, rolled_back
from psirag_ops.pipeline.publish import publish
from psirag_ops.pipeline.report import Plan, Report, make_report, skipped
from psirag_ops.pipeline.run import Run
from psirag_ops.pipeline.scan import scan
from psirag_ops.pipeline.upkeep import expire, remove_other_runs
from psirag_ops.progress import Progress
from psirag_ops.settings.load import Settings
from psirag_ops.store.connect import open_stores, work_folder
from psirag_ops.store.embedded import EmbeddedPublisher, EmbeddedStore
from psirag_ops.store.manifest import Manifest, Record
from psirag_ops.work.layout import claim
from psirag_ops.work.lease import Lease

_BEGUN, _DIFFERENCE, _REPORT = "run.json", "difference.json", "report.json"


class _Begun(Record):
    live: Manifest | None
    recipe: str
    confirmed: bool


def refresh(settings: Settings, progress: Progress | None = None, *, confirmed: bool = False) -> Report:
    """Make the live version equal to the source. `confirmed` lifts the gates."""
    with _whole_run(settings, progress or Progress(quiet=True), confirmed) as run:
        if survey(run):
            _build_tree(run)
            with run.progress.timed("abstract"):
                abstracts.abstract_top(run)
            _check(run, "abstracts")
        return finish(run)


def plan(settings: Settings, progress: Progress | None = None, *, confirmed: bool = False) -> Plan:
    """What `refresh` would do. It embeds and caches, but calls no language model and publishes nothing."""
    with _whole_run(settings, progress or Progress(quiet=True), confirmed) as run:
        scan(run)
        difference, estimate = compare(run), Estimate(0)
        if not _matches_live(run, difference):
            if settings.builder == "raptor":  # its shape depends on abstracts that are not written yet
                from psirag_ops.pipeline import raptor

                chunks.chunk(run)
                estimate = raptor.estimate(run)
            else:
                _build_tree(run)
                estimate = abstracts.estimate(run)
        result = Plan(
            **dict(difference.changes),
            skipped=skipped(run),
            abstracts_to_write=estimate.abstracts,
            estimated_prompt_tokens=estimate.prompt_tokens,
            estimated_completion_tokens=estimate.completion_tokens,
            writer=abstracts.writer_name(settings.llm),
            refusal=objection(run, difference),
        )
        run.folder.clear()
        return result


def begin(
    settings: Settings, engine: Engine, progress: Progress, *, run_id: str, confirmed: bool = False
) -> Run:
    """Start a run whose stages are separate processes. It holds the lease until `finish` or `abandon`."""
    lease = _lease(settings, run_id, detached=True)
    lease.take()
    run = _start(lease, settings, engine, progress, confirmed)
    begun = _Begun(live=run.live, recipe=recipe(run), confirmed=confirmed)
    run.folder.write(_BEGUN, begun.model_dump_json())
    return run


@contextmanager
def resume(settings: Settings, engine: Engine, progress: Progress, run_id: str) -> Iterator[Run]:
    """The run that `begin` started, with its lease renewed throughout the block."""
    lease = _lease(settings, run_id, detached=True)
    with lease.held():
        run = _start(lease, settings, engine, progress, confirmed=False)
        begun = _Begun.model_validate_json(run.folder.read(_BEGUN)) if run.folder.exists(_BEGUN) else None
        if not begun or (run.live != begun.live and not (run.live and run.live.run == run_id)):
            lease.release()
            raise ConflictError(f"{run.work} has moved on since the run {run_id} began; start a new run")
        if begun.recipe != recipe(run):
            lease.release()
            raise ConflictError(f"the settings have changed since the run {run_id} began; start a new run")
        yield replace(run, live=begun.live, confirmed=begun.confirmed)


def abandon(settings: Settings, run_id: str) -> None:
    """Let the next run start at once. What this one cached is kept for it."""
    Lease(work_folder(settings), run_id, detached=True).release()


def survey(run: Run) -> bool:
    """Read the source and apply the gates. If nothing has changed, finish the run and return False."""
    with open_stores(run.settings) as stores:  # an unreachable server fails the run before it spends anything
        served = stores.served()
    with run.progress.timed("read"):
        scan(run)
    with run.progress.timed("encoder"):
        _ = run.encoder  # a new one is loaded to be described
    with run.progress.timed("read"):
        difference = compare(run)
    if run.live and _matches_live(run, difference):
        with open_stores(run.settings) as stores:
            if stores.hold(run.live) and (not stores.servers or stores.served() == run.live):
                stores.switch(run.live.version, expected=run.live.version, refreshed=datetime.now(UTC))
                remove_other_runs(run.work, EmbeddedStore(run.work).status(), run.id)
                _conclude(run, run.live)
                return False
    elif reason := objection(run, difference, served.documents if served else 0):
        raise RefusedError(reason)
    run.folder.write(_DIFFERENCE, difference.model_dump_json())
    return True


def finish(run: Run) -> Report:
    """Publish, apply the retention, and release the lease. Harmless to repeat."""
    if run.folder.exists(_REPORT):
        run.lease.release()
        return Report.model_validate_json(run.folder.read(_REPORT))
    with open_stores(run.settings) as stores:
        status = stores.folder.status()
        if not status or status.manifest.run != run.id:
            with run.progress.timed("publish"):
                publish(run, stores, Difference.model_validate_json(run.folder.read(_DIFFERENCE)))
        rolled_back(run.work).clear()
        status = EmbeddedStore(run.work).status()
        with run.progress.timed("clean up"):
            expire(run, stores, status)
    return _conclude(run, status.manifest)


def _conclude(run: Run, manifest: Manifest) -> Report:
    report = make_report(run, manifest)
    run.folder.write(_REPORT, report.model_dump_json(indent=1))
    run.lease.release()
    return report


def _matches_live(run: Run, difference: Difference) -> bool:
    """A version with stand-in abstracts never matches, so that the model is tried again."""
    return bool(run.live and run.live.fingerprint == difference.fingerprint and not run.live.usage.fallbacks)


def _build_tree(run: Run) -> None:
    stages: list[tuple[str, Callable[[Run], None], checks.Stage | None]] = [
        ("chunk", chunks.chunk, "chunks"),
        ("embed", chunks.embed, "vectors"),
        ("pairs", shape.pairs, None),
        ("tree", shape.tree, "tree"),
    ]
    for name, stage, suite in stages:
        with run.progress.timed(name):
            stage(run)
        if suite:
            _check(run, suite)


def _check(run: Run, suite: checks.Stage) -> None:
    with run.progress.timed("check"):
        checks.check(run, suite)


@contextmanager
def _whole_run(settings: Settings, progress: Progress, confirmed: bool) -> Iterator[Run]:
    lease = _lease(settings, f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:6]}", detached=False)
    with lease.held(), _engine(settings) as engine:
        yield _start(lease, settings, engine, progress, confirmed)


def _lease(settings: Settings, run_id: str, *, detached: bool) -> Lease:
    if not settings.source:
        raise InputError("no source was named; give SOURCE, or `source` in the settings")
    work = work_folder(settings)
    claim(work)
    return Lease(work, run_id, detached)


def _start(lease: Lease, settings: Settings, engine: Engine, progress: Progress, confirmed: bool) -> Run:
    status = EmbeddedPublisher(lease.work).status()
    live = status.manifest if status else None
    return Run(lease.owner, lease.work, settings, engine, progress, live, confirmed, lease.detached)


def _engine(settings: Settings) -> AbstractContextManager[Engine]:
    if settings.engine == "spark":
        from psirag_ops.engine.spark import SparkEngine

        return SparkEngine()
    return nullcontext(LocalEngine())
