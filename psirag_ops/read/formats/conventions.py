"""Dates and numbers that only their column explains: 01/02/2024 above 25/02/2024, or 1.250 above 3,5."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import lru_cache, partial
from typing import Any

from psirag_ops.read.cells import Cell

_DATE = re.compile(
    r"(\d\d?)([/.-])(\d\d?)\2(\d{4}|\d\d)(?:,? (\d\d?):(\d\d)(?::(\d\d))?\s?([AP]M)?)?", re.ASCII
)
_MONEY = r"[$€£]?\s?({})\s?[$€£]?"
_COMMA = re.compile(_MONEY.format(r"-?(?:[1-9]\d{0,2}(?:[.\s]\d{3})+|[1-9]\d*|0)(?:,\d+)?"), re.ASCII)
_DECIMAL_COMMA = re.compile(r".*,(?:\d\d?|\d{4,})\D*|\D*0,\d+\D*|.*\..*,.*")
_LAST_MONTH = 12
_FIRST_SHORT_YEAR = 69  # as POSIX reads two digits


def converter(sample: Sequence[Any], *, dates: bool) -> Callable[[str], Any] | None:
    """For the text cells of a column that starts with `sample`. None if that shows no convention."""
    texts = [cell for cell in sample if type(cell) is str]
    if not (texts := [text for text in texts if len(text) < 30 and any(map(str.isdigit, text[:4]))]):
        return None
    if dates and all(map(_DATE.fullmatch, texts)):
        found = [match for text in texts if (match := _DATE.fullmatch(text))]
        if any(len(match[4]) == 2 and match[2] != "/" for match in found):
            return None  # 24-03-01 may start with its year, and 1.2.10 is a version
        day_first = any(int(match[1]) > _LAST_MONTH or match[2] == "." for match in found)
        month_first = any(int(match[3]) > _LAST_MONTH for match in found)
        return lru_cache(4096)(partial(_date, day_first=day_first)) if day_first != month_first else None
    if all(map(_COMMA.fullmatch, texts)) and any(map(_DECIMAL_COMMA.fullmatch, texts)):
        return _number
    return None


def _date(text: str, *, day_first: bool) -> Any:
    if not (found := _DATE.fullmatch(text)):
        return text
    first, second, year, hour, minute, seconds = (int(found[group] or 0) for group in (1, 3, 4, 5, 6, 7))
    day, month = (first, second) if day_first else (second, first)
    if len(found[4]) == 2:
        year += 1900 if year >= _FIRST_SHORT_YEAR else 2000
    if found[8]:
        hour = hour % 12 + 12 * (found[8] == "PM")
    try:
        return Cell(datetime(year, month, day, hour, minute, seconds), text)
    except ValueError:
        return text


def _number(text: str) -> Any:
    if not (found := _COMMA.fullmatch(text)):
        return text
    return Cell(float(re.sub(r"[.\s]", "", found[1]).replace(",", ".")), text)
