"""Every search mode, written once over `store.protocol.View`."""

from psirag_ops.search.hits import Hit, Hits
from psirag_ops.search.run import search, search_many

__all__ = ["Hit", "Hits", "search", "search_many"]
