"""`psirag serve` and `psirag mcp`."""

from typing import Annotated

from typer import Option

from psirag_ops.cli import options
from psirag_ops.cli.output import err, plain
from psirag_ops.errors import needs_extra

Host = Annotated[
    str | None, Option(metavar="ADDRESS", help="127.0.0.1 unless given. Any but loopback needs API keys.")
]
Port = Annotated[int | None, Option(metavar="N", help="8000 unless given; 0 takes a free one.")]


def serve(
    place: options.Place,
    host: Host = None,
    port: Port = None,
    groups: options.Groups = None,
    llm_url: options.LlmUrl = None,
    llm_model: options.LlmModel = None,
) -> None:
    """Serve the HTTP API, and the explorer at /. API keys come from PSIRAG_SERVE_KEYS."""
    from psirag_ops.index import Index
    from psirag_ops.store.connect import at_home, open_store

    with needs_extra("serve"):
        from psirag_ops.serve.app import create_app
        from psirag_ops.serve.listen import bind, server_for, url_of

    settings = place.settings(llm={"url": llm_url, "model": llm_model}, serve={"host": host, "port": port})
    settings = at_home(settings, folder_first=bool(place.index and not place.postgres))
    # Servers may start later than this, or await their first version. A folder without one is a mistake.
    opened = Index(open_store(settings), settings) if settings.postgres else Index.from_settings(settings)
    with opened:
        app = create_app(opened, groups or ())
        with bind(settings.serve.host, settings.serve.port) as listener:
            err.print(plain(f"Serving on {url_of(listener)} (Ctrl-C stops it)"), soft_wrap=True)
            server_for(app).run([listener])


def mcp(
    place: options.Place,
    groups: options.Groups = None,
    llm_url: options.LlmUrl = None,
    llm_model: options.LlmModel = None,
) -> None:
    """Offer the index to an assistant as Model Context Protocol tools, on standard input and output."""
    with needs_extra("mcp"):
        from psirag_ops.adapters.mcp import create_server

    llm = {"url": llm_url, "model": llm_model}
    with place.open(llm=llm) as opened:
        create_server(opened, groups or ()).run()
