"""The stages that turn the leaves' vectors into `pairs.parquet`, and those into `tree.parquet`."""

import numpy as np
import pyarrow as pa

from psirag_ops.arrays import count_in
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

_PAIR_SECONDS = 4e-9  # of one core, roughly


def pairs(run: Run) -> None:
    """Each partition's spanning tree over its units. RAPTOR has no use for it."""
    if run.settings.builder == "raptor":
        return
    settings, leaves = run.settings.tree, _leaves(run)
    units = Units.of(leaves, run.vectors.load(leaves["text_key"]), group_documents=settings.group_documents)
    partitions = leaves["partition"].take(units.leaves[units.starts]).combine_chunks()
    found = spanning_pairs(
        units.vectors,
        units.partitions,
        run.engine.for_work(_PAIR_SECONDS * len(leaves) * _changed(run, leaves)),
        exact_up_to=settings.exact_up_to,
        memory=Memory(run.previous, run.folder, run.vectors.cache.folder.name, units.keys, partitions),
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


def _changed(run: Run, leaves: pa.Table) -> int:
    """How many leaves have come or gone since the live version's pairs were found."""
    live, previous = run.live, run.previous
    if not (live and previous and (live.encoder, live.builder) == (run.encoder, "psi")):
        return len(leaves)
    before = previous.read_table("leaves.parquet", ["id"])["id"]
    return len(leaves) + len(before) - 2 * count_in(leaves["id"], before)


def _leaves(run: Run) -> pa.Table:
    leaves = run.folder.read_table("leaves.parquet")
    longest, budget = leaves["tokens"].to_numpy().max(initial=0), run.settings.tree.max_child_tokens
    if longest > budget:
        raise InputError(
            f"a chunk has {longest:,} tokens, and a node holds {budget:,}; "
            "raise tree.max_child_tokens or lower chunk.max_tokens"
        )
    return leaves
