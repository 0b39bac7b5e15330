"""WebVTT and SubRip: a transcript with a paragraph for each turn, under the time at which it begins."""

import re
from collections.abc import Iterator
from html import unescape

from psirag_ops.read.content import Content
from psirag_ops.read.records import Found, Record, UnreadableError, require_text
from psirag_ops.text import markdown

_TIMING = re.compile(
    r"^[ \t]*(?:(\d{1,4}):)?(\d\d?):(\d\d?)(?:[.,:]\d+)?[ \t]*-->[ \t]*(?:(\d{1,4}):)?(\d\d?):(\d\d?).*\n?",
    re.MULTILINE,
)
_VOICE = re.compile(r"<v(?:\.[^\s>]*)?[ \t]+([^>]*)>")
_TAG = re.compile(r"<rt>[^<]*|</?[a-zA-Z\d][^<>]*>|\{\\[^{}]*\}")
_SPEAKER = re.compile(r"((?:[^\W\d][\w.'’-]*,? ?){1,4}): +(.*)")
_PARAGRAPH = 600  # characters after which a long turn is broken at the next sentence's end


def read(content: Content) -> Iterator[Found]:
    require_text(text := content.text())
    turns: list[tuple[str, list[str]]] = []
    speaker, length, previous, ended = "", 0, "", 0
    for start, end, cue in _cues(text):
        for number, line in enumerate(filter(str.strip, cue.split("\n"))):
            voice, said = _VOICE.search(line), markdown.one_line(unescape(_TAG.sub("", line)))
            # Rolling captions show each line again, above the next one.
            if not said or (not number and not voice and said == previous and start <= ended):
                continue
            name, previous_said, previous = unescape(voice[1]).strip() if voice else speaker, previous, said
            if not voice and (named := _SPEAKER.fullmatch(said)) and named[1].istitle():
                name, said = named[1], named[2]
            full = length > _PARAGRAPH * (1 if previous_said.endswith(tuple(".?!。")) else 2)
            if not turns or name != speaker or full:
                time = f"[{start // 3600}:{start // 60 % 60:02}:{start % 60:02}]"
                turns.append((f"{time} {name}:" if name else time, []))
                speaker, length = name, 0
            turns[-1][1].append(said)
            length += len(said)
        ended = end
    if not turns and text.strip() and not text.startswith("WEBVTT") and not _TIMING.search(text):
        raise UnreadableError("has no timed cues, so it is not WebVTT or SubRip; rename it to .txt")
    yield Record(markdown.document(" ".join([opening, *lines]) for opening, lines in turns))


def _cues(text: str) -> Iterator[tuple[int, int, str]]:
    """Each one's start and end in seconds, and its text."""
    parts = _TIMING.split(text)
    for at in range(1, len(parts), 7):
        hours, minutes, seconds, *end = (int(part or 0) for part in parts[at : at + 6])
        cue = parts[at + 6] + "\n" * (at + 7 == len(parts)) * 2
        # A cue ends at a blank line. Some programs write none, and go on with the next cue's number.
        cue = cue.partition("\n\n")[0] if "\n\n" in cue else re.sub(r"(?m)^\d+[ \t]*\n\Z", "", cue)
        said = "" if parts[at + 6].startswith("\n") else cue
        yield 3600 * hours + 60 * minutes + seconds, 3600 * end[0] + 60 * end[1] + end[2], said
