"""Who is asking, and about which documents: the scope of every read."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

from psirag_ops.errors import InputError
from psirag_ops.keys import hash63
from psirag_ops.text.values import PLAIN_NUMBER, moment, number

VERSION = 2  # raise it when the same document would give other facets

Where = str | Sequence[str] | Mapping[str, Any] | None
MAX_VALUES = 10_000


SHOWN = "_shown"
"""The field that holds, by field, how a spreadsheet shows the values of the others."""

_CLAUSE = re.compile(r"([^<>=!]+)(>=|<=|>|<|=)(.*)", re.DOTALL)
_OPERATORS = {"gte": ">=", "gt": ">", "lte": "<=", "lt": "<"}
_REMEMBERED_LENGTH = 200
_FOLDED_LENGTH = 2000  # a longer value matches only as it is written
_DEEPEST_FOLDER = 32
_PATH_FIELDS = ("source", "document_id")
_STEP = 6  # bytes of a path that one float holds exactly
_LONGEST_PREFIX = 40 * _STEP


@dataclass(frozen=True)
class OneOf:
    """Holds for a node that has any of these tags."""

    tags: frozenset[int]


@dataclass(frozen=True)
class Range:
    """Holds for a node with a bound on `field` where `at_least >= low` and `at_most <= high`."""

    field: int
    low: float = -math.inf
    high: float = math.inf


class Clause(NamedTuple):
    field: str
    condition: OneOf | Range
    compares: bool = False
    """It needs numbers or dates."""
    by_prefix: bool = False


@dataclass(frozen=True)
class Facets:
    """A document's metadata, in the form that conditions test."""

    tags: frozenset[int]
    bounds: Mapping[int, tuple[float, float]]
    """By field, `(at_least, at_most)`: the largest and the smallest of its values."""

    @classmethod
    def of(cls, document_id: str, title: str, source: str, metadata: Mapping[str, Any]) -> "Facets":
        tags, bounds = set[int](), dict[int, tuple[float, float]]()
        fields = {"source": source, **metadata, "document_id": document_id, "title": title}
        if isinstance(shown := fields.get(SHOWN), dict):
            del fields[SHOWN]
            tags.update(_tag(name, _folded(_plain(value))) for name, value in _flatten(shown))
        for name, value in _flatten(fields):
            text = _plain(value)
            remember = len(text) <= _REMEMBERED_LENGTH and name not in ("document_id", "title")
            own_tags, numbers = (_remembered if remember else _facts)(name, text)
            tags.update(own_tags)
            for field, amount in numbers:
                largest, smallest = bounds.get(field, (amount, amount))
                bounds[field] = (max(largest, amount), min(smallest, amount))
        return cls(frozenset(tags), bounds)

    @classmethod
    def of_any(cls, parts: Sequence["Facets"]) -> "Facets":
        """They satisfy a condition if any of `parts` does."""
        if len(parts) == 1:
            return parts[0]
        bounds: dict[int, tuple[float, float]] = {}
        for field, ends in (bound for part in parts for bound in part.bounds.items()):
            largest, smallest = bounds.get(field, ends)
            bounds[field] = max(largest, ends[0]), min(smallest, ends[1])
        return cls(frozenset().union(*(part.tags for part in parts)), bounds)

    @classmethod
    def of_all(cls, parts: Sequence["Facets"]) -> "Facets":
        """They satisfy a condition only if all of `parts` do."""
        if len(parts) == 1:
            return parts[0]
        bounds = {}
        for field in set(parts[0].bounds).intersection(*(part.bounds for part in parts)):
            at_least, at_most = zip(*(part.bounds[field] for part in parts), strict=True)
            bounds[field] = min(at_least), max(at_most)
        return cls(frozenset.intersection(*(part.tags for part in parts)), bounds)

    def satisfy(self, condition: OneOf | Range) -> bool:
        if isinstance(condition, OneOf):
            return not condition.tags.isdisjoint(self.tags)
        bound = self.bounds.get(condition.field)
        return bound is not None and bound[0] >= condition.low and bound[1] <= condition.high


