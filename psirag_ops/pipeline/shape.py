"""The stages that turn the leaves' vectors into `pairs.parquet`, and those into `tree.parquet`."""

import numpy as np
import pyarrow as pa

from psirag_ops.arrays import count_in, to_column
from psirag_ops.engine.local import stop_workers
from psirag_ops.errors import InputError
from psirag_ops.pairs.cache import NeighbourCache
from psirag_ops.pairs.forest import spanning_pairs
from psirag_ops.pairs.score import Pairs
from psirag_ops.pairs.vectors import unit
from psirag_ops.pipeline.run import Run, give_back_memory
from psirag_ops.tree.edges import Edges
from psirag_ops.tree.grow import grow
from psirag_ops.tree.rebalance import rebalance
from psirag_ops.tree.rows import NodeRows
from psirag_ops.tree.split import Limits
from psirag_ops.tree.units import Units, key_hashes

_MANY_LEAVES = 100_000
_CENTROID_ROWS = 16_384
_PAIR_SECONDS = 4e-9  # of one core, roughly


def pairs(run: Run) -> None:
    """Each partition's spanning tree over its units. RAPTOR has no use for it."""
    if run.settings.builder == "raptor":
        return
    settings, leaves = run.settings.tree, _leaves(run)
    if len(leaves) > _MANY_LEAVES:  # this stage needs the most memory
        stop_workers()
    units = Units.of(leaves, group_documents=settings.group_documents)
    partitions = leaves["partition"].take(units.leaves[units.starts]).combine_chunks()
    engine = run.engine.for_work(_PAIR_SECONDS * len(leaves) * _changed(run, leaves))
    del leaves
    give_back_memory()
    with units.vectors_in(run.leaf_vectors()) as vectors:
        found = spanning_pairs(
            vectors,
            units.partitions,
            engine,
            exact_up_to=settings.exact_up_to,
            cache=NeighbourCache(
                run.previous, run.folder, run.vectors.cache.folder.name, units.keys, partitions
            ),
            progress=run.progress,
        )
    run.folder.write_table("pairs.parquet", found.to_table())


def tree(run: Run) -> None:
    if run.settings.builder == "raptor":
        from psirag_ops.pipeline.raptor import raptor_tree

        nodes = raptor_tree(run, _leaves(run))
    else:
        nodes = _psi_tree(run)
    run.folder.write_table("tree.parquet", nodes)
    cache_centroids(run)
    run.release_vectors()


def cache_centroids(run: Run) -> None:
    """Of the inner nodes that are new: the mean of their children's, normalised. A leaf's is its vector."""
    centroids, ids = run.centroids, run.table("tree", "id")["id"].combine_chunks()
    if not len(missing := np.flatnonzero(centroids.cache.positions(ids) < 0)):
        return
    edges = Edges.of(run.table("leaves", "id")["id"], run.table("tree", "id", "layer", "children"))
    own_rows = np.append(np.arange(edges.leaves), np.full(len(ids), -1))
    for layer in edges.layers(missing):
        for inner in np.array_split(layer, len(layer) // _CENTROID_ROWS + 1):
            below = np.unique(edges.children[inner].indices)
            below, rows = below[below >= edges.leaves], np.full(len(own_rows), -1)
            rows[below] = np.arange(len(below))
            sums = edges.sums(inner, run.leaf_vectors(), own_rows)
            sums += edges.sums(inner, centroids.load(ids.take(below - edges.leaves)), rows)
            centroids.cache.put(pa.table({"key": ids.take(inner), "vector": to_column(unit(sums))}))


def _psi_tree(run: Run) -> pa.Table:
    settings, leaves = run.settings.tree, _leaves(run)
    limits = Limits(settings.max_children, settings.max_child_tokens, settings.abstract_tokens)
    vectors, tokens = run.leaf_vectors(), leaves["tokens"].to_numpy().astype(np.int64)
    units, rows = Units.of(leaves, group_documents=settings.group_documents), NodeRows(leaves)
    del leaves
    nodes, keys = units.add_documents(rows, vectors, tokens, limits), key_hashes(units.keys)
    tokens = np.where(units.sizes > 1, settings.abstract_tokens, tokens[units.leaves[units.starts]])
    grown = grow(len(nodes), Pairs.from_table(run.folder.read_table("pairs.parquet")))
    give_back_memory()
    with units.vectors_in(vectors) as own:
        balanced = rebalance(grown, own, keys, tokens, limits)
    rows.add_tree(balanced, nodes, keys)
    return rows.table()


def _changed(run: Run, leaves: pa.Table) -> int:
    """How many leaves have come or gone since the live version's pairs were found."""
    before = run.reusable("leaves", "id") if run.live and run.live.builder == "psi" else None
    return len(leaves) + (len(before) - 2 * count_in(leaves["id"], before["id"]) if before else 0)


def _leaves(run: Run) -> pa.Table:
    leaves = run.folder.read_table("leaves.parquet")
    longest, budget = leaves["tokens"].to_numpy().max(initial=0), run.settings.tree.max_child_tokens
    if longest > budget:
        raise InputError(
            f"a chunk has {longest:,} tokens, and a node holds {budget:,}; "
            "raise tree.max_child_tokens or lower chunk.max_tokens"
        )
    return leaves
