"""Several named sources, and sources that are rows, through the commands and `psirag_ops.refresh`."""

import json
import shutil
import uuid
from functools import partial
from urllib.parse import urlsplit

import pytest
from typer.testing import CliRunner

import psirag_ops
from psirag_ops import Index, InputError, RefusedError, UnavailableError
from psirag_ops.cli import app
from psirag_ops.settings.load import load_settings
from tests.support.corpus import sample_documents

pytestmark = pytest.mark.usefixtures("arrow_checks")


class Site:
    """A folder with a settings file, its sources and its index."""

    def __init__(self, root, encoder):
        self.root, self.folder, self.encoder = root, root / "idx", encoder

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)

    def index(self, config=None, *flags):
        """Without a `config`, it repeats the stored definition."""
        if config:
            self.write({"psirag.toml": f"embed.model = {json.dumps(self.encoder)}\n{config}"})
            flags += ("--config", str(self.root / "psirag.toml"))
        words = ["index", "--index", str(self.folder), "--json", *flags]
        return json.loads(CliRunner().invoke(app, words, catch_exceptions=False).stdout)

    def refresh(self, source=None, **settings):
        return psirag_ops.refresh(source, self.folder, **{"embed": {"model": self.encoder}} | settings)

    def found(self, *groups, **where):
        """The ids of all documents that these groups may read."""
        with Index.open(self.folder) as index:
            hits = index.search("text", k=100, mode="dense", groups=groups, where=where)
        return {hit.document_id for hit in hits}


@pytest.fixture
def site(tmp_path, tiny_encoder):
    return Site(tmp_path, tiny_encoder)


TWO = """
read.exclude = ["*.log"]
[sources.wiki]
path = "wiki"
exclude = ["drafts/"]
readers = { "hr/" = ["hr"], "/top.txt" = ["board"] }
[sources.crm]
path = "crm"
id_field = "number"
readers = ["sales"]
"""
FILES = {
    **{f"wiki/{name}": f"About {name}." for name in ("a.txt", "top.txt", "x/top.txt", "x/hr/pay.txt")},
    **dict.fromkeys(("wiki/drafts/d.txt", "wiki/run.log", "crm/run.log"), "Left out."),
    "wiki/rows.jsonl": '{"id": "1", "number": 7, "text": "A wiki row."}\n',
    "crm/hr/rows.jsonl": '{"id": "7", "number": 1, "text": "A customer."}\n',
}
PUBLIC = {"wiki/a.txt", "wiki/x/top.txt", "wiki/1"}


def test_each_source_has_its_own_settings_readers_and_ids(site):
    site.write(FILES)
    assert site.index(TWO)["documents"] == 6
    assert site.found() == PUBLIC
    for group, document in {"hr": "wiki/x/hr/pay.txt", "board": "wiki/top.txt", "sales": "crm/1"}.items():
        assert site.found(group) == PUBLIC | {document}
    assert not site.index()["published"]


@pytest.mark.parametrize("mount", ["missing", "empty"])
def test_one_lost_mount_deletes_nothing_and_holds_up_no_revocation(site, mount):
    site.write(FILES)
    site.index(TWO)
    shutil.rmtree(site.root / "crm")
    if mount == "empty":
        (site.root / "crm").mkdir()
    site.write({"wiki/rows.jsonl": '{"id": "1", "text": "A wiki row.", "readers": ["hr"]}\n'})
    with pytest.raises(RefusedError, match="the source crm"):
        site.index()
    assert site.found("sales") == PUBLIC - {"wiki/1"} | {"crm/1"}
    assert site.index(None, "--yes")["deleted"] == 1


def test_a_source_added_beside_the_first_changes_no_id_and_links_cross_them(site):
    site.write({"docs/plan.txt": "The outage is tracked in OPS-4711.", "docs/other.txt": "Nothing here."})
    site.index('source = "docs"')
    tickets = [{"id": "OPS-4711", "text": "Ines Varga replaced the failed disk."}, *sample_documents(30)]
    report = site.refresh(sources={"tickets": tickets})
    assert (report.added, report.changed, report.deleted) == (31, 0, 0)
    with Index.open(site.folder) as index:
        hits = index.search("Who handled the thing where the outage is tracked?", k=3)
    assert any(hit.document_id == "tickets/OPS-4711" and hit.link for hit in hits)
    site.write({"docs/tickets/a.txt": "A clash."})
    with pytest.raises(InputError, match="another name"):
        site.refresh(sources={"tickets": tickets})


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"sources": {"a": {}}}, "exactly one"),
        ({"sources": {"a": {"path": "x", "query": "y"}}}, "exactly one"),
        ({"sources": {"a/b": {"path": "x"}}}, "pattern"),
        ({"sources": {"a": {"path": "x", "reader": ["hr"]}}}, "unknown key"),
        ({"sources": {"a": {"path": "x"}}, "read": {"readers": {"hr": ["hr"]}}}, "in each"),
    ],
)
def test_bad_sources_are_refused(settings, reason):
    with pytest.raises(InputError, match=reason):
        load_settings(**settings)