@dataclass(frozen=True)
class Scope:
    """A node is in scope if the caller is in each of its audiences, and every condition holds."""

    groups: frozenset[str] | None = frozenset()
    """None is the operator, who reads everything."""
    conditions: tuple[OneOf | Range, ...] = ()

    @classmethod
    def of(cls, groups: Iterable[str] = (), where: Where = None) -> "Scope":
        """`where` is clauses like `team=ops`, `team=ops|dev`, `source=hr/*` and `year>=2020`, or a mapping
        like `{"team": ["ops", "dev"], "year": {"gte": 2020}}`. All of them must hold.
        """
        names = frozenset([groups] if isinstance(groups, str) else groups)
        return cls(names, tuple(clause.condition for clause in clauses(where)))

    def can_read(self, readers: Iterable[str] | None) -> bool:
        return readers is None or self.groups is None or not self.groups.isdisjoint(readers)


OPERATOR = Scope(groups=None)


def any_readers(lists: Iterable[Iterable[str] | None]) -> list[str] | None:
    """The groups that some list admits. None admits everyone."""
    groups: set[str] = set()
    for readers in lists:
        if readers is None:
            return None
        groups.update(readers)
    return sorted(groups)


def clauses(where: Where) -> list[Clause]:
    if isinstance(where, Mapping):
        return [clause for name, value in where.items() for clause in _from_value(name, value)]
    return [_from_text(text) for text in ([where] if isinstance(where, str) else where or ())]


def having(field: str, *, compared: bool = False) -> OneOf | Range:
    """Holds for a node that has any value in `field`, or any that can be compared."""
    return Range(_field(field)) if compared else OneOf(frozenset([_field(field)]))


def field_names(metadata: Mapping[str, Any]) -> set[str]:
    return {name for name, _ in _flatten(metadata) if not name.startswith(SHOWN)} | {"title", *_PATH_FIELDS}


def values_of(field: str, metadata: Mapping[str, Any]) -> list[int]:
    """A key for each value of `field` in `metadata`, sorted. Case counts: node ids depend on these."""
    values = (value for name, value in _flatten(metadata) if _field(name) == _field(field))
    return sorted({_tag(field, _plain(value)) for value in values})


def _from_text(clause: str) -> Clause:
    if not (match := _CLAUSE.fullmatch(clause)):
        raise InputError(f"cannot read the filter {clause!r}; write FIELD=VALUE, FIELD=A|B or FIELD>=NUMBER")
    name, operator, value = match.groups()
    if operator != "=":
        return _range(name, operator, value)
    # The whole value counts too, so one that has a bar in it can still be asked for.
    return _one_of(name, {value, *value.split("|")})


def _from_value(name: str, value: Any) -> list[Clause]:
    if not isinstance(value, Mapping):
        return [_one_of(name, value if isinstance(value, list | tuple | set | frozenset) else [value])]
    if not value or not value.keys() <= _OPERATORS.keys():
        raise InputError(f"a range on {name!r} takes the keys {', '.join(_OPERATORS)}")
    return [_range(name, _OPERATORS[key], limit) for key, limit in value.items()]


def _one_of(name: str, values: Iterable[Any]) -> Clause:
    texts = set(map(_plain, values))
    if len(texts) > MAX_VALUES:
        raise InputError(f"the filter on {name!r} lists more than {MAX_VALUES:,} values; use fewer")
    prefixes = [text[:-1] for text in texts if text.endswith("*") and not text.endswith("/*")]
    if prefixes and _folded(_plain(name)) in _PATH_FIELDS:
        if len(texts) > 1:
            raise InputError(
                f"a filter on {name!r} takes several folders, as in a/*|b/*, but only one prefix"
            )
        return Clause(name, _prefix(name, prefixes[0]), by_prefix=True)
    # Format 1 stored its tags unfolded.
    forms = {form for text in texts for form in (text, _folded(text), _canonical(text, bare=True) or text)}
    tags = frozenset(_tag(name, form) for form in forms)
    return Clause(name, OneOf(tags), by_prefix=any(text.endswith("/*") for text in texts))


def _prefix(name: str, prefix: str) -> Range:
    """Each step of a path is stored as a number, under a field that hashes the steps before it."""
    path = _folded(prefix).encode()
    if len(path) > _LONGEST_PREFIX:
        raise InputError(f"the prefix for {name!r} has more than {_LONGEST_PREFIX} bytes; shorten it")
    start = max(len(path) - 1, 0) // _STEP * _STEP
    field, low = _step(name, path, start)
    return Range(field, low, int.from_bytes(path[start:].ljust(_STEP, b"\xff")))


