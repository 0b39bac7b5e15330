"""The question sets that search is fitted and measured on, each with its index and its tuning part."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from benchmarks.common import indexed, records, source, write_records
from benchmarks.company import company
from psirag_ops import Index
from psirag_ops.evaluate.dataset import load_dataset
from psirag_ops.search.query import Query
from psirag_ops.store.protocol import View


class Case(NamedTuple):
    query: Query
    gold: set[str]


class QuestionSet(NamedTuple):
    view: View
    cases: list[Case]


def is_for_tuning(name: str, number: int) -> bool:
    """The first 200 questions of 2wiki, and every other question of the rest."""
    return number < 200 if name.startswith("2wiki") else number % 2 == 0


@contextmanager
def question_set(args: argparse.Namespace, name: str, *, tuning: int = 0) -> Iterator[QuestionSet]:
    """A public set, `2wiki-notitles`, `NAME-lowercase` or `company`; with `tuning`, that many to tune on."""
    corpus_name, corpus = name.removesuffix("-lowercase"), None
    public = corpus_name.removesuffix("-notitles")
    if name == "company":
        documents, questions = company(200)
        corpus = write_records(args.work / "company.jsonl", documents)
    else:
        questions = [(asked.text, set(asked.gold)) for asked in load_dataset(args.data / public).questions]
    if corpus_name != public:
        rows = records(source(args.data, public))
        untitled = ({"_id": row["_id"], "text": f"{row['title']}. {row['text']}"} for row in rows)
        corpus = write_records(args.work / f"{corpus_name}.jsonl", untitled)
    if name != corpus_name:
        questions = [(text.lower(), gold) for text, gold in questions]
    if tuning:
        questions = [asked for number, asked in enumerate(questions) if is_for_tuning(name, number)][:tuning]
    with Index.open(indexed(args, corpus_name, corpus)) as index, index.view() as view:
        cases = [Case(Query(text, view.manifest.encoder), gold) for text, gold in questions]
        Query.encode_together([case.query for case in cases])
        yield QuestionSet(view, cases)
