"""A scope as a condition for each server, and the encodings that rows must share with those conditions."""

import struct
from collections.abc import Iterable
from typing import Any

from psirag_ops.keys import digest
from psirag_ops.store.scope import OneOf, Scope
from psirag_ops.store.server.binary import bigints
from psirag_ops.store.server.opensearch import Json

EVERYBODY = 0
_SHORT_LIST = 100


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


def sql_condition(scope: Scope) -> tuple[str, dict[str, Any]]:
    """A condition on `nodes n`, and its parameters."""
    tests, parameters = ["true"], dict[str, Any]()

    def overlaps(column: str, name: str, values: Iterable[int]) -> str:
        parameters[name] = bigints(values)
        if len(parameters[name]) <= _SHORT_LIST:
            return f"n.{column} && %({name})s"
        # `&&` and its index both take the list's length for each row. This is hashed once.
        return f"(SELECT bool_or(t IN (SELECT unnest(%({name})s))) FROM unnest(n.{column}) t)"

    if scope.groups is not None:
        tests.append(overlaps("readers", "groups", [EVERYBODY, *group_keys(scope.groups)]))
        tests.append(
            """(n.audiences IS NULL OR NOT EXISTS (SELECT FROM jsonb_array_elements(n.audiences) a
                WHERE NOT a ?| (SELECT %(groups)s::text[])))"""
        )
    for number, condition in enumerate(scope.conditions):
        if isinstance(condition, OneOf):
            tests.append(overlaps("tags", f"tags{number}", condition.tags))
        else:
            parameters |= {f"{name}{number}": value for name, value in vars(condition).items()}
            place = f"array_position(n.fields, %(field{number})s::bigint)"
            tests.append(f"n.at_least[{place}] >= %(low{number})s AND n.at_most[{place}] <= %(high{number})s")
    return " AND ".join(tests), parameters


def search_filters(scope: Scope) -> list[Json]:
    filters: list[Json] = []
    if scope.groups is not None:
        groups = [EVERYBODY, *group_keys(scope.groups)]
        excluding = {"bool": {"must_not": {"terms": {"audiences.readers": groups}}}}
        filters.append({"terms": {"readers": groups}})
        filters.append({"bool": {"must_not": {"nested": {"path": "audiences", "query": excluding}}}})
    for condition in scope.conditions:
        if isinstance(condition, OneOf):
            filters.append({"terms": {"tags": list(condition.tags)}})
            continue
        for name, low, high in (
            ("at_least", condition.low, float("inf")),
            ("at_most", float("-inf"), condition.high),
        ):
            limits = {"gte": bound_term(condition.field, low), "lte": bound_term(condition.field, high)}
            filters.append({"range": {name: limits}})
    return filters
