"""A Slack channel, as `slack_export` gathers it. Each thread is a record, and so is each conversation."""

import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import IO, Any, NamedTuple

from psirag_ops.keys import digest
from psirag_ops.read.content import Content
from psirag_ops.read.fields import anchor_of, to_metadata
from psirag_ops.read.records import Damage, Found, Record
from psirag_ops.text.markdown import literal

_PAUSE = timedelta(hours=2)  # a longer silence ends a conversation
_LONG_CONVERSATION = 100  # with more messages, it also ends at midnight
# Comings and goings, and the records of edits and deletions, which hold text that Slack no longer shows.
_UNSAID = re.compile(r"(channel|group)_(join|leave)|message_(changed|deleted)|tombstone|bot_(add|remove)")
_MARKUP = re.compile(r"<([@#!]?)([^<>|]+)(?:\|([^<>]*))?>")


class _Message(NamedTuple):
    time: datetime
    stamp: str
    person: str
    text: str


def read(content: Content) -> Iterator[Found]:
    content.file.seek(0)
    parts = _parts(content.file)
    channel, names = json.loads(next(parts)[1]), json.loads(next(parts)[1])
    threads: dict[str, dict[str, _Message]] = {}
    for day, data in parts:
        try:
            found = [(item, _message(item, names)) for item in json.loads(content.decode(data), strict=False)]
        except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
            yield Damage("is cut off, or no list of Slack messages", day, mark=digest(ascii(data)))
            continue
        for item, message in found:
            if message:
                threads.setdefault(str(item.get("thread_ts") or message.stamp), {})[message.stamp] = message
    alone = sorted(each[stamp] for stamp, each in threads.items() if each.keys() == {stamp})
    groups = [(stamp, sorted(each.values())) for stamp, each in threads.items() if each.keys() != {stamp}]
    groups += [(messages[0].stamp, messages) for messages in _conversations(alone)]
    members = [names.get(member, member) for member in channel.get("members", ())]
    title = f"Messages between {', '.join(members)}" if members else f"#{channel['name']}"
    for stamp, messages in sorted(groups):
        text = literal("\n".join(_lines(messages)))
        metadata = {
            "channel": channel["name"],
            "people": list(dict.fromkeys(message.person for message in messages)),
            "date": messages[0].time.isoformat(timespec="seconds"),
            "thread": stamp,
        }
        name, anchor = f"{channel['name']}/{stamp}", anchor_of(title, text)
        yield Record(text, title, f"message {stamp}", name, metadata=to_metadata(metadata), anchor=anchor)


def _parts(file: IO[bytes]) -> Iterator[tuple[str, bytes]]:
    while line := file.readline():
        size, name = line.decode().split()
        yield name, file.read(int(size))


def _conversations(messages: list[_Message]) -> Iterator[list[_Message]]:
    said: list[_Message] = []
    for message in messages:
        if said and (
            message.time - said[-1].time > _PAUSE
            or (len(said) > _LONG_CONVERSATION and message.time.date() != said[-1].time.date())
        ):
            yield said
            said = []
        said.append(message)
    if said:
        yield said


def _lines(messages: list[_Message]) -> Iterator[str]:
    day = None
    for message in messages:
        if message.time.date() != day:
            day = message.time.date()
            yield day.isoformat()
        yield f"{message.person}: {message.text}\n"


def _message(item: dict[str, Any], names: dict[str, str]) -> _Message | None:
    if "ts" not in item or _UNSAID.fullmatch(item.get("subtype") or ""):
        return None
    texts = [item.get("text") or ""]
    # A person's blocks only repeat the text. A program's say more than its text, which is for notifications.
    texts += _block_texts(
        [block for block in item.get("blocks") or () if not texts[0] or block.get("type") != "rich_text"]
    )
    for card in item.get("attachments") or ():
        said = [card.get(part) for part in ("pretext", "title", "text")]
        said += [f"{each.get('title', '')}: {each.get('value', '')}" for each in card.get("fields") or ()]
        texts += [*filter(None, said), *_block_texts(card.get("blocks"))] or [card.get("fallback") or ""]
    for file in item.get("files") or ():
        if name := file.get("title") or file.get("name"):
            texts += [f"[file: {name}]", file.get("plain_text") or file.get("preview") or ""]
    if not (text := "\n".join(dict.fromkeys(filter(None, texts))).strip()):
        return None
    user, profile, bot = item.get("user"), item.get("user_profile") or {}, item.get("bot_profile") or {}
    people = names.get(user or ""), profile.get("real_name"), item.get("username"), bot.get("name"), user
    moment = datetime.fromtimestamp(float(item["ts"]), UTC)
    return _Message(moment, str(item["ts"]), next(filter(None, people), "unknown"), _plain(text, names))


def _block_texts(node: Any) -> Iterator[str]:
    if isinstance(node, list):
        for item in node:
            yield from _block_texts(item)
    elif isinstance(node, dict) and node.get("type") != "actions":
        if isinstance(text := node.get("text"), str):
            yield text
        yield from _block_texts([node.get(name) for name in ("text", "fields", "elements")])


def _plain(text: str, names: dict[str, str]) -> str:
    """With names for mentions, and links and `&amp;` as Slack shows them."""

    def shown(found: re.Match[str]) -> str:
        sign, target, label = found.groups()
        if sign == "!":
            return label or f"@{target}"
        if sign:
            return sign + (names.get(target) or label or target)
        return f"{label} ({target})" if label and label not in target else label or target

    return _MARKUP.sub(shown, text).replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
