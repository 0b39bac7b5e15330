"""A record's named values to a document: which are its id, title, text and readers."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from functools import lru_cache
from typing import Any

import orjson

from psirag_ops.keys import digest
from psirag_ops.read.records import Damage, Found, Record, UnreadableError, require_text, storable
from psirag_ops.settings.read import ReadSettings
from psirag_ops.text.terms import fold

# In order of preference, as `plain_name` writes them.
IDS = ("id", "docid", "documentid", "uid", "uuid", "key")
TITLES = ("title", "subject", "headline", "heading", "question", "name", "titulo", "titre", "titel")
TEXTS = (
    *("text", "content", "contents", "body", "pagecontent", "passage", "document", "article"),
    *("description", "answer", "abstract", "message", "summary", "texto", "texte"),
)
MAX_ID = 1024
_MAX_NAMES_SHOWN = 8
_GROUP_SEPARATOR = re.compile(r"[,;|\n]")


@dataclass(frozen=True)
class Roles:
    """Field names as the file spells them."""

    id: str | None
    title: str | None
    texts: tuple[str, ...]
    readers: tuple[str, ...]
    metadata: tuple[str, ...]


def plain_name(name: str) -> str:
    return re.sub(r"[\W_]+", "", fold(name))


class Fields:
    def __init__(self, settings: ReadSettings) -> None:
        self._settings = settings
        self.roles = lru_cache(maxsize=256)(self._find_roles)

    def record(self, values: Mapping[str, Any], place: str) -> Found:
        roles = self.roles(tuple(values))
        name = None
        readers: list[str] | None = []  # until they are known, nobody may read it
        try:
            name = read_id(values[roles.id]) if roles.id else None
            readers = self.readers(values)
            if not roles.texts:
                raise UnreadableError(no_text_field(values))
            text = "\n\n".join(filter(None, [_words(values[field], field) for field in roles.texts]))
            require_text(text)
            title = _words(values[roles.title], roles.title) if roles.title else ""
            metadata = to_metadata({field: self._dated(values[field]) for field in roles.metadata})
        except UnreadableError as error:
            return Damage(str(error), place, name, readers, None if name else digest(ascii(values)))
        return Record(text, title, place, name, None, metadata, readers)

    def readers(self, values: Mapping[str, Any]) -> list[str] | None:
        """Also looks inside `metadata`: readers taken for a mere label would leave the document public."""
        said = [values[field] for field in self.roles(tuple(values)).readers]
        if isinstance(inner := values.get("metadata"), dict):
            said += [value for field, value in inner.items() if str(field).lower() == "readers"]
        return common_readers(map(read_readers, said)) if said else None

    def _dated(self, value: Any) -> Any:
        if self._settings.date_format and isinstance(value, str):
            with suppress(ValueError):
                return datetime.strptime(value, self._settings.date_format)
        return value

    def _find_roles(self, names: tuple[str, ...]) -> Roles:
        spelled = {plain_name(name): name for name in sorted(names)}  # "id" beats "ID" and "_id"

        def present(wanted: Iterable[str | None]) -> tuple[str, ...]:
            plain = (plain_name(name) for name in wanted if name)
            return tuple(spelled[name] for name in plain if name in spelled)

        settings = self._settings
        texts = present(settings.text_fields) or present(TEXTS)[:1]
        ids = present([settings.id_field, *IDS])[:1]
        titles = tuple(name for name in present([settings.title_field, *TITLES]) if name not in texts)[:1]
        readers = tuple(name for name in names if plain_name(name) == "readers")
        # An id or a title under any other name stays in the metadata too, where a filter will look for it.
        taken = {*texts, *readers, *(name for name in ids + titles if plain_name(name) in ("id", "title"))}
        metadata = tuple(name for name in names if name not in taken)
        return Roles(next(iter(ids), None), next(iter(titles), None), texts, readers, metadata)


def no_text_field(names: Iterable[str]) -> str:
    shown = ", ".join([name[:30] for name in names if name][:_MAX_NAMES_SHOWN])
    return f"has no text field (it has: {shown or 'nothing'}); name one in read.text_fields"


def read_id(value: Any) -> str | None:
    if isinstance(value, dict) and value.keys() == {"$oid"}:  # as MongoDB exports it
        value = value["$oid"]
    if isinstance(value, list | dict | bool):
        raise UnreadableError("its id is neither text nor a number")
    name = storable(value.hex() if isinstance(value, bytes) else _words(value, "id")).strip()
    if len(name) > MAX_ID:
        raise UnreadableError(f"its id is longer than {MAX_ID} characters")
    return name or None


def read_readers(value: Any) -> list[str] | None:
    """A list of groups, or one text that is a JSON list or has `,`, `;` or `|` between its groups."""
    if value is None:
        return None
    groups = value if isinstance(value, list) else [value]
    if isinstance(value, str) and value.lstrip().startswith("["):
        try:
            groups = json.loads(value if '"' in value else value.replace("'", '"'))  # as pandas writes it
        except (ValueError, RecursionError):
            groups = [None]
    elif isinstance(value, str):
        groups = _GROUP_SEPARATOR.split(value)
    if any(type(plain(group)) not in (str, int) for group in groups):
        raise UnreadableError('its readers are not a list of groups, like ["hr", "legal"]')
    return sorted({str(plain(group)).strip() for group in groups} - {""})


def common_readers(lists: Iterable[Iterable[str] | None]) -> list[str] | None:
    """The groups that every list admits. None admits everyone."""
    sets = [set(groups) for groups in lists if groups is not None]
    return sorted(set.intersection(*sets)) if sets else None


def to_metadata(values: Mapping[str, Any]) -> str:
    if not values:
        return "{}"
    try:
        return orjson.dumps(plain(values), option=orjson.OPT_SORT_KEYS).decode()
    except (orjson.JSONEncodeError, RecursionError):
        raise UnreadableError("its fields are nested too deeply") from None


def plain(value: Any) -> Any:
    """The value as JSON holds it, the same whichever format it came from: 12.0 is 12, a date is ISO."""
    match value:
        case str():
            return storable(value)
        case None | bool():
            return value
        case int():
            return value if abs(value) < 1 << 63 else str(value)
        case float() | Decimal():
            if not math.isfinite(value):
                return None
            return plain(int(value)) if value == int(value) else float(value)
        case datetime() if value.time() == time() and value.tzinfo is None:
            return value.date().isoformat()
        case date() | time():
            return value.isoformat()
        case Mapping():
            items = ((storable(str(name)), plain(item)) for name, item in value.items())
            return {name: item for name, item in items if item is not None}
        case list() | tuple():
            return [plain(item) for item in value]
        case bytes():
            return None
    return str(value)


def _words(value: Any, field: str) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):  # older Parquet writers do not mark text as text
        return value.decode(errors="replace")
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "\n\n".join(value)
    if isinstance(value, list | dict):
        raise UnreadableError(f"its field {field!r} is not text")
    return "" if (scalar := plain(value)) is None else str(scalar)
