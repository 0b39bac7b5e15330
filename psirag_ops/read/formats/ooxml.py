"""What Word and PowerPoint files share: the package, formulas, charts and SmartArt."""

import posixpath
import re
from collections.abc import Iterator
from datetime import date, timedelta
from typing import Any, NamedTuple
from urllib.parse import unquote
from zipfile import ZipFile

from lxml import etree

from psirag_ops.read.formats import inline
from psirag_ops.text import markdown

_SCHEMAS = "http://schemas.openxmlformats.org"
W = f"{{{_SCHEMAS}/wordprocessingml/2006/main}}"
A = f"{{{_SCHEMAS}/drawingml/2006/main}}"
P = f"{{{_SCHEMAS}/presentationml/2006/main}}"
R = f"{{{_SCHEMAS}/officeDocument/2006/relationships}}"
M = f"{{{_SCHEMAS}/officeDocument/2006/math}}"
MC = f"{{{_SCHEMAS}/markup-compatibility/2006}}"
_C = f"{{{_SCHEMAS}/drawingml/2006/chart}}"
_STRICT = re.compile(rb'(?<==")http://purl\.oclc\.org/ooxml/(\w+)/(\w+)(?=")')
_MAX_POINTS = 2000  # of a chart's series; more are a curve, whose values no reader sees


class Link(NamedTuple):
    kind: str
    target: str
    """A part's name, or the address of something outside the package."""


def parse_xml(xml: bytes) -> Any:
    return etree.fromstring(
        xml, etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
    )


def parse_part(xml: bytes) -> Any:
    """Strict Open XML differs from the usual kind in its namespaces."""
    if b"purl.oclc.org/ooxml" in xml[:4096]:
        xml = _STRICT.sub(_SCHEMAS.encode() + rb"/\1/2006/\2", xml)
    return parse_xml(xml)


class Part:
    """One XML file of a package. The package itself is the part named ""."""

    def __init__(self, package: ZipFile, name: str = "") -> None:
        self.package, self.name = package, name
        folder, file = posixpath.split(name)
        self.links: dict[str, Link] = {}
        if (listing := posixpath.join(folder, "_rels", f"{file}.rels")) in package.NameToInfo:
            for link in parse_xml(package.read(listing)).iterchildren("{*}Relationship"):
                target = link.get("Target", "")
                if link.get("TargetMode") != "External":
                    target = posixpath.normpath(posixpath.join(folder, target)).lstrip("/")
                    target = target if target in package.NameToInfo else unquote(target)
                    if target not in package.NameToInfo:
                        continue
                self.links[link.get("Id")] = Link(posixpath.basename(link.get("Type", "")), target)

    def xml(self) -> Any:
        return parse_part(self.package.read(self.name))

    def target(self, kind: str) -> str | None:
        return next((link.target for link in self.links.values() if link.kind == kind), None)

    def related(self, kind: str) -> "Part | None":
        return Part(self.package, name) if (name := self.target(kind)) else None

    def address(self, element: Any) -> str:
        """Where a hyperlink element leads, if that is outside the package."""
        link = self.links.get(element.get(f"{R}id"))
        return link.target if link and link.kind == "hyperlink" else ""

    def graphic(self, element: Any) -> list[str]:
        """The blocks of the chart or SmartArt that a `graphicData` element points to."""
        for child in element:
            link = self.links.get(child.get(f"{R}id") or child.get(f"{R}dm"))
            if link and link.target in self.package.NameToInfo:
                if link.kind in ("chart", "chartEx"):
                    return list(_chart(parse_part(self.package.read(link.target))))
                if link.kind == "diagramData":
                    lines = map(_drawn_text, parse_part(self.package.read(link.target)).iter("{*}pt"))
                    return ["\n".join(f"- {line}" for line in lines if line)]
        return []


def chosen(alternatives: Any) -> Any:
    """Of an AlternateContent element: the version that current programs show."""
    return alternatives[0] if len(alternatives) else ()


def drawn_run(run: Any) -> inline.Run:
    """A run of DrawingML text."""
    text, properties = run.findtext(f"{A}t") or "", run.find(f"{A}rPr")
    if properties is None:
        return inline.in_font(text), None
    font, symbol = properties.find(f"{A}latin"), properties.find(f"{A}sym")
    if symbol is not None:  # it applies only to the private characters
        text = re.sub(
            "[\uf020-\uf0ff]+", lambda found: inline.in_font(found[0], symbol.get("typeface")), text
        )
    text = inline.in_font(text, "" if font is None or symbol is not None else font.get("typeface", ""))
    if baseline := properties.get("baseline", "").rstrip("%").strip("0."):
        return text, inline.lowered if baseline.startswith("-") else inline.raised
    return text, inline.struck if properties.get("strike", "noStrike") != "noStrike" else None


