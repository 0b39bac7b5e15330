"""The `psirag` command. Commands import what is heavy only when they run."""

import atexit
import gc
import os
import sys

import typer

from psirag_ops.cli import ask, context, evaluate, query, refresh, serve, tree
from psirag_ops.cli.output import err, plain
from psirag_ops.errors import PsiragError

app = typer.Typer(
    help="Index documents into a Ψ-RAG tree, keep it fresh, and query it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("index", help="Build the index, or bring it up to date with its source.")(refresh.index)
app.command("plan", help="Show what `index` would change and spend, without doing it.")(refresh.index)
app.command()(query.search)
app.command()(context.context)
app.command()(ask.ask)
app.command()(tree.tree)
app.command("eval")(evaluate.evaluate)
app.command()(serve.serve)
app.command()(serve.mcp)
app.command()(query.status)
app.command()(query.export)
app.command()(refresh.rollback)
app.command()(refresh.gc)


def main() -> None:
    # torch and Great Expectations leave a million lasting objects, which the collector would walk again and
    # again as the program runs, and several times more as it exits.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        app()
    except Exception as error:
        if os.environ.get("PSIRAG_DEBUG"):
            raise
        err.print(plain("error: ", "bold red") + plain(_message(error)), soft_wrap=True)
        sys.exit(1)


def _message(error: Exception) -> str:
    if isinstance(error, PsiragError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error}; mend that and run the command again"
    return f"unexpected {type(error).__name__}: {error}; set PSIRAG_DEBUG=1 for a traceback to report"
