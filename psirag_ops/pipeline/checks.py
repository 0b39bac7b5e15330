"""The checks between stages. A failure stops the run before anything is published."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from psirag_ops.abstract.grounding import mentions, unsupported
from psirag_ops.arrays import prefixes, rows_of
from psirag_ops.checks.abstracts import abstract_suite
from psirag_ops.checks.chunks import chunk_suites
from psirag_ops.checks.report import PAGE, Quality, describe, save_quality, save_results
from psirag_ops.checks.suite import Between, Suite
from psirag_ops.checks.tree import tree_suite
from psirag_ops.checks.validate import validate
from psirag_ops.checks.vectors import vector_suite
from psirag_ops.errors import RefusedError
from psirag_ops.keys import hash63
from psirag_ops.pipeline.abstracts import has_own_vectors, writer_name
from psirag_ops.pipeline.custom_checks import check_own
from psirag_ops.pipeline.run import Run
from psirag_ops.settings.load import validated
from psirag_ops.store.manifest import Manifest
from psirag_ops.store.nodes import abstract_text

Stage = Literal["chunks", "vectors", "tree", "abstracts"]

_SAMPLE = 200
_ROWS_IN_ERROR = 3


def check(run: Run, stage: Stage) -> None:
    """Raises `RefusedError` if what `stage` left in the run's folder and the caches is unsound."""
    _enforce(run, stage, _SUITES[stage](run))
    if stage == "chunks":
        check_own(run)


def check_whole(run: Run, live: Manifest) -> None:
    """Every suite on all of `live`, where a refresh checks only the rows that it adds."""
    if not live.definition:
        return
    whole = replace(run, id=live.run, live=None, settings=validated(live.definition.settings))
    for stage in _SUITES:
        check(whole, stage)


def check_stores(run: Run, expected: int, counts: Mapping[str, int]) -> None:
    """Raises `RefusedError` unless each part of the staged stores holds `expected` nodes."""
    suite = Suite(
        "stores",
        pa.table({"id": pa.array(counts, pa.string()), "nodes": pa.array(counts.values(), pa.int64())}),
        [Between(f"every store holds the version's {expected:,} nodes", "nodes", expected, expected)],
        "make sure that nothing else writes to the stores, and run `psirag index` again",
    )
    _enforce(run, "stores", [suite])


def quality(run: Run) -> Quality:
    """Reported, never enforced. The sample is drawn by id, so it changes little between refreshes."""
    leaves, tree, abstracts = (run.folder.read_table(f"{n}.parquet") for n in ("leaves", "tree", "abstracts"))
    seed = run.settings.tree.seed
    draws = np.array([hash63(f"{seed}:{node}") for node in tree["id"].to_pylist()], np.int64)
    sample = tree.take(np.argsort(draws)[:_SAMPLE])
    children = pc.list_flatten(sample["children"])
    chunks = leaves.filter(pc.is_in(leaves["id"], children))
    texts = dict(zip(chunks["id"].to_pylist(), run.leaf_texts(chunks).to_pylist(), strict=True))
    wanted = pc.or_(pc.is_in(abstracts["id"], children), pc.is_in(abstracts["id"], sample["id"]))
    written = {row["id"]: row for row in abstracts.filter(wanted).to_pylist()}
    texts |= {node: abstract_text(row["text"], row["keywords"]) for node, row in written.items()}
    mentioned = lacking = 0
    for node in sample.to_pylist():
        named = mentions(written[node["id"]]["text"])
        mentioned += len(named)
        lacking += len(unsupported(named, map(texts.__getitem__, node["children"])))
    found = Quality(run.layers(), len(sample), mentioned, lacking)
    save_quality(run.folder / "checks", found)
    return found


def _enforce(run: Run, stage: str, suites: Sequence[Suite]) -> None:
    results = [validate(suite, lambda: _documents(run)) for suite in suites]
    folder = run.folder / "checks"
    save_results(folder, stage, results)
    if failed := [result for result in results if result.failures]:
        faults = [
            f"  {result.suite}: “{outcome.meaning}” fails for {outcome.failed:,} of {result.rows:,} rows: "
            + "; ".join(map(describe, outcome.rows[:_ROWS_IN_ERROR]))
            + ("; …" if outcome.failed > _ROWS_IN_ERROR else "")
            for result in failed
            for outcome in result.failures
        ]
        opening = f"the check of the {stage} failed, so nothing was published:"
        closing = f"The report is {folder}/{PAGE}. Next, {failed[0].remedy}"
        raise RefusedError("\n".join([opening, *faults, closing]))


def _documents(run: Run) -> pa.Table:
    return run.folder.read_table("documents.parquet", ["id", "content"])


def _leaves(run: Run) -> pa.Table:
    return run.folder.read_table("leaves.parquet")


def _added(run: Run, name: str, table: pa.Table, column: str) -> pa.Table:
    """The rows of `table` that were not checked for the live version."""
    before = run.reusable(name, column)
    return table.filter(rows_of(prefixes(table[column]), prefixes(before[column])) < 0) if before else table


def _chunks(run: Run) -> list[Suite]:
    leaves = run.table("leaves", "id", "content", "text_key")
    documents, added = (_added(run, "documents", table, "content") for table in (_documents(run), leaves))
    return chunk_suites(
        run.engine, run.chunks, documents, added, prefixes(leaves["text_key"]), run.chunk_tokens
    )


def _vectors(run: Run) -> list[Suite]:
    leaves = _added(run, "leaves", run.table("leaves", "id", "content", "text_key"), "text_key")
    return [vector_suite("chunks' vectors", run.engine, run.vectors, leaves)]


def _tree(run: Run) -> list[Suite]:
    tree, psi = run.folder.read_table("tree.parquet"), run.settings.builder == "psi"
    return [tree_suite(_leaves(run), tree, run.settings.tree, one_parent=psi)]


def _abstracts(run: Run) -> list[Suite]:
    abstracts = run.folder.read_table("abstracts.parquet", ["id", "text", "writer", "text_key"])
    remedy = f"run `psirag index` again; if the same rows fail, remove {run.work}/cache/abstracts-*"
    suites = [abstract_suite(run.table("tree", "id"), abstracts, remedy)]
    if has_own_vectors(writer_name(run.settings.llm), run.settings.builder):
        added = _added(run, "abstracts", abstracts, "text_key")
        suites.append(vector_suite("abstracts' vectors", run.engine, run.vectors, added))
    return suites


_SUITES: Mapping[Stage, Callable[[Run], list[Suite]]] = {
    "chunks": _chunks,
    "vectors": _vectors,
    "tree": _tree,
    "abstracts": _abstracts,
}
