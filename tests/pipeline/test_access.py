"""The stored audiences, tags and bounds, against a plain reading of the rules."""

import random

import pytest

from psirag_ops import InputError
from psirag_ops.store.scope import Scope
from tests.support.corpus import sample_documents

FILTERS = [
    (None, lambda record: True),
    ("team=ops", lambda record: record.get("team") == "ops"),
    ("Team=ops|dev", lambda record: record.get("team") in ("ops", "dev")),
    ({"labels": "red"}, lambda record: "red" in record["labels"]),
    ("year=2021.0", lambda record: int(record["year"]) == 2021),
    ("year>2020", lambda record: int(record["year"]) > 2020),
    (["year<=2021", "team=ops"], lambda record: int(record["year"]) <= 2021 and record.get("team") == "ops"),
    ("day<=2024-03-02", lambda record: record["day"][:10] <= "2024-03-02"),
    ("day>2024-03-01", lambda record: record["day"][:10] > "2024-03-01"),
    ({"day": {"gte": "2024-03-02", "lt": "2024-03-03"}}, lambda record: record["day"][:10] == "2024-03-02"),
    ("owner.name=Ana", lambda record: record["owner"]["name"] == "Ana"),
    ("document_id=d3", lambda record: record["id"] == "d3"),
    ("nothing=1", lambda record: False),
]


@pytest.mark.usefixtures("arrow_checks")
@pytest.mark.parametrize("seed", range(2))
def test_a_chunk_needs_one_document_in_scope_and_an_abstract_all(build, seed):
    rng, records = random.Random(seed), {}
    for number, record in enumerate(sample_documents(50) + sample_documents(10)):
        mostly = number % 5 if rng.random() < 0.85 else rng.randrange(5)  # so that some abstracts are pure
        record |= {
            "id": f"d{number}",
            "labels": ["blue", "red"][: 1 + mostly % 2],
            "year": rng.choice([int, str])(2019 + mostly),
            "day": f"2024-03-0{1 + mostly % 3}T{rng.randrange(24):02}:00:00",
            "owner": {"name": "Ana" if mostly < 3 else "Bo"},
        }
        record |= [{"team": "ops"}, {"team": "ops"}, {"team": "dev"}, {"team": "hr"}, {}][mostly]
        record |= [{}, {"readers": ["a"]}, {"readers": ["a", "b"]}, {"readers": ["b"]}, {"readers": []}][
            mostly
        ]
        records[record["id"]] = record
    corpus = build(list(records.values()))
    nodes, shown = {node.id: node for node in corpus.nodes()}, 0

    def beneath(node):
        if node.layer == 0:
            return [[records[place.document_id] for place in node.occurrences]]
        return [leaf for child in node.children for leaf in beneath(nodes[child])]

    with corpus.open() as index:
        for groups in ([], ["a"], ["b"], ["a", "b"]):

            def readable(record, groups=groups):
                return "readers" not in record or bool(set(groups) & set(record["readers"]))

            for where, matches in FILTERS:
                with index.store.view(Scope.of(groups, where)) as view:
                    seen = {node.id: node for node in view.scan()}
                chunks = sorted(place.document_id for node in seen.values() for place in node.occurrences)
                assert chunks == sorted(
                    name for name, each in records.items() if readable(each) and matches(each)
                )
                allowed = {
                    name
                    for name, node in nodes.items()
                    if node.layer
                    and all(any(map(readable, leaf)) and all(map(matches, leaf)) for leaf in beneath(node))
                }
                abstracts = {name for name, node in seen.items() if node.layer}
                # With alternatives, an abstract matches only if one of them holds throughout.
                assert abstracts <= allowed if "|" in str(where) else abstracts == allowed
                shown += len(abstracts)
    assert shown > 50


@pytest.mark.parametrize(
    "where", ["team", "=ops", "team!=ops", "year>soon", {"year": {"from": 1}}, "day<2024-13-45"]
)
def test_a_filter_that_cannot_be_read_is_an_error(where):
    with pytest.raises(InputError):
        Scope.of(where=where)
