"""The `[llm]` section, and the part of it that `[embed]` has too."""

from typing import ClassVar, Self
from urllib.parse import urlsplit

from pydantic import Field, JsonValue, SecretStr, field_validator, model_validator

from psirag_ops.settings.base import Section


class ServerSettings(Section):
    """How to reach an OpenAI-compatible server."""

    section: ClassVar[str] = "embed"
    """Its name in the settings, in flags and in variables."""

    url: str | None = None
    """An OpenAI-style base URL, ending in `/v1`; or several, with commas, that serve the same model."""
    api_key: SecretStr | None = None
    """Sent as a bearer token. Give it as `PSIRAG_LLM_API_KEY`, or `PSIRAG_EMBED_API_KEY` for the encoder."""
    concurrency: int = Field(64, ge=1, le=1024)
    """The most calls in flight to each URL, from one process."""
    timeout: float = Field(120, gt=0, le=86_400)
    """Seconds that one call may take."""
    patience: float = Field(30, ge=0, le=86_400)
    """Seconds for which calls are retried while no server answers any."""

    @property
    def urls(self) -> list[str]:
        return list(dict.fromkeys(self.url.split(","))) if self.url else []

    @classmethod
    def key_variable(cls) -> str:
        return f"PSIRAG_{cls.section.upper()}_API_KEY"

    @field_validator("url")
    @classmethod
    def _base_urls(cls, value: str | None) -> str | None:
        urls = [url.strip().rstrip("/") for url in (value or "").split(",") if url.strip()]
        for parts in map(urlsplit, urls):
            if parts.username or parts.password or parts.query:
                raise ValueError(f"a URL holds no credentials or query; give the key as {cls.key_variable()}")
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError("expected a URL like http://localhost:8000/v1")
        return ",".join(urls) or None

    @field_validator("api_key")
    @classmethod
    def _fits_a_header(cls, value: SecretStr | None) -> SecretStr | None:
        key = value.get_secret_value().strip() if value else ""
        if not (key.isascii() and key.isprintable()):
            raise ValueError("a key is one line of ASCII")
        return SecretStr(key) if key else None


class LlmSettings(ServerSettings):
    section = "llm"

    model: str | None = Field(None, min_length=1)
    """The name under which the server offers the model. Without a model, abstracts are extractive."""
    context_length: int | None = Field(None, ge=256)
    """The model's context in tokens, for a server that does not report it."""
    instructions: str = ""
    """Added to the prompt for abstracts, as in "Keep part numbers and dates"."""
    request: dict[str, JsonValue] = Field(default_factory=dict)
    """Further fields for each request, such as `temperature` or `chat_template_kwargs`."""

    @model_validator(mode="after")
    def _url_needs_a_model(self) -> Self:
        if self.url and not self.model:
            raise ValueError("--llm-url needs --llm-model, the name under which the server offers the model")
        return self
