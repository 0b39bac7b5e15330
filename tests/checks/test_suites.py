import math
import subprocess
import sys

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from psirag_ops.checks import cached, gx
from psirag_ops.checks.report import read_results
from psirag_ops.checks.suite import Between, IsTrue, Suite, Unique, validate_with_arrow
from psirag_ops.errors import RefusedError
from psirag_ops.keys import digest
from psirag_ops.pipeline.checks import check, check_stores
from tests.support.require import require

STAGES = ["chunks", "vectors", "tree", "abstracts"]


def change(table, row, **values):
    return lambda rows: getattr(rows, table)[row].update(values)


def drop(table, row):
    return lambda rows: getattr(rows, table).pop(row)


def repeat(table, row, **values):
    return lambda rows: getattr(rows, table).append(getattr(rows, table)[row] | values)


def vector(key, values):
    return lambda rows: rows.vectors.update({key: values})


# The stage, the suite and the column of the expectation, the fault, and the rows that must be named.
FAULTS = [
    ("chunks", "documents", "id", change("documents", 1, id="doc0"), ["doc0", "doc0"]),
    ("chunks", "documents", "chunked", repeat("documents", 0, id="lost", content="c9"), ["lost"]),
    ("chunks", "chunks", "has_text", change("chunks", 1, text=" \u3000\n"), [digest("t1")]),
    ("chunks", "chunks", "has_text", change("chunks", 1, text=None), [digest("t1")]),
    ("chunks", "chunks", "tokens", change("chunks", 2, tokens=301), [digest("t2")]),
    ("chunks", "chunks", "tokens", change("chunks", 2, tokens=None), [digest("t2")]),
    ("chunks", "chunks", "offsets_fit", change("chunks", 3, end=0), [digest("t3")]),
    ("chunks", "chunks", "offsets_fit", change("chunks", 3, end=999), [digest("t3")]),
    ("chunks", "chunks", "has_leaf", drop("leaves", 2), [digest("t2")]),
    ("chunks", "leaves", "id", repeat("leaves", 3), ["l3", "l3"]),
    ("chunks", "leaves", "has_chunk", drop("documents", 4), ["l4"]),
    ("vectors", "chunks' vectors", "embedded", drop("vectors", "t1"), ["l1"]),
    ("vectors", "chunks' vectors", "width", vector("t2", [0, 0, 1]), ["l2"]),
    ("vectors", "chunks' vectors", "finite", vector("t3", [math.nan, 1]), ["l3"]),
    ("vectors", "chunks' vectors", "finite", vector("t3", [0, math.inf]), ["l3"]),
    ("vectors", "chunks' vectors", "norm", vector("t0", [0, 0]), ["l0"]),
    ("vectors", "chunks' vectors", "norm", vector("t0", [0.6, 0.81]), ["l0"]),
    ("tree", "tree", "id", repeat("tree", 0), ["x", "x"]),
    ("tree", "tree", "reachable", change("tree", 0, children=["l0"]), ["l1"]),
    ("tree", "tree", "reachable", change("tree", 2, children=["x"]), ["l2", "l3", "y"]),
    ("tree", "tree", "has_children", repeat("tree", 0, id="hollow", children=[]), ["hollow"]),
    ("tree", "tree", "children_exist", change("tree", 1, children=["l2", "l3", "gone"]), ["y"]),
    ("tree", "tree", "children_distinct", change("tree", 1, children=["l2", "l3", "l2"]), ["y"]),
    ("tree", "tree", "one_partition", change("tree", 1, children=["l2", "l3", "l4"]), ["y"]),
    ("tree", "tree", "layered", change("tree", 2, layer=3), ["root"]),
    ("tree", "tree", "layered", change("tree", 0, children=["l0", "l1", "root"]), ["x"]),
    ("tree", "tree", "children", change("tree", 0, children=["l0", "l1", "l2", "l3"]), ["x"]),
    ("tree", "tree", "child_tokens", change("leaves", 0, tokens=592), ["x"]),
    ("tree", "tree", "parents", change("tree", 0, children=["l0", "l1", "l2"]), ["l2"]),
    ("abstracts", "abstracts", "written", drop("abstracts", 1), ["y"]),
    ("abstracts", "abstracts", "id", repeat("abstracts", 1), ["y", "y"]),
    ("abstracts", "abstracts", "in_tree", repeat("abstracts", 1, id="stray"), ["stray"]),
    ("abstracts", "abstracts", "has_text", change("abstracts", 2, text=""), ["root"]),
    ("abstracts", "abstracts", "has_writer", change("abstracts", 0, writer=None), ["x"]),
    ("abstracts", "abstracts' vectors", "embedded", drop("vectors", "tx"), ["x"]),
    ("abstracts", "abstracts' vectors", "width", vector("ty", [1]), ["y"]),
    ("abstracts", "abstracts' vectors", "finite", vector("ty", [math.nan, 0]), ["y"]),
    ("abstracts", "abstracts' vectors", "norm", vector("troot", [2, 0]), ["root"]),
]


