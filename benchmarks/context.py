"""How much of QMSum's reference answers a context covers, against its tokens: flat chunks, Ψ and RAPTOR.

Each meeting is one document, and each question is asked within its meeting. Every other meeting is held out.
"""

import argparse
import shutil
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import mean
from typing import Any

from rouge_score.rouge_scorer import RougeScorer
from rouge_score.tokenizers import DefaultTokenizer

from benchmarks.common import FAST_ENCODER, indexed, parser, print_table, records, source, write_records
from psirag_ops import Index

BUDGETS = (300, 600, 1000, 2000)
KINDS = ("general", "specific")
METRICS = ("rouge1", "rouge2")
APART = {"partition_by": "document_id"}
INDEXES: dict[str, dict[str, Any]] = {
    "runs": APART | {"tree": {"group_documents": True}},
    "similar": APART | {"tree": {"group_documents": False}},
    "corpus-runs": {"tree": {"group_documents": True}},
    "corpus-similar": {"tree": {"group_documents": False}},
    "raptor": APART | {"builder": "raptor"},
}


@dataclass(frozen=True)
class System:
    name: str
    index: str
    mode: str = "auto"


SYSTEMS = (
    System("flat chunks, `dense`", "runs", "dense"),
    System("flat chunks, `hybrid`", "runs", "hybrid"),
    System("Ψ", "runs"),
    System("Ψ, `group_documents` off", "similar"),
    System("Ψ, one tree for all meetings", "corpus-runs"),
    System("Ψ, one tree, `group_documents` off", "corpus-similar"),
    System("RAPTOR", "raptor"),
    System("RAPTOR, `collapsed`", "raptor", "collapsed"),
)

Curves = dict[tuple[System, str, str], list[float]]
"""Recall at each budget, by system, kind of question and metric."""


class _Stems(DefaultTokenizer):
    """The scorer's own tokens; stemming each word only once is many times faster."""

    def __init__(self) -> None:
        super().__init__(use_stemmer=True)
        self._word = cache(super().tokenize)

    def tokenize(self, text: str) -> list[str]:
        return [stem for word in text.split() for stem in self._word(word)]


def meetings(data: Path) -> list[dict[str, str]]:
    turns = defaultdict(list)
    for record in records(source(data, "qmsum")):
        turns[record["title"]].append(record["text"])
    return [{"id": name, "text": "\n".join(said)} for name, said in turns.items()]


def build(args: argparse.Namespace, variant: str) -> Path:
    corpus, first = args.work / "qmsum-meetings.jsonl", args.work / f"qmsum-{next(iter(INDEXES))}"
    if not corpus.exists():
        write_records(corpus, meetings(args.data))
    if first.exists() and not (folder := args.work / f"qmsum-{variant}").exists():
        shutil.copytree(first, folder)  # for its vectors
    return indexed(args, f"qmsum-{variant}", corpus, embed={"model": args.encoder}, **INDEXES[variant])


def build_with_model(args: argparse.Namespace, chosen: list[dict[str, str]]) -> Path:
    corpus = write_records(args.work / "qmsum-chosen.jsonl", chosen)
    llm = {"url": args.llm_url, "model": args.llm_model}
    return indexed(args, "qmsum-model", corpus, embed={"model": args.encoder}, llm=llm, **INDEXES["runs"])


def measure(system: System, folder: Path, questions: list[dict[str, Any]]) -> Curves:
    scorer = RougeScorer(METRICS, tokenizer=_Stems())
    recalls: defaultdict[tuple[str, str, int], list[float]] = defaultdict(list)
    with Index.open(folder) as index:
        for question in questions:
            about = question["metadata"]
            for budget in BUDGETS:
                where = {"document_id": about["meeting"]}
                found = index.context(question["text"], budget, where=where, mode=system.mode)
                for metric, score in scorer.score(about["answers"][0], found.text).items():
                    recalls[about["type"], metric, budget].append(100 * score.recall)
    return {
        (system, kind, metric): [mean(recalls[kind, metric, budget]) for budget in BUDGETS]
        for kind in KINDS
        for metric in METRICS
    }


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--encoder", default=FAST_ENCODER)
    arguments.add_argument(
        "--llm-url", help="compares a model's abstracts with extracts, and leaves out RAPTOR"
    )
    arguments.add_argument("--llm-model")
    arguments.add_argument(
        "--develop", action="store_true", help="ask about the meetings that are not held out"
    )
    arguments.add_argument("--meetings", type=int, help="only this many, the shortest")
    args = arguments.parse_args()
    half = sorted(meetings(args.data), key=lambda meeting: meeting["id"])[not args.develop :: 2]
    chosen = sorted(half, key=lambda meeting: len(meeting["text"]))[: args.meetings]
    names = {meeting["id"] for meeting in chosen}
    questions = [
        q for q in records(args.data / "qmsum" / "queries.jsonl") if q["metadata"]["meeting"] in names
    ]
    if args.llm_url:
        systems = (*SYSTEMS[:3], System(f"Ψ, abstracts by {args.llm_model}", "model"))
        folders = {"runs": build(args, "runs"), "model": build_with_model(args, chosen)}
    else:
        systems, folders = SYSTEMS, {variant: build(args, variant) for variant in INDEXES}
    curves: Curves = {}
    for system in systems:
        curves |= measure(system, folders[system.index], questions)
    for kind in KINDS:
        count = sum(question["metadata"]["type"] == kind for question in questions)
        rows = []
        for system in systems:
            cells = zip(*[curves[system, kind, metric] for metric in METRICS], strict=True)
            rows.append([system.name, *(f"{first:.1f} / {second:.1f}" for first, second in cells)])
        print_table(
            [f"{count} {kind} questions: ROUGE-1 / ROUGE-2 recall", *map("{:,}".format, BUDGETS)], rows
        )


if __name__ == "__main__":
    main()
