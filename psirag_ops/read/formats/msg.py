"""A mail that Outlook saved: an OLE file with a stream for each property ([MS-OXMSG], [MS-OXPROPS])."""

import io
import struct
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import compressed_rtf
import olefile

from psirag_ops.read.content import OLD_OFFICE, Content
from psirag_ops.read.formats import eml, rtf
from psirag_ops.read.formats.mail import MAX_NESTING, Attachment, Mail, Person, from_mail
from psirag_ops.read.records import Found, Record, UnreadableError

_CLASS, _SUBJECT, _HEADERS, _BODY, _RTF, _HTML = 0x001A, 0x0037, 0x007D, 0x1000, 0x1009, 0x1013
_MESSAGE_ID, _REFERENCES, _IN_REPLY_TO = 0x1035, 0x1039, 0x1042
_SENDER_NAMES, _SENDER_ADDRESSES = (0x0042, 0x0C1A), (0x5D02, 0x0065, 0x5D01, 0x0C1F)
_DISPLAY_NAME, _ADDRESSES, _RECIPIENT_TYPE = 0x3001, (0x39FE, 0x3003), 0x0C15
_DISPLAYED = {"to": 0x0E04, "cc": 0x0E03}
_TIMES = (0x0039, 0x0E06)  # sent, and delivered
_CODE_PAGE, _INTERNET_CODE_PAGE = 0x3FFD, 0x3FDE
_FILE_NAMES, _FILE_DATA, _CONTENT_ID = (0x3707, 0x3704, _DISPLAY_NAME), 0x3701, 0x3712
_ROLES = {1: "to", 2: "cc"}
# The bytes before the numbers in a storage's property stream.
_TOP_HEADER, _EMBEDDED_HEADER, _PART_HEADER = 32, 24, 8
_CODE_PAGES = {65001: "utf-8", 20127: "ascii", 28591: "cp1252", 28592: "iso-8859-2", 20866: "koi8-r"}
_EPOCH = datetime(1601, 1, 1, tzinfo=UTC)


def read(content: Content) -> Iterator[Found]:
    if not (data := content.read()).startswith(OLD_OFFICE):
        yield from eml.read(content)  # other programs give this ending to ordinary mail
        return
    with olefile.OleFileIO(io.BytesIO(data)) as file:
        mail = _mail(_Storage(file, file.root, [], _TOP_HEADER, content), 0)
    yield from from_mail(mail, content)


