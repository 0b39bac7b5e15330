"""`psirag ask`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from psirag_ops.cli import options
from psirag_ops.cli.output import err, out, plain, print_json
from psirag_ops.errors import InputError, PsiragError

if TYPE_CHECKING:
    from psirag_ops.agent import Answer, Citation, Step

Rounds = Annotated[
    int | None, Option("--rounds", metavar="N", help="The most searches after the first. Default: 3.")
]
MaxTokens = Annotated[
    int | None,
    Option("--max-tokens", metavar="N", min=1, help="The model's tokens for one question. Default: 32000."),
]
Long = Annotated[bool, Option("--long", help="Answer in paragraphs, not in a few words.")]
Preset = Annotated[str | None, Option("--preset", metavar="paper", help="Retrieve as the Ψ-RAG paper does.")]

_EXCERPT = 200


def ask(
    place: options.Place,
    question: Annotated[str | None, Argument(help="Without one, a conversation on standard input.")] = None,
    llm_url: options.LlmUrl = None,
    llm_model: options.LlmModel = None,
    long: Long = False,
    rounds: Rounds = None,
    max_tokens: MaxTokens = None,
    interactive: Annotated[bool, Option("--interactive", "-i", help="Go on with follow-ups.")] = False,
    mode: options.Mode = None,
    preset: Preset = None,
    where: options.Where = None,
    groups: options.Groups = None,
    as_json: options.Json = False,
) -> None:
    """Answer a question with a language model, citing the passages used."""
    from psirag_ops.agent import MAX_TOKENS, ROUNDS, Turn
    from psirag_ops.agent.loop import require_server

    sections = {"llm": {"url": llm_url, "model": llm_model}, "search": {"mode": mode, "preset": preset}}
    with place.open(**sections) as opened:
        require_server(opened.settings.llm)
        history: list[Turn] = []

        def respond(asked: str) -> None:
            answer = opened.ask(
                asked,
                where=where,
                groups=groups or (),
                history=history,
                long=long,
                rounds=ROUNDS if rounds is None else rounds,
                max_tokens=max_tokens or MAX_TOKENS,
                on_step=_show_step,
            )
            # Later turns build on the question as it was understood, not on "and there?".
            history.append(Turn(answer.steps[0].text, answer.answer))
            print_json(answer.to_json()) if as_json else _show_answer(answer)

        if question is not None:
            respond(question)
        if question is None or interactive:
            _converse(respond, required=question is None)


def _converse(respond: Callable[[str], None], *, required: bool) -> None:
    """A failed question does not end the conversation, but if it is the last, the command fails."""
    err.print(plain("Ask a question. Ctrl-D ends the conversation.", "dim"))
    failure: PsiragError | None = (
        InputError("no question was given; pass one, or type it") if required else None
    )
    while True:
        try:
            line = err.input("? ").strip()
        except EOFError:
            break
        if not line:
            continue
        try:
            respond(line)
            failure = None
        except PsiragError as error:
            err.print(plain("error: ", "bold red") + plain(str(error)), soft_wrap=True)
            failure = PsiragError("the last question was not answered; see the error above")
    err.print()
    if failure:
        raise failure


def _show_step(step: "Step") -> None:
    found = f" ({len(step.hits)} found)" if step.kind == "search" else ""
    err.print(plain(f"{step.kind:>7}  {' '.join(step.text.split())}{found}", "dim"), soft_wrap=True)


def _show_answer(answer: "Answer") -> None:
    out.print(plain(answer.answer or "The corpus has no answer to that.", "bold"), soft_wrap=True)
    for number, citation in enumerate(answer.citations, 1):
        excerpt = " ".join(citation.text.split())
        out.print(plain(f"\n[{number}] {_place(citation)}", "cyan"), soft_wrap=True)
        out.print(plain(f"    {excerpt[:_EXCERPT]}{'…' if excerpt[_EXCERPT:] else ''}"), soft_wrap=True)


def _place(citation: "Citation") -> str:
    if citation.document_id is None:
        return f"abstract of {', '.join(citation.sources)}"
    page = f"page {citation.page}" if citation.page else ""
    span = f"characters {citation.start}-{citation.end}"
    return ", ".join(filter(None, (citation.document_id, citation.title, citation.section, page, span)))
