"""`psirag eval`."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from psirag_ops.cli import ask, options
from psirag_ops.cli.output import err, out, plain, print_json, table

if TYPE_CHECKING:
    from psirag_ops.evaluate.answers import AgentOptions, AnswerScores
    from psirag_ops.evaluate.retrieval import RetrievalScores
    from psirag_ops.settings.search import SearchSettings

Modes = Annotated[
    list[str] | None, Option("--mode", metavar="MODE", help="Repeat it to compare modes side by side.")
]


def evaluate(
    place: options.Place,
    dataset: Annotated[str, Argument(help="A BEIR folder: queries.jsonl and qrels/test.tsv.")],
    modes: Modes = None,
    preset: ask.Preset = None,
    split: Annotated[str, Option(metavar="NAME", help="Which file of qrels/ to score against.")] = "test",
    limit: Annotated[int | None, Option(metavar="N", min=1, help="Only the first N questions.")] = None,
    answers: Annotated[bool, Option("--answers", help="Score answers too. --llm-url implies it.")] = False,
    llm_url: options.LlmUrl = None,
    llm_model: options.LlmModel = None,
    long: ask.Long = False,
    rounds: ask.Rounds = None,
    max_tokens: ask.MaxTokens = None,
    ablate: Annotated[
        bool, Option("--ablate", help="Also answer without query reorganisation, and with one search.")
    ] = False,
    save: Annotated[
        str | None, Option(metavar="DIR", help="Keep answers for a rerun here, not in the index's folder.")
    ] = None,
    where: options.Where = None,
    groups: options.Groups = None,
    as_json: options.Json = False,
) -> None:
    """Score retrieval on labelled questions, and with a model server the answers too."""
    from psirag_ops.agent.loop import require_server
    from psirag_ops.evaluate.answers import AgentOptions, score_answers
    from psirag_ops.evaluate.dataset import load_dataset
    from psirag_ops.evaluate.retrieval import absent_gold, score_retrieval
    from psirag_ops.folder import Folder
    from psirag_ops.progress import Progress
    from psirag_ops.settings.base import override
    from psirag_ops.store.scope import Scope

    data = load_dataset(dataset, split)
    data = replace(data, questions=data.questions[:limit])
    scope, progress, count = Scope.of(groups or (), where), Progress(), len(data.questions)
    given = {"long": long, "rounds": rounds, "max_tokens": max_tokens}
    agent = AgentOptions(**{key: value for key, value in given.items() if value is not None})  # type: ignore[arg-type]
    sections = {"llm": {"url": llm_url, "model": llm_model}, "search": {"preset": preset}}
    with (
        place.open(**sections) as opened,
        opened.view(groups or (), where) as view,
    ):
        llm, search = opened.settings.llm, opened.settings.search
        searches = {mode: override(search, {"mode": mode}) for mode in modes or [search.mode]}
        work = opened.settings.index
        saved = Folder.at(save) if save else Folder.at(work) / "answers" if work else None
        if answers := answers or ablate or bool(llm_url):
            require_server(llm)
        if absent := absent_gold(view, data):
            warning = (
                f"{len(absent):,} of {len(data.gold):,} gold documents are not in the index or not in scope"
            )
            err.print(plain(f"warning: {warning}, such as {min(absent)!r}", "yellow"), soft_wrap=True)
        retrieved, answered = {}, {}
        for mode, settings in searches.items():
            with progress.bar(mode, count) as advance:
                retrieved[mode] = score_retrieval(view, data, settings, advance=advance)
        if not as_json:
            _show_retrieval(retrieved)
        for label, settings, variant in _variants(searches, agent, ablate) if answers else ():
            with progress.bar("answers", count) as advance:
                answered[label] = score_answers(view, scope, data, llm, settings, variant, saved, advance)
        if as_json:
            print_json(
                {"version": view.manifest.version, "absent_gold": len(absent)} | _json(retrieved, answered)
            )
        elif answered:
            _show_answers(answered)


def _variants(
    searches: "Mapping[str, SearchSettings]", agent: "AgentOptions", ablate: bool
) -> "Iterator[tuple[str, SearchSettings, AgentOptions]]":
    yield from ((mode, settings, agent) for mode, settings in searches.items())
    if ablate:
        mode, settings = next(iter(searches.items()))
        yield f"{mode}, no reorganisation", settings, replace(agent, reorganise=False)
        yield f"{mode}, one search", settings, replace(agent, rounds=0)


def _json(
    retrieved: "Mapping[str, RetrievalScores]", answered: "Mapping[str, AnswerScores]"
) -> dict[str, Any]:
    """The first mode's scores stand at the top level too."""
    modes = {mode: scores.to_json() for mode, scores in retrieved.items()}
    answers = {label: asdict(scores) for label, scores in answered.items()}
    first = next(iter(modes))
    top = {key: answers[first][key] for key in ("em", "f1", "rouge_l")} if answers else {}
    return {"mode": first, **modes[first], **top, "modes": modes, "answers": answers}


def _show_retrieval(retrieved: "Mapping[str, RetrievalScores]") -> None:
    rows = [
        [mode, f"{s.queries:,}", *_percent(*s.recall.values(), s.ndcg), f"{s.p50_ms:.1f}", f"{s.p95_ms:.1f}"]
        for mode, s in retrieved.items()
    ]
    out.print(table(["mode", "queries", "R@2", "R@5", "R@10", "nDCG@10", "p50 ms", "p95 ms"], rows))


def _show_answers(answered: "Mapping[str, AnswerScores]") -> None:
    rows = [
        [
            label,
            *_percent(s.em, s.f1, s.f1_margin, s.rouge_l, s.pooled_recall),
            *(f"{s.searches:.1f}", f"{s.tokens:,.0f}", f"{s.unanswered:,}", f"{s.failed:,}"),
        ]
        for label, s in answered.items()
    ]
    out.print()
    headers = ["agent", "EM", "F1", "±", "ROUGE-L", "R@5", "searches", "tokens", "none", "failed"]
    out.print(table(headers, rows))


def _percent(*shares: float) -> list[str]:
    return [f"{100 * share:.1f}" for share in shares]
