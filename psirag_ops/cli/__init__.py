"""The `psirag` command. Commands import what is heavy only when they run."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from psirag_ops.cli import ask, context, evaluate, inspect, manual, query, refresh, serve, tree, tune
from psirag_ops.cli.options import placed
from psirag_ops.cli.output import err, out, plain
from psirag_ops.errors import PsiragError

app = typer.Typer(
    help="Index documents into a Ψ-RAG tree, keep it fresh, and query it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_COMMANDS: dict[str, Callable[..., None]] = {
    "index": refresh.index,
    "plan": refresh.index,
    "search": query.search,
    "context": context.context,
    "ask": ask.ask,
    "tree": tree.tree,
    "eval": evaluate.evaluate,
    "tune": tune.tune,
    "serve": serve.serve,
    "mcp": serve.mcp,
    "status": query.status,
    "changes": inspect.changes,
    "show": inspect.show,
    "export": query.export,
    "rollback": refresh.rollback,
    "gc": refresh.gc,
    "verify": refresh.verify,
    "drop": refresh.drop,
}
_HELP = {
    "index": "Build the index, or bring it up to date with its source.",
    "plan": "Show what `index` would change and spend, without doing it.",
}
for name, command in _COMMANDS.items():
    app.command(name, help=_HELP.get(name))(placed(command))
app.command("docs")(manual.docs)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import distributions

        names = ("psirag-ops", "psirag-ops-query")
        found = [f"{name} {each.version}" for name in names for each in distributions(name=name)]
        out.print(found[0] if found else "psirag-ops, not installed")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # torch and Great Expectations leave a million lasting objects, which the collector would walk again and
    # again as the program runs, and several times more as it exits.
    gc.set_threshold(50_000)
    # Triton, which comes with CUDA builds of torch, would report its objects as leaks if they were frozen.
    atexit.register(lambda: None if "triton" in sys.modules else gc.freeze())
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a terminal that is not UTF-8 shows ? for what it lacks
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
    if isinstance(error, ModuleNotFoundError):
        return (
            f"{error.name} is not installed; this command needs psirag-ops, and psirag-ops-query only reads"
        )
    return f"unexpected {type(error).__name__}: {error}; set PSIRAG_DEBUG=1 for a traceback to report"
