"""The keys that link chunks: one for each name that a chunk mentions, and each that it is the subject of.

A chunk stores only its own keys. They are matched at query time, so an edit changes no other chunk's row.
"""

import re

from psirag_ops.keys import hash63
from psirag_ops.text.acronyms import definitions
from psirag_ops.text.clauses import own_numbers
from psirag_ops.text.names import FOLDER_PAGES, mentions, openings, plain
from psirag_ops.text.terms import terms

VERSION = 7  # raise it when the same text would give other keys, here or in the modules that find names

_QUALIFIER = re.compile(r"[(（][^()（）]*[)）]\s*$")
_FILE = re.compile(r".*\w\.[a-z]{2,5}")
_WORD_BREAK = re.compile(r"[/_]|(?<=[a-z]{2})(?=[A-Z][a-z])")
_PADDING = re.compile(r"(?:(?<=[^\W\d])|(?<=[^\W\d][ _-]))0+(?=\d)")
_FOLDERS_READ = 3


def mention_key(name: str) -> int:
    return hash63(f"m{name}")


def subject_key(name: str) -> int:
    return hash63(f"s{name}")


def beginning_key(name: str) -> int:
    """Held by the first chunk of the document of that name, which tends to say who and what it is."""
    return hash63(f"b{name}")


def definition_key(name: str) -> int:
    """Held by a chunk that defines an acronym, for the acronym and for what it stands for."""
    return hash63(f"d{name}")


def text_keys(embedded_text: str) -> list[int]:
    subjects = openings(embedded_text) | own_numbers(embedded_text)
    defined = [plain(form) for forms in definitions(embedded_text).items() for form in forms]
    return sorted(
        {
            *map(mention_key, mentions(embedded_text)),
            *map(subject_key, subjects),
            *map(definition_key, defined),
        }
    )


def document_keys(document_id: str, title: str, source: str, first: bool = True) -> list[int]:
    """For one chunk of the document; `first` says whether the document begins with it."""
    names = document_names(document_id, title, source)
    return sorted([*map(subject_key, names), *map(beginning_key, names if first else ())])


def document_terms(document_id: str, source: str) -> list[str]:
    """The words of a file's name and nearest folders, which its chunks are also found by."""
    if not _is_path(document_id, source):
        return []
    *folders, file = document_id.split("/")
    path = " ".join([*folders[-_FOLDERS_READ:], _stem(file)])
    return list(dict.fromkeys(terms(f"{path} {_WORD_BREAK.sub(' ', path)}")))


def document_names(document_id: str, title: str, source: str) -> dict[str, str]:
    """What other documents may call this one, by plain form, with the spelling."""
    names = [title, _QUALIFIER.sub("", title).strip(), document_id]
    names.append(document_id.removeprefix(source.partition("/")[0] + "/"))  # without its source's name
    if _is_path(document_id, source):
        *folders, file = document_id.split("/")
        names += [file, _stem(file), *(f"{folder}/{file}" for folder in folders[-1:])]
        if _stem(file).lower() in FOLDER_PAGES:
            names += folders[-1:]
    names += [_PADDING.sub("", name) for name in names if "0" in name]  # pep-0632 is PEP 632
    return {form: name for name in reversed(names) if len(form := plain(name)) > 1}


def _is_path(document_id: str, source: str) -> bool:
    """A record's id counts too if it looks like a file's, as in an export of a site."""
    return document_id == source or bool(_FILE.fullmatch(document_id[-200:]))


def _stem(file: str) -> str:
    return file.rpartition(".")[0] or file
