"""After abstraction: every inner node has one abstract, and nothing else has."""

import pyarrow as pa
import pyarrow.compute as pc

from psirag_ops.checks.cached import has_text
from psirag_ops.checks.suite import IsTrue, Suite, Unique


def abstract_suite(tree: pa.Table, abstracts: pa.Table, remedy: str) -> Suite:
    """A row for each abstract, then one for each node that has none."""
    lacking = tree["id"].filter(pc.invert(pc.is_in(tree["id"], abstracts["id"])))
    ids = pa.chunked_array([*abstracts["id"].chunks, *lacking.chunks], pa.string())

    def then(column: pa.ChunkedArray) -> pa.ChunkedArray:
        return pa.chunked_array([*column.chunks, pa.repeat(True, len(lacking))])

    facts = {
        "id": ids,
        "written": pc.is_in(ids, abstracts["id"]),
        "in_tree": pc.is_in(ids, tree["id"]),
        "has_text": then(has_text(abstracts["text"])),
        "has_writer": then(has_text(abstracts["writer"])),
    }
    return Suite(
        "abstracts",
        pa.table(facts),
        [
            IsTrue("every inner node has an abstract", "written"),
            Unique("no node has two abstracts", "id"),
            IsTrue("every abstract belongs to a node", "in_tree"),
            IsTrue("no abstract is empty", "has_text"),
            IsTrue("every abstract names its writer", "has_writer"),
        ],
        remedy,
    )
