"""The work of each DAG task. Each may run on another machine, and twice; they share only a run's id."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace

from airflow.sdk.exceptions import AirflowFailException
from airflow.sdk.types import DagRunProtocol

from psirag_ops.engine.local import LocalEngine
from psirag_ops.engine.protocol import Engine
from psirag_ops.errors import DamagedError, InputError, RefusedError
from psirag_ops.keys import digest
from psirag_ops.orchestrate.connections import connected_settings, spark_conf
from psirag_ops.orchestrate.definition import Definition
from psirag_ops.pipeline import abstracts, refresh
from psirag_ops.pipeline.order import STAGES, stages
from psirag_ops.pipeline.report import REPORT, Report
from psirag_ops.pipeline.run import Run
from psirag_ops.progress import Progress

log = logging.getLogger(__name__)

_WORTH_SPARK = 15.0  # seconds of one core; a Spark application takes about half of that to start


def begin(definition: Definition, dag_run: DagRunProtocol, *, confirmed: bool) -> str:
    """Takes the lease, and returns the run's id."""
    # A retry has the same id, and finds the lease to be its own. A DAG run that is cleared is a new run.
    attempt = digest(dag_run.dag_id, dag_run.run_id, str(dag_run.clear_number))
    run_id = f"{dag_run.run_after:%Y%m%dT%H%M%S}-{attempt[:8]}"
    with _refusals_are_final():
        settings = connected_settings(definition)
        try:
            run = refresh.begin(settings, LocalEngine(), Progress(), run_id=run_id, confirmed=confirmed)
        except BaseException:
            refresh.abandon(settings, run_id)  # `release` will not learn the id
            raise
    log.info("This run's files, and the reports of its checks, are in %s", run.folder)
    return run.id


def scan(definition: Definition, run_id: str) -> bool:
    """Whether there is anything to do. If not, the run is finished."""
    with _resumed(definition, run_id, distributed=True) as run:
        refresh.perform(run, ["scan"])
        if ended := run.folder.exists(REPORT):
            log.info("The source, its readers and the settings match the live version")
    if ended:
        run.lease.release()
    return not ended


def stage(definition: Definition, run_id: str, name: str) -> None:
    with _resumed(definition, run_id, distributed=STAGES[name].distributed) as run:
        refresh.perform(run, [name])


def shard(definition: Definition, run_id: str) -> list[int]:
    with _resumed(definition, run_id) as run:
        with suppress(DamagedError):  # the last task of abstraction repairs it, and writes what is left
            return list(range(abstracts.shard(run, definition.airflow.shards)))
        return []


def abstract(definition: Definition, run_id: str, number: int) -> None:
    with _resumed(definition, run_id) as run:
        abstracts.abstract_shard(run, number)


def publish(definition: Definition, run_id: str) -> dict[str, int]:
    """The counts that go with the asset's event."""
    with _resumed(definition, run_id, distributed=True) as run:
        refresh.perform(run, stages("publish", "clean_up"))
    report = Report.model_validate_json(run.folder.read(REPORT))
    counts = {name: value for name, value in report if type(value) is int}
    counts |= {name: len(getattr(report, name)) for name in ("skipped", "fallbacks", "rejected")}
    log.info("Published %s. The whole report is %s/report.json", counts, run.folder)
    return counts


def release(definition: Definition, run_id: str) -> None:
    if note := refresh.abandon(connected_settings(definition), run_id):
        log.warning(note)


@contextmanager
def _resumed(definition: Definition, run_id: str, *, distributed: bool = False) -> Iterator[Run]:
    with (
        _refusals_are_final(),
        refresh.resume(connected_settings(definition), LocalEngine(), Progress(), run_id) as run,
        _engine(definition, run, distributed) as engine,
    ):
        yield replace(run, engine=engine)


def _engine(definition: Definition, run: Run, distributed: bool) -> AbstractContextManager[Engine]:
    if not (distributed and definition.on_spark):
        return nullcontext(LocalEngine())
    from psirag_ops.engine.spark import SparkEngine

    # A first build always uses the cluster, so that a fault in its setup shows at once.
    always = definition.settings.engine == "spark" or not run.live
    conf = {"spark.app.name": f"psirag {definition.path.stem}"} | spark_conf(definition)
    return SparkEngine(conf=conf, least=0 if always else _WORTH_SPARK)


@contextmanager
def _refusals_are_final() -> Iterator[None]:
    """A gate, a check or a bad setting would say the same again, so Airflow must not retry."""
    try:
        yield
    except (RefusedError, InputError) as error:
        hint = ". In Airflow, trigger a run with the parameter `confirm`" if "--yes" in str(error) else ""
        raise AirflowFailException(f"{error}{hint}") from None
