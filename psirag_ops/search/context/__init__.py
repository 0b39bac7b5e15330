"""The best context for a question under a token budget: chunks for a fact, abstracts for an overview."""

from psirag_ops.search.context.build import MAX_TOKENS, Context, context
from psirag_ops.search.context.candidates import Widen
from psirag_ops.search.context.pieces import Piece

__all__ = ["MAX_TOKENS", "Context", "Piece", "Widen", "context"]
