"""Who may see each node and which filters it passes, worked out from the documents beneath it."""

from collections.abc import Iterator, Sequence

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from psirag_ops.arrays import Ints, list_column, list_rows
from psirag_ops.store.nodes import BOUND, NODES
from psirag_ops.store.scope import Facets

_BATCH = 50_000


def audiences(nodes: pa.Table) -> pa.Array:
    """A chunk's one audience is all its documents' readers; an abstract has every audience beneath it."""
    places, rows = list_rows(nodes["occurrences"])
    readers = pc.struct_field(places, "readers")
    restricted = ~np.isin(rows, rows[pc.is_null(readers).to_numpy()])
    groups: dict[int, set[str]] = {}
    for row, names in zip(rows[restricted].tolist(), readers.filter(restricted).to_pylist(), strict=True):
        groups.setdefault(row, set()).update(names)
    own = [tuple(sorted(names)) for names in groups.values()]
    numbers = {audience: number for number, audience in enumerate(sorted(set(own)))}
    facts = _facts(row=list(groups), key=[numbers[audience] for audience in own])
    for edges in _layers(nodes):
        above = facts.join(edges, "row", join_type="inner").group_by(["parent", "key"]).aggregate([])
        facts = pa.concat_tables([facts, _facts(row=above["parent"], key=above["key"])])
    facts = facts.sort_by([("row", "ascending"), ("key", "ascending")])
    distinct = pa.array(list(numbers), NODES.field("audiences").type.value_type)
    return list_column(distinct.take(facts["key"].combine_chunks()), facts["row"].to_numpy(), len(nodes))


def facets(nodes: pa.Table, documents: pa.Table, holders: Ints) -> tuple[pa.Array, pa.Array]:
    """Tags and bounds: a chunk has those of any of its documents, an abstract those that all beneath share.

    `holders` gives the row in `documents` of each occurrence in `nodes`.
    """
    edges = pa.table({"row": holders, "parent": list_rows(nodes["occurrences"])[1]})
    columns = []
    for own in _document_facts(documents):
        shared = _lift(own, edges, every=True)
        for layer in _layers(nodes):
            shared = pa.concat_tables([shared, _lift(shared, layer, every=True)])
        abstracts = shared.filter(nodes["layer"].to_numpy()[shared["row"].to_numpy()] > 0)
        both = pa.concat_tables([_lift(own, edges, every=False), abstracts])
        columns.append(both.sort_by([("row", "ascending"), ("key", "ascending")]).combine_chunks())
    tags, bounds = columns
    fields = [bounds[name].combine_chunks() for name in ("key", "at_least", "at_most")]
    return (
        list_column(tags["key"].combine_chunks(), tags["row"].to_numpy(), len(nodes)),
        list_column(pa.StructArray.from_arrays(fields, type=BOUND), bounds["row"].to_numpy(), len(nodes)),
    )


def _document_facts(documents: pa.Table) -> tuple[pa.Table, pa.Table]:
    """Tags as (row, key), and bounds as (row, key, at_least, at_most)."""
    bound_schema = (
        _facts(row=[], key=[]).schema.append(BOUND.field("at_least")).append(BOUND.field("at_most"))
    )
    tags, bounds = [_facts(row=[], key=[])], [bound_schema.empty_table()]
    for start in range(0, len(documents), _BATCH):
        batch = documents.slice(start, _BATCH)
        columns = (batch[name].to_pylist() for name in ("id", "title", "source"))
        found = list(map(Facets.of, *columns, map(orjson.loads, batch["metadata"].to_pylist())))
        rows = np.repeat(np.arange(start, start + len(found)), [len(each.tags) for each in found])
        tags.append(_facts(row=rows, key=[tag for each in found for tag in each.tags]))
        flat = [
            (row, key, *ends) for row, each in enumerate(found, start) for key, ends in each.bounds.items()
        ]
        if flat:
            bounds.append(pa.table(list(zip(*flat, strict=True)), schema=bound_schema))
    return pa.concat_tables(tags), pa.concat_tables(bounds)


def _lift(facts: pa.Table, edges: pa.Table, *, every: bool) -> pa.Table:
    """The facts that hold for every child of each parent in `edges`, or else for any."""
    ends = [("at_least", "min"), ("at_most", "max")] if every else [("at_least", "max"), ("at_most", "min")]
    ends = [end for end in ends if end[0] in facts.column_names]
    joined = facts.join(edges, "row", join_type="inner")
    lifted = joined.group_by(["parent", "key"]).aggregate([*ends, ([], "count_all")])
    if every:
        children = np.bincount(edges["parent"].to_numpy())
        lifted = lifted.filter(lifted["count_all"].to_numpy() == children[lifted["parent"].to_numpy()])
    return lifted.select(["parent", "key", *map("_".join, ends)]).rename_columns(facts.column_names)


def _layers(nodes: pa.Table) -> Iterator[pa.Table]:
    """Each layer's edges, bottom up, as the child's `row` and its `parent`."""
    children, parents = list_rows(nodes["children"])
    rows = pc.index_in(children, nodes["id"]).to_numpy().astype(np.int64)
    layers = nodes["layer"].to_numpy()[parents]
    for layer in np.unique(layers):
        yield pa.table({"row": rows[layers == layer], "parent": parents[layers == layer]})


def _facts(row: Sequence[int] | Ints, key: Sequence[int]) -> pa.Table:
    return pa.table([row, key], schema=pa.schema([("row", pa.int64()), ("key", pa.int64())]))
