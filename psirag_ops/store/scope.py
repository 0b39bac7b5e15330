"""Who is asking, and about which documents: the scope of every read."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import Any

from psirag_ops.errors import InputError
from psirag_ops.keys import hash63

Where = str | Sequence[str] | Mapping[str, Any] | None
MAX_VALUES = 10_000
VERSION = 1  # raise it when the same document would have other facets

_CLAUSE = re.compile(r"([^<>=!]+)(>=|<=|>|<|=)(.*)", re.DOTALL)
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?", re.ASCII)
_DAY = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
_REMEMBERED_LENGTH = 200
_OPERATORS = {"gte": ">=", "gt": ">", "lte": "<=", "lt": "<"}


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


@dataclass(frozen=True)
class Facets:
    """A document's metadata, in the form that conditions test."""

    tags: frozenset[int]
    bounds: Mapping[int, tuple[float, float]]
    """By field, `(at_least, at_most)`: the largest and the smallest of its values."""

    @classmethod
    def of(cls, document_id: str, title: str, source: str, metadata: Mapping[str, Any]) -> "Facets":
        tags, bounds = set(), dict[int, tuple[float, float]]()
        own = {"document_id": document_id, "title": title}
        for name, value in _flatten({"source": source, **metadata, **own}):
            if name in own:
                tags.add(_tag(name, value))
                continue
            text = _plain(value)
            tag, number = (_remembered if len(text) <= _REMEMBERED_LENGTH else _facts)(name, text)
            tags.add(tag)
            if number is not None:
                largest, smallest = bounds.get(field := _field(name), (number, number))
                bounds[field] = (max(largest, number), min(smallest, number))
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
        """`where` is clauses like `team=ops`, `team=ops|dev` and `year>=2020`, or a mapping like
        `{"team": ["ops", "dev"], "year": {"gte": 2020}}`. All of them must hold.
        """
        names = frozenset([groups] if isinstance(groups, str) else groups)
        if isinstance(where, Mapping):
            return cls(names, tuple(c for name, value in where.items() for c in _from_value(name, value)))
        return cls(names, tuple(map(_from_clause, [where] if isinstance(where, str) else where or ())))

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


def values_of(field: str, metadata: Mapping[str, Any]) -> list[int]:
    """The tags that a filter on `field` would find in `metadata`, sorted."""
    return sorted({_tag(name, value) for name, value in _flatten(metadata) if _field(name) == _field(field)})


def _from_clause(clause: str) -> OneOf | Range:
    if not (match := _CLAUSE.fullmatch(clause)):
        raise InputError(f"cannot read the filter {clause!r}; write FIELD=VALUE, FIELD=A|B or FIELD>=NUMBER")
    name, operator, value = match.groups()
    # The whole value counts too, so one that has a bar in it can still be asked for.
    return _one_of(name, [value, *value.split("|")]) if operator == "=" else _range(name, operator, value)


def _from_value(name: str, value: Any) -> list[OneOf | Range]:
    if not isinstance(value, Mapping):
        return [_one_of(name, value if isinstance(value, list | tuple | set | frozenset) else [value])]
    if not value or not value.keys() <= _OPERATORS.keys():
        raise InputError(f"a range on {name!r} takes the keys {', '.join(_OPERATORS)}")
    return [_range(name, _OPERATORS[key], limit) for key, limit in value.items()]


def _one_of(name: str, values: Iterable[Any]) -> OneOf:
    tags = frozenset(_tag(name, value) for value in values)
    if len(tags) > MAX_VALUES:
        raise InputError(f"the filter on {name!r} lists more than {MAX_VALUES:,} values; use fewer")
    return OneOf(tags)


def _range(name: str, operator: str, value: Any) -> Range:
    first = _ordinal(value)
    if first is None:
        raise InputError(
            f"{value!r} is not a number or a date like 2024-03-01, so {name!r} cannot be compared"
        )
    whole_day = _DAY.fullmatch(str(value).strip())
    last = first + timedelta(days=1).total_seconds() - 1e-3 if whole_day else first
    return {
        ">=": Range(_field(name), low=first),
        ">": Range(_field(name), low=math.nextafter(last, math.inf)),
        "<=": Range(_field(name), high=last),
        "<": Range(_field(name), high=math.nextafter(first, -math.inf)),
    }[operator]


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


def _facts(name: str, text: str) -> tuple[int, float | None]:
    return _tag(name, text), _ordinal(text)


_remembered = lru_cache(maxsize=50_000)(_facts)  # most fields have few values


@lru_cache(maxsize=1024)
def _field(name: str) -> int:
    return hash63(_plain(name).casefold())


def _tag(name: str, value: Any) -> int:
    """2020, 2020.0 and "2020" are one value, as are true and "TRUE": files do not agree on types."""
    text = _plain(value)
    if text.lower() in ("true", "false"):
        text = text.lower()
    elif "." in text and _NUMBER.fullmatch(text) and not text.partition(".")[2].strip("0"):
        text = text.partition(".")[0]
    return hash63(f"{_plain(name).casefold()}\0{text}")


def _plain(value: Any) -> str:
    text = (value.isoformat() if isinstance(value, date) else str(value)).strip()
    return text if text.isascii() else text.encode(errors="replace").decode()


def _ordinal(value: Any) -> float | None:
    """A number as it is, and an ISO date or time as seconds; a time without a zone is UTC."""
    text = _plain(value)
    if _NUMBER.fullmatch(text):
        return number if math.isfinite(number := float(text)) else None
    if not _DAY.match(text):
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
