"""Refuses a filter that could match nothing whatever its value, since no hits would look like an answer."""

from difflib import get_close_matches
from functools import lru_cache

import numpy as np

from psirag_ops.errors import InputError
from psirag_ops.store.manifest import Manifest
from psirag_ops.store.nodes import Node
from psirag_ops.store.protocol import Store
from psirag_ops.store.scope import OneOf, Range, Scope, Where, clauses, field_names, having

_SAMPLE = 500  # chunks whose fields are offered in place of an unknown one
_OFFERED = 12


class FilterCheck:
    """Thread-safe. It looks only at what the caller may read, once for each version, caller and field."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._require = lru_cache(maxsize=4096)(self._look_up)

    def check(self, manifest: Manifest, groups: frozenset[str] | None, where: Where) -> None:
        for clause in clauses(where):
            if manifest.format > 1:
                self._require(manifest.version, groups, clause.field.strip(), clause.compares)
            elif clause.by_prefix:
                raise InputError(
                    "an earlier release wrote this version, which cannot be filtered by folder or prefix; "
                    "run `psirag index` to refresh it"
                )

    def _look_up(self, _version: int, groups: frozenset[str] | None, field: str, compared: bool) -> None:
        if self._sample(groups, 1, having(field, compared=compared)):
            return
        if compared and self._sample(groups, 1, having(field)):
            raise InputError(
                f"the field {field!r} holds no number, and no date like 2024-03-01, in any document that you "
                "may read, so it cannot be compared"
            )
        places = (place for node in self._sample(groups, _SAMPLE) for place in node.occurrences)
        names = {name.casefold(): name for place in places for name in field_names(place.metadata)}
        if names:  # or else the caller may read nothing, whatever the filter
            near = get_close_matches(field.casefold(), names)
            listed = ", ".join(repr(names[name][:80]) for name in near or sorted(names)[:_OFFERED])
            advice = f"did you mean {listed}?" if near else f"there are fields such as {listed}"
            raise InputError(f"no document that you may read has the field {field[:80]!r}; {advice}")

    def _sample(self, groups: frozenset[str] | None, count: int, *conditions: OneOf | Range) -> list[Node]:
        with self._store.view(Scope(groups, conditions)) as view:
            dimensions = view.manifest.encoder.dimensions
            anywhere = np.full(dimensions, dimensions**-0.5, np.float32)
            # A few more, since a chunk can pass by one document's readers and another's fields.
            return list(view.nodes(view.nearest(anywhere, count + 9).refs.tolist()).values())
