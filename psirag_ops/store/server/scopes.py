"""A scope as filters for both servers, and the encodings that rows must share with those filters."""

import math
import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from psirag_ops.keys import digest
from psirag_ops.store.scope import OneOf, Scope
from psirag_ops.store.server.opensearch import Json

EVERYBODY = 0
_SHORT_LIST = 100


class Filter(NamedTuple):
    """One test in both servers' languages. It holds only hashes and numbers, never a caller's text."""

    sql: str
    """A condition on `nodes n`."""
    search: Json


def filters(scope: Scope) -> Iterator[Filter]:
    """A node is in scope if it passes them all."""
    if scope.groups is not None:
        groups = [EVERYBODY, *group_keys(scope.groups)]
        yield _any_of("readers", groups)
        excluding = {"bool": {"must_not": {"terms": {"audiences.readers": groups}}}}
        yield Filter(
            f"""(n.audiences IS NULL OR NOT EXISTS (SELECT FROM jsonb_array_elements(n.audiences) a
                WHERE NOT a ?| {_array(groups)}::text[]))""",
            {"bool": {"must_not": {"nested": {"path": "audiences", "query": excluding}}}},
        )
    for condition in scope.conditions:
        if isinstance(condition, OneOf):
            yield _any_of("tags", sorted(condition.tags))
        else:
            yield _between("at_least", condition.field, condition.low, math.inf)
            yield _between("at_most", condition.field, -math.inf, condition.high)


def ref_of(node_id: str) -> int:
    """The first 63 bits, so a node has one ref in all versions and refs sort as ids do."""
    return int(node_id[:16], 16) >> 1


def group_keys(groups: Iterable[str]) -> list[int]:
    """A cryptographic hash, so nobody can choose a name that passes for another group's."""
    return sorted({ref_of(digest(group)) for group in groups})


def bound_term(field: int, value: float) -> str:
    """A keyword that sorts by field, then as the value does. So all fields' ranges need only one mapping."""
    (bits,) = struct.unpack(">Q", struct.pack(">d", value + 0.0))  # adding zero makes -0.0 into 0.0
    return f"{field:016x}{bits ^ (2**64 - 1 if bits >> 63 else 2**63):016x}"


def _any_of(column: str, keys: list[int]) -> Filter:
    sql = f"n.{column} && {_array(keys)}::bigint[]"
    if len(keys) > _SHORT_LIST:  # `&&` and its index take the list's length for each row; this is hashed once
        sql = f"(SELECT bool_or(t = ANY({_array(keys)}::bigint[])) FROM unnest(n.{column}) t)"
    return Filter(sql, {"terms": {column: keys}})


def _between(column: str, field: int, low: float, high: float) -> Filter:
    return Filter(
        f"n.{column}[array_position(n.fields, {field:d}::bigint)] BETWEEN '{low:.17g}' AND '{high:.17g}'",
        {"range": {column: {"gte": bound_term(field, low), "lte": bound_term(field, high)}}},
    )


def _array(keys: list[int]) -> str:
    return f"'{{{','.join(f'{key:d}' for key in keys)}}}'"
