"""The stages that turn the leaves' vectors into `pairs.parquet`, and those into `tree.parquet`."""

import numpy as np
import pyarrow as pa

from psirag_ops.errors import InputError
from psirag_ops.pairs.forest import spanning_pairs
from psirag_ops.pairs.memory import Memory
from psirag_ops.pairs.score import Pairs
from psirag_ops.pipeline.run import Run
from psirag_ops.tree.grow import grow
from psirag_ops.tree.rebalance import rebalance
from psirag_ops.tree.rows import NodeRows
from psirag_ops.tree.split import Limits
from psirag_ops.tree.units import Units, key_hashes


def pairs(run: Run) -> None:
    """Each partition's spanning tree over its units. RAPTOR has no use for it."""
    if run.settings.builder == "raptor":
        return
    settings, leaves = run.settings.tree, _leaves(run)
    units = Units.of(leaves, run.vectors.load(leaves["text_key"]), group_documents=settings.group_documents)
    partitions = leaves["partition"].take(units.leaves[units.starts]).combine_chunks()
    origin = run.vectors.cache.folder.path.rpartition("/")[2]
    found = spanning_pairs(
        units.vectors,
        units.partitions,
        run.engine,
        exact_up_to=settings.exact_up_to,
        memory=Memory(run.previous, run.folder, origin, units.keys, partitions),
        progress=run.progress,
    )
    run.folder.write_table("pairs.parquet", found.to_table())


def tree(run: Run) -> None:
    leaves = _leaves(run)
    if run.settings.builder == "raptor":
        from psirag_ops.pipeline.raptor import raptor_tree

        nodes = raptor_tree(run, leaves)
    else:
        nodes = _psi_tree(run, leaves)
    run.folder.write_table("tree.parquet", nodes)


def _psi_tree(run: Run, leaves: pa.Table) -> pa.Table:
    settings = run.settings.tree
    limits = Limits(settings.max_children, settings.max_child_tokens, settings.abstract_tokens)
    vectors, tokens = run.vectors.load(leaves["text_key"]), leaves["tokens"].to_numpy().astype(np.int64)
    units, rows = Units.of(leaves, vectors, group_documents=settings.group_documents), NodeRows.of(leaves)
    nodes, keys = units.add_documents(rows, vectors, tokens, limits), key_hashes(units.keys)
    tokens = np.where(units.sizes > 1, settings.abstract_tokens, tokens[units.leaves[units.starts]])
    grown = grow(len(nodes), Pairs.from_table(run.folder.read_table("pairs.parquet")))
    rows.add_tree(rebalance(grown, units.vectors, keys, tokens, limits), nodes, keys)
    return rows.table()


def _leaves(run: Run) -> pa.Table:
    leaves = run.folder.read_table("leaves.parquet")
    longest, budget = leaves["tokens"].to_numpy().max(initial=0), run.settings.tree.max_child_tokens
    if longest > budget:
        raise InputError(
            f"a chunk has {longest:,} tokens, and a node holds {budget:,}; "
            "raise tree.max_child_tokens or lower chunk.max_tokens"
        )
    return leaves
