import json
import subprocess
import sys
from typing import get_args

import numpy as np
import pytest

from psirag_ops.embed.encoder import query_encoder
from psirag_ops.errors import InputError, PsiragError
from psirag_ops.search import search
from psirag_ops.search.fusion import by_rank
from psirag_ops.search.query import MAX_K, MAX_QUERY_CHARACTERS
from psirag_ops.settings.search import Mode, SearchSettings
from psirag_ops.store.protocol import Ranking
from tests.support.corpus import sample_documents

every_mode = pytest.mark.parametrize("mode", get_args(Mode))
QUERY = "pump seal leak and the budget audit"
COPIED = "The harbour crane lifts forty containers."
COUNT = 300


@pytest.fixture(scope="module")
def corpus(build):
    documents = [record | {"shelf": number % 100} for number, record in enumerate(sample_documents(COUNT))]
    copies = [{"id": f"copy{number}", "text": COPIED} for number in range(3)]
    return build([*documents, *copies, {"id": "hamlet", "text": "To be or not to be"}])


@pytest.fixture(scope="module")
def index(corpus):
    with corpus.open() as index:
        yield index


@pytest.fixture(scope="module")
def guarded(build):
    """All about pumps is for one group. The two copies' readers and teams cross."""
    documents = [
        r | {"readers": ["ops"]} if "d0" in r["id"] or "pump" in r["text"] else r
        for r in sample_documents(60)
    ]
    crossed = [
        {"id": "open", "text": COPIED, "team": "a"},
        {"id": "closed", "text": COPIED, "team": "b", "readers": ["ops"]},
    ]
    with build([*(record | {"team": "b"} for record in documents), *crossed]).open() as index:
        yield index


def ids(hits):
    return [hit.document_id or hit.id for hit in hits]


def test_dense_is_the_exhaustive_ranking(index, corpus):
    chunks = [node for node in corpus.nodes() if not node.layer]
    encoder = query_encoder(index.status().manifest.encoder)
    cosines = encoder.documents([node.text for node in chunks]) @ encoder.query(QUERY)
    hits = index.search(QUERY, 60, mode="dense")
    assert [hit.score for hit in hits] == pytest.approx(np.sort(cosines)[::-1][:60], abs=0.01)


def test_a_wide_descent_equals_dense_and_a_narrow_one_still_fills_k(index):
    assert ids(index.search(QUERY, 20, mode="tree")) == ids(index.search(QUERY, 20, mode="dense"))
    narrow = index.search(QUERY, 100, mode="tree", beam=1, descent="abstracts")
    assert len(set(ids(narrow))) == 100
    assert (narrow[0].via, narrow[-1].via) == ("tree descent", "vector search")


@every_mode
def test_a_longer_list_only_adds_to_a_shorter_one(index, mode):
    hits = index.search(QUERY, 250, mode=mode)
    for k in 1, 5, 41, 90:
        assert index.search(QUERY, k, mode=mode) == hits[:k]
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
    assert len(set(ids(hits))) == len(hits) > 100
    assert any(hit.layer for hit in hits) == (mode == "collapsed")
    assert all((hit.document_id is None) == (hit.layer > 0) and hit.via for hit in hits)


@every_mode
def test_k_beyond_the_corpus_gives_everything(index, mode):
    hits = index.search("code7x harbour pump", MAX_K, mode=mode)
    assert sum(not hit.layer for hit in hits) == COUNT + 2 or mode == "bm25"
    assert json.loads(json.dumps(hits.to_json()))["version"] == 1


@pytest.mark.parametrize("mode", ["auto", "dense", "tree", "bm25", "hybrid"])
def test_copies_take_one_place_and_are_listed(index, mode):
    first, *others = index.search("harbour crane", 3, mode=mode)
    assert (first.document_id, first.text, first.start) == ("copy0", COPIED, 0)
    assert ([place.document_id for place in first.places], first.more_places) == (["copy1", "copy2"], False)
    assert COPIED not in [hit.text for hit in others]


def test_boilerplate_under_other_titles_and_many_copies_take_one_place_each(build):
    notice = (
        "This message is confidential. If it is not meant for you, delete it and tell the sender at once."
    )
    documents = [
        *({"id": f"mail{n}", "title": f"Subject {n}", "text": notice} for n in range(4)),
        *({"id": f"team{n:02}/crane.md", "text": COPIED, "team": n} for n in range(60)),
        *sample_documents(10),
    ]
    with build(documents).open() as index:
        first, second = index.search("confidential message", 2)
        assert {first.document_id, *(at.document_id for at in first.places)} == {f"mail{n}" for n in range(4)}
        assert second.text != notice
        (crane,) = index.search("harbour crane", 1)
        assert (len(crane.places), crane.more_places) == (20, True)
        (crane,) = index.search("harbour crane", 1, where="team=50")
        assert (crane.document_id, crane.places) == ("team50/crane.md", ())
        assert ids(index.search("What is in team55/crane.md?", 1)) == ["team55/crane.md"]


@pytest.mark.parametrize("mode", ["auto", "bm25", "hybrid"])
def test_a_bare_code_and_only_stop_words_find_their_chunk(index, mode):
    assert ids(index.search("code7x", 1, mode=mode)) == ["d7"]
    assert ids(index.search("to be or not to be", 1, mode=mode)) == ["hamlet"]


