"""An index remembers its definition."""

import pytest

from psirag_ops import PsiragError, RefusedError
from psirag_ops.settings.stored import without_secret

PUBLIC = {"zqa", "zqbb", "zqccc", "zqdddd"}


def llm_flags(server):
    return "--llm-url", server.url, "--llm-model", server.model


def test_a_run_without_the_settings_file_starts_from_the_last_one(company, scripted, monkeypatch):
    server = scripted()
    company.refresh(*llm_flags(server))
    company.write("hr/new.txt", "zqnew")
    report = company.run("index", company.docs)
    assert (report["added"], report["writer"], report["encoder"]) == (1, server.model, company.encoder)
    assert (company.words(), report["changed_settings"]) == (PUBLIC, [])
    assert company.words("hr") == PUBLIC | {"zqsalary", "zqreview", "zqnew"}

    monkeypatch.chdir("/")
    assert not company.run("index")["published"]
    monkeypatch.setenv("PSIRAG_CHUNK_MAX_TOKENS", "64")
    report = company.run("index", "--llm-url", scripted().url)
    assert report["changed_settings"] == ["chunk.max_tokens", "llm.url"]
    monkeypatch.delenv("PSIRAG_CHUNK_MAX_TOKENS")
    assert (company.run("index")["changed_settings"], company.words()) == ([], PUBLIC)


def test_a_settings_file_is_whole_but_for_what_the_index_chose_or_learnt(company):
    from psirag_ops.pipeline.maintain import store_ranker
    from psirag_ops.settings.load import load_settings

    company.refresh()
    store_ranker(load_settings(index=str(company.index)), {"signal": 2.0})
    company.config.write_text('[read.readers]\n"hr/**" = ["hr"]\n')
    report = company.refresh()
    assert (report["changed_settings"], report["encoder"]) == (["read.exclude"], company.encoder)
    assert company.words() == PUBLIC | {"zqmerger"}
    assert [each["ranker"] for each in company.run("status")["versions"]] == [{"signal": 2.0}] * 2


def test_a_fall_to_extracts_and_a_missing_secret_are_refused(company, scripted, monkeypatch):
    monkeypatch.setenv("PSIRAG_LLM_API_KEY", "hunter2hunter2")
    company.refresh(*llm_flags(scripted()))
    assert not any(b"hunter2" in path.read_bytes() for path in company.index.rglob("*.*") if path.is_file())
    monkeypatch.delenv("PSIRAG_LLM_API_KEY")
    with pytest.raises(RefusedError, match="PSIRAG_LLM_API_KEY"):
        company.run("index")
    with pytest.raises(RefusedError, match="extracts would replace"):
        company.refresh()
    assert company.refresh("--yes")["writer"] == "extractive"


def test_a_first_run_that_failed_still_decides_who_reads_what(company):
    company.config.write_text('partition_by = "taem"\n' + company.config.read_text())
    with pytest.raises(PsiragError, match="taem"):
        company.refresh()
    company.run("index", company.docs, "--embed-model", company.encoder)
    assert company.words() == PUBLIC


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ("postgresql://app:p%40ss@db:5432/x?sslmode=require", "postgresql://app@db:5432/x?sslmode=require"),
        ("postgresql+psycopg://app:pass@db/x", "postgresql+psycopg://app@db/x"),
        ("postgresql://app@db:5432/x?password=pass&sslkey=/k", "postgresql://app@db:5432/x?sslkey=/k"),
        ("host=db password='a b\\' c' user=app", "host=db  user=app"),
        ("https://admin:pass@search:9200?ca_certs=/ca", "https://search:9200?ca_certs=/ca"),
        ("https://a:pass@one:9200,https://a:pass@two:9200", "https://one:9200,https://two:9200"),
        ("https://TOKEN@files/docs?X-Amz-Signature=abc", "https://files/docs"),
        ("mssql://app:pass@db/x?PWD=pass", "mssql://db/x"),
        ("abfs://container@account.dfs.example/docs", "abfs://container@account.dfs.example/docs"),
        ("mssql+pyodbc:///?odbc_connect=DSN=x;PWD%3Dpass", "mssql+pyodbc:///"),
    ],
)
def test_a_stored_address_has_no_secret(given, stored):
    assert without_secret(given) == stored
