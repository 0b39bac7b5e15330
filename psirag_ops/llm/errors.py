"""How a call to the model fails, apart from the server being unavailable."""

from psirag_ops.errors import PsiragError, RefusedError


class ReplyError(PsiragError):
    """The model gave no usable reply to this prompt, however often it was asked. Other prompts may work."""


class TooLongError(ReplyError):
    """The prompt and the room for its reply do not fit the model's context."""


class RejectedError(PsiragError):
    """The server refuses the URL, the model's name or the key, so no prompt will work."""


class BudgetError(RefusedError):
    """The next call might spend more tokens than are left."""