@pytest.mark.parametrize("mode", ["auto", "dense", "tree", "hybrid"])
def test_a_narrow_filter_far_from_the_query_still_fills_k(index, mode):
    assert set(ids(index.search("violin concert", 3, mode=mode, where="shelf=5"))) == {"d5", "d105", "d205"}


@every_mode
def test_a_filter_that_matches_nothing_gives_no_hits(index, mode):
    assert index.search(QUERY, mode=mode, where="shelf=none") == []


def test_hidden_documents_cost_a_descent_no_recall(guarded):
    hits = guarded.search("pump valve", 10, mode="tree", beam=1)
    assert hits == guarded.search("pump valve", 10, mode="dense")
    assert not any("pump" in hit.text for hit in hits)
    assert "pump" in guarded.search("pump valve", 1, mode="tree", groups=["ops"])[0].text


@every_mode
def test_k_hits_come_back_when_the_best_chunk_has_no_occurrence_in_scope(guarded, mode):
    hits = guarded.search("harbour crane followed", 5, mode=mode, where="team=b")
    assert len(hits) == 5
    assert not any("crane" in hit.text for hit in hits)


def test_trees_of_one_document_each_are_searched_together(build):
    with build(sample_documents(12), partition_by="document_id").open() as index:
        assert ids(index.search(QUERY, 12, mode="tree", beam=2)) == ids(index.search(QUERY, 12, mode="dense"))


@every_mode
@pytest.mark.parametrize(
    "query",
    [
        '"pump" AND (seal OR -leak*) ~2 field:x \\',
        "C++ pump'; DROP TABLE nodes; --",
        "pump\0seal \ud800",
        "<|endoftext|> [CLS] pump 😀",
        " ".join(f"w{number}" for number in range(5000)) + " pump",
    ],
    ids=["operators", "sql", "not text", "special tokens", "5,000 words"],
)
def test_odd_queries_are_plain_text(index, mode, query):
    hits = index.search(query, mode=mode)
    assert len(hits) == 5
    assert mode != "bm25" or all("pump" in hit.text or "seal" in hit.text for hit in hits)


@every_mode
def test_a_query_without_words_finds_only_by_vectors(index, mode):
    assert len(index.search("?!", mode=mode)) == (0 if mode == "bm25" else 5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"query": ""}, "empty"),
        ({"query": " \0\n"}, "empty"),
        ({"query": None}, "must be text"),
        ({"query": "x" * (MAX_QUERY_CHARACTERS + 1)}, "shorten"),
        *[({"query": "x", "k": k}, "k must be") for k in (0, -1, MAX_K + 1, 2.5, True, "5")],
        ({"query": "x", "mode": "fast"}, "mode: Input should be 'auto'"),
        ({"query": "x", "beem": 3}, "beem: unknown key"),
    ],
)
def test_bad_input_is_refused_with_its_cause(index, arguments, message):
    with pytest.raises(InputError, match=message):
        index.search(**arguments)


@every_mode
def test_a_batch_gives_what_single_searches_do(index, mode):
    queries = ["code7x", "harbour crane"]
    assert list(map(ids, index.search_many(queries, 1, mode=mode))) == [
        ids(index.search(query, 1, mode=mode)) for query in queries
    ]
    assert index.search_many([], mode=mode) == []
    with pytest.raises(InputError, match="list of queries"):
        index.search_many("pump", mode=mode)


def test_keyword_search_loads_no_model(corpus):
    script = f"""
import sys
from psirag_ops import Index
print(Index.open({str(corpus.folder)!r}).search("code7x", mode="bm25")[0].document_id)
print([name for name in ("torch", "tokenizers", "psirag_ops.embed.encoder") if name in sys.modules])"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["d7", "[]"]


def test_reciprocal_rank_fusion():
    first, second = (Ranking(np.array(refs), np.ones(2, np.float32)) for refs in ([9, 4], [4, 2]))
    fused = by_rank(first, second)
    assert fused.refs.tolist() == [4, 9, 2]
    assert fused.scores == pytest.approx([1 / 61 + 1 / 62, 1 / 61, 1 / 62])


def test_the_paper_preset_yields_to_keys_beside_it_but_not_to_older_ones():
    assert (SearchSettings(preset="paper").beam, SearchSettings(preset="paper", beam=3).beam) == (10, 3)
    changed = SearchSettings(mode="dense", reranker="mine").changed(preset="paper")
    assert (changed.mode, changed.reranker) == ("hybrid", "mine")


def test_the_paper_preset_reranks_with_a_real_cross_encoder(index):
    hits = index.search("How many containers does the crane lift?", 30, preset="paper")
    assert hits[0].text == COPIED
    assert hits[0].score > 0.9 or hits[0].score > hits[3].score + 5
    assert hits[0].via.endswith("reranked")
    assert not hits[-1].via.endswith("reranked")
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)


def test_a_reranker_that_cannot_load_is_named(index, tmp_path):
    with index.view() as view, pytest.raises(PsiragError, match="cannot load the reranker"):
        search(view, QUERY, 5, SearchSettings(reranker=str(tmp_path)))