def outcomes(run):
    results = read_results(run.folder / "checks")
    return {(result.suite, outcome.column): outcome for result in results for outcome in result.outcomes}


def page(run):
    return (run.folder / "checks").read("report.md").decode()


@pytest.mark.parametrize(
    ("stage", "suite", "column", "spoil", "named"), FAULTS, ids=[f"{fault[1]}-{fault[2]}" for fault in FAULTS]
)
def test_each_check_can_fail(evaluator, rows, run_of, stage, suite, column, spoil, named):
    spoil(rows)
    run = run_of(rows)
    with pytest.raises(RefusedError, match=f"{run.folder}/checks/report.md") as refusal:
        check(run, stage)
    outcome = outcomes(run)[suite, column]
    assert ([row.id for row in outcome.rows], outcome.failed) == (named, len(named))
    for shown in (str(refusal.value), page(run)):
        assert outcome.meaning in shown
        assert repr(named[0]) in shown
        assert "Confidential" not in shown


def test_a_sound_run_passes_quietly_and_every_expectation_has_a_fault_above(evaluator, rows, run_of, capfd):
    run = run_of(rows)
    for stage in STAGES:
        check(run, stage)
    assert outcomes(run).keys() == {(suite, column) for _, suite, column, *_ in FAULTS}
    assert "No check has failed" in page(run)
    assert f"by {evaluator}" in page(run)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("chunks", [0, 1])
def test_a_corpus_too_small_for_a_tree_passes(evaluator, rows, run_of, chunks):
    for table in ("documents", "chunks", "leaves"):
        del getattr(rows, table)[chunks:]
    rows.tree = rows.abstracts = []
    run = run_of(rows)
    for stage in STAGES:
        check(run, stage)
    assert not any(outcome.failed for outcome in outcomes(run).values())


def test_raptor_may_give_a_node_several_parents(evaluator, rows, run_of):
    rows.tree[0]["children"].append("l2")
    run = run_of(rows, builder="raptor")
    check(run, "tree")
    assert ("tree", "parents") not in outcomes(run)


def test_stores_must_hold_every_node(evaluator, rows, run_of):
    run = run_of(rows)
    check_stores(run, 8, {"postgres": 8, "opensearch": 8})
    with pytest.raises(RefusedError, match="1 of 2 rows: 'opensearch'"):
        check_stores(run, 8, {"postgres": 8, "opensearch": 7})
    assert "'opensearch': nodes = 7" in page(run)


def test_a_failing_chunk_is_named_with_each_of_its_documents(evaluator, rows, run_of):
    rows.documents.append({"id": "copy\x1b[2J\n# of doc1", "content": "c1"})
    rows.vectors["t1"] = [0, 0]
    with pytest.raises(RefusedError) as refusal:
        check(run_of(rows), "vectors")
    assert r"'l1' in 'doc1', 'copy\x1b[2J\n# of doc1'" in str(refusal.value)


def test_many_failures_are_all_counted_and_the_first_hundred_named(evaluator, rows, run_of):
    rows.documents += [{"id": f"lost{number}", "content": "c9"} for number in range(250)]
    run = run_of(rows)
    with pytest.raises(RefusedError, match="250 of 255 rows"):
        check(run, "chunks")
    assert "'lost99'" in page(run)
    assert "and 150 more" in page(run)


def test_rows_are_found_in_whichever_task_holds_them(rows, run_of, monkeypatch):
    monkeypatch.setattr(cached, "_TASK_ROWS", 2)
    rows.vectors["t4"] = rows.vectors["t0"] = [0, 0]
    run = run_of(rows)
    with pytest.raises(RefusedError, match="2 of 5 rows: 'l0' in 'doc0'; 'l4' in 'doc4'"):
        check(run, "vectors")


def test_facts_with_gaps_are_not_accepted():
    with pytest.raises(ValueError, match="gaps in norm"):
        Suite("s", pa.table({"id": ["a"], "norm": [math.nan]}), [Between("unit", "norm", 1, 1)], "")


@settings(max_examples=25)
@given(st.lists(st.tuples(st.sampled_from("abcdefgh"), st.integers(-2, 6), st.booleans()), max_size=12))
def test_the_two_evaluators_agree(values):
    require(gx.installed(), "the checks extra is not installed")
    schema = pa.schema({"id": pa.string(), "count": pa.int64(), "fine": pa.bool_()})
    facts = pa.Table.from_pylist([dict(zip(schema.names, row, strict=True)) for row in values], schema)
    suite = Suite("s", facts, [Between("b", "count", 0, 4), Unique("u", "id"), IsTrue("h", "fine")], "")
    assert gx.validate_with_gx(suite) == validate_with_arrow(suite)


def test_great_expectations_is_not_imported_before_a_suite_runs():
    program = "import sys, psirag_ops.pipeline.checks; sys.exit('great_expectations' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
