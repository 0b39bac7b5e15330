import json
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import jsonschema
import pytest
from typer.testing import CliRunner

from psirag_ops.cli import app
from tests.support.serving import KEYS, PUBLIC_KEY, SECRET, STAFF_KEY, bearer, two_rounds, until

QUESTION = {"question": "What has code1x?"}


def events(reply):
    lines = filter(None, reply.iter_lines())
    for name, data in zip(lines, lines, strict=True):
        yield name.removeprefix("event: "), json.loads(data.removeprefix("data: "))


@pytest.fixture
def held_model(scripted):
    """A model that replies only once its `released` event is set."""
    released = threading.Event()
    model = scripted(lambda call: released.wait() and two_rounds(call))
    model.released = released
    yield model
    released.set()


def idle(client):
    return 'psirag_pending{lane="questions"} 0.0' in client.get("/metrics").text


def test_ask_answers_as_the_command_does(guarded, serve, scripted):
    model = scripted(two_rounds)
    reply = serve(guarded, llm=model.llm).post("/ask", json=QUESTION).json()
    flags = ["--index", str(guarded.folder), "--llm-url", model.url, "--llm-model", model.model, "--json"]
    assert reply == json.loads(CliRunner().invoke(app, ["ask", QUESTION["question"], *flags]).stdout)
    assert reply["answer"] == "the <b>pump</b>"


def test_replies_with_a_model_match_their_schema(guarded, serve, scripted):
    client = serve(guarded, llm=scripted(two_rounds).llm)
    history = [{"question": "What is a pump?", "answer": None}]
    reply = client.post("/ask", json={"question": "And code1x?", "history": history, "long": True}).json()
    assert reply["steps"][0]["kind"] == "rewrite"
    components = client.get("/openapi.json").json()["components"]
    jsonschema.validate(reply, {"$ref": "#/components/schemas/Answer", "components": components})


def test_steps_are_streamed_before_the_answer_exists(guarded, serve, held_model):
    client = serve(guarded, llm=held_model.llm)
    with client.stream("POST", "/ask/stream", json=QUESTION) as reply:
        stream = events(reply)
        first = next(stream)
        held_model.released.set()
        *steps, (last, answer) = first, *stream
    assert reply.headers["content-type"].startswith("text/event-stream")
    assert (last, steps) == ("answer", [("step", step) for step in answer["steps"]])
    assert answer == client.post("/ask", json=QUESTION).json()


def test_a_closed_stream_stops_the_agent(guarded, serve, held_model):
    client = serve(guarded, llm=held_model.llm)
    with client.stream("POST", "/ask/stream", json=QUESTION) as reply:
        next(events(reply))
    until(lambda: 'route="/ask/stream"' in client.get("/metrics").text)
    held_model.released.set()
    until(lambda: idle(client))
    assert len(held_model.calls) == 1


def test_a_caller_who_hangs_up_stops_the_agent(guarded, serve, held_model):
    client = serve(guarded, llm=held_model.llm)
    with pytest.raises(httpx.ReadTimeout):
        client.post("/ask", json=QUESTION, timeout=0.3)
    until(lambda: 'route="/ask",status="499"' in client.get("/metrics").text)
    held_model.released.set()
    until(lambda: idle(client))
    assert len(held_model.calls) <= 1


def test_a_failure_after_the_first_step_is_an_event(guarded, serve, scripted):
    client = serve(guarded, llm=scripted(lambda call: "not JSON").llm)
    (first, _), (last, problem) = events(client.post("/ask/stream", json=QUESTION))
    assert (first, last) == ("step", "error")
    assert "no usable reply" in problem["detail"]


def test_slow_questions_are_shed_and_never_hold_up_a_search(guarded, serve, held_model):
    client = serve(guarded, llm=held_model.llm, serve={"max_asks": 2, "max_pending": 1})
    with ThreadPoolExecutor(2) as callers:
        admitted = [callers.submit(client.post, "/ask", json=QUESTION) for _ in range(2)]
        until(lambda: len(held_model.calls) == 2)
        shed = [client.post(path, json=QUESTION).status_code for path in ("/ask", "/ask/stream")]
        searched = client.post("/search", json={"query": "pump"}).status_code
        held_model.released.set()
    assert (shed, searched) == ([503, 503], 200)
    assert [reply.result().status_code for reply in admitted] == [200, 200]


def test_a_model_that_hangs_gives_503_by_the_deadline(guarded, serve, held_model):
    reply = serve(guarded, llm=held_model.llm, serve={"long_timeout": 0.3}).post("/ask", json=QUESTION)
    assert (reply.status_code, "within 0.3 s" in reply.text) == (503, True)


def test_a_model_that_is_down_gives_503_until_it_is_back(guarded, serve, scripted):
    model = scripted(two_rounds)
    client = serve(guarded, llm=model.llm | {"patience": 0})
    model.stop()
    assert client.post("/ask", json=QUESTION).status_code == 503
    assert client.get("/healthz").status_code == 200
    model.start()
    assert client.post("/ask", json=QUESTION).status_code == 200


def test_the_models_key_is_not_passed_on_in_an_error(guarded, serve, scripted):
    model = scripted(api_key="the-right-key")
    reply = serve(guarded, llm=model.llm | {"api_key": "a-wrong-key"}).post("/ask", json=QUESTION)
    assert (reply.status_code, "a-wrong-key" in reply.text) == (503, False)


def test_the_agent_reads_as_the_caller(guarded, serve, scripted):
    model = scripted(two_rounds)
    client = serve(guarded, llm=model.llm, serve={"keys": KEYS})
    question = {"question": "What has code7x?"}
    public = client.post("/ask/stream", json=question, headers=bearer(PUBLIC_KEY))
    assert SECRET not in public.text + "".join(call.prompt for call in model.calls)
    assert SECRET in client.post("/ask/stream", json=question, headers=bearer(STAFF_KEY)).text


@pytest.mark.parametrize("path", ["/ask", "/ask/stream"])
def test_without_a_model_it_says_how_to_add_one(open_client, path):
    reply = open_client.post(path, json=QUESTION)
    assert (reply.status_code, "--llm-url" in reply.text) == (409, True)
