"""The Python interface to a published corpus."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from psirag_ops.search import search, search_many
from psirag_ops.search.filters import FilterCheck
from psirag_ops.search.hits import Hits
from psirag_ops.settings.base import override
from psirag_ops.settings.load import Settings, load_settings
from psirag_ops.store.connect import at_home, open_store
from psirag_ops.store.manifest import Status
from psirag_ops.store.protocol import Store, View
from psirag_ops.store.scope import Scope, Where

if TYPE_CHECKING:
    from psirag_ops.agent import Answer
    from psirag_ops.search.context import Context


class Index:
    """Thread-safe. Each call reads the version that is live when it starts.

    `groups` are the caller's: with none, only public documents are seen. `where` filters on metadata
    (see `Scope.of`). Other keyword arguments, such as `mode`, override the `[search]` settings.
    """

    def __init__(self, store: Store, settings: Settings) -> None:
        self.store = store
        self.settings = settings
        self._filters = FilterCheck(store)

    @classmethod
    def open(
        cls,
        path: str | os.PathLike[str] | None = None,
        *,
        postgres: str | None = None,
        opensearch: str | None = None,
        name: str | None = None,
        config: str | os.PathLike[str] | None = None,
        **sections: Any,
    ) -> Self:
        """A folder, or a corpus in Postgres and OpenSearch. Sections are dicts, as in `llm={"url": ...}`."""
        index = None if path is None else os.fspath(path)
        settings = load_settings(
            Path(config) if config else None,
            index=index,
            postgres=postgres,
            opensearch=opensearch,
            name=name,
            **sections,
        )
        return cls.from_settings(at_home(settings, folder_first=bool(index and not postgres)))

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        """Raises `PsiragError` if nothing is published there."""
        index = cls(open_store(settings), settings)
        try:
            index.status()
        except BaseException:
            index.close()
            raise
        return index

    def status(self) -> Status:
        return self.store.status()

    @contextmanager
    def view(self, groups: Iterable[str] = (), where: Where = None) -> Iterator[View]:
        """The live version as this caller sees it, pinned until the block ends.

        Raises `InputError` for a filter on a field that none of the caller's documents has.
        """
        scope = Scope.of(groups, where)
        with self.store.view(scope) as view:
            self._filters.check(view.manifest, scope.groups, where)
            yield view

    def search(
        self, query: str, k: int = 5, *, where: Where = None, groups: Iterable[str] = (), **options: Any
    ) -> Hits:
        with self.view(groups, where) as view:
            return search(view, query, k, self.settings.search.changed(**options))

    def search_many(
        self,
        queries: Sequence[str],
        k: int = 5,
        *,
        where: Where = None,
        groups: Iterable[str] = (),
        **options: Any,
    ) -> list[Hits]:
        """Faster than one `search` after another, and all on one version."""
        with self.view(groups, where) as view:
            return search_many(view, queries, k, self.settings.search.changed(**options))

    def context(
        self,
        question: str,
        max_tokens: int = 2000,
        *,
        widen: Any = None,
        where: Where = None,
        groups: Iterable[str] = (),
        **options: Any,
    ) -> "Context":
        """The best chunks and abstracts that fit `max_tokens`, ready for a prompt."""
        from psirag_ops.search.context import context

        with self.view(groups, where) as view:
            return context(view, question, max_tokens, self.settings.search.changed(**options), widen=widen)

    def ask(
        self,
        question: str,
        *,
        llm_url: str | None = None,
        llm_model: str | None = None,
        mode: str | None = None,
        where: Where = None,
        groups: Iterable[str] = (),
        **options: Any,
    ) -> "Answer":
        """Let a language model retrieve and answer. `options` are those of `psirag_ops.agent.ask`."""
        from psirag_ops.agent import ask

        llm = override(self.settings.llm, {"url": llm_url, "model": llm_model})
        with self.view(groups, where) as view:
            return ask(view, question, llm, self.settings.search.changed(mode=mode), **options)

    def close(self) -> None:
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
