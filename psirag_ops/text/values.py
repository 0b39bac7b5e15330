"""Numbers and dates as people write them. A form that could mean two things, like 03/04/2026, is neither."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal

PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?", re.ASCII)

_LONGEST = 64  # characters; a longer text is neither
_CURRENCY = r"(?:[A-Z]{0,2}[$£€¥₹]|USD|EUR|GBP|CHF)"
_SHOWN_NUMBER = re.compile(
    rf"""(?P<open>\()? (?P<sign>[-−+])? (?:{_CURRENCY}\s?)? (?P<later_sign>[-−])?
    (?: (?P<point>(?:\d+|[1-9]\d{{0,2}}(?:[,'’\s]\d{{3}})+)(?:\.\d+)?)
      | (?P<comma>(?:\d+|[1-9]\d{{0,2}}(?:[.\s]\d{{3}})+),\d+) )
    \s?(?:(?P<percent>%)|{_CURRENCY})? (?(open)\))""",
    re.VERBOSE,
)
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<year>\d{4})"
_DATES = [
    re.compile(rf"(?<![\d.]){pattern}(?!\d)", re.IGNORECASE | re.ASCII)
    for pattern in (
        rf"{_YEAR}[-/._](?P<month>\d\d?)[-/._]{_DAY}",
        rf"{_DAY}\.(?P<month>\d\d?)\.{_YEAR}",
        rf"{_DAY}\.? {_MONTH},? {_YEAR}",
        rf"\b{_MONTH} {_DAY},? {_YEAR}",
        rf"{_DAY}[-/]{_MONTH}[-/](?P<year>\d{{4}}|\d\d)",  # Jira and Excel
    )
]
_TIME = re.compile(r"(?:,? (\d\d?):(\d\d)(?::(\d\d))? ?(?:([ap])m)?)?", re.IGNORECASE | re.ASCII)
_PERIOD = re.compile(
    rf"(?:\b{_MONTH}[ _-]|(?<![a-z])q(?P<quarter>[1-4])[ _-]?)?(?<![\d.])(?P<year>(?:19|20)\d\d)(?!\d)"
    r"(?:[ _-]?q(?P<later_quarter>[1-4])|-(?P<number>0[1-9]|1[0-2])(?!\d))?",
    re.IGNORECASE | re.ASCII,
)


def number(text: str) -> float | None:
    """Of `1830.5`, `£1,830.50`, `1.830,50 €` or `(40)`. `12.5%` is 0.125."""
    if len(text) > _LONGEST:
        return None
    if PLAIN_NUMBER.fullmatch(text):
        return value if math.isfinite(value := float(text)) else None
    if not (shown := _SHOWN_NUMBER.fullmatch(text)):
        return None
    digits = shown["point"] or shown["comma"].replace(".", "").replace(",", ".")
    size = float(Decimal(re.sub(r"[^\d.]", "", digits)).scaleb(-2 if shown["percent"] else 0))
    return -size if shown["open"] or shown["later_sign"] or shown["sign"] in ("-", "−") else size


def moment(text: str) -> datetime | None:
    """Of ISO forms, `2026/03/14`, `14.03.2026`, `14 March 2026` or `14/Mar/26 9:05 AM`. No zone is UTC."""
    if not 8 <= len(text) <= _LONGEST or not any(map(str.isdigit, text)):
        return None
    with suppress(ValueError):
        if text[4] == text[7] == "-":
            parsed = datetime.fromisoformat(text)
            return parsed.replace(tzinfo=parsed.tzinfo or UTC)
    for pattern in _DATES:
        if (date := pattern.match(text)) and (time := _TIME.fullmatch(text, date.end())):
            hour, minute, second = (int(part or 0) for part in time.groups()[:3])
            hour = hour % 12 + 12 * (time[4].lower() == "p") if time[4] else hour
            return _datetime(date["year"], date["month"], date["day"], hour, minute, second)
    return None


def date_in(name: str) -> datetime | None:
    """The day, month, quarter or year that a title or file name gives, by its beginning."""
    for pattern in _DATES:
        if date := pattern.search(name):
            return _datetime(date["year"], date["month"], date["day"])
    if not (period := _PERIOD.search(name)):
        return None
    quarter = int(period["quarter"] or period["later_quarter"] or 1)
    return _datetime(period["year"], period["month"] or period["number"] or str(3 * quarter - 2), "1")


def _datetime(year: str, month: str, day: str, *time: int) -> datetime | None:
    month_number = int(month) if month.isdigit() else _MONTHS.index(month[:3].lower()) + 1
    hour, minute, second = time or (0, 0, 0)
    with suppress(ValueError):
        full_year = datetime.strptime(year, "%y").year if len(year) == 2 else int(year)
        return datetime(full_year, month_number, int(day), hour, minute, second, tzinfo=UTC)
    return None
