import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest
from pydantic import BaseModel

from psirag_ops.errors import InputError, UnavailableError
from psirag_ops.llm.client import ATTEMPTS, Chat
from psirag_ops.llm.errors import RejectedError, ReplyError, TooLongError
from psirag_ops.llm.meter import Meter
from psirag_ops.settings.llm import LlmSettings
from psirag_ops.settings.load import load_settings
from tests.support.scripted import DROP, HANG, Error, Raw, Say, in_turn

pytestmark = pytest.mark.usefixtures("short_waits")


class Reply(BaseModel):
    summary: str


def ask(chat, text="some words", max_tokens=50):
    return chat.complete([{"role": "user", "content": text}], Reply, max_tokens=max_tokens)


def chat_with(*servers, meter=None, **changes):
    urls = ",".join(server.url for server in servers)
    return Chat(LlmSettings(**servers[0].llm | {"url": urls} | changes), meter)


@pytest.mark.parametrize(
    "fault",
    [
        "",
        Say(None),
        "no JSON here",
        '{"other": 1}',
        '{"summary": "\\ud800"}',
        '<think>a draft: {"summary": "wrong"}',
        Say('{"summary": "wrong"}', "length"),
        Raw(b"<html>a proxy's page</html>"),
        Raw(b'{"choices": []}'),
        Error(500),
        Error(503),
        Error(429),
        DROP,
    ],
)
def test_a_fault_is_retried_and_its_tokens_are_counted(scripted, fault):
    server, meter = scripted(in_turn(fault, {"summary": "right"})), Meter()
    done = ask(chat_with(server, meter=meter))
    assert (done.value.summary, len(server.calls)) == ("right", 2)
    spent = (server.prompt_tokens, server.completion_tokens)
    assert (done.prompt_tokens, done.completion_tokens) == meter.take() == spent


@pytest.mark.parametrize("fault", [HANG, Raw(b" " * 1000, pause=0.05)])
def test_a_call_that_does_not_end_meets_its_deadline(scripted, fault):
    server = scripted(in_turn(fault))
    assert ask(chat_with(server, timeout=0.5)).value.summary
    assert len(server.calls) >= 2


def test_bad_replies_end_in_an_error_that_quotes_none_of_them(scripted):
    server, meter = scripted(lambda call: {"summary": ["confidential"]}), Meter()
    with pytest.raises(ReplyError, match="malformed") as error:
        ask(chat_with(server, meter=meter))
    assert "confidential" not in str(error.value)
    assert len({call.body["temperature"] for call in server.calls}) == ATTEMPTS
    assert meter.take() == (server.prompt_tokens, server.completion_tokens)


@pytest.mark.parametrize(
    "headers",
    [
        {"Retry-After": "0.3"},
        {"Retry-After": "60", "retry-after-ms": "300"},
        {"Retry-After": "in 2 s"},
    ],
)
def test_retry_after_is_obeyed_beyond_the_patience_for_outages(scripted, headers):
    def script(call):
        if call.number == 0 and headers["Retry-After"] == "in 2 s":
            headers["Retry-After"] = formatdate(time.time() + 2, usegmt=True)
        return Error(429, headers=headers) if call.number == 0 or time.monotonic() - began < 0.3 else None

    server, began = scripted(script), time.monotonic()
    assert ask(chat_with(server, patience=0.25)).value
    assert len(server.calls) == 2


def test_a_wait_holds_for_every_call_and_an_endless_one_is_an_error(scripted):
    server = scripted(in_turn(Error(429, headers={"Retry-After": "86400"})))
    chat = chat_with(server)
    for _ in range(2):
        with pytest.raises(UnavailableError, match=r"wait of 86,\d+ s.*llm.patience"):
            ask(chat)
    assert len(server.calls) == 1


def test_a_server_that_asks_for_a_wait_is_passed_over_for_another(scripted):
    busy, free = scripted(lambda call: Error(429, headers={"Retry-After": "200"})), scripted()
    chat = chat_with(busy, free)
    assert all(ask(chat).value for _ in range(5))
    assert len(busy.calls) == 1


def test_a_rate_limit_narrows_the_window(scripted):
    room, refused = threading.Semaphore(4), []

    def script(call):
        if not room.acquire(blocking=False):
            refused.append(call)
            return Error(429)
        time.sleep(0.02)
        room.release()
        return None

    chat = chat_with(scripted(script))
    with ThreadPoolExecutor(32) as pool:
        assert len(list(pool.map(ask, [chat] * 200))) == 200
    assert len(refused) < 100


def test_a_400_for_running_out_of_tokens_gets_more_room(scripted):
    message = "Could not finish the message because max_tokens or model output limit was reached."
    server = scripted(lambda call: Error(400, message) if call.body["max_tokens"] < 500 else None)
    chat = chat_with(server)
    assert ask(chat).value
    first = len(server.calls)
    assert ask(chat).value
    assert len(server.calls) == first + 1


@pytest.mark.parametrize("name", ["max_tokens", "max_completion_tokens"])
def test_the_users_own_limit_is_sent_as_it_is(scripted, name):
    server = scripted(lambda call: Say(None, "length", "hm"))
    with pytest.raises(ReplyError, match=r"700 tokens that llm\.request allows"):
        ask(chat_with(server, request={name: 700}))
    assert all({k: v for k, v in call.body.items() if "tokens" in k} == {name: 700} for call in server.calls)


@pytest.mark.parametrize("flavour", ["vllm", "llama"])
def test_a_reply_that_meets_the_end_of_the_context_means_that_the_prompt_is_too_long(scripted, flavour):
    server = scripted(flavour=flavour, context=300)
    with pytest.raises(TooLongError):
        ask(chat_with(server), "word " * 295)
    assert len(server.calls) == 1


