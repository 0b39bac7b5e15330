"""A mail as it is sent (RFC 5322 and MIME)."""

import csv
import email
import mimetypes
import re
from collections.abc import Iterator
from contextlib import suppress
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message
from email.utils import collapse_rfc2231_value, getaddresses, parsedate_to_datetime
from typing import cast

from psirag_ops.read.content import Content
from psirag_ops.read.formats.mail import MAX_NESTING, Attachment, Mail, Person, from_mail
from psirag_ops.read.records import Found, UnreadableError
from psirag_ops.text.markdown import one_line

ENCRYPTED = "is encrypted or signed as a whole, so only its subject and people are indexed"

_USUAL_HEADERS = {"from", "to", "subject", "date", "message-id", "received", "content-type"}
_SIGNATURES = re.compile(r"application/(x-)?(pkcs7|pgp)-signature|application/applefile")
_SEALED = re.compile(r"multipart/encrypted|application/(x-)?pkcs7-mime")
# Programs name these and write the larger set that extends each.
_WIDER = {"iso-8859-1": "cp1252", "gb2312": "gb18030", "gbk": "gb18030", "ks_c_5601-1987": "cp949"}
_STUB = 200  # a plain text this short beside a long HTML part only says to look at that


def read(content: Content) -> Iterator[Found]:
    data = content.read()
    if data[:2] in (b"\xff\xfe", b"\xfe\xff"):
        data = content.decode(data).encode()
    return from_mail(parse(data, content), content) if data.strip() else iter(())


def parse(data: bytes, content: Content) -> Mail:
    message = email.message_from_bytes(data.removeprefix(b"\xef\xbb\xbf").lstrip())
    if _USUAL_HEADERS.isdisjoint(name.lower() for name in message.keys()):  # noqa: SIM118 (it is no dict)
        raise UnreadableError("has no mail headers")
    return _mail(message, content, 0)


def html_text(source: str) -> str:
    from psirag_ops.read.formats.html import to_markdown  # many mailboxes have a plain part in every mail

    return to_markdown(source, links=False)


def _mail(message: Message, content: Content, depth: int) -> Mail:
    headers: dict[str, list[str]] = {}
    for name, value in message.raw_items():
        headers.setdefault(name.lower(), []).append(one_line(_unescaped(value, content)))

    def first(name: str) -> str:
        return headers.get(name, [""])[0]

    mail = Mail(
        subject=_decoded(first("subject"), content),
        message_id=first("message-id"),
        references=f"{first('references')} {first('in-reply-to')}",
        labels=next(csv.reader([_decoded(first("x-gmail-labels"), content)])),
    )
    for role in ("from", "to", "cc"):
        mail.people[role] = [person for value in headers.get(role, ()) for person in _people(value, content)]
    with suppress(ValueError, OverflowError):
        mail.date = parsedate_to_datetime(first("date"))
    mail.body = "\n\n".join(_texts(message, mail, content, depth))
    return mail


def _people(value: str, content: Content) -> list[Person]:
    found = getaddresses([value.replace(">;", ">,")])
    if not any("@" in address for _, address in found):  # an archive may keep only names
        names = _decoded(value, content).split(";")
        return [Person(name.strip(), "") for name in names if name.strip() and not name.endswith(":")]
    return [Person(_decoded(name, content), address) for name, address in found if name or address]