def test_records_from_python_make_the_same_index_as_their_file(site):
    import pandas as pd

    records = sample_documents(20)
    site.write({"rows.jsonl": "".join(f"{json.dumps(record)}\n" for record in records)})
    site.refresh(site.root / "rows.jsonl")
    assert site.refresh(iter(records)).embedded == 0
    assert not site.refresh(pd.DataFrame(records).sample(frac=1, random_state=0)).published
    assert site.refresh(record for record in records[1:]).deleted == 1
    assert site.found() == {record["id"] for record in records[1:]}
    with pytest.raises(InputError, match=r"psirag_ops\.refresh"):
        site.index(None, "--yes")


def test_an_iterable_that_fails_or_is_used_up_deletes_nothing(site):
    def failing():
        yield from sample_documents(15)
        raise ConnectionError

    site.refresh(records := iter(sample_documents(20)))
    for source, error in (failing(), ConnectionError), (records, RefusedError), (["text"], InputError):
        with pytest.raises(error):
            site.refresh(source)
    assert len(site.found()) == 20


@pytest.fixture
def sql(servers):
    """Runs a statement, with `tickets` standing for a table of this test's own."""
    import psycopg

    table = f"tickets_{uuid.uuid4().hex}"
    with psycopg.connect(servers.postgres, autocommit=True) as connection:
        connection.execute(
            f"CREATE TABLE {table} AS SELECT n AS id, 'Pump ' || n || ' is 50% worn' AS body, "
            "DATE '2026-01-01' + n AS opened, n * 1.5 AS cost, jsonb_build_object('by', 'Ines') AS note, "
            "gen_random_uuid() AS token, CASE WHEN n = 1 THEN ARRAY['hr'] END AS readers "
            "FROM generate_series(1, 6) n"
        )
        yield connection, table
        connection.execute(f"DROP TABLE {table}")


@pytest.mark.services
def test_a_query_is_a_source(site, sql, servers, monkeypatch):
    connection, table = sql
    monkeypatch.setenv("PSIRAG_DATABASE_HELP_DESK", servers.postgres)
    query = f"SELECT * FROM {table} WHERE body LIKE '%worn' AND body::text <> ':x' ORDER BY random();"
    site.index(f'[sources.help-desk]\nquery = "{query}"')
    assert site.found() == {f"help-desk/{n}" for n in range(2, 7)}
    assert site.found("hr", opened="2026-01-02", cost=1.5) == {"help-desk/1"}
    assert not site.index()["published"]
    connection.execute(f"DELETE FROM {table} WHERE id = 6; UPDATE {table} SET body = 'Not worn' WHERE id = 2")
    report = site.index()
    assert (report["changed"], report["deleted"]) == (1, 1)
    if password := urlsplit(servers.postgres).password:
        assert not any(password.encode() in p.read_bytes() for p in site.folder.rglob("*") if p.is_file())


@pytest.mark.services
def test_a_query_streams_and_cannot_write_and_its_failure_deletes_nothing(site, sql, servers, monkeypatch):
    connection, table = sql
    monkeypatch.setenv("PSIRAG_DATABASE_DB", "what the program gives comes first")

    def refresh(query, database=servers.postgres):
        return site.refresh(sources={"db": {"query": query, "database": database}}, confirmed=True)

    refresh(f"SELECT *, (SELECT count(*) FROM pg_cursors WHERE name <> '') AS cursors FROM {table}")
    assert len(site.found(cursors=1)) == 5
    failures = {
        f"DELETE FROM {table} RETURNING *": "failed",
        "SELECT n AS id, 'x' || 1 / (2500 - n) AS text FROM generate_series(1, 3000) n": "division by zero",
        "SELECT * FROM no_such_table": "no_such_table",
        "SELECT 'a' AS readers, 'b' AS readers": "several columns",
    }
    for query, reason in failures.items():
        with pytest.raises((InputError, UnavailableError), match=reason):
            refresh(query)
    address = urlsplit(servers.postgres)
    for database in (f"postgresql://nobody:sesame@{address.hostname}:{address.port}/none", "sesame"):
        with pytest.raises((InputError, UnavailableError), match="PSIRAG_DATABASE_DB") as error:
            refresh("SELECT 1", database)
        assert "sesame" not in str(error.value)
    assert len(site.found()) == 5
    assert connection.execute(f"SELECT count(*) FROM {table}").fetchone() == (6,)


@pytest.mark.slow
def test_executors_read_and_embed_a_spark_table(site, cluster, scripted_embedder, monkeypatch):
    server = scripted_embedder(api_key="test-key")
    site.refresh = partial(site.refresh, embed=server.embed | {"api_key": "test-key"})
    rows = "SELECT id, concat('Part ', id) AS text, if(id = 0, array('hr'), null) AS readers, "
    rows += "DATE '2026-01-02' AS made, map('by', 'Ines') AS note FROM range(0, 6, 1, 3)"
    cluster.session.sql(rows).createOrReplaceTempView("parts")
    with pytest.raises(InputError, match="engine"):
        site.refresh(sources={"parts": {"table": "parts"}})
    assert site.refresh(sources={"parts": {"table": "parts"}}, engine="spark").documents == 6
    monkeypatch.setenv("PSIRAG_EMBED_API_KEY", "test-key")
    assert site.found(made="2026-01-02") == {f"parts/{n}" for n in range(1, 6)}
    with pytest.raises(InputError, match="misspelt"):
        site.refresh(sources={"parts": {"table": "misspelt"}}, confirmed=True)
