"""A record's named values to a document: which are its id, title, text and readers."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any

import orjson

from psirag_ops.keys import digest
from psirag_ops.read.cells import Cell
from psirag_ops.read.groups import (
    common_readers,
    flattened_readers,
    names_readers,
    nested_readers,
    read_readers,
)
from psirag_ops.read.labelled import WRAPPERS, labelled, prose
from psirag_ops.read.records import Damage, Found, Record, UnreadableError, require_text, storable
from psirag_ops.read.values import plain, plain_name, shown
from psirag_ops.settings.read import ReadSettings
from psirag_ops.text.markdown import one_line

__all__ = ["ANCHOR_DIGITS", "Fields", "anchor_of", "common_readers", "plain_name", "read_id", "to_metadata"]

# In order of preference, as `plain_name` writes them. Made-up ids depend on these lists.
IDS = ("id", "docid", "documentid", "uid", "uuid", "key")
TITLES = ("title", "subject", "headline", "heading", "question", "name", "titulo", "titre", "titel")
TEXTS = (
    *("text", "content", "contents", "body", "pagecontent", "passage", "document", "article"),
    *("description", "answer", "abstract", "message", "summary", "texto", "texte"),
)
MAX_ID = 1024
SHOWN = "_shown"
"""The key in a record's metadata that has its cells as the sheet shows them."""

ANCHOR_DIGITS = 12
_ANCHOR_TITLE = 2000
_LONGEST_SUMMARY = 200  # a longer one is no title
_MAX_NAMES_SHOWN = 8
_NUL = "\\u0000"
_NESTED = (dict, list, tuple)
_KEY = re.compile(r"(?i:(.*[ _])?(id|key|sku|ref|reference|ticket|serial))|.*[a-z](Id|ID|Key)")


@dataclass(frozen=True)
class Roles:
    """Field names as the file spells them."""

    id: str | None
    title: str | None
    key: str | None
    """A field like `Issue key` or `SKU`, which makes the id of a record that has no id and no main text."""
    texts: tuple[str, ...]
    """The main text: the fields that `text_fields` names, or the first with a usual name."""
    readers: tuple[str, ...]
    flattened: tuple[str, ...]
    """Readers under a name like `acl.readers`."""
    metadata: tuple[str, ...]
    others: tuple[str, ...]
    """What may be written into the text under its name."""
    labels: tuple[str, ...]
    """Objects named `metadata`, which describe the record and are not part of it."""
    bare: bool
    """Whether the main text is the document's as it stands, with no field name before it."""


