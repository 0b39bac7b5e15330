"""`changes` and `show`, through the commands and over HTTP, on both stores."""

import pytest

from psirag_ops import Index
from tests.support.corpus import psirag
from tests.support.serving import PUBLIC_KEY, STAFF_KEY, bearer

KINDS = ("added", "changed", "moved", "deleted", "readers", "skipped")


@pytest.fixture(params=["embedded", pytest.param("server", marks=pytest.mark.services)])
def company(request, company, monkeypatch):
    """After its second run, which changed something of every kind."""
    if request.param == "server":
        settings = request.getfixturevalue("servers").settings(request.getfixturevalue("corpus_name"))
        for name, value in settings.items():
            monkeypatch.setenv(f"PSIRAG_{name.upper()}", value)
    company.refresh()
    company.write("public/new.txt", "zqnew")
    company.write("public/a.txt", "zqa", "It was edited.")
    company.move("public/b.txt", "public/sub/b.txt")
    company.move("public/c.txt", "hr/c.txt")
    (company.docs / "public/d.txt").unlink()
    (company.docs / "hr/reviews.txt").unlink()
    for name in ("public/broken.pdf", "hr/broken.pdf", "public/broken.jsonl"):
        (company.docs / name).write_text("{broken")
    company.planned = psirag("plan", *company.place)["changes"]
    company.refresh()
    return company


def names(changes):
    return {
        kind: sorted(each["id"].partition(",")[0] for each in changes[kind])
        for kind in KINDS
        if changes[kind]
    }


def test_a_version_names_what_it_changed_as_the_plan_did(company):
    changes = company.run("changes")
    assert names(changes) == {
        "added": ["public/new.txt"],
        "changed": ["public/a.txt"],
        "moved": ["hr/c.txt", "public/sub/b.txt"],
        "deleted": ["hr/reviews.txt", "public/d.txt"],
        "readers": ["hr/c.txt"],
        "skipped": ["hr/broken.pdf", "public/broken.jsonl", "public/broken.pdf"],
    }
    assert all(changes[kind] == company.planned[kind] for kind in KINDS)
    assert len(company.run("changes", "--version", 1)["added"]) == 6

    def shown(name):
        found = psirag("show", name, *company.place)
        return found["state"], found["reason"]

    assert shown("public/b.txt") == ("deleted", "was moved to public/sub/b.txt (version 2)")
    assert "not really PDF" in shown("hr/broken.pdf")[1]
    asked = ["hr/salaries.txt", "public/broken.jsonl", "drafts/merger.txt", "public/d.txt", "nothing.txt"]
    assert [shown(name)[0] for name in asked] == ["indexed", "skipped", "excluded", "deleted", "unknown"]
    found = psirag("show", "hr/salaries.txt", "-q", "zqnew", "--mode", "hybrid", *company.place)
    assert (found["readers"], "zqsalary" in found["chunks"][0]["text"]) == (["hr"], True)
    assert found["rank"] == len(found["outranked_by"]) + 1
    assert found["outranked_by"][0]["document_id"] == "public/new.txt"


def test_a_rollback_is_a_change_and_a_repaired_file_leaves_the_list_without_a_new_version(company):
    (company.docs / "public/broken.jsonl").unlink()
    assert not company.refresh()["published"]
    assert names(changes := company.run("changes"))["skipped"] == ["hr/broken.pdf", "public/broken.pdf"]
    assert names(changes)["added"] == ["public/new.txt"]
    company.run("rollback")
    assert (changes := company.run("changes"))["rolled_back"] == 2
    assert names(changes)["deleted"] == ["public/new.txt"]
    assert len(changes["skipped"]) == 2


def test_gc_erases_the_names_of_deleted_documents(company):
    company.run("gc")
    changes = company.run("changes")
    assert "deleted" not in names(changes)
    assert "public/b.txt" not in str(changes)
    assert psirag("show", "hr/reviews.txt", *company.place)["state"] == "unknown"


def test_over_http_a_hidden_document_is_answered_like_an_unknown_one(company, serve):
    with Index.open(company.index, serve={"keys": {PUBLIC_KEY: [], STAFF_KEY: ["hr"]}}) as index:
        client = serve(index)

        def shown(name, key):
            return client.post("/show", json={"document": name, "query": "zq"}, headers=bearer(key)).json()

        public, staff = (
            client.get("/changes", headers=bearer(key)).json() for key in (PUBLIC_KEY, STAFF_KEY)
        )
        assert "hr/" not in str(public)
        assert "public/c.txt" not in str(public)
        assert public["totals"] == dict(zip(KINDS, [1, 1, 1, 1, 0, 1], strict=True))
        assert names(staff)["skipped"] == [
            "hr/broken.pdf",
            "public/broken.pdf",
        ]  # a record may name its readers
        unknown = shown("nothing", PUBLIC_KEY)
        for name in (
            "hr/salaries.txt",
            "hr/reviews.txt",
            "hr/broken.pdf",
            "public/c.txt",
            "drafts/merger.txt",
        ):
            assert shown(name, PUBLIC_KEY) == unknown | {"id": name}
        found = shown("hr/salaries.txt", STAFF_KEY)
        assert (found["state"], found["readers"]) == ("indexed", None)