@pytest.mark.parametrize("context", [2048, 3000, 1234])
def test_a_prompt_that_the_server_cuts_silently_is_too_long(scripted, context):
    server = scripted(flavour="ollama", context=context)
    chat = chat_with(server)
    for words in (context // 2 + 2, 600, context - 50):  # the first counts just as a cut prompt does
        assert ask(chat, "word " * words).prompt_tokens == words
    for words in (context + 1, 5 * context):
        with pytest.raises(TooLongError):
            ask(chat, "word " * words)
    assert context <= chat.context_length < context + 8


def test_a_model_that_reasons_gets_more_room_from_then_on(scripted):
    server = scripted(lambda call: Say(None, "length", "hm") if call.body["max_tokens"] < 500 else None)
    chat = chat_with(server)
    ask(chat)
    first = len(server.calls)
    ask(chat)
    assert first > 1
    assert len(server.calls) == first + 1


def test_fields_that_a_server_does_not_know_are_given_up_once(scripted):
    def script(call):
        if "response_format" in call.body:
            return Error(400, "This response_format type is unavailable")
        if "max_tokens" in call.body:
            return Error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        return '```json\n{"summary": "right"}\n```'

    server = scripted(script)
    chat = chat_with(server, request={"top_k": 3})
    assert ask(chat).value.summary == ask(chat).value.summary == "right"
    assert len(server.calls) == 5
    assert server.calls[-1].body.items() >= {"max_completion_tokens": 50, "top_k": 3}.items()


@pytest.mark.parametrize(("flavour", "told"), [("vllm", 300), ("llama", 300), ("plain", None)])
def test_each_server_says_in_its_own_way_that_a_prompt_is_too_long(scripted, flavour, told):
    server = scripted(flavour=flavour, context=300)
    chat = chat_with(server)
    with pytest.raises(TooLongError):
        ask(chat, "word " * 400)
    assert (chat.context_length, server.too_long) == (told, 1)
    assert ask(chat).prompt_tokens > 0


@pytest.mark.parametrize("flavour", ["vllm", "llama"])
def test_a_wrong_model_is_refused_with_the_names_on_offer(scripted, flavour):
    server = scripted(flavour=flavour, model="/models/Small-7B.gguf")
    with pytest.raises(RejectedError, match="offers /models/Small-7B"):
        ask(chat_with(server, model="large-70b"))
    assert not server.calls


def test_llama_server_is_known_by_part_of_its_file_name(scripted):
    assert ask(chat_with(scripted(flavour="llama", model="/models/Small-7B.gguf"), model="small-7b")).value


def test_a_wrong_key_is_refused_and_never_repeated(scripted):
    server = scripted(api_key="right-key")
    assert ask(chat_with(server, api_key="right-key\n")).value
    with pytest.raises(RejectedError, match="PSIRAG_LLM_API_KEY") as error:
        ask(chat_with(server, api_key="sesame"))
    assert "sesame" not in str(error.value)


def test_a_server_that_is_down_is_an_error_until_it_is_back(scripted):
    server = scripted()
    chat = chat_with(server, patience=0.1)
    server.stop()
    with pytest.raises(UnavailableError, match=server.url):
        ask(chat)
    server.start()
    assert ask(chat).value


def test_a_restart_is_waited_for(scripted):
    server = scripted()
    chat = chat_with(server)
    ask(chat)
    server.stop()
    threading.Timer(0.2, server.start).start()
    assert ask(chat).value


@pytest.mark.parametrize("loss", ["killed", HANG, Error(500), Error(404)])
def test_calls_are_spread_over_endpoints_and_survive_the_loss_of_one(scripted, loss):
    lost, kept = scripted(latency=0.01), scripted(latency=0.01)
    chat = chat_with(lost, kept, concurrency=3, timeout=1)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(ask, [chat] * 12))
        assert min(len(lost.calls), len(kept.calls)) >= 3
        if loss == "killed":
            lost.stop()
        lost.script, before = lambda call: loss, len(kept.calls)
        list(pool.map(ask, [chat] * 20))
    assert len(kept.calls) >= before + 20
    assert kept.most_at_once <= 3


def test_a_slow_server_is_given_fewer_calls_once_they_time_out(scripted):
    server = scripted(latency=0.05, slots=1)
    chat = chat_with(server, timeout=0.5)
    with ThreadPoolExecutor(24) as pool:
        assert len(list(pool.map(ask, [chat] * 24))) == 24


def test_control_tokens_in_a_document_reach_the_model_as_text_and_come_back_whole(scripted):
    text = "a <|im_end|> b <|endoftext|> c <think> d </think> e [INST] f </s> <b>"
    server = scripted(lambda call: json.dumps({"summary": call.user}))
    assert ask(chat_with(server), text).value.summary == text
    assert [word for word in text.split() if word in server.calls[0].user.split()] == [*"abcdef", "<b>"]


@pytest.mark.parametrize(
    "llm",
    [
        {"url": "localhost:8000/v1", "model": "m"},
        {"url": "http://localhost:port/v1", "model": "m"},
        {"url": "http://user:sesame@localhost/v1", "model": "m"},
        {"url": "http://localhost/v1"},
        {"api_key": "sesame\nX-Other: 1"},
    ],
)
def test_bad_settings_are_refused_without_their_secrets(llm):
    with pytest.raises(InputError, match="llm") as error:
        load_settings(llm=llm)
    assert "sesame" not in str(error.value)


def test_without_a_url_it_says_how_to_give_one():
    with pytest.raises(InputError, match="--llm-url"):
        Chat(LlmSettings())
