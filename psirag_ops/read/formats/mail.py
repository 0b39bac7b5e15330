"""A mail to records, whichever format held it: one for the message, and those of its attachments."""

import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

import orjson

from psirag_ops.read.content import Content
from psirag_ops.read.fields import anchor_of, to_metadata
from psirag_ops.read.formats import format_of, is_gzipped, quotes
from psirag_ops.read.records import Found, Record, Skip, UnreadableError, require_text, storable
from psirag_ops.text.markdown import literal, one_line

MAX_NESTING = 16  # of mails attached to mails
_NAMED_IN_TEXT = 10  # a longer list of recipients would fill the first chunks
_MAX_NAME = 200
_SMALL_IMAGE = 50_000
_MESSAGE_ID = re.compile(r"<([^<>\s]+)>")
_IMAGE = re.compile(r".*\.(png|jpe?g|gif|bmp|webp|emz|wmz|svg)", re.IGNORECASE)


class Person(NamedTuple):
    name: str
    address: str

    def __str__(self) -> str:
        return (
            f"{self.name} <{self.address}>"
            if self.address and self.name not in ("", self.address)
            else max(self)
        )


class Attachment(NamedTuple):
    name: str
    data: "bytes | Mail"
    inline: bool = False


@dataclass
class Mail:
    subject: str = ""
    people: dict[str, list[Person]] = field(default_factory=dict)
    """Under "from", "to" and "cc". Blind copies are not read."""
    date: datetime | None = None
    message_id: str = ""
    references: str = ""
    """The ids of the mails that it answers, the thread's first one first."""
    labels: list[str] = field(default_factory=list)
    body: str = ""
    attachments: list[Attachment] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @property
    def id(self) -> str:
        found = _MESSAGE_ID.search(self.message_id)
        return storable(found[1] if found else one_line(self.message_id))[:_MAX_NAME]


def from_mail(mail: Mail, content: Content, place: str = "") -> Iterator[Found]:
    """`place` is empty if the mail is a whole file."""
    files = [each for each in mail.attachments if not _is_decoration(each)]
    body = re.sub(r"\n[ \t\xa0]+(?=\n)", "\n", mail.body.replace("\r\n", "\n").replace("\r", "\n")).strip()
    require_text(body)
    heading, metadata = _heading(mail, files), _metadata(mail)
    anchor = mail.id or anchor_of(mail.subject, heading + body)
    parts = quotes.split(body, mail.subject)
    text = f"{heading}\n\n{literal(body)}".strip() or mail.subject
    whole = Record(text, mail.subject, place, metadata=to_metadata(metadata), anchor=anchor)
    yield replace(whole, paragraphs=parts.paragraphs)
    if parts.quotes:  # which of the two is indexed depends on the other files
        yield replace(whole, text=f"{heading}\n\n{literal(parts.own)}".strip() or text, quotes=parts.quotes)
    yield from (Skip(problem, place) for problem in mail.problems)
    names: Counter[str] = Counter()
    for file in files:
        name = storable(one_line(file.name))[-_MAX_NAME:]
        names[name] += 1
        label = name if names[name] == 1 else f"{name} ({names[name]})"
        within = f"{place}, attachment {label}" if place else f"attachment {label}"
        for found in _attached(file, content):
            inner = f"{within}, {found.place}" if found.place else within
            if not isinstance(found, Record):  # a mail never changes, so there is no last good text to keep
                yield Skip(found.reason, inner)
                continue
            part = found.id or found.anchor or anchor_of(found.title, found.text)
            yield replace(
                found,
                title=found.title or name,
                place=inner,
                id=None,  # the sender must not choose an id, which could be another document's
                anchor="/".join(filter(None, [place and anchor, label, found.place and part])),
                metadata=to_metadata(metadata | orjson.loads(found.metadata) | {"attachment": name}),
                narrows=found.readers is not None,
            )


def _is_decoration(file: Attachment) -> bool:
    """A logo or an icon in the body. A larger picture may be a screenshot with words in it."""
    small = isinstance(file.data, bytes) and len(file.data) < _SMALL_IMAGE
    return file.inline and small and _IMAGE.fullmatch(file.name) is not None


def _attached(file: Attachment, content: Content) -> Iterator[Found]:
    kind = format_of(file.name)
    try:
        if isinstance(file.data, Mail):
            yield from from_mail(file.data, content)
        elif kind is None:
            yield Skip("is of an unknown type")
        else:
            inner = Content(io.BytesIO(file.data), len(file.data), is_gzipped(file.name), content.settings)
            found = kind.read(inner)
            yield next(found, Skip("has no records"))
            yield from found
    except UnreadableError as error:
        yield Skip(str(error))
    except (MemoryError, ImportError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:  # parsers raise all sorts, and one attachment must not cost the mail
        yield Skip(
            f"is cut off, damaged or not really {kind.name if kind else 'a mail'} ({type(error).__name__})"
        )


def _heading(mail: Mail, files: list[Attachment]) -> str:
    lists = {role.title(): list(map(str, people)) for role, people in mail.people.items()}
    lists["Date"] = [f"{mail.date:%Y-%m-%d %H:%M}"] if mail.date else []
    lists["Attachments"] = [file.name for file in files]
    lines = []
    for label, items in lists.items():
        more = f" and {len(items) - _NAMED_IN_TEXT} more" if len(items) > _NAMED_IN_TEXT else ""
        lines += [one_line(f"{label}: {', '.join(items[:_NAMED_IN_TEXT])}{more}")] if items else []
    return "\n".join(lines)


def _metadata(mail: Mail) -> dict[str, object]:
    addresses = {role: [p.address or p.name for p in people] for role, people in mail.people.items()}
    everyone = (text for people in mail.people.values() for person in people for text in person)
    first = _MESSAGE_ID.search(mail.references)
    found = {
        **addresses,
        "from": next(iter(addresses.get("from", ())), None),
        "people": list(dict.fromkeys(filter(None, everyone))),
        "date": mail.date and mail.date.isoformat(),
        "subject": mail.subject,
        "thread": first[1] if first else mail.id or quotes.topic(mail.subject),
        "message_id": mail.id,
        "labels": mail.labels,
    }
    return {name: value for name, value in found.items() if value}
