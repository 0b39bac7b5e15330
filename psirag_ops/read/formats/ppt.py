"""PowerPoint 97-2003 decks."""

from collections.abc import Iterator

from psirag_ops.read.content import Content
from psirag_ops.read.formats import old_office, pptx
from psirag_ops.read.formats.slides import Slide, deck
from psirag_ops.read.records import Found


def read(content: Content) -> Iterator[Found]:
    if (data := content.read()).startswith(b"PK"):
        yield from pptx.read(content)
        return
    writer, slides = old_office.Writer({}), []
    for section in old_office.sections(data, "ppt"):
        elements = section["elements"]
        title = [element for element in elements if element["type"] == "heading"][:1]
        body = [element for element in elements if element not in title] + section.get("speaker_notes", [])
        heading = "".join(writer.blocks(title, flat=True))
        slides.append(Slide(heading, list(writer.blocks(body)), section.get("hidden", False)))
    yield from deck(slides)
