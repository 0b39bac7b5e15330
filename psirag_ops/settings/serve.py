"""The `[serve]` section."""

import re
from collections.abc import Mapping
from typing import Any

from pydantic import Field, SecretStr, field_validator

from psirag_ops.settings.base import Section

_KEY = re.compile(r"[!-~]{16,}")


class ApiKey(Section):
    key: SecretStr
    groups: frozenset[str] = frozenset()

    @field_validator("key")
    @classmethod
    def _hard_to_guess(cls, key: SecretStr) -> SecretStr:
        if not _KEY.fullmatch(key.get_secret_value()):
            raise ValueError(
                "a key is 16 or more ASCII characters with no space; make one with `openssl rand -hex 24`"
            )
        return key


class ServeSettings(Section):
    host: str = "127.0.0.1"
    """The address to listen on. Any but loopback needs `keys`."""
    port: int = Field(8000, ge=0, le=65535)
    """The port to listen on; 0 takes a free one."""
    keys: tuple[ApiKey, ...] = ()
    """API keys with their groups, as `{"KEY": ["hr"], "KEY2": []}`, or one bare key for public documents."""
    max_pending: int = Field(256, ge=1)
    """Reads that may be running or waiting; any more get 503 at once."""
    timeout: float = Field(10, gt=0)
    """Seconds after which a read gets 503."""
    max_asks: int = Field(16, ge=1)
    """Questions that may be with the agent at once; any more get 503."""
    long_timeout: float = Field(120, gt=0)
    """Seconds after which a question, or a batch of searches, gets 503."""

    @field_validator("keys", mode="before")
    @classmethod
    def _as_records(cls, keys: Any) -> Any:
        """Done first, so that a key is never a field's name, which errors and `repr` would show."""
        if isinstance(keys, str):
            return [{"key": keys.strip()}]
        if isinstance(keys, Mapping):
            return [{"key": key, "groups": groups} for key, groups in keys.items()]
        if isinstance(keys, list):
            raise ValueError('write the keys as {"KEY": ["group", ...], ...}')
        return keys
