"""EPUB books: the chapters in reading order."""

import posixpath
import re
from collections.abc import Iterator
from urllib.parse import unquote
from zipfile import ZipFile

from psirag_ops.read.content import Content
from psirag_ops.read.formats import html
from psirag_ops.read.formats.ooxml import parse_xml
from psirag_ops.read.isolation import report_progress
from psirag_ops.read.records import Found, Record, UnreadableError
from psirag_ops.text import markdown

# XHTML may close any element in its opening tag. Read as HTML, <title/> would swallow the chapter.
_SELF_CLOSED = re.compile(r"<(?!br\b)([a-z]\w*+)([^<>]*)/>")
_ENCRYPTION = "META-INF/encryption.xml"


def read(content: Content) -> Iterator[Found]:
    with ZipFile(content.package()) as package:
        path = parse_xml(package.read("META-INF/container.xml")).find(".//{*}rootfile").get("full-path")
        book = parse_xml(package.read(path))
        items = {item.get("id"): item for item in book.iterfind("{*}manifest/{*}item")}
        locked = (
            package.read(_ENCRYPTION).decode(errors="replace") if _ENCRYPTION in package.NameToInfo else ""
        )
        chapters = []
        for name in dict.fromkeys(each.get("idref") for each in book.iterfind("{*}spine/{*}itemref")):
            item = items[name]
            if "html" not in item.get("media-type", "html") or "nav" in item.get("properties", "").split():
                continue
            if item.get("href") in locked:
                raise UnreadableError("is encrypted (DRM); use a copy that is not")
            member = posixpath.normpath(posixpath.join(posixpath.dirname(path), unquote(item.get("href"))))
            source = _SELF_CLOSED.sub(r"<\1\2></\1>", html.decode(content, package.read(member)))
            chapters.append(html.to_markdown(source, quotes=False, links=False))
            report_progress()
    text = markdown.document(chapters)
    yield Record(text, book.findtext("{*}metadata//{*}title") or markdown.leading_title(text))
