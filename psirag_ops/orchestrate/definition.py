"""A corpus definition: a settings file with an `[airflow]` table. Every DAG parse imports this."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from zoneinfo import ZoneInfo

from croniter import CroniterError, croniter
from pydantic import Field, ValidationError, field_validator, model_validator

from psirag_ops.errors import InputError
from psirag_ops.settings.base import Section, explain
from psirag_ops.settings.load import Settings, load_settings


class Connections(Section):
    """Ids of Airflow connections."""

    postgres: str | None = None
    opensearch: str | None = None
    llm: tuple[str, ...] = ()
    """One for each model server."""
    embed: tuple[str, ...] = ()
    """One for each embedding server."""
    databases: dict[str, str] = Field(default_factory=dict)
    """By the name of a source that is a query."""
    s3: str | None = None
    spark: str | None = None

    @model_validator(mode="after")
    def _both_stores_or_neither(self) -> Self:
        if (self.postgres is None) != (self.opensearch is None):
            raise ValueError("`postgres` and `opensearch` go together; give both or neither")
        return self


class AirflowSettings(Section):
    schedule: str | None = None
    """A cron expression, or a preset such as `@daily`. Without it, the DAG runs only when triggered."""
    timezone: ZoneInfo = ZoneInfo("UTC")
    shards: int = Field(8, ge=1, le=1024)
    """The most tasks that abstraction is spread over."""
    pool: str = Field("default_pool", min_length=1, max_length=256)
    """The Airflow pool of the tasks that call the language model."""
    retries: int = Field(2, ge=0)
    retry_minutes: float = Field(5, ge=0)
    task_hours: float = Field(12, gt=0, le=8760)
    run_hours: float = Field(48, gt=0, le=8760)
    on_failure: str | None = Field(None, pattern=r"^\w+(\.\w+)*[.:]\w+$")
    """`module.function`, called with Airflow's context when a run fails."""
    connections: Connections = Field(default_factory=Connections)
    spark: dict[str, str | bool | int | float] = Field(default_factory=dict)
    """Spark properties, with their names in quotes."""

    @field_validator("schedule")
    @classmethod
    def _is_cron(cls, schedule: str | None) -> str | None:
        try:
            if schedule is not None:
                croniter(schedule).get_next()
        except CroniterError:
            raise ValueError(
                "not a cron expression that ever comes true, or a preset such as @daily"
            ) from None
        return schedule

    @property
    def spark_conf(self) -> dict[str, str]:
        return {key: str(v).lower() if isinstance(v, bool) else str(v) for key, v in self.spark.items()}


@dataclass(frozen=True)
class Definition:
    path: Path
    settings: Settings
    """Without the credentials that connections add."""
    airflow: AirflowSettings

    @property
    def on_spark(self) -> bool:
        """In a DAG, Spark is the default engine."""
        return self.settings.engine == "spark" or "engine" not in self.settings.model_fields_set

    @property
    def destinations(self) -> set[str]:
        """What it cannot share with another corpus."""
        places = {f"the DAG {dag_id(self.path)}", f"the index {(self.settings.index or '').rstrip('/')}"}
        server = self.airflow.connections.postgres or ("of `postgres`" if self.settings.postgres else None)
        if server:
            places.add(f"the name {self.settings.name!r} in the database {server}")
        return places


@dataclass(frozen=True)
class BadDefinition:
    path: Path
    reason: str
    on_failure: str | None = None


def dag_id(path: Path) -> str:
    return "psirag_" + re.sub(r"[^\w-]", "_", path.stem)[:200]


def load_definitions(folder: Path) -> list[Definition | BadDefinition]:
    """One for each TOML file. A fault in one file is no fault of the others."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder; set PSIRAG_PIPELINES to the folder of definitions")
    found = [_load(path) for path in sorted(folder.glob("[!.]*.toml"))]
    valid = [each for each in found if isinstance(each, Definition)]
    return [_unless_shared(each, valid) if isinstance(each, Definition) else each for each in found]


def _load(path: Path) -> Definition | BadDefinition:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig")).get("airflow", {})
        airflow = AirflowSettings.model_validate(table)
    except ValidationError as error:
        return BadDefinition(
            path, f"bad setting in [airflow]: {explain(error)}. See `psirag docs deployment`"
        )
    except (OSError, ValueError) as error:
        return BadDefinition(path, f"cannot read it: {error}")
    try:
        settings = load_settings(path)
    except InputError as error:
        return BadDefinition(path, str(error), airflow.on_failure)
    if not ((settings.source or settings.sources) and settings.index):
        return BadDefinition(path, "a definition needs `source` and `index`", airflow.on_failure)
    queries = {name for name, source in settings.sources.items() if source.query}
    if unknown := airflow.connections.databases.keys() - queries:
        reason = f"airflow.connections.databases names {min(unknown)}, which is no source with a `query`"
        return BadDefinition(path, reason, airflow.on_failure)
    return Definition(path, settings, airflow)


def _unless_shared(definition: Definition, others: list[Definition]) -> Definition | BadDefinition:
    """Two corpora with one destination would each delete the other's documents, every night."""
    for other in others:
        if other is not definition and (shared := definition.destinations & other.destinations):
            reason = f"{other.path.name} also has {min(shared)}; give each corpus its own"
            return BadDefinition(definition.path, reason, definition.airflow.on_failure)
    return definition
