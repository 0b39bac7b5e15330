"""The retrieval agent: a language model that reads, searches again if it must, and answers with citations."""

from psirag_ops.agent.answer import Answer, Citation, Found, Step, Turn
from psirag_ops.agent.loop import MAX_ROUNDS, MAX_TOKENS, ROUNDS, ask

__all__ = ["MAX_ROUNDS", "MAX_TOKENS", "ROUNDS", "Answer", "Citation", "Found", "Step", "Turn", "ask"]