def _step(name: str, path: bytes, start: int) -> tuple[int, float]:
    field = hash63(f"{_field(name)}*{path[:start].hex()}")
    return field, float(int.from_bytes(path[start : start + _STEP].ljust(_STEP, b"\0")))


def _range(name: str, operator: str, value: Any) -> Clause:
    first = _ordinal(text := _plain(value))
    if first is None:
        raise InputError(
            f"{value!r} is not a number or a date like 2024-03-01, so {name!r} cannot be compared"
        )
    whole_day = moment(text) and ":" not in text and first % 86_400 == 0
    last = first + timedelta(days=1).total_seconds() - 1e-3 if whole_day else first
    condition = {
        ">=": Range(_field(name), low=first),
        ">": Range(_field(name), low=math.nextafter(last, math.inf)),
        "<=": Range(_field(name), high=last),
        "<": Range(_field(name), high=math.nextafter(first, -math.inf)),
    }[operator]
    return Clause(name, condition, compares=True)


def _flatten(fields: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested fields get dotted names, those under `metadata` plain ones too. A list gives each item."""
    for name, value in fields.items():
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, dict):
                yield from _flatten(item, f"{prefix}{name}.")
                if name == "metadata" and not prefix:
                    yield from _flatten(item)
            elif item is not None:
                yield prefix + name, item


def _facts(name: str, text: str) -> tuple[list[int], list[tuple[int, float]]]:
    """The tags of one value, and its numbers by field."""
    forms, numbers = [folded := _folded(text)], []
    if "/" in text and len(text) <= _FOLDED_LENGTH and name != "title":
        folders = folded.split("/", _DEEPEST_FOLDER)[:-1]
        forms += ["/".join([*folders[:depth], "*"]) for depth in range(1, len(folders) + 1)]
    if name in _PATH_FIELDS:
        path = folded.encode()[:_LONGEST_PREFIX]
        numbers += [_step(name, path, start) for start in range(0, len(path), _STEP)]
    if name not in ("document_id", "title") and (amount := _ordinal(text)) is not None:
        numbers.append((_field(name), amount))
        forms += filter(None, [_canonical(text, bare=False)])
    return [_field(name), *(_tag(name, form) for form in forms)], numbers


_remembered = lru_cache(maxsize=50_000)(_facts)  # most fields have few values


@lru_cache(maxsize=1024)
def _field(name: str) -> int:
    return hash63(_folded(_plain(name)))


def _tag(name: str, text: str) -> int:
    """2020, 2020.0 and "2020" are one value, as are true and "TRUE": files do not agree on types."""
    if len(text) <= _REMEMBERED_LENGTH:
        if text.lower() in ("true", "false"):
            text = text.lower()
        elif "." in text and PLAIN_NUMBER.fullmatch(text) and not text.partition(".")[2].strip("0"):
            text = text.partition(".")[0]
    return hash63(f"{_folded(_plain(name))}\0{text}")


def _canonical(text: str, *, bare: bool) -> str | None:
    """One spelling for `1,830.50` and `1830.5`, or for a day. With `bare`, none for an amount in a currency.

    So a filter for `5` matches `$5`, and one for `€5` does not. Codes like `007` and `1.10` are no amounts.
    """
    if when := moment(text):
        return None if ":" in text else when.date().isoformat()
    if PLAIN_NUMBER.fullmatch(text) or text.isdigit() or (bare and re.search(r"[^\d\s.,%'’()+−-]", text)):
        return None
    return None if (amount := number(text)) is None else repr(amount)


def _folded(text: str) -> str:
    if len(text) > _FOLDED_LENGTH:
        return text
    return text.lower() if text.isascii() else unicodedata.normalize("NFC", text.casefold())


def _plain(value: Any) -> str:
    text = (value.isoformat() if isinstance(value, date) else str(value)).strip()
    return text if text.isascii() else text.encode(errors="replace").decode()


def _ordinal(text: str) -> float | None:
    """A number as it is, and a date or time as seconds."""
    if (amount := number(text)) is not None:
        return amount
    return when.timestamp() if (when := moment(text)) else None
