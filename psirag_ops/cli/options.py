"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    from psirag_ops.index import Index

Config = Annotated[Path | None, Option("--config", metavar="FILE", help="Settings, in TOML.")]
IndexDir = Annotated[str | None, Option("--index", metavar="DIR", help="The index's folder, or its URL.")]
Postgres = Annotated[str | None, Option("--postgres", metavar="URL", help="Postgres with pgvector.")]
OpenSearch = Annotated[str | None, Option("--opensearch", metavar="URL", help="Goes with --postgres.")]
Name = Annotated[str | None, Option("--name", metavar="CORPUS", help="The corpus's name on the servers.")]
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


def open_index(
    config: Path | None,
    index: str | None,
    postgres: str | None,
    opensearch: str | None,
    name: str | None,
    **sections: Any,
) -> "Index":
    """A section's flags are a dict, as in `search={"mode": mode}`; they end up in `Index.settings`."""
    from psirag_ops.index import Index

    return Index.open(index, postgres=postgres, opensearch=opensearch, name=name, config=config, **sections)
