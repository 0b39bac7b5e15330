import json

import pytest
from typer.testing import CliRunner

from psirag_ops.cli import app
from psirag_ops.errors import PsiragError
from tests.agent.support import NO_ANSWER, answer, number, two_hops

QUESTION = "Who founded the supplier of part X-200?"


@pytest.fixture
def run(corpus):
    def run(server, *arguments, typed=None):
        llm = ["--llm-url", server.url, "--llm-model", server.model] if server else []
        return CliRunner().invoke(app, ["ask", *arguments, "--index", str(corpus.folder), *llm], input=typed)

    return run


def test_the_answer_and_its_citations_go_to_standard_output_and_the_steps_do_not(scripted, run):
    result = run(scripted(two_hops), QUESTION)
    assert result.stdout.startswith("Mira Holt\n\n[1] firm, Norvik, characters 3-53\n")
    assert "Who founded Norvik?" in result.stderr
    assert "Who founded Norvik?" not in result.stdout


def test_json_is_one_object(scripted, run):
    assert json.loads(run(scripted(two_hops), QUESTION, "--json").stdout)["answer"] == "Mira Holt"
    printed = json.loads(run(scripted(lambda call: NO_ANSWER), QUESTION, "--json").stdout)
    assert (printed["answer"], printed["citations"], len(printed["steps"])) == (None, [], 2)


def test_a_reply_cannot_drive_the_terminal(scripted, run):
    result = run(scripted(lambda call: answer("[bold]\x1b[2Jx", 1, notes="\x1b]0;title\x07")), QUESTION)
    assert "[bold]" in result.stdout
    assert "\x1b" not in result.output


def test_a_conversation_carries_earlier_turns_and_survives_a_failed_one(scripted, run):
    def script(call):
        if "Follow-up" in call.user:
            return "nonsense" if "garble" in call.user else {"question": "Who founded Norvik?"}
        if "Who founded" in call.user:
            return answer("Mira Holt", number(call, "Mira Holt"))
        return answer("Norvik", number(call, "supplied by"))

    server = scripted(script)
    result = run(server, "--json", typed="Who supplies X-200?\n\ngarble\nWho started it?\n")
    assert [json.loads(line)["answer"] for line in result.stdout.splitlines()] == ["Norvik", "Mira Holt"]
    assert "no usable reply" in result.stderr
    assert '"answer": "Norvik"' in server.calls[-2].user
    assert result.exit_code == 0


@pytest.mark.parametrize(("typed", "message"), [("", "no question"), ("Who?\n", "not answered")])
def test_a_conversation_that_ends_without_an_answer_fails(scripted, run, typed, message):
    failure = run(scripted(lambda call: "nonsense"), typed=typed).exception
    assert isinstance(failure, PsiragError)
    assert message in str(failure)


def test_without_a_server_no_conversation_begins(run):
    result = run(None, typed="Who?\n")
    assert "llama-server" in str(result.exception)
    assert "Ask a question" not in result.stderr