class _Storage:
    """The properties of a mail, a recipient or an attachment."""

    def __init__(
        self,
        file: olefile.OleFileIO,
        entry: olefile.olefile.OleDirectoryEntry,
        path: list[str],
        header: int,
        content: Content,
        encoding: str | None = None,
    ) -> None:
        self._file, self._path, self.content = file, path, content
        self.entries = {kid.name.lower(): kid for kid in entry.kids}
        table = self._stream("__properties_version1.0")[header:]
        rows = struct.iter_unpack("<HHIq", table[: len(table) // 16 * 16])
        self.numbers = {tag: value if kind == 0x40 else value & 0xFFFFFFFF for kind, tag, _, value in rows}
        self._encoding = self.encoding(_CODE_PAGE) or self.encoding(_INTERNET_CODE_PAGE) or encoding

    def encoding(self, tag: int) -> str | None:
        return _CODE_PAGES.get(page, f"cp{page}") if (page := self.numbers.get(tag)) else None

    def binary(self, tag: int) -> bytes:
        return self._stream(f"__substg1.0_{tag:04x}0102")

    def texts(self, *tags: int) -> Iterator[str]:
        for tag in tags:
            wide = self._stream(f"__substg1.0_{tag:04x}001f").decode("utf-16-le", errors="replace")
            text = wide or self.content.decode(self._stream(f"__substg1.0_{tag:04x}001e"), self._encoding)
            if text := text.rstrip("\0").strip():
                yield text

    def text(self, *tags: int) -> str:
        return next(self.texts(*tags), "")

    def person(self, names: tuple[int, ...], addresses: tuple[int, ...]) -> Person:
        """Exchange's own addresses, like /O=COMPANY/CN=ANA, are left out."""
        address = next((text for text in self.texts(*addresses) if "@" in text), "")
        return Person(self.text(*names).removesuffix(f"<{address}>").strip(" '"), address)

    def parts(self, prefix: str, header: int = _PART_HEADER) -> Iterator["_Storage"]:
        for name in sorted(name for name in self.entries if name.startswith(prefix)):
            path = [*self._path, name]
            yield _Storage(self._file, self.entries[name], path, header, self.content, self._encoding)

    def _stream(self, name: str) -> bytes:
        return bytes(self._file.openstream([*self._path, name]).read()) if name in self.entries else b""


def _mail(storage: _Storage, depth: int) -> Mail:
    if not any(name.startswith("__substg1.0_") for name in storage.entries):
        raise UnreadableError("is an Office file, but no Outlook mail")
    sent = Mail()  # a received mail keeps its headers, which have the sender's time zone
    with suppress(UnreadableError):
        headers = storage.text(_HEADERS)
        headers = headers.partition("\n")[2] if headers.startswith("Microsoft Mail") else headers
        sent = eml.parse(headers.encode(errors="replace"), storage.content)
    mail = Mail(
        subject=storage.text(_SUBJECT) or sent.subject,
        people=_people(storage, sent),
        date=sent.date,
        message_id=storage.text(_MESSAGE_ID) or sent.message_id,
        references=storage.text(_REFERENCES, _IN_REPLY_TO) or sent.references,
        body=_body(storage),
    )
    if not mail.date and (ticks := next(filter(None, map(storage.numbers.get, _TIMES)), None)):
        with suppress(OverflowError):
            mail.date = _EPOCH + timedelta(seconds=ticks // 10_000_000)
    kind = storage.text(_CLASS).lower()
    for part in storage.parts("__attach_version1.0_"):
        name, data = part.text(*_FILE_NAMES) or "unnamed", part.binary(_FILE_DATA)
        embedded = next(part.parts(f"__substg1.0_{_FILE_DATA:04x}000d", _EMBEDDED_HEADER), None)
        if kind.endswith(".multipartsigned") and data:  # the real mail is inside, beside its signature
            signed = eml.parse(data, storage.content)
            mail.body, mail.attachments = signed.body or mail.body, signed.attachments
        elif kind.endswith(".smime"):
            mail.problems.append(eml.ENCRYPTED)
        elif embedded and depth < MAX_NESTING and embedded.text(_CLASS, _SUBJECT):
            mail.attachments.append(Attachment(name, _mail(embedded, depth + 1)))
        elif data:
            mail.attachments.append(Attachment(name, data, bool(part.text(_CONTENT_ID))))
        else:
            mail.problems.append(f"has an attachment that is a link or an embedded object ({name[:100]!r})")
    return mail


def _people(storage: _Storage, sent: Mail) -> dict[str, list[Person]]:
    sender = storage.person(_SENDER_NAMES, _SENDER_ADDRESSES)
    people = {"from": [sender] if any(sender) else [], "to": [], "cc": []}
    for part in storage.parts("__recip_version1.0_"):
        role = _ROLES.get(part.numbers.get(_RECIPIENT_TYPE, 1) & 0xF)
        if role and any(person := part.person((_DISPLAY_NAME,), _ADDRESSES)):
            people[role].append(person)
    for role, found in people.items():
        if not any(person.address for person in found):
            shown = storage.text(_DISPLAYED[role]).split(";") if role in _DISPLAYED else []
            names = [Person(name.strip(), "") for name in shown if name.strip()]
            people[role] = sent.people.get(role) or found or names
    return people


def _body(storage: _Storage) -> str:
    if text := storage.text(_BODY):
        return text
    page = storage.content.decode(storage.binary(_HTML), storage.encoding(_INTERNET_CODE_PAGE))
    if page := page or storage.text(_HTML):
        return eml.html_text(page)
    if packed := storage.binary(_RTF):
        found = rtf.read(storage.content.inner(compressed_rtf.decompress(packed)))
        return "\n\n".join(each.text for each in found if isinstance(each, Record))
    return ""
