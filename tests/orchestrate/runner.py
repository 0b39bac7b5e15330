"""Airflow in a process of its own, since importing it takes over logging.

Each line of standard input names a function here and its arguments; the reply goes to the descriptor in argv.
"""

import json
import os
import sys
from pathlib import Path

DAG_FILE = Path(__file__).parents[2] / "dags" / "psirag_dags.py"
failures = []


def notify(context):
    failures.append(context["task"].task_id)


def _bag():
    from airflow.dag_processing.dagbag import DagBag

    bag = DagBag(DAG_FILE.parent)
    assert not bag.import_errors, bag.import_errors
    return bag


def parse():
    dags = {
        dag.dag_id: {
            "description": dag.description,
            "schedule": dag.schedule,
            "timezone": dag.timezone.name,
            "catchup": dag.catchup,
            "max_active_runs": dag.max_active_runs,
            "tasks": {
                task.task_id: {
                    "pool": task.pool,
                    "retries": task.retries,
                    "timeout": task.execution_timeout and task.execution_timeout.total_seconds(),
                    "after": sorted(task.upstream_task_ids),
                }
                for task in dag.tasks
            },
        }
        for dag in _bag().dags.values()
    }
    return {"dags": dags, "modules": sorted(sys.modules)}


def convert(function, fields):
    from airflow.sdk import Connection

    from psirag_ops.orchestrate import connections

    return getattr(connections, function)(Connection(conn_id="id", **fields))


def run(dag_id, conf):
    from airflow.models.asset import AssetEvent
    from airflow.utils.db import upgradedb
    from airflow.utils.session import create_session
    from sqlalchemy import select

    if not Path(os.environ["AIRFLOW_HOME"], "airflow.db").exists():
        upgradedb()
    failures.clear()
    dag_run = _bag().dags[dag_id].test(run_conf=conf)
    with create_session() as session:
        instances = dag_run.get_task_instances(session=session)
        events = session.scalars(select(AssetEvent).where(AssetEvent.source_run_id == dag_run.run_id))
        states = {}
        for instance in instances:
            states.setdefault(instance.task_id, []).append(instance.state)
        return {
            "state": dag_run.state,
            "tasks": states,
            "retried": sorted({instance.task_id for instance in instances if instance.try_number > 1}),
            "events": [event.extra for event in events],
            "notified": failures,
        }


if __name__ == "__main__":
    with os.fdopen(int(sys.argv[1]), "w", buffering=1) as replies:
        for line in sys.stdin:
            name, *arguments = json.loads(line)
            print(json.dumps(globals()[name](*arguments)), file=replies)
