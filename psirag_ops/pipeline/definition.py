"""An index remembers its definition, so that a run which forgets a setting does not undo it."""

from pathlib import Path
from typing import Any

from psirag_ops.folder import Folder
from psirag_ops.settings.load import Settings, given_settings, merged, validated
from psirag_ops.settings.stored import over_stored, to_stored
from psirag_ops.store.home import Home
from psirag_ops.store.manifest import Definition, Manifest

Patterns = dict[str, tuple[str, ...]]


def load_definition(config: Path | None = None, **flags: Any) -> Settings:
    """`load_settings` for a run. What is given need only be valid together with what the index remembers."""
    given = given_settings(config, **flags)
    home = Home.read(Folder.at(given["index"])) if isinstance(given.get("index"), str) else Home()
    return over_stored(merged(home.servers, given), _stored(home.last, home), whole=config is not None)


def completed(settings: Settings, live: Manifest | None, home: Home) -> Settings:
    """`settings` over the live version's."""
    given = settings.model_dump(exclude_unset=True, exclude={"serve"})
    return over_stored(given, _stored(live, home), whole=settings.whole)


def define(settings: Settings, model: str | None = None, **known: Any) -> Definition:
    """`model` is the encoder that the run uses."""
    stored, secrets = to_stored(settings)
    return Definition(settings=merged(stored, {"embed": {"model": model}}), secrets=secrets, **known)


def pattern_tables(definition: Definition | None) -> list[Patterns]:
    """Every table of readers patterns that binds a version."""
    if not definition:
        return []
    own = validated({key: definition.settings.get(key) for key in ("source", "sources", "read")})
    return list(filter(None, [*definition.former_readers, own.reader_patterns]))


def bound_by(definition: Definition, tables: list[Patterns]) -> Definition:
    """`definition`, with those of `tables` that it lacks among its former ones."""
    for table in filter(None, tables):
        if list(table.items()) not in [list(each.items()) for each in pattern_tables(definition)]:
            definition = definition.model_copy(update={"former_readers": (*definition.former_readers, table)})
    return definition


def _stored(live: Manifest | None, home: Home) -> dict[str, Any]:
    if not live:  # a first run that failed still decides what is read, and by whom
        attempted = home.attempted.settings if home.attempted else {}
        return {key: attempted[key] for key in ("source", "sources", "read") if key in attempted}
    if live.definition:
        return live.definition.settings
    embed = live.encoder.model_dump(include={"model", "query_prompt", "document_prompt"})
    return {"embed": embed, "builder": live.builder, "partition_by": live.partition_by}