class Fields:
    def __init__(self, settings: ReadSettings) -> None:
        self.settings = settings
        self.roles = lru_cache(maxsize=256)(self._find_roles)

    def record(self, values: Mapping[str, Any], place: str) -> Found:
        roles = self.roles(tuple(values))
        name = anchor = None
        narrows = False
        readers: list[str] | None = []  # until they are known, nobody may read it
        try:
            name = self._id(values, roles)
            title = _words(values[roles.title]) if roles.title else ""
            main = _main_text(values, roles)
            if main and not (name and roles.bare) and title is not None:
                anchor = anchor_of(title, main)  # so that a change in another field keeps a made-up id
            elif key := roles.key and not main and _words(values[roles.key]):
                anchor = _other_anchor("", key)
            readers, narrows = self._readers(values, roles)
            text, bare = self._text(values, roles, main)
            if not (main or text).isascii() or "\0" in text:
                require_text(main or text)
            if title is None or not bare:
                title = _title(values, roles)
            metadata = self._metadata(values, roles)
        except (UnreadableError, RecursionError) as error:
            reason = str(error) if isinstance(error, UnreadableError) else "its fields are nested too deeply"
            mark = None if name else digest(ascii(values))
            return Damage(reason, place, name, [] if narrows else readers, mark, anchor=anchor)
        anchor = None if bare and text == main else anchor or _other_anchor(title, text)
        return Record(text, title, place, name, None, metadata, readers, anchor=anchor, narrows=narrows)

    def readers(self, values: Mapping[str, Any]) -> list[str] | None:
        """The groups that every mention of readers admits, at any depth."""
        return self._readers(values, self.roles(tuple(values)))[0]

    def _readers(self, values: Mapping[str, Any], roles: Roles) -> tuple[list[str] | None, bool]:
        """Also whether they only narrow the path's readers, as those of a part of the record do."""
        own = [read_readers(values[field]) for field in roles.readers] if roles.readers else []
        inner: list[Any] = []
        for field, value in values.items():
            if type(value) is str:
                # A main text may well be JSON that speaks of readers, so only real objects count there.
                if value[:1] in "{[" and field in roles.metadata:
                    inner.append(value)
            elif isinstance(value, _NESTED):
                inner.append(value)
        if not (inner or roles.flattened):
            return (common_readers(own) if own else None), False
        if isinstance(labels := values.get("metadata"), dict):
            own += [read_readers(value) for field, value in labels.items() if str(field).lower() == "readers"]
        found = common_readers([*own, flattened_readers(values, roles.flattened), *nested_readers(inner)])
        return found, found is not None and common_readers(own) is None

    def _id(self, values: Mapping[str, Any], roles: Roles) -> str | None:
        try:
            return read_id(values[roles.id]) if roles.id else None
        except UnreadableError:
            if roles.bare:
                raise
            return None  # a field that only has an id's name, such as a `key` that is an object

    def _text(self, values: Mapping[str, Any], roles: Roles, main: str | None) -> tuple[str, bool]:
        """Also whether it starts with the main text as that stands."""
        if self.settings.text_fields:
            return self._narrowed(values, roles, main), True
        if roles.bare and main is not None:
            more = roles.others and prose(values, roles.others, main)
            return (f"{main}\n\n{more}".lstrip() if more else main), True
        names = (*roles.texts, *roles.others) if roles.bare else roles.others
        text = labelled(values, names)
        if (roles.bare and not text) or names == (roles.id,):
            raise UnreadableError("has nothing to read but its id")
        if roles.labels and (more := prose(values, roles.labels, text)):
            text = f"{text}\n\n{more}".lstrip()
        return text, False

    def _narrowed(self, values: Mapping[str, Any], roles: Roles, main: str | None) -> str:
        """A name with dots in `text_fields` reaches into nested objects."""
        inner = {
            name: found
            for name in self.settings.text_fields
            if "." in name and not names_readers(name) and (found := _reach(values, name.split(".")))
        }
        if not (roles.texts or inner):
            names = ", ".join([name[:30] for name in values if name][:_MAX_NAMES_SHOWN])
            raise UnreadableError(f"has none of read.text_fields (it has: {names or 'nothing'})")
        named = {plain_name(name) for name in self.settings.text_fields}
        if inner and not any(plain_name(name) in named for name in roles.texts):
            main = ""
        parts = [labelled(values, roles.texts) if main is None else main, labelled(inner, tuple(inner))]
        return "\n\n".join(filter(None, parts))

    def _metadata(self, values: Mapping[str, Any], roles: Roles) -> str:
        kept = {field: values[field] for field in roles.metadata}
        if (
            roles.id and type(values[roles.id]) is Cell
        ):  # 00042 is the document 42, and a filter needs to know
            kept[roles.id] = values[roles.id]
        if self.settings.date_format:
            kept = {field: _dated(value, self.settings.date_format) for field, value in kept.items()}
        return to_metadata(kept)

    def _find_roles(self, names: tuple[str, ...]) -> Roles:
        readers = tuple(name for name in names if plain_name(name) == "readers")
        flattened = tuple(name for name in names if name not in readers and names_readers(name))
        names = tuple(name for name in names if name not in readers and name not in flattened)
        spelled = {plain_name(name): name for name in sorted(names)}  # "id" beats "ID" and "_id"

        def present(wanted: Iterable[str | None]) -> tuple[str, ...]:
            forms = (plain_name(name) for name in wanted if name)
            return tuple(spelled[name] for name in forms if name in spelled)

        settings = self.settings
        texts = present(settings.text_fields) or present(TEXTS)[:1]
        ids = present([settings.id_field, *IDS])[:1]
        titles = tuple(name for name in present([settings.title_field, *TITLES]) if name not in texts)[:1]
        # An id or a title under any other name stays in the metadata too, where a filter will look for it.
        taken = {*texts, *(name for name in ids + titles if plain_name(name) in ("id", "title"))}
        bare = bool(texts) and (bool(settings.text_fields) or plain_name(texts[0]) == "text")
        labels = tuple(name for name in names if plain_name(name) in ("metadata", "meta"))
        unwritten = {*labels, *(ids + titles + texts if bare else ())}
        return Roles(
            id=next(iter(ids), None),
            title=next(iter(titles), None),
            key=next((name for name in names[:3] if _KEY.fullmatch(name)), None),
            texts=texts,
            readers=readers,
            flattened=flattened,
            metadata=tuple(name for name in names if name not in taken),
            others=tuple(name for name in names if name not in unwritten),
            labels=labels,
            bare=bare,
        )


