"""The question sets that search is fitted and measured on, each with its index."""

import argparse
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


@contextmanager
def question_set(args: argparse.Namespace, name: str) -> Iterator[QuestionSet]:
    """A public set, `2wiki-notitles`, `NAME-lowercase`, `sec-10q-analysts` or `company`."""
    corpus_name, corpus = name.removesuffix("-lowercase").removesuffix("-analysts"), None
    public = corpus_name.removesuffix("-notitles")
    if name == "company":
        documents, questions = company(200)
        corpus = write_records(args.work / "company.jsonl", documents)
    else:
        dataset = load_dataset(args.data / public, "single" if public == "sec-10q" else "test")
        questions = [(asked.text, set(asked.gold)) for asked in dataset.questions]
    if corpus_name != public:
        rows = records(source(args.data, public))
        untitled = ({"_id": row["_id"], "text": f"{row['title']}. {row['text']}"} for row in rows)
        corpus = write_records(args.work / f"{corpus_name}.jsonl", untitled)
    if name.endswith("-lowercase"):
        questions = [(text.lower(), gold) for text, gold in questions]
    with Index.open(indexed(args, corpus_name, corpus)) as index, index.view() as view:
        if name == ANALYSTS:
            chunks = [(n.id, at.document_id, n.text) for n in view.scan() for at in n.occurrences]
            questions = list(analyst_questions(records(source(args.data, public)), chunks))
        cases = [Case(Query.of(text, view), gold) for text, gold in questions]
        Query.encode_together([case.query for case in cases])
        yield QuestionSet(name, view, cases)
