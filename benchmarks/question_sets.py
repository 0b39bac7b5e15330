"""The question sets that search is fitted and measured on, each with its index."""

import argparse
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from benchmarks.common import indexed, records, source, write_records
from benchmarks.company import company
from benchmarks.filings import analyst_questions
from psirag_ops import Index
from psirag_ops.evaluate.dataset import load_dataset
from psirag_ops.evaluate.fit import Case
from psirag_ops.search.query import Query
from psirag_ops.store.protocol import View

ANALYSTS = "sec-10q-analysts"


class QuestionSet(NamedTuple):
    name: str
    view: View
    cases: list[Case]

    @property
    def depth(self) -> int:
        """Documents that count. sec-10q has so few that only the top hit tells anything."""
        return 1 if self.name == "sec-10q" else 5

    def recall(self, ranked: Sequence[str], case: Case) -> float:
        """`ranked` is documents; for the analysts it is chunks, any one of which answers."""
        found = len(set(ranked[: self.depth]).intersection(case.gold))
        return min(found, 1) if self.name == ANALYSTS else found / len(case.gold)


def corpus_of(name: str) -> str:
    return name.removesuffix("-keywords").removesuffix("-analysts")


def keyword_queries(documents, questions):
    """The one or two rarest words that each question shares with its gold documents."""
    words = {
        row["_id"]: set(re.findall(r"\w{3,}", f"{row['title']} {row['text']}".lower())) for row in documents
    }
    counts = Counter(word for own in words.values() for word in own)
    for number, (text, gold) in enumerate(questions):
        shared = [
            word for word in re.findall(r"\w+", text) if any(word.lower() in words[name] for name in gold)
        ]
        if rarest := sorted(dict.fromkeys(shared), key=lambda word: counts[word.lower()])[
            : 1 + number % 3 // 2
        ]:
            yield " ".join(rarest), gold


@contextmanager
def question_set(args: argparse.Namespace, name: str) -> Iterator[QuestionSet]:
    """A public set, `NAME-keywords`, `sec-10q-analysts` or `company`."""
    corpus_name, corpus = corpus_of(name), None
    if name == "company":
        documents, questions = company(200)
        corpus = write_records(args.work / "company.jsonl", documents)
    else:
        dataset = load_dataset(args.data / corpus_name, "single" if corpus_name == "sec-10q" else "test")
        questions = [(asked.text, set(asked.gold)) for asked in dataset.questions]
    if name.endswith("-keywords"):
        questions = list(keyword_queries(records(source(args.data, corpus_name)), questions))
    with Index.open(indexed(args, corpus_name, corpus)) as index, index.view() as view:
        if name == ANALYSTS:
            chunks = [(n.id, at.document_id, n.text) for n in view.scan() for at in n.occurrences]
            questions = list(analyst_questions(records(source(args.data, corpus_name)), chunks))
        cases = [Case(Query.of(text, view), gold) for text, gold in questions]
        Query.encode_together([case.query for case in cases])
        yield QuestionSet(name, view, cases)
