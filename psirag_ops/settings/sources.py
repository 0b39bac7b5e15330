"""The `[sources.NAME]` sections."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, SecretStr, StringConstraints, field_validator, model_validator

from psirag_ops.settings.read import ReadSettings

FROM_PYTHON = "python://"
"""Stands for the path of a source whose records were given to `psirag_ops.refresh`."""

SourceName = Annotated[str, StringConstraints(pattern=r"^[a-z0-9][a-z0-9_-]{0,47}$")]


class SourceSettings(ReadSettings):
    """One of `path`, `query` and `table`, and any keys of `[read]`."""

    path: str | None = Field(None, min_length=1)
    """A file, a folder or an fsspec URL."""
    query: str | None = Field(None, min_length=1)
    """A SQL query. Each row is a record."""
    database: SecretStr | None = None
    """The query's database as a SQLAlchemy URL. If it has a password, give it as `PSIRAG_DATABASE_NAME`."""
    table: str | None = Field(None, min_length=1)
    """A table or view in Spark's catalog. Each row is a record."""

    @field_validator("readers", mode="before")
    @classmethod
    def _groups_for_the_whole_source(cls, value: Any) -> Any:
        return {"*": value} if isinstance(value, str | list | tuple) else value

    @field_validator("path")
    @classmethod
    def _absolute(cls, path: str | None) -> str | None:
        """The index remembers it, for runs from any folder."""
        if path and "://" not in path:
            return os.path.normpath(Path(path).expanduser().absolute())
        return path

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(value is not None for value in (self.path, self.query, self.table)) != 1:
            raise ValueError("a source has exactly one of `path`, `query` and `table`")
        if self.database and not self.query:
            raise ValueError("`database` goes with `query`")
        return self

    def reading(self, defaults: ReadSettings) -> ReadSettings:
        """Its own read settings over `defaults`. What either excludes stays out, and `readers` is its own."""
        own = {key: getattr(self, key) for key in self.model_fields_set & ReadSettings.model_fields.keys()}
        return defaults.model_copy(
            update=own | {"exclude": defaults.exclude + self.exclude, "readers": self.readers}
        )


def patterns_below(name: str, readers: Mapping[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
    """A source's readers patterns, rewritten for paths that start with its name."""
    table: dict[str, tuple[str, ...]] = {}
    for pattern, groups in readers.items():
        bare = pattern.rstrip("/")
        below = bare.removeprefix("./").lstrip("/") if "/" in bare else f"**/{bare or '*'}"
        table.pop(key := f"{name}/{below}", None)  # the last match wins, so a repeat moves to the end
        table[key] = groups
    return table


def database_variable(name: str) -> str:
    return f"PSIRAG_DATABASE_{name.replace('-', '_').upper()}"


def with_database_urls(settings: dict[str, Any]) -> dict[str, Any]:
    """Settings that are not validated yet, with each query's database from its variable, if that is set.

    The variable beats a file and a stored definition, but not a program's URL, which is a `SecretStr`.
    """
    if not isinstance(sources := settings.get("sources"), Mapping):
        return settings
    found = {
        name: {**source, "database": url}
        for name, source in sources.items()
        if isinstance(source, Mapping) and "query" in source and (url := os.getenv(database_variable(name)))
        if not isinstance(source.get("database"), SecretStr)
    }
    return settings | {"sources": {**sources, **found}}
