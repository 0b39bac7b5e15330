"""Which chunks hold some names: the keys to ask the store for, and its answer by name."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from psirag_ops.arrays import Ints
from psirag_ops.text.links import beginning_key, definition_key, mention_key, subject_key
from psirag_ops.text.names import Name

MAX_MENTIONS = 100
"""A name that more chunks mention tells nothing about any of them."""
MAX_SUBJECTS = 2000
"""Every chunk of a long document has its title."""


class Postings(NamedTuple):
    """Chunks by the plain form of a name."""

    subjects: dict[str, Ints]
    beginnings: dict[str, Ints]
    """First chunks of documents, where they are fewer than the subjects."""
    mentions: dict[str, Ints]
    definitions: dict[str, Ints]


class Lookup:
    def __init__(
        self,
        *,
        subjects: Iterable[str],
        beginnings: Iterable[str],
        mentions: Iterable[str],
        definitions: Iterable[str] = (),
    ) -> None:
        self._names = [
            {subject_key(name): name for name in subjects},
            {beginning_key(name): name for name in beginnings},
            {mention_key(name): name for name in mentions},
            {definition_key(name): name for name in definitions},
        ]
        self.limits: dict[int, int] = {}
        for keys, limit in zip(
            self._names, (MAX_SUBJECTS, MAX_MENTIONS, MAX_MENTIONS, MAX_SUBJECTS), strict=True
        ):
            self.limits |= dict.fromkeys(keys, limit)

    def postings(self, linked: Mapping[int, Ints]) -> Postings:
        """`linked` is the store's answer to `limits`, perhaps with that to others."""
        subjects, beginnings, *rest = (
            {names[key]: linked[key] for key in sorted(linked.keys() & names.keys())} for names in self._names
        )
        fewer = {name: refs for name, refs in beginnings.items() if len(refs) < len(subjects.get(name, ()))}
        return Postings(subjects, fewer, *rest)


def outermost(names: Iterable[Name]) -> set[str]:
    """Those that do not stand inside a longer one."""
    kept, reach = set(), (0, 0)
    for name in sorted(names, key=lambda name: (name.start, -name.end)):
        if name.end > reach[1] or (name.start, name.end) == reach:
            kept.add(name.plain)
            reach = name.start, name.end
    return kept
