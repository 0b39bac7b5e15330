"""What happens when a DAG run fails."""

import logging
import pkgutil

from airflow.sdk import Context

log = logging.getLogger(__name__)


def report_failure(context: Context, notify: str | None = None) -> None:
    """Logs the failure, then calls the definition's `on_failure`, which is imported only now."""
    task = context.get("task")
    log.error(
        "The refresh %s of %s failed (%s); see the log of %s",
        context["run_id"],
        context["dag"].dag_id,
        context.get("reason"),
        f"the task {task.task_id}" if task else "its last task",
    )
    if notify:
        pkgutil.resolve_name(notify)(context)
