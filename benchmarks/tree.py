"""The exact tree against hnswlib's neighbour search alone, and approximate pairs against exact ones.

Each contender runs in a process of its own, on the same vectors, after a warm-up on a few of them.
"""

import multiprocessing
import re
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import indexed, parser, print_table, timed
from psirag_ops.arrays import Floats, Ints
from psirag_ops.engine.local import LocalEngine
from psirag_ops.pairs.forest import spanning_pairs
from psirag_ops.pairs.vectors import unit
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


def _measure(work: Callable[[Floats], Any], path: Path) -> tuple[float, float, Any]:
    vectors = np.load(path)
    work(vectors[:_WARM_UP_ROWS])
    seconds, result = timed(lambda: work(vectors))
    peak = re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0]
    return seconds, int(peak) / 2**20, result


def measure(work: Callable[[Floats], Any], path: Path) -> tuple[float, float, Any]:
    """Seconds, the process's peak memory in GB, and the result."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure, work, path).result()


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


def blended(real: Floats, count: int) -> Floats:
    """The real vectors, then sums of one and 0.8 of another drawn at random, until there are `count`."""
    rng, vectors = np.random.default_rng(0), np.resize(real, (count, real.shape[1]))
    for start in range(len(real), count, len(real)):
        run = vectors[start : start + len(real)]
        run[:] = unit(run + 0.8 * rng.permutation(real)[: len(run)])
    return vectors


def main() -> None:
    from benchmarks.tree_stages import Embedded

    arguments = parser(__doc__)
    arguments.add_argument("--set", default="wiki-100k")
    arguments.add_argument("--rows", type=int, help="time pairs alone, on this many blends of the vectors")
    args = arguments.parse_args()
    corpus = Embedded(indexed(args, args.set))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "vectors.npy")
        vectors = corpus.run().vectors.load(corpus.leaves["text_key"][:100_000])
        np.save(path, blended(vectors, args.rows or len(vectors)))
        if not args.rows:
            compare_trees(path)
        compare_pairs(path)


if __name__ == "__main__":
    main()
