import re

import pytest

from psirag_ops.abstract.model import ModelWriter
from psirag_ops.errors import InputError, UnavailableError
from psirag_ops.llm.errors import RejectedError, ReplyError
from psirag_ops.llm.meter import Meter
from psirag_ops.settings.llm import LlmSettings
from tests.support.scripted import Error, in_turn

pytestmark = pytest.mark.usefixtures("short_waits", "unchecked")


@pytest.fixture
def writer(cap):
    return lambda server, **changes: ModelWriter(LlmSettings(**server.llm | changes), cap, Meter())


def test_one_call_gives_both_kinds_and_all_calls_open_alike(scripted, writer, chunks):
    reply = {"summary": "<think>hm</think> Two\n\0pumps.", "keywords": ["pump; valve", "Pump", " "]}
    server = scripted(lambda call: reply)
    model = writer(server, instructions="Keep part numbers.")
    abstract = model.write(chunks("One pump.", "Another."))
    model.write(chunks("Something else."))
    assert (abstract.summary, abstract.keywords, abstract.writer) == (
        "Two pumps.",
        ("pump", "valve"),
        "scripted",
    )
    first, second = server.calls
    assert first.messages[0] == second.messages[0]
    assert first.messages[0]["content"].endswith("Keep part numbers.")


@pytest.mark.parametrize(
    "empty",
    [{"summary": " ... ", "keywords": ["a"]}, {"summary": "Words.", "keywords": [""]}, {"summary": "a"}],
)
def test_half_an_abstract_is_asked_for_again(scripted, writer, chunks, empty):
    server = scripted(in_turn(empty, {"summary": "Whole.", "keywords": ["whole"]}))
    assert writer(server).write(chunks("A pump.")).text == "whole\nWhole."


def test_a_sentence_that_the_schema_cut_off_is_dropped(scripted, writer, chunks):
    def script(call):
        schema = call.body["response_format"]["json_schema"]["schema"]
        most = schema["properties"]["summary"]["maxLength"]
        return {"summary": "It runs. The manager explains that a".rjust(most), "keywords": ["pump"]}

    assert writer(scripted(script, flavour="llama")).write(chunks("A pump.")).summary == "It runs."


def test_a_long_reply_is_cut_at_a_sentence_within_the_cap(scripted, writer, chunks, cap):
    reply = {"summary": "The pump runs all night. " * 200, "keywords": [f"phrase {n}" for n in range(50)]}
    abstract = writer(scripted(lambda call: reply)).write(chunks("A pump."))
    assert cap.tokens - 10 < cap.count(abstract.text) <= cap.tokens
    assert abstract.summary.endswith("night.")


@pytest.mark.parametrize(("flavour", "refusals"), [("vllm", False), ("llama", False), ("plain", True)])
def test_a_short_context_costs_more_calls_and_loses_no_text(scripted, writer, chunks, cap, flavour, refusals):
    server = scripted(flavour=flavour, context=1500, count=cap.count)
    texts = [f"start{n} {'filler words here ' * 60} end{n}" for n in range(12)] + ["long " * 2000 + "tail"]
    writer(server).write(chunks(*texts))
    read = " ".join(call.user for call in server.calls).split()
    assert set(read) >= {"tail", *(f"{edge}{n}" for n in range(12) for edge in ("start", "end"))}
    assert bool(server.too_long) == refusals


def test_no_abstract_is_written_from_a_prompt_that_the_server_cut(scripted, writer, chunks, cap):
    def script(call):
        whole = cap.count(call.prompt) < 2000
        return {
            "summary": " ".join(re.findall(r"fact\d+", call.user)) if whole else "lost",
            "keywords": ["k"],
        }

    server = scripted(script, flavour="ollama", context=2048, count=cap.count)
    abstract = writer(server).write(chunks(*(f"fact{n} {'filler words here ' * 100}" for n in range(10))))
    assert abstract.summary.split() == [f"fact{n}" for n in range(10)]


@pytest.mark.parametrize("flavour", ["vllm", "plain"])
def test_a_context_too_short_for_any_tree_is_refused(scripted, writer, chunks, flavour):
    with pytest.raises((InputError, UnavailableError), match="context"):
        writer(scripted(flavour=flavour, context=512)).write(chunks("word " * 300, "other " * 300))


def test_text_that_is_short_only_to_the_encoder_is_halved_too(scripted, writer, chunks):
    server = scripted(
        lambda call: {"summary": "Bytes.", "keywords": ["bytes"]}, count=lambda text: len(text) // 3
    )
    assert writer(server).write(chunks("Q" * 40_000)).summary == "Bytes."
    assert sum(call.user.count("Q") for call in server.calls) == 40_000


@pytest.mark.parametrize("fault", ["nonsense", Error(400), Error(403), Error(500), Error(503)])
def test_a_bad_node_is_told_from_a_bad_server(scripted, writer, chunks, fault):
    picky = scripted(lambda call: fault if "poison" in call.user else None)
    with pytest.raises(ReplyError):
        writer(picky, patience=0.05).write(chunks("poison"))
    with pytest.raises((UnavailableError, RejectedError)):
        writer(scripted(lambda call: fault), patience=0.05).write(chunks("harmless"))
