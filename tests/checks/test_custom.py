"""Users' own suites, as Great Expectations itself saves them."""

import json

import pytest

from psirag_ops.checks import gx
from psirag_ops.errors import InputError, RefusedError
from psirag_ops.pipeline.maintain import collect_garbage
from tests.support.corpus import sample_documents
from tests.support.require import require

RECORDS = [record | {"team": "ops"} for record in sample_documents(8)]


@pytest.fixture
def suite(tmp_path):
    require(gx.installed(), "needs the `checks` extra")

    def suite(name, kind, **arguments):
        expectation = getattr(gx.library().expectations, kind)(**arguments)
        saved = gx.library().ExpectationSuite(name, [expectation]).to_json_dict()
        (path := tmp_path / f"{name}.json").write_text(json.dumps(saved))
        return [path]

    gx.new_context()
    return suite


def test_a_critical_expectation_blocks_a_lesser_one_warns_and_gc_reaches_the_data_docs(build, suite):
    checks = {
        "documents": suite("teams", "ExpectColumnValuesToBeInSet", column="team", value_set=["ops"]),
        "chunks": suite(
            "words", "ExpectColumnValuesToNotMatchRegex", column="text", regex="code3x", severity="warning"
        ),
    }
    corpus = build(RECORDS)
    report = corpus.refresh(checks=checks)  # although the corpus is unchanged
    assert not report.published
    assert [warning.partition("” ")[2] for warning in report.warnings] == ["fails for 1 of 8 rows: 'd3'"]

    def on_pages(word):
        return any(
            word in page.read_text("utf-8")
            for page in corpus.folder.glob("runs/*/checks/data-docs/**/*.html")
        )

    with pytest.raises(RefusedError, match=r"teams.json: .* on team” fails for 1 of 9 rows: 'odd'") as error:
        corpus.refresh([*RECORDS, {"id": "odd", "text": "An odd one.", "team": "zebrafish"}], checks=checks)
    assert "zebrafish" not in str(error.value)
    assert on_pages("zebrafish")
    assert corpus.refresh(RECORDS, checks=checks).version == 1
    collect_garbage(corpus.settings())
    assert on_pages("ops")
    assert not on_pages("zebrafish")


def test_a_suite_that_cannot_run_never_passes(build, suite, tmp_path):
    corpus = build(RECORDS)
    with pytest.raises(RefusedError, match="no row has that column"):
        corpus.refresh(checks={"documents": suite("typo", "ExpectColumnValuesToNotBeNull", column="taem")})
    (tmp_path / "bad.json").write_text('{"expectations": [{"type": "expect_magic", "kwargs": {}}]}')
    for name, message in ("bad.json", "is not a suite"), ("missing.json", "cannot read the suite"):
        with pytest.raises(InputError, match=message):
            corpus.refresh(checks={"chunks": [tmp_path / name]})
