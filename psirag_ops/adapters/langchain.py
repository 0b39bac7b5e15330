"""A LangChain retriever."""

from typing import Any

from psirag_ops.errors import needs_extra
from psirag_ops.index import Index
from psirag_ops.search.hits import Hit
from psirag_ops.settings.search import Mode

with needs_extra("langchain"):
    from langchain_core.callbacks import AsyncCallbackManagerForRetrieverRun, CallbackManagerForRetrieverRun
    from langchain_core.documents import Document
    from langchain_core.retrievers import BaseRetriever
    from langchain_core.runnables import run_in_executor


class PsiragRetriever(BaseRetriever):
    """`PsiragRetriever(index=Index.open("my-index")).invoke(query)`. `invoke` also takes any field below."""

    # A misspelt `where` must not widen a search.
    model_config = BaseRetriever.model_config | {"extra": "forbid"}

    index: Index
    k: int = 5
    mode: Mode | None = None
    where: str | list[str] | dict[str, Any] | None = None
    groups: frozenset[str] = frozenset()

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun, **changes: Any
    ) -> list[Document]:
        changes.pop("verbose", None)  # LangChain's own
        own: dict[str, Any] = {"k": self.k, "mode": self.mode, "where": self.where, "groups": self.groups}
        hits = self.index.search(query, **(own | changes))
        return [_document(hit, hits.version) for hit in hits]

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: AsyncCallbackManagerForRetrieverRun, **changes: Any
    ) -> list[Document]:
        """The inherited one takes no `changes`."""
        return await run_in_executor(
            None, self._get_relevant_documents, query, run_manager=run_manager.get_sync(), **changes
        )


def _document(hit: Hit, version: int) -> Document:
    """The hit's fields join the document's own metadata, and win where names clash."""
    fields = hit.to_json()
    return Document(
        fields.pop("text"),
        id=fields.pop("id"),
        metadata=fields.pop("metadata") | fields | {"version": version},
    )
