"""Options that several commands share."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    from psirag_ops.index import Index
    from psirag_ops.settings.load import Settings

LlmUrl = Annotated[
    str | None,
    Option("--llm-url", metavar="URL", help="OpenAI-style base URL, ending in /v1. Commas part several."),
]
LlmModel = Annotated[str | None, Option("--llm-model", metavar="NAME", help="The model that it serves.")]
Mode = Annotated[
    str | None, Option("--mode", metavar="MODE", help="auto, dense, tree, bm25, hybrid or collapsed.")
]
Where = Annotated[
    list[str] | None,
    Option(
        "--where", metavar="FIELD=VALUE", help="Filter: team=ops, 'team=ops|dev', 'year>=2020'. Repeatable."
    ),
]
Groups = Annotated[list[str] | None, Option("--as", metavar="GROUP", help="Read as this group. Repeatable.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]


@dataclass(frozen=True)
class Place:
    """The options that say where the index is. A section's flags are a dict, as in `llm={"url": url}`."""

    index: Annotated[str | None, Option("--index", metavar="DIR", help="The index's folder, or its URL.")]
    postgres: Annotated[str | None, Option("--postgres", metavar="URL", help="Postgres with pgvector.")]
    opensearch: Annotated[str | None, Option("--opensearch", metavar="URL", help="Goes with --postgres.")]
    name: Annotated[str | None, Option("--name", metavar="CORPUS", help="The corpus's name on the servers.")]
    config: Annotated[Path | None, Option("--config", metavar="FILE", help="Settings, in TOML.")]

    def settings(self, **flags: Any) -> "Settings":
        from psirag_ops.settings.load import load_settings

        return load_settings(**vars(self), **flags)

    def open(self, **sections: Any) -> "Index":
        from psirag_ops.index import Index

        given = dict(vars(self))
        return Index.open(given.pop("index"), **given, **sections)


def placed(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the fields of `Place` as options, where `command` has its parameter `place`."""

    @wraps(command)
    def run(**given: Any) -> None:
        command(place=Place(*(given.pop(field.name) for field in fields(Place))), **given)

    shared = [option.replace(default=None) for option in signature(Place).parameters.values()]
    own = signature(command).parameters.values()
    parameters = [each for one in own for each in (shared if one.name == "place" else [one])]
    run.__signature__ = Signature([each.replace(kind=each.KEYWORD_ONLY) for each in parameters])  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run
