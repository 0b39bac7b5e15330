"""Path patterns, as in .gitignore, and the readers that they give."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from wcmatch import glob

from psirag_ops.settings.load import Settings

# Case is ignored, since `hr/` failing to match `HR/` would make its files public.
_FLAGS = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE | glob.IGNORECASE | glob.FORCEUNIX


class Patterns:
    """Matches a path if one pattern matches it or a folder above it."""

    def __init__(self, patterns: Iterable[str]) -> None:
        globs = [form for pattern in patterns for form in _globs(pattern)]
        self._matcher = glob.compile(globs, flags=_FLAGS, limit=0) if globs else None

    def match(self, path: str) -> bool:
        return self._matcher is not None and self._matcher.match(unicodedata.normalize("NFC", path))


class ReaderRules:
    def __init__(self, rules: Mapping[str, Sequence[str]]) -> None:
        self._rules = [(name, Patterns([name]), sorted(set(groups))) for name, groups in rules.items()]

    def readers(self, path: str) -> list[str] | None:
        return next((groups for _, pattern, groups in reversed(self._rules) if pattern.match(path)), None)

    def unused(self, paths: Sequence[str]) -> list[str]:
        return [name for name, pattern, _ in self._rules if not any(map(pattern.match, paths))]


def is_excluded(path: str, settings: Settings) -> bool:
    """Whether a run would pass over a file at this path of the corpus without a report."""
    name, _, below = path.partition("/")
    source = settings.sources.get(name)
    read, path = (source.reading(settings.read), below) if source else (settings.read, path)
    if not read.hidden and any(part.startswith(".") for part in path.split("/")):
        return True
    return _compiled(read.exclude).match(path) or bool(
        read.include and not _compiled(read.include).match(path)
    )


_compiled = lru_cache(8)(Patterns)


def _globs(pattern: str) -> list[str]:
    pattern = unicodedata.normalize("NFC", pattern).rstrip("/")
    anchored = pattern.removeprefix("./").lstrip("/") if "/" in pattern else f"**/{pattern or '*'}"
    # Folders are often named like "HR [private]", so brackets also stand for themselves.
    forms = {anchored, anchored.replace("[", r"\[").replace("{", r"\{")}
    return [form + below for form in sorted(forms) for below in ("", "/**")]
