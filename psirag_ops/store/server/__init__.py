"""The production store: nodes, vectors and the live pointer in Postgres, keywords in OpenSearch."""

from psirag_ops.store.server.publisher import ServerPublisher
from psirag_ops.store.server.store import ServerStore

__all__ = ["ServerPublisher", "ServerStore"]
