"""The schemas that requests carry, as xgrammar compiles them for vLLM."""

import json
from importlib.util import find_spec

import pytest

from psirag_ops.abstract.model import _reply
from psirag_ops.agent.moves import Rewrite, reply_type
from psirag_ops.llm.client import Chat
from psirag_ops.settings.llm import LlmSettings
from tests.support.require import require
from tests.support.scripted import Say

TEXT = 'The "Heron" pump,\nin C:\\pumps, é 水'
REPLIES = [
    (_reply(128), {"summary": TEXT, "keywords": ['3" valve']}),
    (Rewrite, {"question": TEXT}),
    *(
        (reply_type(12, may_search=True), {"notes": TEXT, "move": move})
        for move in (
            {"action": "answer", "answer": TEXT, "sources": [1, 12]},
            {"action": "search", "query": TEXT, "sources": []},
            {"action": "no_answer"},
        )
    ),
    (reply_type(0, may_search=True), {"notes": "", "move": {"action": "search", "query": TEXT}}),
]


def sent_schemas(server, reply):
    Chat(LlmSettings(**server.llm)).complete([{"role": "user", "content": "Go."}], reply, max_tokens=100)
    return [call.body["response_format"]["json_schema"]["schema"] for call in server.calls]


def allows(schema, value):
    require(find_spec("xgrammar"), "xgrammar is not installed")
    import xgrammar

    compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo([]), max_threads=1)
    grammar = compiler.compile_json_schema(json.dumps(schema), any_whitespace=True)
    matcher = xgrammar.GrammarMatcher(grammar, terminate_without_stop_token=True)
    return matcher.accept_string(json.dumps(value, ensure_ascii=False)) and matcher.is_terminated()


@pytest.mark.parametrize(("reply", "value"), REPLIES)
def test_vllm_may_write_quotes_backslashes_and_line_breaks(scripted, reply, value):
    (schema,) = sent_schemas(scripted(lambda call: value), reply)
    assert allows(schema, value)
    assert not allows(schema, {"other": 1})


def test_a_passage_that_was_not_shown_cannot_be_cited(scripted):
    reply, value = REPLIES[2]
    (schema,) = sent_schemas(scripted(lambda call: value), reply)
    assert not allows(schema, value | {"move": value["move"] | {"sources": [13]}})


@pytest.mark.parametrize(("flavour", "calls"), [("vllm", 3), ("llama", 1)])
def test_lengths_stop_a_model_that_rambles(scripted, flavour, calls):
    def script(call):
        return None if "maxLength" in json.dumps(call.body) else Say('{"summary": "and and and', "length")

    assert len(sent_schemas(scripted(script, flavour=flavour), _reply(128))) == calls
