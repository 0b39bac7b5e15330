"""Conformance: each store answers every call of `View` as the slow model does, in every kind of scope."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest

from psirag_ops.store.scope import OPERATOR, Scope
from tests.store.sample import EVERYWHERE, WORDS, Chunk, Sample, assert_shows, chunks, ids, unit

HALF_PRECISION = 2e-3
ODD = '\'); DROP TABLE nodes; -- "%s" %(x)s {a,b} \\N \0 c++ 中文 🙂'
QUERY = unit("query", 16)
SCOPES = {
    "operator": OPERATOR,
    "public": Scope(),
    "one group": Scope.of(["hr"]),
    "two groups": Scope.of(["hr", "legal"]),
    "odd group": Scope.of([ODD, "0", ""]),
    "equal": Scope.of(where="team=t1"),
    "one of": Scope.of(["legal"], "team=t0|t2"),
    "range": Scope.of(["hr"], ["size>=-4", "size<60"]),
    "from zero": Scope.of(where={"size": {"gte": -0.0, "lte": 0}}),
    "odd value": Scope.of([ODD], {ODD: ODD}),
    "long lists": Scope.of(["hr", *map(str, range(200))], {"mark": list(range(30, 500))}),
    "no value": Scope.of(where={"team": []}),
    "unknown field": Scope.of(where="absent<5"),
}


@pytest.fixture(scope="module")
def sample():
    return Sample([*chunks(range(200)), Chunk(200, f"w0 {ODD}", [ODD], {ODD: ODD}, (EVERYWHERE,))])


@pytest.fixture(scope="module")
def store(new_place, sample):
    with new_place() as place:
        with place.publisher() as publisher:
            sample.publish(publisher, 1)
        yield place.store


@pytest.fixture(scope="module")
def every_ref(store, sample):
    with store.view(OPERATOR) as view:
        return view.refs(sample.rows)


@pytest.fixture(params=SCOPES)
def scope(request):
    return SCOPES[request.param]


@pytest.fixture
def view(store, scope):
    with store.view(scope) as view:
        yield view


def assert_ranks(view, ranking, expected, k, tolerance):
    """The right scores for the right nodes, though near ties may fall either way."""
    assert (ranking.refs.dtype, ranking.scores.dtype) == (np.int64, np.float32)
    assert ranking.scores == pytest.approx(sorted(expected.values(), reverse=True)[:k], abs=tolerance)
    assert ranking.scores == pytest.approx(
        [expected[name] for name in ids(view, ranking.refs)], abs=tolerance
    )
    pairs = list(zip(-ranking.scores, ranking.refs, strict=True))
    assert pairs == sorted(set(pairs))


def test_a_view_shows_its_scope_and_nothing_else(view, sample, scope):
    assert view.manifest == sample.manifest(1)
    assert_shows(view, sample, scope)


@pytest.mark.parametrize("kind", ["chunks", "abstracts"])
def test_nearest(view, sample, scope, kind):
    expected = sample.cosines(scope, QUERY, kind)
    assert_ranks(view, view.nearest(QUERY, 7, kind=kind), expected, 7, HALF_PRECISION)


@pytest.mark.parametrize("kind", ["chunks", "abstracts"])
def test_matching(view, sample, scope, kind):
    terms = ["w1", "w1", "w9", "w30", "only35", "absent", "c++", "中文", "{a,b}"]
    expected = sample.bm25(scope, terms, kind)
    assert_ranks(view, view.matching(terms, 7, kind=kind), expected, 7, 1e-4)


def test_keywords_count_their_terms_within_the_scope(view, sample, scope):
    texts = [sample.rows[name]["terms"].split() for name in sample.visible(scope, "chunks")]
    for terms in (["w0", "absent", "w5", "only33"], ["only35", "w5"], []):
        ranking, rarity = view.keywords(terms, 7)
        assert_ranks(view, ranking, sample.bm25(scope, terms), 7, 1e-4)
        counts = np.array([sum(term in text for text in texts) for term in terms])
        assert rarity == pytest.approx(np.log1p((len(texts) - counts + 0.5) / (counts + 0.5)), abs=1e-5)


def test_evidence(view, sample, scope, every_ref):
    cosines, named, crowd = sample.cosines(scope, QUERY), list(sample.rows)[::5], list(sample.rows)[::2]
    nearest = sorted(cosines.keys() & crowd, key=cosines.get)[-4:]
    refs, others = (np.array([every_ref[name] for name in names * 2]) for names in (named, crowd))
    evidence = view.evidence(refs, QUERY, others, 4)
    names = ids(view, evidence.refs)
    assert sorted(names) == sorted(cosines.keys() & {*named, *nearest})
    assert evidence.cosines == pytest.approx([cosines[name] for name in names], abs=HALF_PRECISION)
    assert list(evidence.terms) == [sample.rows[name]["terms"] for name in names]
    assert list(evidence.documents) == [sample.rows[name]["occurrences"][0]["document_id"] for name in names]
    assert list(map(evidence.node, range(len(names)))) == list(view.nodes(evidence.refs.tolist()).values())


def test_linked_counts_only_holders_in_scope(view, sample, scope):
    keys = [EVERYWHERE, 1, *range(100, 140), 10**18 + 3, 2**63 - 1]
    holders = {key: [n for n in sample.visible(scope) if key in sample.rows[n]["links"]] for key in keys}
    for limit in (1, 4, 5, 1000, 4):
        limits = {key: limit + key % 2 for key in keys}
        found = {key: ids(view, refs) for key, refs in view.linked(limits).items()}
        assert found == {key: names for key, names in holders.items() if 0 < len(names) <= limits[key]}


@pytest.mark.parametrize("centroids", [True, False])
def test_a_descent_passes_through_hidden_nodes(view, sample, scope, every_ref, centroids):
    name_of = {ref: name for name, ref in every_ref.items()}
    vectors, visible = sample.centroids if centroids else sample.vectors, set(sample.visible(scope))
    parents = None
    for layer in (3, 2, 1, 0):
        level = view.branches(parents, QUERY, centroids=centroids)
        names = [name_of[ref] for ref in level.refs]
        assert sorted(names) == [name for name, row in sample.rows.items() if row["layer"] == layer]
        assert level.scores == pytest.approx([vectors[name] @ QUERY for name in names], abs=HALF_PRECISION)
        assert level.visible.tolist() == [name in visible for name in names]
        assert set(level.layers) == {layer}
        parents = level.refs
    assert len(view.branches(parents, QUERY).refs) == 0
    assert set(view.branches(None).scores) == {0}


def test_parents(view, sample, scope, every_ref):
    expected = {}
    for parent in sample.visible(scope, "abstracts"):
        for child in sample.rows[parent]["children"]:
            expected.setdefault(every_ref[child], []).append(parent)
    assert {ref: ids(view, above) for ref, above in view.parents(every_ref.values()).items()} == expected


def test_nodes_by_id_and_by_ref(view, sample, scope, every_ref):
    visible = sample.visible(scope)
    lookalike = next(iter(sample.rows))[:20] + "0" * 12
    assert view.refs([*sample.rows, lookalike, ODD, ""]) == {name: every_ref[name] for name in visible}
    nodes = view.nodes([2**62, *(every_ref[name] for name in reversed(sample.rows))])
    assert [node.id for node in nodes.values()] == visible[::-1]
    for ref, node in nodes.items():
        row = sample.rows[node.id]
        assert (node.ref, node.layer, node.text, node.size) == (ref, row["layer"], row["text"], row["size"])
        assert (list(node.children), list(node.keywords)) == (row["children"], row["keywords"])
        assert [place.source for place in node.occurrences] == [o["source"] for o in row["occurrences"]]


def test_refs_sort_as_ids_do_within_a_layer(sample, every_ref):
    order = [(row["layer"], every_ref[name]) for name, row in sample.rows.items()]
    assert order == sorted(order)


def test_asking_for_nothing_gives_nothing(store):
    none = np.empty(0, np.int64)
    with store.view(Scope()) as view:
        rankings = [
            *(view.nearest(QUERY, 0), view.evidence(none, QUERY, none, 5), view.branches(none, QUERY)),
            *(view.matching([], 5), view.matching(["w0"], 0)),
        ]
        assert [len(ranking.refs) for ranking in rankings] == [0] * 5
        assert view.linked({}) == view.parents([]) == view.refs([]) == view.nodes([]) == {}


def test_a_query_of_five_thousand_terms(store, sample):
    terms = [*WORDS, *(f"only{number}" for number in range(5000))]
    scope = Scope.of([f"group{number}" for number in range(2000)], {"mark": list(range(5, 9000))})
    with store.view(scope) as view:
        assert_ranks(view, view.matching(terms, 20), sample.bm25(scope, terms), 20, 1e-3)


def test_a_ranking_may_be_very_deep(store, sample):
    with store.view(OPERATOR) as view:
        assert len(view.matching(WORDS, 50_000).refs) == len(view.nearest(QUERY, 50_000).refs) == 201


def test_many_threads_share_a_store_while_many_views_are_held(store, sample):
    def read(number):
        scope = list(SCOPES.values())[number % 4]
        with store.view(scope) as view:
            assert_shows(view, sample, scope)

    with ExitStack() as stack, ThreadPoolExecutor(32) as threads:
        held = [stack.enter_context(store.view(OPERATOR)) for _ in range(64)]
        list(threads.map(read, range(64)))
        assert_shows(held[0], sample, OPERATOR)


class TestAboveTheSizeThatIsScannedWhole:
    @pytest.fixture(scope="class")
    @staticmethod
    def large(new_place):
        with new_place() as place, place.publisher() as publisher:
            yield place.store, Sample(chunks(range(7000)), dimensions=24).publish(publisher, 1)

    @pytest.mark.parametrize("kind", ["chunks", "abstracts"])
    @pytest.mark.parametrize(
        "scope", [OPERATOR, Scope(), Scope.of(where="team=t1|t2"), Scope.of(where="size<99")]
    )
    def test_recall_is_that_of_an_exhaustive_scan(self, large, scope, kind):
        store, sample = large
        names, found = np.array(sample.visible(scope, kind)), 0
        vectors = np.array([sample.vectors[name] for name in names])
        with store.view(scope) as view:
            for query in (unit(str(seed), 24) for seed in range(20)):
                best = names[np.argsort(-vectors @ query)[:10]]
                found += len(set(best) & set(ids(view, view.nearest(query, 10, kind=kind).refs)))
        assert found >= 198

    def test_a_filter_that_keeps_one_in_a_thousand_still_gives_k(self, large):
        store, sample = large
        scope, query = Scope.of(where="mark=1"), unit("query", 24)
        with store.view(scope) as view:
            assert len(sample.visible(scope)) == 7
            assert_ranks(view, view.nearest(query, 5), sample.cosines(scope, query), 5, HALF_PRECISION)
            assert_ranks(view, view.matching(WORDS, 5), sample.bm25(scope, WORDS), 5, 1e-4)
            assert_shows(view, sample, scope)

    def test_everything_can_be_asked_for(self, large):
        store, sample = large
        with store.view(Scope()) as view:
            assert_shows(view, sample, Scope())
