"""Questions with their gold documents and answers, from a folder in BEIR layout."""

import csv
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import orjson

from psirag_ops.errors import InputError
from psirag_ops.folder import Folder
from psirag_ops.search.query import MAX_QUERY_CHARACTERS

_LAYOUT = "a data set is a folder with queries.jsonl and qrels/test.tsv; see `psirag docs evaluation`"
_HEADINGS = (
    {"queryid", "qid", "query"},
    {"corpusid", "docid", "documentid", "docno", "pid"},
    {"score", "relevance", "rel", "label"},
)
_GRADE = re.compile(r"[-+]?\d+(\.\d*)?", re.ASCII)


@dataclass(frozen=True)
class Question:
    id: str
    text: str
    gold: Mapping[str, float]
    """The grade of each relevant document: at least one, all above zero."""
    answers: tuple[str, ...] = ()
    metadata: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Dataset:
    name: str
    questions: tuple[Question, ...]

    @property
    def gold(self) -> set[str]:
        return {document for question in self.questions for document in question.gold}


def load_dataset(folder: str | os.PathLike[str], split: str = "test") -> Dataset:
    """The questions that have a relevant document in `split`, in the order of queries.jsonl.

    Raises `InputError`, naming the file and line, for anything that would make a score wrong.
    """
    root = Folder.at(folder)
    if not root.exists("queries.jsonl"):
        raise InputError(f"there is no {root}/queries.jsonl; {_LAYOUT}")
    splits = [name.removesuffix(".tsv") for name in (root / "qrels").names() if name.endswith(".tsv")]
    if split not in splits:
        advice = f"choose --split from: {', '.join(splits)}" if splits else _LAYOUT
        raise InputError(f"there is no {root}/qrels/{split}.tsv; {advice}")
    gold = _read_qrels(root / "qrels", f"{split}.tsv")
    questions: dict[str, Question] = {}
    for place, question in _read_queries(root, gold):
        if questions.setdefault(question.id, question).text != question.text:
            raise InputError(f"{place}: the id {question.id!r} is already used by another question")
    if unknown := gold.keys() - questions.keys():
        raise InputError(
            f"{root}/qrels/{split}.tsv judges {len(unknown):,} questions that queries.jsonl lacks, "
            f"such as {min(unknown)!r}; check that the two files belong together"
        )
    return Dataset(str(root), tuple(questions.values()))


def _lines(folder: Folder, name: str) -> list[tuple[str, str]]:
    """Each line that is not blank, after its place."""
    path = f"{folder}/{name}"
    try:
        text = folder.read(name).decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    lines = enumerate(re.split(r"\r\n?|\n", text), 1)  # splitlines would also cut at U+2028 in a question
    return [(f"{path}, line {number}", line) for number, line in lines if line.strip()]


def _read_queries(root: Folder, gold: Mapping[str, Mapping[str, float]]) -> Iterator[tuple[str, Question]]:
    for place, line in _lines(root, "queries.jsonl"):
        try:
            record = orjson.loads(line)
        except orjson.JSONDecodeError as error:
            raise InputError(f"{place} is not valid JSON: {error.msg}") from None
        name = record.get("_id", record.get("id")) if isinstance(record, dict) else None
        if name is None:
            raise InputError(f'{place} must be an object like {{"_id": "q1", "text": "Who...?"}}')
        if (name := str(name).strip()) not in gold:  # BEIR keeps the questions of all splits in one file
            continue
        text = record.get("text")
        if not isinstance(text, str) or not text.strip() or len(text) > MAX_QUERY_CHARACTERS:
            raise InputError(f'{place} needs a "text" of 1 to {MAX_QUERY_CHARACTERS:,} characters')
        metadata = record["metadata"] if isinstance(record.get("metadata"), dict) else {}
        yield place, Question(name, text, gold[name], _answers(record | metadata), metadata)


def _answers(fields: Mapping[str, Any]) -> tuple[str, ...]:
    given = fields.get("answers", fields.get("answer"))
    listed = given if isinstance(given, list) else [given]
    return tuple(str(one) for one in listed if isinstance(one, str | int | float) and str(one).strip())


def _read_qrels(folder: Folder, name: str) -> dict[str, dict[str, float]]:
    """BEIR's three columns, with or without their header, or TREC's four."""
    rows = [(place, _cells(line)) for place, line in _lines(folder, name)]
    header = _header(rows[0][1]) if rows else None
    gold: dict[str, dict[str, float]] = {}
    for place, cells in rows[1:] if header else rows:
        columns = header or {3: (0, 1, 2), 4: (0, 2, 3)}.get(len(cells))
        if not columns or len(cells) <= max(columns) or not _GRADE.fullmatch(cells[columns[2]]):
            raise InputError(f"{place} must hold query-id, corpus-id and a numeric score, separated by tabs")
        question, document, grade = (cells[column] for column in columns)
        if float(grade) > 0:
            gold.setdefault(question, {})[document] = float(grade)
    if not gold:
        raise InputError(f"{folder}/{name} marks no document as relevant; give each a score above 0")
    return gold


def _cells(line: str) -> list[str]:
    if "\t" not in line:
        return line.split()
    return [cell.strip() for cell in next(csv.reader([line.rstrip()], delimiter="\t"))]


def _header(cells: list[str]) -> tuple[int, ...] | None:
    """Where the question, the document and the grade stand, if these cells are headings."""
    names = [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]
    columns = [[at for at, name in enumerate(names) if name in known] for known in _HEADINGS]
    return tuple(found[0] for found in columns) if all(columns) else None
