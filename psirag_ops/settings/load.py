"""All settings of a corpus: from flags, then `PSIRAG_*` variables, then a TOML file."""

import json
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, SecretStr, ValidationError, model_validator

from psirag_ops.errors import InputError
from psirag_ops.settings.base import Section, explain
from psirag_ops.settings.embed import EmbedSettings
from psirag_ops.settings.llm import LlmSettings
from psirag_ops.settings.read import ReadSettings
from psirag_ops.settings.search import SearchSettings
from psirag_ops.settings.serve import ServeSettings
from psirag_ops.settings.sources import SourceName, SourceSettings, patterns_below, with_database_urls
from psirag_ops.settings.tree import TreeSettings


class ChunkSettings(Section):
    max_tokens: int = Field(512, ge=32, le=8192)
    """In the encoder's tokens, title, headings and prompt included. The encoder's own limit lowers it."""


class RefreshSettings(Section):
    max_tokens: int | None = Field(None, ge=0)
    """The most language-model tokens, prompts and replies together, that one run may spend."""
    keep_versions: int = Field(3, ge=2)
    """How many of the newest versions a publish keeps. The one that a rollback would restore always stays."""
    canaries: Path | None = None
    """A BEIR folder of questions that each new version must still find."""
    canary_drop: float = Field(0.02, ge=0, le=1)
    """The most that Recall@5 on the canaries may fall below the live version's."""


class ChecksSettings(Section):
    documents: tuple[Path, ...] = ()
    """[Your own suites](checks.md#your-own-checks) to run on the documents, as JSON files."""
    chunks: tuple[Path, ...] = ()
    """The same, for the chunks."""


class Settings(Section):
    source: str | None = None
    """A file, a folder or an fsspec URL that holds the whole corpus."""
    sources: dict[SourceName, SourceSettings] = Field(default_factory=dict)
    """Named sources, beside `source` or in its place. See [sources](sources.md#several-sources)."""
    index: str | None = None
    """The work folder, a path or an fsspec URL. Without servers it also holds the embedded store."""
    name: str = Field("default", pattern=r"^[a-z0-9][a-z0-9_-]{0,47}$")
    """The corpus's name in Postgres and OpenSearch: lower-case letters, digits, `_` and `-`."""
    postgres: SecretStr | None = None
    """The URL of Postgres with pgvector. If it holds a password, give it as `PSIRAG_POSTGRES`."""
    opensearch: SecretStr | None = None
    """The URL of OpenSearch. If it holds a password, give it as `PSIRAG_OPENSEARCH`."""
    builder: Literal["psi", "raptor"] = "psi"
    """How the tree is shaped: `psi` or `raptor`."""
    engine: Literal["local", "spark"] = "local"
    """Where reading, chunking, embedding and pairs run: `local` or `spark`."""
    partition_by: str | None = None
    """A metadata field, `document_id`, `source`, `title` or `readers`: one tree for each of its values."""

    read: ReadSettings = Field(default_factory=ReadSettings)
    chunk: ChunkSettings = Field(default_factory=ChunkSettings)
    embed: EmbedSettings = Field(default_factory=EmbedSettings)
    tree: TreeSettings = Field(default_factory=TreeSettings)
    llm: LlmSettings = Field(default_factory=LlmSettings)
    refresh: RefreshSettings = Field(default_factory=RefreshSettings)
    checks: ChecksSettings = Field(default_factory=ChecksSettings)
    search: SearchSettings = Field(default_factory=SearchSettings)
    serve: ServeSettings = Field(default_factory=ServeSettings)
    _whole: bool = False

    @model_validator(mode="after")
    def _both_servers_or_neither(self) -> Self:
        if (self.postgres is None) != (self.opensearch is None):
            raise ValueError("--postgres and --opensearch go together; give both or neither")
        return self

    @model_validator(mode="after")
    def _readers_belong_to_a_source(self) -> Self:
        if self.sources and self.read.readers and not self.source:
            raise ValueError("read.readers is for `source`; give `readers` in each [sources.NAME]")
        return self

    @property
    def reader_patterns(self) -> dict[str, tuple[str, ...]]:
        """The readers for each pattern over documents' `source` paths. The last match wins."""
        table = dict(self.read.readers)
        for name, source in self.sources.items():
            table |= patterns_below(name, source.readers)
        return table

    @property
    def whole(self) -> bool:
        """They come from a settings file, so a run does not fill them in from the stored definition."""
        return self._whole


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    """Flags that are None count as not given; a section's flags are a dict, as in `llm={"url": ...}`."""
    return validated(given_settings(config, **flags), whole=config is not None)


def given_settings(config: Path | None = None, **flags: Any) -> dict[str, Any]:
    return merged(_read_file(config) if config else {}, _environment(), flags)


def validated(given: Mapping[str, Any], *, whole: bool = False) -> Settings:
    try:
        settings = Settings.model_validate(with_database_urls(merged(given)))
    except ValidationError as error:
        raise InputError(f"bad setting: {explain(error)}. See `psirag docs settings`") from None
    settings._whole = whole
    return settings


def _read_file(path: Path) -> dict[str, Any]:
    """Relative paths in it start from the file's own folder. Its `[airflow]` table is the DAG's to read."""
    try:
        written = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the settings file {path}: {error}") from None
    written.pop("airflow", None)
    paths = [(written, "source"), (written, "index"), (written.get("refresh"), "canaries")]
    if isinstance(sources := written.get("sources"), dict):
        paths += [(source, "path") for source in sources.values()]
    if isinstance(checks := written.get("checks"), dict):
        for key, files in checks.items():
            checks[key] = [
                path.absolute().parent / str(name) for name in (files if isinstance(files, list) else [files])
            ]
    for table, key in paths:
        if isinstance(table, dict) and isinstance(value := table.get(key), str) and "://" not in value:
            table[key] = os.path.normpath(path.absolute().parent / Path(value).expanduser())
    return written


def _environment() -> dict[str, Any]:
    """`PSIRAG_INDEX` sets `index`, and `PSIRAG_LLM_URL` sets `url` in `[llm]`. Lists and tables are JSON."""
    found: dict[str, Any] = {}
    for variable, value in os.environ.items():
        if not variable.startswith("PSIRAG_") or not value:
            continue
        name = variable.removeprefix("PSIRAG_").lower()
        section, _, key = name.partition("_")
        if name in Settings.model_fields:
            found[name] = value
        elif section in Settings.model_fields and Settings.model_fields[section].default_factory:
            try:
                found.setdefault(section, {})[key] = json.loads(value) if value[0] in "[{" else value
            except ValueError as error:
                raise InputError(f"{variable} is not valid JSON: {error}") from None
    return found


def merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Later layers win, key by key. None counts as not given."""
    result: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            if isinstance(value, Mapping) and isinstance(result.get(key, {}), Mapping):
                result[key] = merged(result.get(key, {}), value)
            elif value is not None:
                result[key] = value
    return result
