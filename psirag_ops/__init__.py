"""Build, refresh and query a Ψ-RAG hierarchical abstract tree."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from psirag_ops.errors import ConflictError, InputError, PsiragError, RefusedError, UnavailableError

if TYPE_CHECKING:
    from psirag_ops.index import Index
    from psirag_ops.pipeline.api import refresh
    from psirag_ops.search.hits import Hit, Hits

__all__ = [
    "ConflictError",
    "Hit",
    "Hits",
    "Index",
    "InputError",
    "PsiragError",
    "RefusedError",
    "UnavailableError",
    "refresh",
]

# Imported at first use, so that `psirag --help` and Airflow's DAG parser load no NumPy or Arrow.
_LAZY = {
    "refresh": "psirag_ops.pipeline.api",
    "Index": "psirag_ops.index",
    "Hit": "psirag_ops.search.hits",
    "Hits": "psirag_ops.search.hits",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
