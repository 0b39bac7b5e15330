"""Build, refresh and query a Ψ-RAG hierarchical abstract tree."""

from psirag_ops.errors import PsiragError

__all__ = ["PsiragError"]
