"""The keys that link chunks: one for each name that a chunk mentions, and each that it is the subject of.

A chunk stores only its own keys. They are matched at query time, so an edit changes no other chunk's row.
"""

import re

from psirag_ops.keys import hash63
from psirag_ops.text.names import mentions, openings, plain

VERSION = 5  # raise it when the same text would give other keys, here or through `names`

_QUALIFIER = re.compile(r"[(（][^()（）]*[)）]\s*$")


def mention_key(name: str) -> int:
    return hash63(f"m{name}")


def subject_key(name: str) -> int:
    return hash63(f"s{name}")


def beginning_key(name: str) -> int:
    """Held by the first chunk of the document of that name, which tends to say who and what it is."""
    return hash63(f"b{name}")


def text_keys(embedded_text: str) -> list[int]:
    return sorted({*map(mention_key, mentions(embedded_text)), *map(subject_key, openings(embedded_text))})


def document_keys(document_id: str, title: str, source: str, first: bool = True) -> list[int]:
    """For one chunk of the document; `first` says whether the document begins with it."""
    names = document_names(document_id, title, source)
    return sorted([*map(subject_key, names), *map(beginning_key, names if first else ())])


def document_names(document_id: str, title: str, source: str) -> dict[str, str]:
    """What other documents may call this one, by plain form, with the spelling."""
    names = [title, _QUALIFIER.sub("", title).strip()]
    if document_id == source:
        *folders, file = source.split("/")
        names += [file, file.rpartition(".")[0], *(f"{folder}/{file}" for folder in folders[-1:])]
    else:
        names.append(document_id)
    return {form: name for name in reversed(names) if len(form := plain(name)) > 1}
