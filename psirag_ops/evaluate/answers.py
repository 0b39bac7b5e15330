"""How well the agent answers. Questions run at once, and each answer is saved, so a rerun goes on."""

from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass
from itertools import zip_longest
from statistics import fmean, pstdev
from typing import TYPE_CHECKING, Any

import orjson
import pyarrow as pa

from psirag_ops.agent import MAX_TOKENS, ROUNDS, Answer, ask, prompts
from psirag_ops.errors import InputError
from psirag_ops.evaluate.dataset import Dataset
from psirag_ops.evaluate.overlap import overlap
from psirag_ops.evaluate.ranking import mean_recall
from psirag_ops.folder import Folder
from psirag_ops.keys import digest
from psirag_ops.llm.client import Chat
from psirag_ops.llm.errors import ReplyError
from psirag_ops.settings.llm import LlmSettings
from psirag_ops.settings.search import SearchSettings
from psirag_ops.store.protocol import View
from psirag_ops.store.scope import Scope
from psirag_ops.work.cache import Cache

if TYPE_CHECKING:
    from psirag_ops.progress import Advance

SAVED = pa.schema(
    [
        ("key", pa.string()),
        ("question", pa.string()),
        ("answer", pa.string()),
        ("documents", pa.list_(pa.string())),  # `pooled_documents`
        ("searches", pa.int32()),
        ("tokens", pa.int32()),
    ]
)


@dataclass(frozen=True)
class AgentOptions:
    """As `agent.ask` takes them."""

    long: bool = False
    rounds: int = ROUNDS
    max_tokens: int = MAX_TOKENS
    reorganise: bool = True


@dataclass(frozen=True)
class AnswerScores:
    questions: int
    """Those with a gold answer. The scores are means over all of them."""
    em: float
    f1: float
    f1_margin: float
    """Half the width of its 95% confidence interval."""
    rouge_l: float
    pooled_recall: float
    """Recall@5 of `pooled_documents`."""
    unanswered: int
    """The agent said that the corpus has no answer."""
    failed: int
    """The model's replies stayed malformed. These score zero, and the next run asks again."""
    reused: int
    searches: float
    tokens: float
    """Both are means over the questions that did not fail."""


def score_answers(
    view: View,
    scope: Scope,
    dataset: Dataset,
    llm: LlmSettings,
    search: SearchSettings,
    options: AgentOptions,
    saved: Folder | None,
    advance: "Advance" = lambda _: None,
) -> AnswerScores:
    """`scope` is that of `view`. An answer in `saved` is used only if all that shaped it is the same."""
    questions = [question for question in dataset.questions if question.answers]
    if not questions:
        raise InputError(f"no question of {dataset.name} has a gold answer; list them in metadata.answers")
    setup = _identity(view, scope, llm, search, options)
    texts = {digest(setup, question.text): question.text for question in questions}
    cache = saved and Cache(saved / setup[:12], SAVED)
    done = {row["question"]: row for row in cache.get(texts).to_pylist()} if cache else {}
    missing = {key: text for key, text in texts.items() if text not in done}
    advance(len(dataset.questions) - len(missing))
    errors: list[ReplyError] = []
    with ExitStack() as stack:
        writer = stack.enter_context(cache.writer()) if cache else None
        for key, answer in stack.enter_context(closing(_ask_all(view, missing, llm, search, options))):
            if isinstance(answer, ReplyError):
                errors.append(answer)
            else:
                done[texts[key]] = _row(key, texts[key], answer)
                if writer:
                    writer.add(pa.Table.from_pylist([done[texts[key]]], SAVED))
            advance(1)
    if not done:
        raise ReplyError(f"no question was answered: {errors[0]}")
    rows = [done.get(question.text, {"answer": None, "documents": []}) for question in questions]
    scores = [overlap(row["answer"], asked.answers) for row, asked in zip(rows, questions, strict=True)]
    em, f1, rouge_l = map(fmean, zip(*scores, strict=True))
    return AnswerScores(
        questions=len(questions),
        em=em,
        f1=f1,
        f1_margin=1.96 * pstdev(each[1] for each in scores) / max(len(scores) - 1, 1) ** 0.5,
        rouge_l=rouge_l,
        pooled_recall=mean_recall([row["documents"] for row in rows], questions, 5),
        unanswered=sum(row["answer"] is None for row in done.values()),
        failed=len(errors),
        reused=len(texts) - len(missing),
        searches=fmean(row["searches"] for row in done.values()),
        tokens=fmean(row["tokens"] for row in done.values()),
    )


def pooled_documents(answer: Answer) -> list[str]:
    """Every search's best document, then every search's second best, and so on."""
    searches = [
        dict.fromkeys(hit.document_id for hit in step.hits if hit.document_id is not None)
        for step in answer.steps
        if step.kind == "search"
    ]
    return list(dict.fromkeys(one for rank in zip_longest(*searches) for one in rank if one is not None))


def _ask_all(
    view: View, texts: Mapping[str, str], llm: LlmSettings, search: SearchSettings, options: AgentOptions
) -> Generator[tuple[str, Answer | ReplyError], None, None]:
    def attempt(key: str) -> tuple[str, Answer | ReplyError]:
        try:
            return key, ask(view, texts[key], llm, search, chat=chat, **asdict(options))
        except ReplyError as error:
            return key, error

    with Chat(llm) as chat, ThreadPoolExecutor(llm.concurrency * len(llm.urls)) as pool:
        try:
            yield from (
                future.result() for future in as_completed(pool.submit(attempt, key) for key in texts)
            )
        finally:
            chat.stop()
            pool.shutdown(cancel_futures=True)


def _row(key: str, question: str, answer: Answer) -> dict[str, Any]:
    searches = sum(step.kind == "search" for step in answer.steps)
    tokens = answer.prompt_tokens + answer.completion_tokens
    values: Sequence[Any] = (key, question, answer.answer, pooled_documents(answer), searches, tokens)
    return dict(zip(SAVED.names, values, strict=True))


def _identity(
    view: View, scope: Scope, llm: LlmSettings, search: SearchSettings, options: AgentOptions
) -> str:
    # The URL counts, because two servers can offer different models under one name.
    model = llm.model_dump(include={"url", "model", "request", "context_length"})
    parts = [prompts.VERSION, view.manifest.model_dump(), scope, model, search.model_dump(), options]
    return digest(orjson.dumps(parts, default=sorted, option=orjson.OPT_SORT_KEYS).decode())
