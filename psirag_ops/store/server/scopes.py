"""A scope as filters for both servers, and the encodings that rows must share with those filters."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from psirag_ops.arrays import Ints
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


def refs_of(ids: Iterable[str]) -> Ints:
    """The first 63 bits, so a node has one ref in all versions and refs sort as ids do."""
    refs: Ints = (np.frombuffer(bytes.fromhex("".join(ids)), ">u8")[::2] >> 1).astype(np.int64)
    return refs


def group_keys(groups: Iterable[str]) -> list[int]:
    """A cryptographic hash, so nobody can choose a name that passes for another group's."""
    return sorted(set(refs_of(map(digest, groups)).tolist()))


def bound_terms(fields: ArrayLike, values: ArrayLike) -> NDArray[np.str_]:
    """Keywords that sort by field, then as the values do. So all fields' ranges need only one mapping."""
    bits = np.add(values, 0.0).view(np.int64)  # adding zero makes -0.0 into 0.0
    pairs = np.column_stack([fields, bits ^ (bits >> 63 | -(2**63))]).astype(">i8")
    return np.frombuffer(pairs.tobytes().hex().encode("utf-32-le"), "<U32")


def _any_of(column: str, keys: list[int]) -> Filter:
    sql = f"n.{column} && {_array(keys)}::bigint[]"
    if len(keys) > _SHORT_LIST:  # `&&` and its index take the list's length for each row; this is hashed once
        sql = f"(SELECT bool_or(t = ANY({_array(keys)}::bigint[])) FROM unnest(n.{column}) t)"
    return Filter(sql, {"terms": {column: keys}})


def _between(column: str, field: int, low: float, high: float) -> Filter:
    first, last = bound_terms([field, field], [low, high]).tolist()
    return Filter(
        f"n.{column}[array_position(n.fields, {field:d}::bigint)] BETWEEN '{low:.17g}' AND '{high:.17g}'",
        {"range": {column: {"gte": first, "lte": last}}},
    )


def _array(keys: list[int]) -> str:
    return f"'{{{','.join(f'{key:d}' for key in keys)}}}'"
