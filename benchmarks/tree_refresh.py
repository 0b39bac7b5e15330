"""What a change costs the tree: the share of inner nodes that are new, and the time of pairs and tree.

A first tree lacks some chunks. The second gains those and loses as many others, drawn at random.
"""

import tempfile
from pathlib import Path
from statistics import fmean

import numpy as np
import pyarrow.compute as pc

from benchmarks.common import indexed, parser, print_table
from benchmarks.tree_stages import Embedded

SHARES = (0.001, 0.01)


def rows_for(corpus: Embedded, draws: int, scratch: Path, **tree: int) -> list[list[str]]:
    count = len(corpus.leaves)
    order = np.random.default_rng(0).permutation(count)
    spare, held = np.split(order, [round(count * max(SHARES) / 2) * 2])
    corpus.shape(corpus.leaves[:2000], scratch / "warm-up", **tree)
    first = corpus.shape(corpus.leaves.take(np.sort(held)), scratch / "first", **tree)
    rows = []
    for share in SHARES:
        half, rewritten, seconds = round(count * share / 2), [], []
        for draw in range(draws):
            rng = np.random.default_rng(draw + 1)
            chosen = np.concatenate([rng.permutation(held)[half:], rng.permutation(spare)[:half]])
            second = corpus.shape(corpus.leaves.take(np.sort(chosen)), scratch / "second", first, **tree)
            kept = pc.is_in(second.table("tree")["id"], first.table("tree")["id"])
            rewritten.append(1 - pc.mean(kept).as_py())
            seconds.append(second.seconds)
        shares = f"{fmean(rewritten):.1%}", f"{max(rewritten):.1%}"
        rows.append([f"{share:.1%}", *shares, f"{fmean(seconds):.2f}", f"{first.seconds:.2f}"])
    return rows


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", default=["2wiki", "wiki-100k"])
    arguments.add_argument("--draws", type=int, default=5)
    args = arguments.parse_args()
    rows = []
    for name in args.sets:
        corpus = Embedded(indexed(args, name))
        kinds = {"exact": {}} | ({"approximate": {"exact_up_to": 0}} if len(corpus.leaves) > 50_000 else {})
        for kind, tree in kinds.items():
            with tempfile.TemporaryDirectory() as scratch:
                rows += [[name, kind, *row] for row in rows_for(corpus, args.draws, Path(scratch), **tree)]
    print_table(
        ["corpus", "pairs", "changed", "nodes rewritten", "worst draw", "refresh, s", "first build, s"], rows
    )


if __name__ == "__main__":
    main()
