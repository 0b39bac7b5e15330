"""RAPTOR's loop: cluster a layer, write and embed its abstracts, and cluster those."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from psirag_ops.abstract.estimate import Estimate
from psirag_ops.pipeline.abstracts import write_abstracts
from psirag_ops.pipeline.run import Run
from psirag_ops.settings.tree import TreeSettings
from psirag_ops.tables import ABSTRACTS
from psirag_ops.tree.raptor import Layer, require_extra
from psirag_ops.tree.rows import NodeRows
from psirag_ops.tree.split import Limits
from psirag_ops.tree.units import key_hashes, numbered
from psirag_ops.work.cache import lookup

# For `estimate` alone.
_USUAL_CHILDREN = 6
_INSTRUCTION_TOKENS = 110


def raptor_tree(run: Run, leaves: pa.Table) -> pa.Table:
    """The TREE rows over `leaves`. Their abstracts are in the cache afterwards."""
    require_extra()
    settings, rows, written = run.settings.tree, NodeRows(leaves), ABSTRACTS.empty_table()
    nodes = leaves.select(["id", "partition", "text_key"]).append_column("number", [np.arange(len(leaves))])
    tokens = leaves["tokens"].to_numpy().astype(np.int64)
    limits, height = _limits(settings, int(tokens.max(initial=0))), 0
    while True:
        height += 1
        first, numbers = len(rows.ids), nodes["number"].to_numpy()
        vectors, keys = run.vectors.load(nodes["text_key"]), key_hashes(nodes["text_key"].combine_chunks())
        _, starts, sizes = np.unique(numbered(nodes["partition"]), return_index=True, return_counts=True)
        with run.progress.bar(f"cluster {height}", int(sizes[sizes > 1].sum())) as advance:
            for start, size in zip(starts[sizes > 1], sizes[sizes > 1], strict=True):
                own = slice(start, start + size)
                layer = Layer(vectors[own], keys[own], tokens[own], limits)
                clustered = height <= settings.raptor_max_layers
                for cluster in layer.clusters(settings.seed, advance) if clustered else layer.parts():
                    rows.add(numbers[start + cluster].tolist())
        if len(rows.ids) == first:
            return rows.table()

        made = rows.table().filter(pc.field("layer") == height)
        abstracts = lookup(write_abstracts(run, made, written), "id", made["id"])
        written = pa.concat_tables([written, abstracts])
        number = first + pc.index_in(made["id"], pa.array(rows.ids[first:])).to_numpy()
        nodes = pa.table([made["id"], made["partition"], abstracts["text_key"], number], nodes.column_names)
        nodes = nodes.sort_by([(name, "ascending") for name in ("partition", "text_key", "id")])
        tokens = np.full(len(nodes), settings.abstract_tokens)


def estimate(run: Run) -> Estimate:
    """What a whole build costs, roughly: the shape is unknown until its abstracts are written."""
    require_extra()
    settings, leaves = run.settings.tree, run.folder.read_table("leaves.parquet", ["partition", "tokens"])
    partitions, tokens = numbered(leaves["partition"]), leaves["tokens"].to_numpy()
    limits = _limits(settings, int(tokens.max(initial=0)))
    counts, weights, abstracts, read = (
        np.bincount(partitions),
        np.bincount(partitions, tokens).astype(np.int64),
        0,
        0,
    )
    while (unfinished := counts > 1).any():
        counts, weights = counts[unfinished], weights[unfinished]
        least = np.ceil(np.minimum(limits.load(counts, weights), counts - 1))
        counts = np.maximum(counts // _USUAL_CHILDREN, least).astype(np.int64)
        abstracts, read = abstracts + int(counts.sum()), read + int(weights.sum())
        weights = counts * settings.abstract_tokens
    if not run.settings.llm.model:
        return Estimate(abstracts, 0, 0)
    return Estimate(abstracts, read + abstracts * _INSTRUCTION_TOKENS, abstracts * settings.abstract_tokens)


def _limits(settings: TreeSettings, longest: int) -> Limits:
    tokens = max(settings.raptor_cluster_tokens, 2 * settings.abstract_tokens, longest)
    return Limits(settings.max_children, min(tokens, settings.max_child_tokens), settings.abstract_tokens)
