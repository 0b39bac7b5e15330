"""Keeps a document's text from acting as the model's markup, and finds the JSON in what the model says."""

import json
import re

# Servers tokenize a message with the control tokens switched on, so "<|im_end|>" in a document would end
# the turn. An invisible character inside one makes it plain text, which the model still reads as it was.
_CONTROL = re.compile(
    r"<(?=[|｜]|/?(?:think|s|bos|eos|pad|unk|<SYS>|tool_(?:call|response)|(?:start|end)_of_\w+)>|\w+\|>)"
    r"|\[(?=/?(?:INST|THINK|SYSTEM_PROMPT|TOOL_\w+|AVAILABLE_TOOLS)\])"
)
_DEFUSED = re.compile(r"(?<=[<\[])(?:\u200b|\\u200[bB])")
_REASONING_START = re.compile(r"\s*(?:<think(?:ing)?>|\[THINK\])")
_REASONING_END = re.compile(r"</think(?:ing)?>|\[/THINK\]")
_OBJECT_START = re.compile(r'\{\s*"')
_DECODER = json.JSONDecoder(strict=False)  # models put raw line breaks in strings


def defuse(text: str) -> str:
    return _CONTROL.sub("\\g<0>\u200b", text.encode(errors="replace").decode())


def shows_reasoning(content: str) -> bool:
    return bool(_REASONING_START.match(content))


def without_reasoning(text: str) -> str:
    """`text` after the reasoning that it opens with, if any. Tags further on are quotations, and stay."""
    if shows_reasoning(text) and (end := _REASONING_END.search(text)):
        return text[end.end() :].lstrip()
    return text


def final_json(content: str) -> str | None:
    """The JSON object that a reply ends on, past any reasoning, code fence or chatter.

    Reasoning may hold drafts, and both it and the object may quote a document that has "</think>" in it.
    So it is the last object that counts, provided that no reasoning ends after it, or never ends.
    """
    content = _DEFUSED.sub("", content)
    found, start, end = None, 0, 0
    position = 0
    while opening := _OBJECT_START.search(content, position):
        try:
            found, end = _DECODER.raw_decode(content, opening.start())
            start, position = opening.start(), end
        except (ValueError, RecursionError):
            position = opening.end()
    if found is None or _REASONING_END.search(content, end):
        return None
    if shows_reasoning(content) and not _REASONING_END.search(content, 0, start):
        return None
    return json.dumps(found)
