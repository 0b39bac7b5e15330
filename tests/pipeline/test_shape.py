import random

import pytest

from psirag_ops.errors import InputError
from psirag_ops.pairs.space import Space, pair_count
from tests.support.corpus import TOPICS, sample_documents

pytestmark = pytest.mark.usefixtures("arrow_checks")

SMALL_CHUNKS = {"max_tokens": 32}


def shape(corpus, **changes):
    return {node.id: node.children for node in corpus.nodes(**changes) if node.layer}


def roots(nodes):
    held = {child for node in nodes for child in node.children}
    return [node for node in nodes if node.id not in held]


def beneath(node, by_id):
    return (
        [leaf for child in node.children for leaf in beneath(by_id[child], by_id)] if node.layer else [node]
    )


def long_document(name, paragraphs):
    rng = random.Random(name)
    words = [" ".join(rng.choices(TOPICS[n // 7 % 5].split(), k=16)) for n in range(paragraphs)]
    return {"id": name, "text": "\n\n".join(f"{name} {n} {some}." for n, some in enumerate(words))}


@pytest.mark.parametrize("count", [1, 2, 3])
def test_the_smallest_corpora(build, count):
    assert [len(children) for children in shape(build(sample_documents(count))).values()] == [count] * (
        count > 1
    )


def test_copies_and_the_order_of_documents_change_nothing(build):
    documents = [*sample_documents(60), long_document("long", 20)]
    copies = [record | {"id": f"copy of {record['id']}"} for record in documents]
    assert shape(build((documents + copies)[::-1], chunk=SMALL_CHUNKS)) == shape(
        build(documents, chunk=SMALL_CHUNKS)
    )


def test_every_node_fits_both_limits(build):
    documents = [{"id": f"d{n}", "text": f"pump {n} " + "valve " * 90} for n in range(80)]
    limits = {"max_children": 4, "max_child_tokens": 300, "abstract_tokens": 50}
    nodes = build(documents, tree=limits).nodes()
    assert len(roots(nodes)) == 1
    assert max(len(node.children) for node in nodes if node.layer == 1) == 3
    assert max(len(node.children) for node in nodes) == 4


def test_a_chunk_that_no_node_could_hold_is_refused(build):
    corpus = build(tree={"max_child_tokens": 256, "abstract_tokens": 50}, embed={})
    with pytest.raises(InputError, match=r"raise tree\.max_child_tokens"):
        corpus.refresh({"long": "valve " * 400})


def test_a_long_document_has_its_own_node_over_consecutive_runs(build):
    documents = [*sample_documents(30), long_document("alpha", 40), long_document("beta", 3)]
    nodes = build(documents, chunk=SMALL_CHUNKS, tree={"group_documents": True, "max_children": 8}).nodes()
    by_id = {node.id: node for node in nodes}
    spans = [
        [(leaf.occurrences[0].document_id, leaf.occurrences[0].start) for leaf in beneath(node, by_id)]
        for node in nodes
    ]
    for name in ("alpha", "beta"):
        whole = sorted(span[0] for span in spans if len(span) == 1 and span[0][0] == name)
        assert len(whole) >= 3
        assert whole in spans
    assert len(roots(nodes)) == 1


def test_without_grouping_all_chunks_lie_at_one_depth(build):
    documents = [*sample_documents(30), long_document("alpha", 40)]
    nodes = build(documents, chunk=SMALL_CHUNKS, tree={"group_documents": False}).nodes()
    layers = {node.id: node.layer for node in nodes}
    assert all(layers[child] == node.layer - 1 for node in nodes for child in node.children)


def test_each_partition_has_its_own_tree(build):
    teams = ["alone", *["pair"] * 2, *["many"] * 47]
    records = [record | {"team": team} for record, team in zip(sample_documents(50), teams, strict=True)]
    nodes = build(records, partition_by="team").nodes()
    by_id = {node.id: node for node in nodes}
    found = [[leaf.occurrences[0].metadata["team"] for leaf in beneath(root, by_id)] for root in roots(nodes)]
    assert sorted(found) == [["alone"], ["many"] * 47, ["pair"] * 2]


def test_a_refresh_reuses_the_lists_and_equals_a_fresh_build(build, monkeypatch):
    monkeypatch.setattr("psirag_ops.pairs.dense.MAX_ROWS", 10)
    documents, compared, sweep = sample_documents(303), [], Space.sweep

    def counted(space, lists, tasks, *rest, **outside):
        compared.append(0 if outside else sum(map(pair_count, tasks)))
        sweep(space, lists, tasks, *rest, **outside)

    corpus = build(documents[:300])
    monkeypatch.setattr(Space, "sweep", counted)
    corpus.refresh(documents[3:])
    assert 0 < sum(compared) <= 3 * 300
    refreshed = shape(corpus)

    for lists in corpus.folder.glob("runs/*/neighbours-*"):
        lists.unlink()
    corpus.refresh(documents[2:])
    corpus.refresh(documents[3:])
    assert sum(compared) > 300 * 300 // 2
    assert shape(corpus) == refreshed
