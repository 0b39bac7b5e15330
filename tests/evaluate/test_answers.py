import json
import re

import pytest
from typer.testing import CliRunner

from psirag_ops.cli import app
from psirag_ops.errors import InputError, UnavailableError
from psirag_ops.llm.errors import ReplyError
from tests.agent.support import NO_ANSWER, answer, may_search, search
from tests.support.corpus import psirag, sample_documents
from tests.support.scripted import Error

GOLD = {f"code{number}x": [f"d{number}"] for number in range(8)}


def asked(call):
    return re.search(r'^Question: "(.*)"', call.user, re.MULTILINE)[1]


def right(call):
    return answer(asked(call), 1)


@pytest.fixture
def run(corpus, labelled, tmp_path):
    def run(server, *arguments, gold=GOLD, corpus=corpus, env=None):
        places = [labelled(gold), "--index", corpus.folder, "--save", tmp_path / "saved"]
        llm = ["--llm-url", server.url, "--llm-model", server.model]
        command = ["eval", *map(str, places), *llm, "--mode", "bm25", "--json", *arguments]
        return json.loads(CliRunner().invoke(app, command, env=env, catch_exceptions=False).stdout)

    return run


def test_answers_are_saved_in_the_index_where_gc_clears_them(scripted, build, labelled):
    corpus, server = build({"d0": "The pump has code0x."}), scripted(right)
    model = "--llm-url", server.url, "--llm-model", server.model
    psirag("eval", labelled({"code0x": ["d0"]}), "--index", corpus.folder, "--mode", "bm25", *model)
    assert list((corpus.folder / "answers").rglob("*.parquet"))
    psirag("gc", "--index", corpus.folder)
    assert not list((corpus.folder / "answers").rglob("*.parquet"))


def test_wrong_missing_and_failed_answers_all_count(scripted, run):
    replies = {"code0x": answer("code0x indeed yes", 1), "code1x": NO_ANSWER, "code2x": "nonsense"}
    server = scripted(lambda call: replies.get(asked(call)) or right(call), latency=0.05)
    printed = run(server)
    scores = printed["answers"]["bm25"]
    assert (printed["em"], printed["f1"], printed["rouge_l"]) == (5 / 8, 5.5 / 8, 5.5 / 8)
    assert (scores["questions"], scores["unanswered"], scores["failed"]) == (8, 1, 1)
    assert server.most_at_once > 1

    server.script, server.calls = right, []
    again = run(server)["answers"]["bm25"]
    assert [asked(call) for call in server.calls] == ["code2x"]
    assert (again["em"], again["reused"], again["failed"]) == (6 / 8, 7, 0)


def test_a_run_that_loses_its_server_keeps_what_it_has(scripted, run):
    server = scripted(lambda call: right(call) if call.number < 3 else Error(503))
    with pytest.raises(UnavailableError):
        run(server, env={"PSIRAG_LLM_PATIENCE": "0.3"})
    server.script, server.calls = right, []
    assert run(server)["em"] == 1
    assert len(server.calls) == 5


@pytest.mark.parametrize(
    ("arguments", "env"),
    [
        (["--rounds", "1"], {}),
        (["--long"], {}),
        (["--as", "board"], {}),
        (["--where", "document_id=d0|d1"], {}),
        ([], {"PSIRAG_SEARCH_CANDIDATES": "7"}),
        ([], {"PSIRAG_LLM_REQUEST": '{"top_p": 0.5}'}),
    ],
)
def test_other_settings_never_reuse_an_answer(scripted, run, arguments, env):
    server, gold = scripted(right), {"code0x": ["d0"]}
    reused = [run(server, *given, gold=gold, env=e) for given, e in (([], {}), *[(arguments, env)] * 2)]
    assert [printed["answers"]["bm25"]["reused"] for printed in reused] == [0, 0, 1]


def test_another_version_never_reuses_an_answer(scripted, run, build):
    server, corpus = scripted(right), build(sample_documents(8))
    run(server, corpus=corpus)
    corpus.refresh(sample_documents(9))
    assert run(server, corpus=corpus)["answers"]["bm25"]["reused"] == 0


def test_ablations_stand_beside_the_agent_with_recall_pooled_over_its_searches(scripted, run):
    server = scripted(lambda call: search("code1x") if may_search(call) else right(call))
    rows = run(server, "--ablate", "--rounds", "1", gold={"code0x": ["d0", "d1"]})["answers"]
    assert {label: (row["searches"], row["pooled_recall"]) for label, row in rows.items()} == {
        "bm25": (2, 1),
        "bm25, no reorganisation": (2, 1),
        "bm25, one search": (1, 0.5),
    }
    assert ["wider theme" in call.prompt for call in server.calls[:4]] == [True, True, False, False]


def test_a_model_that_never_makes_sense_is_an_error_not_a_score(scripted, run):
    with pytest.raises(ReplyError, match="no question was answered"):
        run(scripted(lambda call: "nonsense"))


def test_a_server_in_the_settings_is_used_only_when_answers_are_asked_for(scripted, corpus, labelled):
    server, folder = scripted(right), labelled(GOLD)
    (folder / "queries.jsonl").write_text((folder / "queries.jsonl").read_text().replace("answers", "tags"))
    env = {"PSIRAG_LLM_URL": server.url, "PSIRAG_LLM_MODEL": server.model}
    command = ["eval", str(folder), "--index", str(corpus.folder)]
    assert CliRunner().invoke(app, command, env=env).exit_code == 0
    failure = CliRunner().invoke(app, [*command, "--answers"], env=env).exception
    assert isinstance(failure, InputError)
    assert "metadata.answers" in str(failure)
    assert server.calls == []
