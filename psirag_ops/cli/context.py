"""The `context` command."""

from typing import Annotated

from typer import Argument, Option

from psirag_ops.cli.options import Groups, Json, Mode, Place, Where
from psirag_ops.cli.output import err, out, plain, print_json


def context(
    place: Place,
    question: Annotated[str, Argument(help="A question, broad or factual.")],
    max_tokens: Annotated[int, Option("--max-tokens", help="The budget, in the encoder's tokens.")] = 2000,
    widen: Annotated[str | None, Option("--widen", metavar="TO", help="Add children or parents.")] = None,
    mode: Mode = None,
    where: Where = None,
    groups: Groups = None,
    as_json: Json = False,
) -> None:
    """Print the best context for a question that fits a token budget, ready for a prompt."""
    with place.open() as opened:
        found = opened.context(question, max_tokens, widen=widen, mode=mode, where=where, groups=groups or ())
    if as_json:
        print_json(found.to_json())
        return
    out.print(plain(found.text), soft_wrap=True)
    err.print(f"{len(found.pieces):,} pieces, {found.tokens:,} of {max_tokens:,} tokens", style="dim")
