"""Evaluates a suite, and names the rows that fail it."""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from psirag_ops.checks import gx
from psirag_ops.checks.report import Outcome, Row, SuiteResult
from psirag_ops.checks.suite import Suite, validate_with_arrow

_NAMED_DOCUMENTS = 5


def validate(suite: Suite, documents: Callable[[], pa.Table]) -> SuiteResult:
    """With Great Expectations wherever it is installed. `documents` is read only to name a failure's."""
    if gx.installed():
        evaluator, verdicts = f"Great Expectations {gx.version()}", gx.validate_with_gx(suite)
    else:
        evaluator, verdicts = "Arrow (Great Expectations is not installed)", validate_with_arrow(suite)
    outcomes = [
        Outcome(
            meaning=expected.meaning,
            column=expected.column,
            failed=verdict.failed,
            rows=_name(suite.facts.take(verdict.rows), expected.column, documents) if verdict.failed else (),
        )
        for expected, verdict in zip(suite.expectations, verdicts, strict=True)
    ]
    return SuiteResult(
        suite=suite.name,
        evaluator=evaluator,
        rows=len(suite.facts),
        remedy=suite.remedy,
        outcomes=tuple(outcomes),
    )


def _name(facts: pa.Table, column: str, documents: Callable[[], pa.Table]) -> tuple[Row, ...]:
    holders: dict[str | None, list[str]] = {}
    if "content" in facts.column_names:
        known = documents()
        for document in known.filter(pc.is_in(known["content"], facts["content"])).to_pylist():
            holders.setdefault(document["content"], []).append(document["id"])
    return tuple(
        Row(id=row["id"], value=row[column], documents=holders.get(row.get("content"), [])[:_NAMED_DOCUMENTS])
        for row in facts.to_pylist()
    )
