"""The `[embed]` section."""

from pydantic import Field

from psirag_ops.settings.llm import ServerSettings

ENGLISH_MODEL = "ibm-granite/granite-embedding-small-english-r2"
MULTILINGUAL_MODEL = "ibm-granite/granite-embedding-97m-multilingual-r2"


class EmbedSettings(ServerSettings):
    model: str | None = Field(None, min_length=1)
    """A sentence-transformers model, by name or folder; with `url`, the served model's name. By default a new
    index takes an English or a multilingual encoder, as its documents need, and keeps it."""
    concurrency: int = Field(8, ge=1, le=1024)
    """The most requests in flight to each URL, from one process."""
    tokenizer: str | None = None
    """With `url`: a hub model, folder or `tokenizer.json` to count tokens with, if `model` names none."""
    query_prompt: str | None = None
    """Put before each query. By default, the one that the model declares."""
    document_prompt: str | None = None
    """Put before each chunk and abstract. By default, the one that the model declares."""
