"""Failures that a user can act on. Each message names the cause and the next step."""

from collections.abc import Iterator
from contextlib import contextmanager


class PsiragError(Exception):
    """Base of every expected failure; the command line prints it without a traceback."""


class InputError(PsiragError, ValueError):
    """A query, a filter or a setting is not valid."""


class UnavailableError(PsiragError):
    """A store or a model server did not answer; the same call may work later."""


class ConflictError(PsiragError):
    """Another run holds the corpus, or has published since this one began."""


class RefusedError(PsiragError):
    """A gate or a check stopped the run. The live version is unchanged."""


class DamagedError(UnavailableError):
    """A stored file is missing, cut off, or not as it was written."""

    def __init__(self, path: str) -> None:
        super().__init__(f"{path} is damaged or missing; run `psirag index` to write it again")
        self.path = path

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return type(self), (self.path,)


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wraps an import that only an optional extra of the package satisfies."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise PsiragError(
            f"{error.name} is not installed; install psirag-ops with its `{extra}` extra: "
            f'pip install ".[{extra}]" in a checkout'
        ) from error
