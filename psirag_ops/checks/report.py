"""What the suites found: a JSON file for each stage, and one page that shows them all."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import orjson

from psirag_ops.folder import Folder
from psirag_ops.store.manifest import Frozen

PAGE = "report.md"
STAGES = ("chunks", "vectors", "tree", "abstracts", "stores")


class Row(Frozen):
    id: str
    value: bool | int | float | str
    documents: tuple[str, ...]


class Outcome(Frozen):
    meaning: str
    column: str
    failed: int
    rows: tuple[Row, ...]


class SuiteResult(Frozen):
    suite: str
    evaluator: str
    rows: int
    remedy: str
    outcomes: tuple[Outcome, ...]

    @property
    def failures(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.failed]


@dataclass(frozen=True)
class Quality:
    """The tree's shape, and how far a sample of its abstracts keeps to their children."""

    layers: tuple[int, ...]
    """Nodes per layer, chunks first."""
    sampled: int
    mentions: int
    """Names and numbers in the sampled abstracts."""
    unsupported: int
    """Those that the abstract's children lack."""

    @property
    def unsupported_share(self) -> float:
        return self.unsupported / self.mentions if self.mentions else 0.0


def save_results(folder: Folder, stage: str, results: Sequence[SuiteResult]) -> None:
    folder.write(f"{stage}.json", orjson.dumps([result.model_dump() for result in results]))
    _write_page(folder)


def save_quality(folder: Folder, quality: Quality) -> None:
    folder.write("quality.json", orjson.dumps(quality))
    _write_page(folder)


def read_results(folder: Folder) -> list[SuiteResult]:
    """Of the stages that have been checked so far, in their order."""
    saved = set(folder.names())
    files = [f"{stage}.json" for stage in STAGES if f"{stage}.json" in saved]
    return [
        SuiteResult.model_validate(result) for name in files for result in orjson.loads(folder.read(name))
    ]


def _write_page(folder: Folder) -> None:
    results = read_results(folder)
    failed = [result.suite for result in results if result.failures]
    lines = ["# Checks", "", f"**Failed: {', '.join(failed)}.**" if failed else "No check has failed.", ""]
    for result in results:
        lines += _suite_lines(result)
    if folder.exists("quality.json"):
        lines += _quality_lines(Quality(**orjson.loads(folder.read("quality.json"))))
    folder.write(PAGE, "\n".join(lines))


def _suite_lines(result: SuiteResult) -> Iterator[str]:
    yield from (f"## {result.suite.capitalize()}", "", f"{result.rows:,} rows, by {result.evaluator}.", "")
    yield from ("| expectation | result |", "|---|---|")
    for outcome in result.outcomes:
        yield f"| {outcome.meaning} | {f'**{outcome.failed:,} failed**' if outcome.failed else 'passed'} |"
    for outcome in result.failures:
        # An indented block, with ids as literals, so that no document's name is read as markup.
        yield from ("", f"### Failed: {outcome.meaning}", "")
        for row in outcome.rows:
            yield f"    {describe(row)}: {outcome.column} = {row.value!r}"
        if outcome.failed > len(outcome.rows):
            yield f"    and {outcome.failed - len(outcome.rows):,} more"
    yield f"\nNext step: {result.remedy}.\n" if result.failures else ""


def _quality_lines(quality: Quality) -> Iterator[str]:
    yield from ("## Quality", "", "| layer | nodes |", "|---|---|")
    yield from (f"| {layer} | {count:,} |" for layer, count in enumerate(quality.layers))
    yield (
        f"\nA sample of {quality.sampled:,} abstracts holds {quality.mentions:,} names and numbers. "
        f"Their children lack {quality.unsupported:,} of them ({quality.unsupported_share:.1%}).\n"
    )


def describe(row: Row) -> str:
    return repr(row.id) + (f" in {', '.join(map(repr, row.documents))}" if row.documents else "")
