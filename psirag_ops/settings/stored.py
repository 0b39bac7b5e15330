"""Settings as a version stores them, without secrets, and as a later run starts from them."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import SecretStr

from psirag_ops.settings.load import Settings, merged, validated

SERVERS = ("postgres", "opensearch", "name")
_NOT_STORED = {"index", "serve", *SERVERS}

_POSTGRES_PASSWORD = re.compile(r"(postgres[\w+]*://[^/:@]*):[^/]*(?=@)")
_LOGIN = re.compile(r"((?:https?://|(?<!postgresql)(?<!postgres)://(?=[^/@]*:)))[^/]*@")
_SECRET_NAME = r"[\w-]*(?:password|secret|token|signature|(?:api|private|access)_?key)|pwd|sig|odbc_connect"
_PARAMETER = re.compile(rf"(?<![\w-])(?:{_SECRET_NAME})\s*=\s*(?:'(?:\\.|[^'])*'|[^&\s]*)&?", re.IGNORECASE)


def without_secret(url: str) -> str:
    """A database keeps its user's name, so that a password file can supply the rest."""
    bare = _PARAMETER.sub("", _LOGIN.sub(r"\1", _POSTGRES_PASSWORD.sub(r"\1", url)))
    return bare if bare == url else bare.rstrip("?& ")


def to_stored(settings: Settings) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The settings that were given, as JSON, and the names of those from which a secret was removed."""
    secrets = []

    def plain(value: Any, name: str) -> Any:
        if isinstance(value, Mapping):
            items = ((key, plain(item, f"{name}.{key}".lstrip("."))) for key, item in value.items())
            return {key: item for key, item in items if item is not None}
        if isinstance(value, tuple | list):
            return [plain(item, name) for item in value]
        place = isinstance(value, str) and (name == "source" or re.fullmatch(r"sources\.[^.]+\.path", name))
        if isinstance(value, Path) or (place and "://" not in value):
            return os.path.abspath(Path(value).expanduser())  # noqa: PTH100 (links stay as they are named)
        if place or isinstance(value, SecretStr):
            given = value.get_secret_value() if isinstance(value, SecretStr) else str(value)
            value = None if name.endswith("api_key") else without_secret(given)
            secrets.extend([name] * (value != given))
        return value

    return plain(settings.model_dump(exclude_unset=True, exclude=_NOT_STORED), ""), tuple(secrets)


def over_stored(given: Mapping[str, Any], stored: Mapping[str, Any], *, whole: bool) -> Settings:
    """`given` over `stored`. Of a `whole` definition, only an encoder that it does not name is filled in."""
    base = {"embed": stored.get("embed", {})} if whole else dict(stored)
    model = given.get("embed", {}).get("model")
    if model and (whole or not _same_model(model, base.get("embed", {}).get("model", ""))):
        base.pop("embed", None)  # its prompts and URL belong to the other model
    return validated(merged(base, given), whole=whole)


def changed_settings(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    """The names whose values differ between two stored definitions. Giving a default is no change."""
    old, new = (flattened(merged(Settings().model_dump(mode="json"), each)) for each in (before, after))
    return sorted(name for name in old.keys() | new.keys() if str(old.get(name)) != str(new.get(name)))


def flattened(stored: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """By dotted name. A table of the user's own, such as `read.readers`, is one value."""
    flat: dict[str, Any] = {}
    for key, value in stored.items():
        inner = isinstance(value, Mapping) and prefix in ("", "sources.")
        flat |= flattened(value, f"{prefix}{key}.") if inner else {prefix + key: value}
    return flat


def _same_model(given: str, stored: str) -> bool:
    return stored in (given, str(Path(given).resolve()), f"sentence-transformers/{given}")
