"""The Ψ builder beside RAPTOR: time and recall on one data set, and rare topics in a skewed corpus.

Both get the same vectors and extractive abstracts, and their compiled code is warmed up first.
"""

import argparse
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.common import indexed, parser, print_table, records, source, timed, write_records
from benchmarks.tree_stages import Embedded
from psirag_ops import Index
from psirag_ops.arrays import Floats, Ints
from psirag_ops.evaluate.dataset import load_dataset
from psirag_ops.evaluate.retrieval import score_retrieval
from psirag_ops.folder import Folder
from psirag_ops.keys import digest
from psirag_ops.settings.search import SearchSettings
from psirag_ops.store.nodes import Node
from psirag_ops.tree import build_tree
from psirag_ops.tree.raptor import Layer, reduce
from psirag_ops.work.cache import Cache
from psirag_ops.work.layout import claim

BUILDERS = ("psi", "raptor")
MODES = ("tree", "collapsed", "auto")
LARGE_TOPIC = "film"
RARE_TOPICS = ("album", "comics", "crater", "horse", "musical", "novel", "play", "video game")
RARE_PASSAGES = 20

_QUALIFIER = re.compile(r"\( ?(?:\d{4} )?([^()]*?) ?\)$")


def time_and_recall(args: argparse.Namespace, scratch: Path) -> None:
    corpus = Embedded(indexed(args, args.set))
    cache, keys = corpus.run().vectors, corpus.leaves["text_key"]
    vectors = cache.load(keys)
    for count in (300, 4200):  # UMAP searches in another way from 4,096 rows on
        reduce(vectors[:count], 10, 0)
    build_tree(vectors)

    rows, aside = [], argparse.Namespace(data=args.data, work=scratch)
    few = write_records(scratch / "few.jsonl", records(source(args.data, args.set))[:20])
    indexed(aside, "warm-up", few)  # loads the encoder and the checks
    for builder in BUILDERS:
        aside.work = scratch / builder
        claim(work := Folder.at(aside.work / args.set))
        Cache(work / "cache" / Path(cache.cache.folder.path).name, cache.cache.schema).put(
            cache.cache.get(keys)
        )
        layers: list[float] = []
        with patch.object(Layer, "clusters", _stopwatch(Layer.clusters, layers)):
            whole, folder = timed(lambda builder=builder: indexed(aside, args.set, builder=builder))
        clustering = sum(layers) or timed(lambda: build_tree(vectors))[0]
        with Index.open(folder) as index, index.view() as view:
            dataset, abstracts = load_dataset(args.data / args.set), view.manifest.abstracts
            scores = [score_retrieval(view, dataset, SearchSettings(mode=m), timed=False) for m in MODES]
        recalls = [f"{100 * score.recall[5]:.1f}" for score in scores]
        rows.append([builder, f"{clustering:.2f}", f"{whole:.1f}", f"{abstracts:,}", *recalls])
    recall_headers = [f"Recall@5, {mode}" for mode in MODES]
    print_table([args.set, "clustering, s", "index, chunks embedded, s", "abstracts", *recall_headers], rows)


def _stopwatch(function: Any, seconds: list[float]) -> Any:
    def watched(*arguments: Any) -> Any:
        took, result = timed(lambda: function(*arguments))
        seconds.append(took)
        return result

    return watched


def skewed(args: argparse.Namespace) -> None:
    """Topics are Wikipedia's own qualifiers, as in "Emma (novel)". Titles are left out of the text."""
    passages: dict[str, list[str]] = {topic: [] for topic in (LARGE_TOPIC, *RARE_TOPICS)}
    for record in records(source(args.data, "wiki-100k")):
        if (found := _QUALIFIER.search(record["title"])) and found[1] in passages:
            passages[found[1]].append(record["text"])
    documents = [
        {"id": f"{topic}:{number}", "text": text[:1500]}  # one chunk each
        for topic, texts in passages.items()
        for number, text in enumerate(texts if topic == LARGE_TOPIC else texts[:RARE_PASSAGES])
    ]
    path, rows = write_records(args.work / "skewed.jsonl", documents), []
    for builder in BUILDERS:
        with (
            Index.open(folder := indexed(args, "skewed", path, builder=builder)) as index,
            index.view() as view,
        ):
            nodes = list(view.scan())
        leaves = [node for node in nodes if node.layer == 0]
        topics = np.array([node.occurrences[0].document_id.partition(":")[0] for node in leaves])
        members = _members(nodes, len(leaves))
        common = _smallest_common(members, len(leaves))
        purities = [_purity(members, common, topics == topic) for topic in RARE_TOPICS]
        vectors = Embedded(folder).run().vectors.load([digest(leaf.text) for leaf in leaves])
        cost = _dasgupta(members, common, vectors)
        rows.append(
            [builder, f"{fmean(purities):.3f}", f"{min(purities):.3f}", f"{cost:.3f}", f"{len(members):,}"]
        )
    title = f"{len(passages[LARGE_TOPIC]):,} films, {len(RARE_TOPICS)} topics of {RARE_PASSAGES}"
    print_table([title, "rare topics' purity", "the worst topic's", "Dasgupta's cost", "abstracts"], rows)


def _members(nodes: Sequence[Node], leaves: int) -> list[Ints]:
    """The leaves beneath each inner node. `nodes` are sorted by layer."""
    beneath = {node.id: np.array([row]) for row, node in enumerate(nodes[:leaves])}
    for node in nodes[leaves:]:
        beneath[node.id] = np.unique(np.concatenate([beneath[child] for child in node.children]))
    return list(beneath.values())[leaves:]


def _smallest_common(members: Sequence[Ints], leaves: int) -> Ints:
    """For each pair of leaves, the smallest node above both: the kindest reading of RAPTOR's overlaps."""
    common = np.empty((leaves, leaves), np.int64)
    for node in sorted(range(len(members)), key=lambda node: -len(members[node])):
        common[np.ix_(members[node], members[node])] = node
    return common


def _purity(members: Sequence[Ints], common: Ints, in_topic: np.ndarray) -> float:
    """Dendrogram purity: over the topic's pairs, the topic's share of the smallest node above both."""
    shares, own = np.array([in_topic[rows].mean() for rows in members]), common[np.ix_(in_topic, in_topic)]
    return float(shares[own[np.triu_indices(len(own), 1)]].mean())


def _dasgupta(members: Sequence[Ints], common: Ints, vectors: Floats) -> float:
    """Each pair's likeness times the size of the node above both, as a share of a flat tree's cost.

    Likeness is the cosine about the corpus's mean, if positive: raw cosines are high for every pair.
    """
    centred = vectors - vectors.mean(axis=0)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True)
    likeness, sizes = np.triu(np.maximum(centred @ centred.T, 0), 1), np.array([*map(len, members)])
    return float((likeness * sizes[common]).sum() / (likeness.sum(dtype=np.float64) * len(vectors)))


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--set", default="2wiki")
    arguments.add_argument("--only", choices=["time", "skew"])
    args = arguments.parse_args()
    if args.only != "skew":
        with tempfile.TemporaryDirectory() as scratch:
            time_and_recall(args, Path(scratch))
    if args.only != "time":
        skewed(args)


if __name__ == "__main__":
    main()
