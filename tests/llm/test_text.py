import json

import pytest

from psirag_ops.llm.text import final_json


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('{"a": 1}', {"a": 1}),
        ('Here it is:\n```json\n{"a": {"b": 2}}\n```\nAnything else?', {"a": {"b": 2}}),
        ('<think>Perhaps {"a": 0}? No.</think>\n{"a": 1}', {"a": 1}),
        ('The template opened it. {"a": 0}</think>{"a": 1}', {"a": 1}),
        ('<think>It says </think> there: {"a": 0}</think>{"a": 1}', {"a": 1}),
        ('{"a": "the <think>x</think> tag"}', {"a": "the <think>x</think> tag"}),
        ('{"a": "two\nlines"}', {"a": "two\nlines"}),
        ('<think>Perhaps {"a": 0}', None),
        ('<think>Perhaps {"a": 0}</think>Sorry.', None),
        ('{"a": "cut', None),
    ],
)
def test_the_reply_is_the_last_object_outside_the_reasoning(content, expected):
    found = final_json(content)
    assert (found and json.loads(found)) == expected
