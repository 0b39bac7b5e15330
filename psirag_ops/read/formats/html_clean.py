"""Takes out of an HTML page what its reader does not see, and the boilerplate around its content."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

_NEVER_TEXT = """script, style, template, noscript, svg, iframe, datalist, rt, rp, annotation, annotation-xml,
    option:not([selected]), a.headerlink, .katex-html, .mw-editsection, .sr-only, .visually-hidden"""
_HIDING = re.compile(
    r"(?<![\w-])(?:display\s*:\s*none|visibility\s*:\s*hidden|mso-hide\s*:\s*all)", re.IGNORECASE
)
_SHOWING = re.compile(r"(?<![\w-])(?:display\s*:\s*+(?!none)|visibility\s*:\s*visible)", re.IGNORECASE)
_NO_SIZE = re.compile(r"(?<![\w-])(?:font-size|opacity)\s*:\s*0[a-z%]*\s*(?:[;!]|$)", re.IGNORECASE)
_CSS_TOKEN = re.compile(r"/\*.*?(?:\*/|\Z)|([^{}/]++|/)|([{}])", re.DOTALL)
_NAME = re.compile(r"[.#][\w-]+")
_MAX_RULES = 200
_MAIN = "main, [role=main]"
_AROUND = """nav, dialog, [role=navigation], [role=dialog], [role=alertdialog], [role=search], [role=menu],
    [role=menubar], [role=contentinfo], .skip-link, .navheader, .navfooter, .printfooter"""
_BANNERS = "header, [role=banner], div#header, div.site-header"
_FOOTERS = "footer, div#footer, div.footer, div.site-footer"
_COOKIES = "[id*=cookie i], [class*=cookie i], [id*=consent i], [class*=consent i]"
_MENUS = "aside, " + ", ".join(
    f":is(div, ul, ol, table)[{attribute}*={name} i]"
    for attribute in ("id", "class")
    for name in ("nav", "menu", "sidebar", "related")
)
_WIDGETS = "header, #catlinks, " + ", ".join(
    f":is(div, ul, ol)[class*={name} i]"
    for name in ("breadcrumb", "share", "social", "pagination", "dropdown")
)
_CONTENT = frozenset(["main", "article", "section", "blockquote", "figure", "table", "li"])
_MAX_NOTICE = 1500  # characters
_LEAST_MAIN_SHARE = 0.25


def remove_hidden(page: LexborHTMLParser) -> None:
    """A tab or a folded section is kept, since the reader can open it."""
    hidden = page.css("[hidden]:not([hidden=until-found])")
    for node in page.css("[style]"):
        style = node.attrs.get("style") or ""
        if _HIDING.search(style) or (
            _NO_SIZE.search(style) and not any(n.is_element_node for n in node.iter())
        ):
            hidden.append(node)
    for selector in _hiding_selectors(
        "\n".join(sheet.text() for sheet in page.css("style:not([media=print])"))
    ):
        with suppress(SelectolaxError):
            hidden += page.css(selector)
    opened = {
        name.removeprefix("#")
        for attribute in (("aria-controls", "data-target", "data-bs-target") if hidden else ())
        for node in page.css(f"[{attribute}]")
        for name in (node.attrs.get(attribute) or "").split()
    }
    _remove(
        node
        for node in hidden
        if node.id not in opened and node.attrs.get("role") != "tabpanel" and not _holds_page(node)
    )
    _remove(page.css(_NEVER_TEXT))


def _hiding_selectors(css: str) -> list[str]:
    """Of the rules that always hide. Not those inside @media, or whose elements another rule may show."""
    hiding, showing, preludes, written = list[str](), set[str](), list[str](), ""
    for text, brace in _CSS_TOKEN.findall(css) if _HIDING.search(css) else ():
        written += text
        if brace == "{":
            preludes.append(written.rpartition(";")[2].strip())
        elif brace and preludes:
            selectors = preludes.pop().split(",")
            if _SHOWING.search(written):
                showing.update(name for each in selectors for name in _subject(each))
            elif not preludes and _HIDING.search(written):
                hiding += selectors
        written = "" if brace else written
    return [each for each in hiding if ":" not in each and showing.isdisjoint(_subject(each))][:_MAX_RULES]


def _subject(selector: str) -> list[str]:
    """The classes and ids, or else the tag, of the elements that a selector matches."""
    last = (selector.replace(">", " ").split() or [""])[-1]
    return _NAME.findall(last) or [last]


def remove_boilerplate(page: LexborHTMLParser, body: LexborNode) -> list[LexborNode]:
    """Returns the elements that hold the page's own content."""
    _remove(node for node in page.css(_AROUND) if not _holds_page(node))
    _remove(node for node in page.css(_COOKIES) if _is_notice(node) and node.css_first("button"))
    _remove(node for node in page.css(_FOOTERS) if _is_outside_content(node) and not _holds_page(node))
    for banner in page.css(_BANNERS):
        if _is_outside_content(banner) and not _holds_page(banner):
            if (heading := banner.css_first("h1")) is None:
                _remove([banner] if banner.css_first("a[href]") or page.css_first(_MAIN) else [])
            elif _link_share(banner) > 0.5 and heading.parent:
                _remove(link for link in banner.css("a") if link.parent != heading)
    _remove(node for node in page.css(_MENUS) if _link_share(node) > 0.7 and _is_outside_content(node))
    for widget in page.css(_WIDGETS):
        if _link_share(widget) > 0.7 and not widget.css_first("h1, h2, h3, p"):
            _remove([widget])
    mains = page.css(_MAIN)
    mains = [node for node in dict.fromkeys(mains) if not any(above in mains for above in _ancestors(node))]
    if not mains or sum(map(_length, mains)) < _LEAST_MAIN_SHARE * _length(body):
        return [body]
    heading = None if any(node.css_first("h1") for node in mains) else body.css_first("h1")
    return [heading, *mains] if heading else mains


def _is_notice(node: LexborNode) -> bool:
    return _length(node) < _MAX_NOTICE and not node.css_first("h1, pre, table") and not _holds_page(node)


def _holds_page(node: LexborNode) -> bool:
    """Scripts hide a whole page until it has loaded, and an unclosed tag may swallow it."""
    return node.tag in ("html", "body") or node.css_first(_MAIN) is not None


def _is_outside_content(node: LexborNode) -> bool:
    return not any(above.tag in _CONTENT or above.attrs.get("role") == "main" for above in _ancestors(node))


def _ancestors(node: LexborNode) -> Iterator[LexborNode]:
    while (above := node.parent) is not None and above.is_element_node:
        yield (node := above)


def _length(node: LexborNode) -> int:
    return len(node.text(strip=True))


def _link_share(node: LexborNode) -> float:
    return sum(map(_length, node.css("a[href]"))) / max(_length(node), 1)


def _remove(nodes: Iterable[LexborNode]) -> None:
    for node in list(nodes):
        node.decompose(recursive=False)  # only detached, so that a listed descendant stays valid
