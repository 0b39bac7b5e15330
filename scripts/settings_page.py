"""Writes the tables of docs/settings.md from the settings classes: `python -m scripts.settings_page`."""

import ast
import inspect
import json
from collections import ChainMap
from itertools import pairwise
from pathlib import Path

from psirag_ops.settings.base import Section
from psirag_ops.settings.load import Settings
from psirag_ops.settings.read import ReadSettings
from psirag_ops.settings.sources import SourceSettings

PAGE = Path(__file__).parents[1] / "docs" / "settings.md"
FIRST = "## Top level"
_SHARED = ("url", "api_key", "timeout", "patience")
_AS_FOR_LLM = "Also `url`, `api_key`, `timeout` and `patience`, as in `[llm]`."


def meanings_in(section):
    body = ast.parse(inspect.getsource(section)).body[0].body
    return {
        field.target.id: " ".join(text.value.value.split())
        for field, text in pairwise(body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    }


def table(section, without=()):
    meanings = ChainMap(*(meanings_in(each) for each in section.__mro__ if issubclass(each, Section)))
    lines = ["| key | default | meaning |", "|---|---|---|"]
    for name, field in section.model_fields.items():
        if name not in without and not isinstance(
            default := field.get_default(call_default_factory=True), Section
        ):
            shown = "" if default in (None, (), {}, "") else f"`{json.dumps(default)}`"
            lines.append(f"| `{name}` | {shown} | {meanings[name]} |")
    return "\n".join(lines)


def page():
    parts = [PAGE.read_text(encoding="utf-8").partition(FIRST)[0] + FIRST, table(Settings)]
    for name, value in Settings():
        if name == "embed":
            parts += ["## `[embed]`", _AS_FOR_LLM, table(type(value), _SHARED)]
        elif isinstance(value, Section):
            parts += [f"## `[{name}]`", table(type(value))]
    parts += [
        "## `[sources.NAME]`",
        "Also any key of `[read]`.",
        table(SourceSettings, ReadSettings.model_fields),
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
