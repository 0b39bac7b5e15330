"""One Airflow DAG for each corpus definition in pipelines/. Tasks import their work only as they run."""

import os
from datetime import timedelta
from functools import partial
from pathlib import Path

import pendulum
from airflow.sdk import DAG, Asset, Param, TriggerRule, chain, get_current_context, task
from airflow.sdk.exceptions import AirflowFailException

from psirag_ops.orchestrate.alerts import report_failure
from psirag_ops.orchestrate.definition import BadDefinition, Definition, dag_id, load_definitions
from psirag_ops.pipeline.order import stages

PIPELINES = Path(os.environ.get("PSIRAG_PIPELINES") or Path(__file__).resolve().parents[1] / "pipelines")


def work():
    from psirag_ops.orchestrate import tasks

    return tasks


def refresh_dag(corpus: Definition) -> DAG:
    options = corpus.airflow
    published = Asset(dag_id(corpus.path), group="psirag")
    calls_model = {"pool": options.pool}

    @task
    def begin() -> str:
        context = get_current_context()
        return work().begin(corpus, context["dag_run"], confirmed=context["params"]["confirm"])

    @task.short_circuit
    def scan(run: str) -> bool:
        return work().scan(corpus, run)

    @task
    def stage(run: str, name: str) -> None:
        work().stage(corpus, run, name)

    @task
    def shard(run: str) -> list[int]:
        return work().shard(corpus, run)

    @task(**calls_model)
    def abstract(run: str, number: int) -> None:
        work().abstract(corpus, run, number)

    @task(outlets=[published])
    def publish(run: str) -> None:
        get_current_context()["outlet_events"][published].extra = work().publish(corpus, run)

    @task
    def release(run: str | None) -> None:
        if run:
            work().release(corpus, run)

    with DAG(
        dag_id(corpus.path),
        description=f"Refresh the corpus defined in {corpus.path.name}",
        tags=["psirag"],
        schedule=options.schedule,
        start_date=pendulum.datetime(2025, 1, 1, tz=options.timezone.key),
        catchup=False,
        max_active_runs=1,
        max_active_tasks=options.shards,
        dagrun_timeout=timedelta(hours=options.run_hours),
        on_failure_callback=partial(report_failure, notify=options.on_failure),
        params={
            "confirm": Param(False, type="boolean", description="Go on although a gate refused this change.")
        },
        default_args={
            "retries": options.retries,
            "retry_delay": timedelta(minutes=options.retry_minutes),
            "execution_timeout": timedelta(hours=options.task_hours),
        },
    ) as dag:
        run = begin()

        def staged(name: str, **overrides):
            return stage.override(task_id=name, **overrides)(run, name)

        # RAPTOR writes its abstracts between its layers.
        pooled = {"tree": calls_model} if corpus.settings.builder == "raptor" else {}
        shards = shard(run)
        chain(
            scan(run),
            *(staged(name, **pooled.get(name, {})) for name in stages("chunk", "check_tree")),
            shards,
        )
        writing = abstract.partial(run=run).expand(number=shards)
        publishing = publish(run)
        # With nothing to abstract there are no shards, which Airflow counts as skipped.
        top = staged("abstract_top", trigger_rule=TriggerRule.NONE_FAILED, **calls_model)
        chain(writing, top, *map(staged, stages("abstract_top", "publish")[1:-1]), publishing)
        # One failed shard fails `publish` at once, while the others still need the lease.
        [writing, publishing] >> release(run).as_teardown()
    return dag


def failing_dag(bad: BadDefinition) -> DAG:
    """Keeps a broken definition's DAG in sight, failing daily. An import error would hide every corpus."""

    @task
    def fix_the_definition() -> None:
        raise AirflowFailException(f"{bad.path.name}: {bad.reason}")

    with DAG(
        dag_id(bad.path),
        description=f"{bad.path.name} is not valid: {bad.reason}"[:2000],
        tags=["psirag", "invalid"],
        schedule="@daily",
        catchup=False,
        max_active_runs=1,
        on_failure_callback=partial(report_failure, notify=bad.on_failure),
    ) as dag:
        fix_the_definition()
    return dag


for definition in load_definitions(PIPELINES):
    made = refresh_dag(definition) if isinstance(definition, Definition) else failing_dag(definition)
    globals()[made.dag_id] = made
