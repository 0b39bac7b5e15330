"""A cell's value as its Excel number format shows it (ECMA-376 part 1, 18.8.31), in English.

A format is compiled once into a function, since a sheet has few formats and many cells.
"""

import calendar
import operator
import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Any

BUILT_IN = {
    **{1: "0", 2: "0.00", 3: "#,##0", 4: "#,##0.00", 9: "0%", 10: "0.00%", 11: "0.00E+00", 12: "# ?/?"},
    **{13: "# ??/??", 15: "d-mmm-yy", 16: "d-mmm", 17: "mmm-yy", 18: "h:mm AM/PM", 19: "h:mm:ss AM/PM"},
    **{20: "h:mm", 21: "h:mm:ss", 45: "mm:ss", 46: "[h]:mm:ss", 47: "mm:ss.0", 48: "##0.0E+0"},
    **dict.fromkeys((5, 6, 37, 38, 41, 42), "#,##0;(#,##0)"),
    **dict.fromkeys((7, 8, 39, 40, 43, 44), "#,##0.00;(#,##0.00)"),
}
"""Formats that a file names by number. Short dates and currency signs depend on the viewer's country."""

_TOKEN = re.compile(
    r'"[^"]*"?|[\\_*].?|\[[^\]]*\]|general|am/pm|a/p|e[+-]|y+|m+|d+|h+|s+(?:\.0+)?|.',
    re.IGNORECASE | re.DOTALL,
)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)\s*(-?\d+(?:\.\d+)?)\]")
_COMPARE = {
    **{"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    **{"=": operator.eq, "<>": operator.ne},
}
_ELAPSED = re.compile(r"\[(h+|m+|s+)\]")
_DIGITS = ("0", "#", "?")
_EPOCH = datetime(1899, 12, 30)
_EXACT = Context(prec=400, rounding=ROUND_HALF_UP)
_MAX_CODE = 255

Show = Callable[[Any], str]


def general(number: float) -> str:
    """A spreadsheet keeps 15 digits, so 0.1 + 0.2 is 0.3."""
    return f"{number:.15g}"


@lru_cache(maxsize=1024)
def compile_format(code: str) -> Show | None:
    """None if the format leaves values as they are. The function gives "" for a value of another kind."""
    if code.lower() in ("", "general", "@") or len(code) > _MAX_CODE or re.search(r"\[\$-(F800|x-sys)", code):
        return None
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(code):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    sections = [section for section in sections[:3] if "@" not in section] or [["general"]]
    if any(token[0].lower() in "ymdhs" or _ELAPSED.fullmatch(token.lower()) for token in sections[0]):
        return _moment(sections[0])
    forms = [_number(section) for section in sections]
    tests = [next(filter(None, map(_CONDITION.fullmatch, section)), None) for section in sections]

    conditional = any(tests)

    def show(value: Any) -> str:
        if type(value) is not float and type(value) is not int:
            return ""
        if value > 0 and not conditional:
            return forms[0](value)
        if conditional:
            fits = (not test or _COMPARE[test[1]](value, float(test[2])) for test in tests)
            which = next((number for number, fit in enumerate(fits) if fit), len(forms) - 1)
            signed = "-" not in sections[which] and "(" not in sections[which]
        else:
            which = 1 if value < 0 and len(forms) > 1 else 2 if value == 0 and len(forms) > 2 else 0
            # A negative number that only its colour marks would change its value as text.
            signed = not which or not any(mark in "".join(map(_literal, sections[1])) for mark in "-−(▼CD")
        text = forms[which](abs(value))
        return f"-{text}" if value < 0 and signed and re.search("[1-9]", text) else text

    return show


def _literal(token: str) -> str:
    match token[0]:
        case '"':
            return token[1:].removesuffix('"')
        case "\\":
            return token[1:]
        case "[":
            return token[2:-1].partition("-")[0] if token.startswith("[$") else ""  # or a colour or condition
        case "_" | "*":
            return ""  # padding
    return token


def _number(tokens: list[str]) -> Show:
    places = [n for n, token in enumerate(tokens) if token in _DIGITS]
    if not places:
        parts = [None if token.lower() == "general" else _literal(token) for token in tokens]
        return lambda value: "".join(general(value) if part is None else part for part in parts).strip()
    start, end = places[0] - (tokens[places[0] - 1 : places[0]] == ["."]), places[-1] + 1
    power = 2 * tokens.count("%")
    while "/" in tokens[start : end + 1] and tokens[end : end + 1] and tokens[end] in "/123456789":
        end += 1  # a fixed denominator
    while tokens[end : end + 1] == [","]:  # each trailing comma divides by a thousand
        del tokens[end]
        power -= 3
    before, after = ("".join(map(_literal, part)) for part in (tokens[:start], tokens[end:]))
    body = tokens[start:end]
    exponent = next((n for n, token in enumerate(body) if token.lower() in ("e+", "e-")), None)
    digits = _fraction(body) if "/" in body and body.count("/") == 1 and "?" in body else None
    digits = digits or (_fixed(body, power) if exponent is None else _scientific(body, exponent))
    return lambda value: f"{before}{digits(value)}{after}".strip()


def _fixed(body: list[str], power: int) -> Show:
    point = body.index(".") if "." in body else len(body)
    whole = [token for token in body[:point] if token != ","]
    decimals = [token for token in body[point + 1 :] if token in _DIGITS]
    grouped, least, step = "," in body[:point], whole.count("0"), Decimal(1).scaleb(-len(decimals))
    kept = max((n + 1 for n, token in enumerate(decimals) if token == "0"), default=0)
    masked = any(token not in _DIGITS for token in whole)

    simple = not masked and least == 1 and kept == len(decimals) < 9 and not power
    usual, scale = f"{',' * grouped}.{kept}f", 10 ** (kept + 1) if simple else 0

    def show(value: float) -> str:
        if simple and value * scale < 1e14 and round(value * scale) % 10 != 5:
            return format(value, usual)  # Python rounds as Excel does, except at a half
        rounded = Decimal(general(value)).scaleb(power, _EXACT).quantize(step, context=_EXACT)
        units, _, rest = f"{rounded:f}".partition(".")
        units, rest = units.lstrip("0").zfill(least), rest[:kept] + rest[kept:].rstrip("0")
        if masked:
            units = _masked(whole, units)
        elif grouped and len(units) > 3:
            units = f"{int(units):,}"
        return f"{units}.{rest}" if rest else units

    return show


def _masked(mask: list[str], digits: str) -> str:
    """As in a telephone number: the digits fill the mask from the right, and any more go before it."""
    written, left = [], list(digits)
    for token in reversed(mask):
        written.append((left.pop() if left else "") if token in _DIGITS else _literal(token))
    return "".join(left + written[::-1])


def _scientific(body: list[str], at: int) -> Show:
    mantissa = _fixed(body[:at], 0)
    step = max(1, body.index(".") if "." in body[:at] else at)  # `##0.0E+0` has exponents in threes
    sign, width = "+" * body[at].endswith("+"), len(body) - at - 1

    def show(value: float) -> str:
        exponent = Decimal(general(value)).adjusted() // step * step if value else 0
        if float(mantissa(value / 10.0**exponent).replace(",", "") or 0) >= 10**step:
            exponent += step
        return f"{mantissa(value / 10.0**exponent)}E{'-' if exponent < 0 else sign}{abs(exponent):0{width}}"

    return show


def _fraction(body: list[str]) -> Show:
    above, _, below = "".join(map(_literal, body)).partition("/")
    fixed = int(below) if below.isdecimal() else 0

    def show(value: float) -> str:
        whole, rest = divmod(value, 1) if " " in above else (0, value)
        nearest = Fraction(rest).limit_denominator(max(1, 10 ** len(below) - 1))
        top, bottom = (round(rest * fixed), fixed) if fixed else nearest.as_integer_ratio()
        if " " in above and top in (0, bottom):
            return str(int(whole) + bool(top))
        return f"{int(whole) or ''} {top}/{bottom}".strip()

    return show


def _moment(tokens: list[str]) -> Show:
    codes = [token.lower() for token in tokens]
    timed = [n for n, code in enumerate(codes) if code.lstrip("[")[:1] in tuple("ymdhs") and code[0] != '"']
    timed = [n for n in timed if codes[n][0] != "[" or _ELAPSED.fullmatch(codes[n])]
    twelve = "am/pm" in codes or "a/p" in codes
    parts: list[Callable[[datetime], str] | str] = [_literal(token) for token in tokens]
    for at, n in enumerate(timed):
        before, after = (
            codes[timed[at - 1]] if at else "",
            codes[timed[at + 1]] if at + 1 < len(timed) else "",
        )
        parts[n] = _part(codes[n], minutes="h" in before or after.startswith("s"), twelve=twelve)
    for n, code in enumerate(codes):
        if code in ("am/pm", "a/p"):
            parts[n] = _half_of_day(code.upper().split("/"))

    @lru_cache(maxsize=4096)
    def show(value: Any) -> str:
        if isinstance(value, timedelta):
            value = _EPOCH + value
        elif isinstance(value, time):
            value = datetime.combine(_EPOCH, value)
        elif not isinstance(value, date):
            return ""
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
        return "".join([part if isinstance(part, str) else part(moment) for part in parts]).strip()

    return show


def _half_of_day(names: list[str]) -> Callable[[datetime], str]:
    return lambda moment: names[moment.hour >= 12]


def _part(code: str, *, minutes: bool, twelve: bool) -> Callable[[datetime], str]:
    letters, _, decimals = code.strip("[]").partition(".")
    width = min(len(letters), 2)
    if code[0] == "[":
        unit = timedelta(seconds={"h": 3600, "m": 60, "s": 1}[letters[0]])
        return lambda moment: f"{(moment - _EPOCH) // unit:0{width}}"
    match letters[0], len(letters):
        case "y", count:
            return lambda moment: str(moment.year) if count > 2 else f"{moment.year % 100:02}"
        case "m", 1 | 2:
            return lambda moment: f"{moment.minute if minutes else moment.month:0{width}}"
        case "m", count:
            length = {3: 3, 5: 1}.get(count)
            return lambda moment: calendar.month_name[moment.month][:length]
        case "d", 1 | 2:
            return lambda moment: f"{moment.day:0{width}}"
        case "d", count:
            return lambda moment: calendar.day_name[moment.weekday()][: 3 if count == 3 else None]
        case "h", _:
            return lambda moment: f"{(moment.hour % 12 or 12) if twelve else moment.hour:0{width}}"
    return lambda moment: f"{moment.second:0{width}}.{moment.microsecond:06}"[
        : -6 + len(decimals) or None
    ].rstrip(".")
