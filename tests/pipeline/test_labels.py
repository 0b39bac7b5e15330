"""Labels and topics, in a published index."""

import random

import pytest

from psirag_ops.search.outline import topics
from tests.support.corpus import TOPICS, psirag

pytestmark = pytest.mark.usefixtures("arrow_checks")

SUBJECTS = [*TOPICS, "glacier moraine fjord tundra iceberg snow", "sonnet stanza rhyme poet verse metre"]


@pytest.fixture(scope="module")
def corpus(build):
    """Every record has the same filler, an id and a URL. Only one mentions a singer."""
    rng, records = random.Random(0), []
    for number in range(420):
        words = " ".join(rng.choices(SUBJECTS[number % 7].split(), k=9))
        text = f"Company data for U0BMYT2FL at https://example.com/d/{number}: {words}."
        records.append({"id": f"d{number}", "text": text + " Taylor Swift, Taylor Swift!" * (number == 3)})
    return build(records)


def test_a_label_is_true_of_most_of_its_node_and_of_little_else(corpus):
    nodes, beneath = corpus.nodes(), {}
    texts = {node.id: node.text.lower() for node in nodes if not node.layer}
    for node in nodes:
        beneath[node.id] = set().union(*map(beneath.get, node.children)) if node.layer else {node.id}
    labelled = [node for node in nodes if 20 <= node.size <= 130]
    assert len(labelled) > 6
    for node in labelled:
        holders = {name for name, text in texts.items() if node.keywords[0].lower() in text}
        own = len(holders & beneath[node.id]) / node.size
        assert own > 0.3
        assert own > 2 * len(holders - beneath[node.id]) / (len(texts) - node.size)
        assert not any(part in " ".join(node.keywords[:3]) for part in ("U0BM", "http", "example", "Swift"))


def test_the_root_is_labelled_with_what_its_chunks_share(corpus):
    assert {word.lower() for word in corpus.nodes()[-1].keywords[:2]} == {"company", "data"}


def test_the_outline_and_an_overview_begin_with_the_topics(corpus):
    with corpus.open() as index, index.view() as view:
        found = topics(view)
        overview = index.context("What are the main themes?", 500)
    assert 8 <= len(found) <= 20
    assert sum(node.size for node in found) == 420
    assert max(node.size for node in found) <= 120
    outline = psirag("tree", "--index", corpus.folder)["outline"]["nodes"]
    assert [node["id"] for node in outline] == [node.id for node in found]
    assert [piece.id for piece in overview.pieces[:8]] == [node.id for node in found[:8]]
