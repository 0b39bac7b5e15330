"""Expectations about a table of facts, declared once for both evaluators."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from psirag_ops.arrays import Ints

NAMED_ROWS = 100
"""The most failing rows that the report names for one expectation."""


@dataclass(frozen=True)
class Unique:
    meaning: str
    column: str


@dataclass(frozen=True)
class Between:
    meaning: str
    column: str
    low: float
    high: float | None = None


@dataclass(frozen=True)
class IsTrue:
    """A column of booleans is true in every row."""

    meaning: str
    column: str


Expectation = Unique | Between | IsTrue


@dataclass(frozen=True)
class Suite:
    name: str
    facts: pa.Table
    """An `id` for each row, the expectations' columns, and for chunks their document's `content` key.
    No text, since the report shows them."""
    expectations: Sequence[Expectation]
    remedy: str
    """What to do about a failure."""

    def __post_init__(self) -> None:
        # Great Expectations passes over missing values, so a gap in the facts would hide a fault.
        for expectation in self.expectations:
            if pc.any(pc.is_null(self.facts[expectation.column], nan_is_null=True)).as_py():
                raise ValueError(f"the facts of {self.name} have gaps in {expectation.column}")


@dataclass(frozen=True)
class Verdict:
    failed: int
    rows: Sequence[int]
    """The first `NAMED_ROWS` of those that failed."""


def validate_with_arrow(suite: Suite) -> list[Verdict]:
    """For installations without Great Expectations, which must not publish a bad version either."""
    failing = [_failing(expectation, suite.facts[expectation.column]) for expectation in suite.expectations]
    return [Verdict(len(rows), rows[:NAMED_ROWS].tolist()) for rows in failing]


def _failing(expectation: Expectation, column: pa.ChunkedArray) -> Ints:
    match expectation:
        case Unique():
            first = pc.index_in(column, column).to_numpy()
            return np.flatnonzero(np.bincount(first)[first] > 1)
        case Between(low=low, high=high):
            values = column.to_numpy()
            return np.flatnonzero((values < low) | (values > (np.inf if high is None else high)))
        case IsTrue():
            return np.flatnonzero(~column.to_numpy())
