"""A record's values as they are stored, the same whichever format they came from."""

import math
import re
from collections.abc import Mapping
from datetime import date, datetime, time
from decimal import Decimal
from functools import lru_cache
from typing import Any

from psirag_ops.read.cells import Cell
from psirag_ops.read.records import storable
from psirag_ops.text.terms import fold

_LARGEST_INT = 1 << 63


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """A field's name without case, accents, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", fold(name))


def plain(value: Any) -> Any:
    """The value as JSON holds it: 12.0 is 12, and a date is ISO."""
    kind = type(value)  # the common types come first, and exact tests are the quickest
    if kind is str:
        return storable(value)
    if kind is float:
        return plain(int(value)) if value.is_integer() else value if math.isfinite(value) else None
    if kind is date:
        return value.isoformat()
    if kind is int:
        return value if abs(value) < _LARGEST_INT else str(value)
    match value:
        case Cell():
            return plain(value.value)
        case None | bool():
            return value
        case datetime() if value.time() == time() and value.tzinfo is None:
            return value.date().isoformat()
        case date() | time():
            return value.isoformat()
        case Mapping():
            items = ((storable(str(name)), plain(item)) for name, item in value.items())
            return {name: item for name, item in items if item is not None}
        case list() | tuple():
            return [plain(item) for item in value]
        case set() | frozenset():
            return sorted(map(plain, value), key=str)
        case int():
            return plain(int(value))
        case float() | Decimal():
            return plain(int(value) if math.isfinite(value) and value == int(value) else float(value))
        case bytes() | bytearray() | memoryview():
            return None
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers
        return plain(value.tolist())
    return storable(str(value))


def shown(value: Any) -> str:
    """One value as a person sees it."""
    if type(value) is str:
        return value
    if isinstance(value, Cell):
        return value.shown
    if type(value) is float and value.is_integer():
        return str(int(value))
    if isinstance(value, bool):
        return str(value).lower()
    return "" if (stored := plain(value)) is None else str(stored)
