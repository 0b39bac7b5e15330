import json
import math

import pytest
from typer.testing import CliRunner

from psirag_ops.cli import app
from psirag_ops.errors import InputError
from psirag_ops.evaluate.dataset import load_dataset
from psirag_ops.evaluate.retrieval import score_retrieval
from psirag_ops.settings.search import SearchSettings

BM25 = SearchSettings(mode="bm25")


def score(corpus, folder, settings=BM25, **options):
    with corpus.open() as index, index.view() as view:
        return score_retrieval(view, load_dataset(folder), settings, **options)


def run(corpus, folder, *arguments):
    return CliRunner().invoke(app, ["eval", str(folder), "--index", str(corpus.folder), *arguments])


def test_scores_are_means_over_questions(corpus, labelled):
    scores = score(corpus, labelled({"code1x": ["d1"], "code2x": ["d2", "d3"], "unheard": ["d4"]}))
    assert (scores.queries, scores.recall) == (3, {2: 0.5, 5: 0.5, 10: 0.5})
    assert scores.ndcg == pytest.approx((1 + 1 / (1 + 1 / math.log2(3))) / 3)
    assert 0 < scores.p50_ms <= scores.p95_ms


@pytest.mark.parametrize("timed", [True, False])
def test_a_document_with_many_chunks_takes_one_place(corpus, labelled, timed):
    with corpus.open() as index:
        assert {hit.document_id for hit in index.search("gearbox", 60, mode="bm25")} == {"manual"}
    assert score(corpus, labelled({"gearbox": ["memo"]}), timed=timed).recall[2] == 1


@pytest.mark.parametrize("mode", ["auto", "dense", "collapsed"])
def test_the_quick_path_scores_the_same(corpus, labelled, mode):
    folder = labelled({f"valve code{number}x": [f"d{number}", "d0"] for number in range(12)})
    slow, quick = (score(corpus, folder, SearchSettings(mode=mode), timed=timed) for timed in (True, False))
    assert (quick.recall, quick.ndcg, quick.p50_ms) == (slow.recall, slow.ndcg, None)
    assert slow.recall[10] > 0


def test_another_corpus_is_an_error_but_a_bad_search_is_a_zero(corpus, labelled):
    with pytest.raises(
        InputError, match=r"none of the gold documents.*like 'doc-1', and the index like '\w+'"
    ):
        score(corpus, labelled({"code1x": ["doc-1"]}))
    assert score(corpus, labelled({"code1x": ["d2"]})).recall[10] == 0


def test_json_has_the_first_mode_at_the_top_and_all_side_by_side(corpus, labelled):
    folder = labelled({"code1x": ["d1"], "code2x": ["d2"]})
    printed = json.loads(run(corpus, folder, "--mode", "bm25", "--mode", "dense", "--json").stdout)
    assert list(printed["modes"]) == ["bm25", "dense"]
    assert printed["modes"]["bm25"].items() <= printed.items()
    assert {"queries", "recall@2", "recall@5", "recall@10", "ndcg@10", "p50_ms", "p95_ms"} <= printed.keys()
    assert (printed["queries"], printed["recall@5"]) == (2, 1)
    assert json.loads(run(corpus, folder, "--limit", "1", "--json").stdout)["queries"] == 1


def test_hidden_gold_is_counted_as_missed_and_pointed_out(corpus, labelled):
    folder = labelled({"merger": ["secret"], "code1x": ["d1"]})
    public, board = (
        run(corpus, folder, "--mode", "bm25"),
        run(corpus, folder, "--mode", "bm25", "--as", "board"),
    )
    assert "1 of 2 gold documents are not in the index or not in scope" in public.stderr
    assert ("50.0" in public.stdout, "100.0" in board.stdout, board.stderr) == (True, True, "")


def test_an_unknown_mode_is_refused_before_any_scoring(corpus, labelled):
    result = run(corpus, labelled({"code1x": ["d1"]}), "--mode", "bm25", "--mode", "fuzzy")
    assert isinstance(result.exception, InputError)
    assert result.stdout == ""