def _texts(part: Message, mail: Mail, content: Content, depth: int) -> Iterator[str]:
    """The parts that make the body. The others are added to the mail's attachments."""
    kind, name = part.get_content_type(), _file_name(part, content)
    inner = cast(list[Message], part.get_payload()) if part.is_multipart() else []
    if _SEALED.fullmatch(kind):
        mail.problems.append(ENCRYPTED)
    elif kind in ("message/rfc822", "message/global") and inner:
        if depth >= MAX_NESTING:
            mail.problems.append(f"has mails attached over {MAX_NESTING} deep, which are left out")
        elif str(part.get("content-transfer-encoding", "")).lower().strip() == "base64":
            inner[0]["Content-Transfer-Encoding"] = "base64"  # against the standard, but programs do it
            mail.attachments.append(
                Attachment(f"{name.removesuffix('.eml') or 'mail'}.eml", _bytes(inner[0]))
            )
        else:
            attached = _mail(inner[0], content, depth + 1)
            mail.attachments.append(Attachment(name or f"{attached.subject or 'mail'}.eml", attached))
    elif kind == "multipart/alternative" and inner:
        yield _best_alternative(inner, mail, content, depth)
    elif inner:
        for each in inner:
            yield from _texts(each, mail, content, depth)
    elif kind.startswith("multipart/") or (
        kind in ("text/plain", "text/html") and not name and part.get_content_disposition() != "attachment"
    ):
        yield _body(part, content)
    elif not _SIGNATURES.fullmatch(kind):
        data = _bytes(part)
        if kind.startswith("text/") and kind != "text/html" and (charset := part.get_content_charset()):
            data = _text(data, charset, content).encode(errors="replace")
        ending = "" if "." in name else mimetypes.guess_extension(kind) or ".bin"
        inline = "content-id" in part or part.get_content_disposition() == "inline"
        mail.attachments.append(Attachment((name or "unnamed") + ending, data, inline))


def _best_alternative(parts: list[Message], mail: Mail, content: Content, depth: int) -> str:
    """The plain text, in which quotes are surest to tell. Any alternative may hold attachments."""
    best = ""
    for part in sorted(parts, key=lambda part: part.get_content_type() != "text/plain"):
        if part.get_content_type() == "text/html" and len(best) >= _STUB:
            continue
        if part.get_content_maintype() != "text" or part.get_content_subtype() in ("plain", "html"):
            text = "\n\n".join(_texts(part, mail, content, depth)).strip()
            if not best or (len(best) < _STUB and not _says_the_same(best, text)):
                best = text
    return best


def _says_the_same(plain: str, rich: str) -> bool:
    words = set(re.findall(r"\w+", rich.lower()))
    return 2 * len(words.intersection(re.findall(r"\w+", plain.lower()))) >= len(words)


def _body(part: Message, content: Content) -> str:
    text = _text(_bytes(part), part.get_content_charset(), content).replace("\r\n", "\n")
    if part.get_content_type() == "text/html":
        return html_text(text)
    if str(part.get_param("format", "")).lower() == "flowed":  # RFC 3676: a line that ends in a space goes on
        space = "" if str(part.get_param("delsp", "")).lower() == "yes" else " "
        return _unflowed(text, space)
    return text


def _unflowed(text: str, space: str) -> str:
    lines, open_depth = list[list[str]](), None
    for line in text.split("\n"):
        depth = len(line) - len(rest := line.lstrip(">"))
        rest = rest.removeprefix(" ")
        if depth != open_depth:
            lines.append([">" * depth + " " * bool(depth)])
        soft = rest.endswith(" ") and rest != "-- "
        lines[-1].append(rest[:-1] + space if soft else rest)
        open_depth = depth if soft else None
    return "\n".join(map("".join, lines))


def _bytes(part: Message) -> bytes:
    return cast(bytes, part.get_payload(decode=True) or b"")


def _text(data: bytes, charset: str | None, content: Content) -> str:
    """UTF-8 is tried first, since mail often has it under another name. Some encodings would pass for it."""
    if charset and charset.lower().startswith(("iso-2022", "utf-7", "utf-16", "hz")):
        with suppress(LookupError):
            return data.decode(charset, errors="replace")
    return content.decode(data, _WIDER.get((charset or "").lower(), charset))


def _file_name(part: Message, content: Content) -> str:
    name = part.get_param("filename", header="content-disposition") or part.get_param("name") or ""
    return _decoded(one_line(_unescaped(collapse_rfc2231_value(name), content)), content)


def _unescaped(value: str, content: Content) -> str:
    """The parser keeps a header's bytes above 127 as surrogates."""
    return value if value.isascii() else content.decode(value.encode(errors="surrogateescape"))


def _decoded(value: str, content: Content) -> str:
    """With its encoded words (RFC 2047) as text."""

    def words(found: re.Match[str]) -> str:
        try:
            parts = decode_header(found[0])
        except HeaderParseError:
            return found[0]
        return "".join(
            _text(data, code, content) if isinstance(data, bytes) else data for data, code in parts
        )

    word = r"=\?[\w*-]+\?[bBqQ]\?[^?]*\?="
    return re.sub(rf"{word}(?:\s*{word})*", words, value)