def anchor_of(title: str, text: str) -> str:
    """What follows `path#` in a made-up id. Stored indexes depend on how it is made."""
    return digest(one_line(storable(title))[:_ANCHOR_TITLE], storable(text), "")[:ANCHOR_DIGITS]


def _other_anchor(title: str, text: str) -> str:
    """For a record with no main text, which its length shows. The order of the fields does not count."""
    return digest(storable(title), *sorted(storable(text).split("\n")))[: ANCHOR_DIGITS + 2]


def read_id(value: Any) -> str | None:
    if type(value) is str and len(value) <= MAX_ID:
        return storable(value).strip() or None
    if isinstance(value, dict) and value.keys() == {"$oid"}:  # as MongoDB exports it
        value = value["$oid"]
    if isinstance(value, list | dict | bool):
        raise UnreadableError("its id is neither text nor a number")
    name = storable(value.hex() if isinstance(value, bytes) else _words(value) or "").strip()
    if len(name) > MAX_ID:
        raise UnreadableError(f"its id is longer than {MAX_ID} characters")
    return name or None


def to_metadata(values: Mapping[str, Any]) -> str:
    if not values:
        return "{}"
    stored: dict[str, Any] = {}
    forms: dict[str, Any] = {}
    try:
        for name, value in values.items():
            if (kind := type(value)) is Cell:
                if value.shown:
                    forms[name] = value.shown
                value = value.value
            elif kind is list and (
                seen := [each.shown for each in value if type(each) is Cell and each.shown]
            ):
                forms[name] = seen
            if value is not None and (kind is str or (value := plain(value)) is not None):
                stored[name] = value
        if forms:
            stored[SHOWN] = forms
        try:
            written = orjson.dumps(stored, option=orjson.OPT_SORT_KEYS).decode()
        except orjson.JSONEncodeError:
            written = _NUL
        # Texts and names are cleaned only if one needs it, which is rare.
        return (
            orjson.dumps(plain(stored), option=orjson.OPT_SORT_KEYS).decode() if _NUL in written else written
        )
    except (orjson.JSONEncodeError, RecursionError):
        raise UnreadableError("its fields are nested too deeply") from None


def _main_text(values: Mapping[str, Any], roles: Roles) -> str | None:
    """None if one of its fields is an object, or a list of them."""
    if len(roles.texts) == 1:
        return _words(values[roles.texts[0]])
    parts = [_words(values[field]) for field in roles.texts]
    return None if None in parts else "\n\n".join(filter(None, parts))


def _words(value: Any) -> str | None:
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):  # older Parquet writers do not mark text as text
        return value.decode(errors="replace")
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "\n\n".join(value)
    if isinstance(value, list | dict):
        return None
    return "" if (scalar := plain(value)) is None else str(scalar)


def _title(values: Mapping[str, Any], roles: Roles) -> str:
    """Tickets keep theirs in `summary`, and APIs inside an object such as `fields`."""
    if roles.title and not isinstance(value := values[roles.title], dict):
        return shown(value) if isinstance(value, Cell) else _words(value) or ""
    for name, value in values.items():
        if isinstance(value, dict) and plain_name(name) in WRAPPERS:
            inner = {plain_name(str(key)): item for key, item in value.items() if isinstance(item, str)}
            value = next((inner[key] for key in (*TITLES, "summary") if key in inner), None)
        elif plain_name(name) != "summary" or name in roles.texts:
            continue
        if isinstance(value, str) and len(value) <= _LONGEST_SUMMARY:
            return value
    return ""


def _reach(value: Any, path: list[str]) -> list[Any]:
    if isinstance(value, list):
        return [found for item in value for found in _reach(item, path)]
    if not path:
        return [] if value is None else [value]
    if not isinstance(value, Mapping):
        return []
    inner = [item for name, item in value.items() if plain_name(str(name)) == plain_name(path[0])]
    return _reach(inner, path[1:])


def _dated(value: Any, form: str) -> Any:
    if isinstance(value, str):
        with suppress(ValueError):
            return datetime.strptime(value, form)
    return value
