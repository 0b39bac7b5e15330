"""The exact tree against hnswlib's neighbour search alone, and approximate pairs against exact ones.

Each contender runs in a process of its own, on the same vectors, after a warm-up on a few of them.
"""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import indexed, parser, print_table, timed
from benchmarks.process import Measured, apart
from psirag_ops.arrays import Floats, Ints
from psirag_ops.engine.local import LocalEngine
from psirag_ops.pairs.forest import spanning_pairs
from psirag_ops.tree import build_tree

_WARM_UP_ROWS = 2000


def hnsw_neighbours(vectors: Floats) -> None:
    import hnswlib

    index = hnswlib.Index("ip", vectors.shape[1])
    index.init_index(len(vectors), M=16, ef_construction=200)
    index.add_items(vectors, num_threads=LocalEngine().workers)
    index.set_ef(64)
    index.knn_query(vectors, k=32, num_threads=LocalEngine().workers)


def float32_tree(vectors: Floats) -> Any:
    from psirag_ops.pairs import int8

    int8.supported = lambda: False  # type: ignore[assignment]
    return build_tree(vectors)


def edges(vectors: Floats, *, exact: bool) -> Ints:
    count = len(vectors)
    found = spanning_pairs(vectors, np.zeros(count, np.int64), LocalEngine(), exact_up_to=count * exact)
    return found.first * count + found.second


def _warm(work: Callable[[Floats], Any], path: Path) -> tuple[float, Any]:
    vectors = np.load(path)
    work(vectors[:_WARM_UP_ROWS])
    return timed(lambda: work(vectors))


def measure(work: Callable[[Floats], Any], path: Path) -> Measured:
    _, gigabytes, (seconds, result) = apart(_warm, work, path)
    return Measured(seconds, gigabytes, result)


def compare_trees(path: Path) -> None:
    contenders = {
        "exact tree, rebalanced": build_tree,
        "the same without VNNI": float32_tree,
        "hnswlib, neighbours only": hnsw_neighbours,
    }
    trees = {name: measure(work, path) for name, work in contenders.items()}
    ours = next(iter(trees.values()))[0]
    rows = [[name, f"{s:.1f}", f"{s / ours:.1f}", f"{peak:.2f}"] for name, (s, peak, _) in trees.items()]
    print_table([f"{len(np.load(path, 'r')):,} vectors", "seconds", "times ours", "peak GB"], rows)


def compare_pairs(path: Path) -> None:
    pairs = {name: measure(partial(edges, exact=name == "exact"), path) for name in ("exact", "approximate")}
    slow, _, true = pairs["exact"]
    rows = [
        [name, f"{s:.1f}", f"{s / slow:.2f}", f"{np.isin(true, found).mean():.1%}", f"{peak:.2f}"]
        for name, (s, peak, found) in pairs.items()
    ]
    print_table(["pairs", "seconds", "share of exact time", "exact edges found", "peak GB"], rows)


def main() -> None:
    from benchmarks.tree_stages import Embedded

    arguments = parser(__doc__)
    arguments.add_argument("--set", default="wiki-100k")
    args = arguments.parse_args()
    corpus = Embedded(indexed(args, args.set))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "vectors.npy")
        np.save(path, corpus.run().vectors.load(corpus.leaves["text_key"][:100_000]))
        compare_trees(path)
        compare_pairs(path)


if __name__ == "__main__":
    main()