def _drawn_text(element: Any) -> str:
    lines = (inline.join_runs(map(drawn_run, line.iter(f"{A}r"))) for line in element.iter(f"{A}p"))
    return markdown.one_line(" ".join(lines))


def _chart(chart: Any) -> Iterator[str]:
    """Its titles, and its saved values as tables with a column for each series."""
    for title in chart.iter("{*}title"):
        yield markdown.literal(_drawn_text(title) or title.findtext(".//{*}v") or "")
    tables: dict[tuple[tuple[int, str], ...], list[tuple[str, dict[int, str]]]] = {}
    for series in chart.iter(f"{_C}ser"):
        labels, values = _points(series, "cat", "xVal"), _points(series, "val", "yVal")
        name = " ".join(value.text or "" for value in series.iterfind(f"{_C}tx//{_C}v"))
        if len(values) <= _MAX_POINTS:
            tables.setdefault(tuple(labels.items()), []).append((name, values))
    for shared, columns in tables.items():
        labels, numbers = dict(shared), sorted({number for _, values in columns for number in values})
        rows = ([labels.get(n, ""), *(values.get(n, "") for _, values in columns)] for n in numbers)
        yield markdown.table([["", *(name or "Value" for name, _ in columns)], *rows])
    for data in chart.iterfind("{*}chartData/{*}data"):  # newer kinds, such as a waterfall
        levels = [[point.text or "" for point in level] for level in data.iter("{*}lvl")]
        yield markdown.table([[*[""] * (len(levels) - 1), "Value"], *zip(*levels, strict=False)])


def _points(series: Any, *tags: str) -> dict[int, str]:
    points: dict[int, str] = {}
    for holder in series.iterchildren(*(_C + tag for tag in tags)):
        code = holder.findtext(f".//{_C}formatCode")
        for point in holder.iter(f"{_C}pt"):  # of categories in levels, the innermost comes first
            value, number = point.findtext(f"{_C}v") or "", inline.integer(point.get("idx"))
            points[number] = f"{_shown(value, code) if code else value} {points.get(number, '')}".strip()
    return points


def _shown(value: str, code: str) -> str:
    code = re.sub(r'"[^"]*"|\[[^\]]*\]|\\.', "", code).lower()
    try:
        if "%" in code:
            return f"{float(value) * 100:.10g}%"
        if re.search("yy|mmm|d", code):
            return str(date(1899, 12, 30) + timedelta(float(value)))
        return f"{float(value):.15g}"
    except (ValueError, OverflowError):
        return value


def formula(element: Any) -> str:
    """Office Math on one line."""

    def part(name: str) -> str:
        return "".join(map(formula, element.iterchildren(M + name)))

    def setting(name: str, default: str) -> str:
        found = element.find(f"{element.tag}Pr/{M}{name}")
        return default if found is None else str(found.get(f"{M}val", ""))

    def each(name: str, between: str) -> str:
        return between.join(map(formula, element.iterchildren(M + name)))

    match element.tag.removeprefix(M):
        case "t":
            return str(element.text or "")
        case "f":
            return f" {inline.operand(part('num'))}/{inline.operand(part('den'))} "
        case "sSup" | "sSub" | "sSubSup":
            base = inline.operand(part("e")) if "/" in part("e") else part("e")
            return base + inline.lowered(part("sub")) + inline.raised(part("sup"))
        case "sPre":
            return inline.lowered(part("sub")) + inline.raised(part("sup")) + part("e")
        case "rad":
            return f"{inline.raised(part('deg'))}√{inline.operand(part('e'))}"
        case "d":
            return setting("begChr", "(") + each("e", setting("sepChr", "|")) + setting("endChr", ")")
        case "nary":
            limits = "".join(f"{sign}({part(n)})" for sign, n in (("_", "sub"), ("^", "sup")) if part(n))
            return f"{setting('chr', '∫')}{limits} {part('e')}"
        case "func":
            return f"{part('fName')} {part('e')}"
        case "limLow" | "limUpp":
            return f"{part('e')}({part('lim')})"
        case "m":
            return f"[{each('mr', '; ')}]"
        case "mr" | "eqArr":
            return each("e", ", ")
        case "oMathPara":
            return each("oMath", "\n")
    return "" if element.tag in (f"{W}del", f"{W}moveFrom") else "".join(map(formula, element))
