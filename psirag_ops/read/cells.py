"""A table's cell whose value is not all there is to know of it."""

import math
from dataclasses import dataclass
from typing import Any


@dataclass(slots=True, eq=False)
class Cell:
    """The text is made from `shown`, while ids, readers and range filters use `value`."""

    value: Any
    shown: str
    covered_by: Any = None
    """In a cell that is merged into one to its left, what that one holds."""


def unknown(shown: str = "", covered_by: Any = None) -> Cell:
    """An error, a formula with no saved value or a covered cell. As `readers`, none of them is a blank."""
    return Cell(math.nan, shown, covered_by)
