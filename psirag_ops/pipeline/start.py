"""Starting a run: which store holds the corpus, what is live there, and with which settings to go on."""

import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from datetime import UTC, datetime

from psirag_ops.engine.local import LocalEngine
from psirag_ops.engine.protocol import Engine
from psirag_ops.errors import ConflictError, InputError, PsiragError, RefusedError
from psirag_ops.pipeline.definition import completed
from psirag_ops.pipeline.run import Run
from psirag_ops.progress import Progress
from psirag_ops.settings.load import Settings
from psirag_ops.store.connect import at_home, open_publisher, server_address, work_folder
from psirag_ops.store.embedded import EmbeddedPublisher
from psirag_ops.store.home import Home
from psirag_ops.work.layout import claim, reserve_space
from psirag_ops.work.lease import Lease


@contextmanager
def started(
    settings: Settings, progress: Progress | None = None, *, confirmed: bool = False
) -> Iterator[Run]:
    """A run in this process, which holds the lease throughout the block."""
    work = work_folder(settings)
    is_new = not work.fs.exists(work.path)
    claim(work)
    lease = Lease(work, f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:6]}")
    try:
        with lease.held():
            run = start(lease, settings, LocalEngine(), progress or Progress(quiet=True), confirmed)
            with _engine(run.settings) as engine:
                yield replace(run, engine=engine)
    except PsiragError as error:
        # Readers patterns must outlive even a first run that read nothing, in case the next one lacks them.
        is_blank = is_new and not (settings.reader_patterns or (work / "cache").names())
        if is_blank and not isinstance(error, ConflictError):
            work.clear()
        raise
    with suppress(OSError):
        reserve_space(work)


def start(lease: Lease, settings: Settings, engine: Engine, progress: Progress, confirmed: bool) -> Run:
    """A server that cannot be reached fails the run here, before it spends anything."""
    work, home, settings = lease.work, Home.read(lease.work), at_home(settings)
    folder, address = EmbeddedPublisher(work), server_address(settings)
    damage = [] if home.servers else folder.recover(home.last)
    local = None if home.servers else folder.status()
    if local and not address and any(each.mirrored for each in local.versions):
        raise InputError(
            f"{work} is also published to Postgres and OpenSearch, and every change must reach them; "
            "give --postgres, --opensearch and --name, which it will then remember"
        )
    with open_publisher(settings) as store:
        status = store.status()
    served, last = status.manifest if status else None, local.manifest if local else home.last

    runs = {
        *(work / "runs").names(),
        *(each.run for each in [*(local.versions if local else ()), last] if each),
    }
    ours = served and (served.run in runs or (served.corpus and served.corpus == home.corpus))
    if home.servers not in ({}, address) and not (ours or confirmed):
        raise RefusedError(
            f"{work} publishes to the corpus {home.servers['name']!r} at {home.servers['postgres']}, which "
            "would keep its documents for good. Check the servers and --name, or confirm the move with --yes "
            "and remove the old corpus with `psirag drop`"
        )
    published = any((work / "runs" / name).exists("report.json") for name in runs)
    if not (served or last or home.corpus or settings.whole or confirmed) and published:
        raise RefusedError(
            f"{work} has lost the record of its settings and its store; give its --config and its servers, "
            "or start afresh with --yes"
        )
    if not home.corpus or (served and ours and served.corpus not in ("", home.corpus)):
        corpus = served.corpus if served and ours and served.corpus else uuid.uuid4().hex
        (home := home.model_copy(update={"corpus": corpus})).write(work)

    live = served or last
    settings, foreign = completed(settings, live, home), bool(served and not ours)
    run = Run(lease.owner, work, settings, engine, progress, live, confirmed, lease.detached, foreign)
    run.met_damage(damage)
    return run


def _engine(settings: Settings) -> AbstractContextManager[Engine]:
    if settings.engine == "spark":
        from psirag_ops.engine.spark import SparkEngine

        return SparkEngine()
    return nullcontext(LocalEngine())
