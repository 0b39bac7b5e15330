"""The `[embed]` section."""

from pydantic import Field

from psirag_ops.settings.base import Section


class EmbedSettings(Section):
    model: str = Field("ibm-granite/granite-embedding-small-english-r2", min_length=1)
    """A sentence-transformers model, by name or folder. The default reads English only."""
    query_prompt: str | None = None
    """Put before each query. By default, the one that the model declares."""
    document_prompt: str | None = None
    """Put before each chunk and abstract. By default, the one that the model declares."""
