"""How true the labels are of the nodes that hold from 50 chunks to half the corpus.

A label passes if half of the chunks beneath the node contain one of its first three keywords, at twice the
rate of the other chunks. A chunk contains a keyword if its passage, without its title, has it as whole words.
"""

import re
from functools import cache

import numpy as np

from benchmarks.common import indexed, parser, print_table
from psirag_ops import Index


def shares(nodes):
    """For each such node, the share of its chunks that contain a keyword, and of the other chunks."""
    leaves = [node for node in nodes if not node.layer]
    texts = [f" {plain(leaf.passage(leaf.occurrences[0]))} " for leaf in leaves]
    holders = cache(lambda keyword: np.array([keyword in text for text in texts]))
    beneath = {leaf.id: [row] for row, leaf in enumerate(leaves)}
    for node in nodes[len(leaves) :]:
        rows = beneath[node.id] = sorted({row for child in node.children for row in beneath[child]})
        if 50 <= len(rows) <= len(leaves) / 2:
            held = np.any([holders(f" {plain(keyword)} ") for keyword in node.keywords[:3]], axis=0)
            yield held[rows].mean(), np.delete(held, rows).mean()


def plain(text):
    return " ".join(re.findall(r"\w+", text.lower()))


def main():
    options = parser(__doc__)
    options.add_argument("--sets", nargs="+", default=["multihoprag", "obliqa", "aws-docs", "2wiki"])
    args, rows = options.parse_args(), []
    for name in args.sets:
        with Index.open(indexed(args, name)) as index, index.view() as view:
            own, others = np.array(list(shares(list(view.scan())))).T
        passed = (own >= 0.5) & (own >= 2 * others)
        rows.append([name, len(own), *(f"{100 * each.mean():.0f}%" for each in (passed, own, others))])
    print_table(["set", "nodes", "pass", "own chunks that contain a keyword", "other chunks"], rows)


if __name__ == "__main__":
    main()
