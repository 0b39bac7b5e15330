"""What docs/stores.md tells services in other languages to do. The queries are taken from that page."""

import json
import re
from pathlib import Path

import psycopg
import pytest
import urllib3

from psirag_ops.store.scope import OPERATOR, Scope
from psirag_ops.store.server import ServerPublisher
from psirag_ops.text.terms import terms
from tests.store.sample import Chunk, Sample, chunks, unit

pytestmark = pytest.mark.services

PAGE = (Path(__file__).parents[3] / "docs" / "stores.md").read_text().partition("## Reading from other")[2]
NEAREST, WHERE_TO_LOOK, KEYWORDS, BY_KEY = re.findall(r"```(?:sql|json)\n(.+?)```", PAGE, re.DOTALL)
ODD = Chunk(3000, "w0 nul\0 \\u0000 \\\0 中文", ["é", "hr"], {"note": "nul\0 \\u0000"})
POLICY = Chunk(3001, " ".join(terms("Managers approve travelling expenses")), ["été"])
SAMPLE = Sample([*chunks(range(3000)), ODD, POLICY])


@pytest.fixture(scope="module")
def ask(servers):
    """Runs SQL with $1 for parameters, with neither the schema on its search path nor any of our code."""
    with servers.corpus() as name, psycopg.connect(servers.postgres, autocommit=True) as connection:
        with ServerPublisher(*servers, name) as publisher:
            Sample(chunks(range(8), "old"), dimensions=24).publish(publisher, 1)
            SAMPLE.publish(publisher, 2)
            Sample([*chunks(range(3000)), *chunks([3002], "staged")]).stage(publisher, 3)

        def ask(query, *parameters):
            cursor = psycopg.RawCursor(connection).execute(
                query.replace("psirag_handbook", f'"psirag_{name}"'), parameters
            )
            return cursor.description and cursor.fetchall()

        yield ask


def test_the_views_hold_the_live_version(ask):
    rows = ask("SELECT id, document_id, text, metadata, readers FROM psirag_handbook.live_chunks")
    assert sorted(row[0] for row in rows) == SAMPLE.visible(OPERATOR, "chunks")
    by_document = {row[1]: row[2:] for row in rows}
    assert by_document["3000.txt"] == (
        ODD.text.replace("\0", "\ufffd"),
        {"note": "nul\ufffd \\u0000"},
        ["é", "hr"],
    )
    assert all(by_document[f"{c.number}.txt"] == (c.text, c.metadata, c.readers) for c in chunks(range(3000)))
    edges = {(name, child) for name, row in SAMPLE.rows.items() for child in row["children"]}
    assert set(ask("SELECT parent_id, child_id FROM psirag_handbook.live_edges")) == edges
    assert ask("SELECT version, encoder->'dimensions' FROM psirag_handbook.live_version") == [(2, 16)]


@pytest.mark.parametrize("groups", [[], ["hr"], ["hr", "legal"], ["é", "été"]])
def test_abstracts_say_who_may_read_them(ask, groups):
    rows = ask(
        "SELECT id FROM psirag_handbook.live_abstracts WHERE psirag_handbook.may_read(audiences, $1::text[])",
        groups,
    )
    assert sorted(name for (name,) in rows) == sorted(SAMPLE.visible(Scope.of(groups), "abstracts"))


@pytest.mark.parametrize("groups", [[], ["hr"]])
def test_the_nearest_neighbour_query_uses_the_index_and_honours_readers(ask, groups):
    *settings, query, _ = re.sub("--.*", "", NEAREST).split(";")
    for setting in settings:
        ask(setting)
    hidden = next(name for name, row in SAMPLE.rows.items() if row["audiences"] == [["hr"]])
    for vector in (SAMPLE.vectors[hidden], unit("query", 16)):
        cosines = SAMPLE.cosines(Scope.of(groups), vector)
        found = {row[0]: row[-1] for row in ask(query, str(vector.tolist()), groups)}
        best = sorted(cosines, key=cosines.get)[-10:]
        assert found == pytest.approx({name: cosines[name] for name in best}, abs=2e-3)
    plan = str(ask(f"EXPLAIN {query}", str(vector.tolist()), groups))
    assert re.search(r"Index Scan using vectors_\d+_embedding_idx", plan), plan


@pytest.mark.parametrize(("groups", "expected"), [(["été"], ["3001.txt"]), (["hr"], []), ([], [])])
def test_the_keyword_query_honours_readers_and_the_version(ask, servers, groups, expected):
    ((index, version, keys),) = ask(WHERE_TO_LOOK, groups)
    body, values = (
        KEYWORDS,
        {"QUERY": "Who approves Travel? only3002staged", "OPENSEARCH_VERSION": version, "GROUP_KEYS": keys},
    )
    for name, value in values.items():
        body = body.replace(name, json.dumps(value))
    hits = urllib3.request("POST", f"{servers.opensearch}/{index}/_search", json=json.loads(body)).json()[
        "hits"
    ]["hits"]
    assert len(hits) == len(expected)
    assert [row[1] for row in ask(BY_KEY, [int(hit["_id"]) for hit in hits], groups)] == expected
