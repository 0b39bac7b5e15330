"""What every section of the settings shares."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from psirag_ops.errors import InputError

SectionT = TypeVar("SectionT", bound="Section")


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True, defer_build=True)


def override(section: SectionT, changes: Mapping[str, Any]) -> SectionT:
    """`section` with the `changes` that are not None, validated."""
    given = {key: value for key, value in changes.items() if value is not None}
    if not given:
        return section
    try:
        return section.model_validate(
            {key: getattr(section, key) for key in section.model_fields_set} | given
        )
    except ValidationError as error:
        raise InputError(f"bad setting: {explain(error)}. See `psirag docs settings`") from None


def explain(error: ValidationError) -> str:
    """One line that names each wrong key, and never repeats a value, which may be a secret."""
    problems = []
    for problem in error.errors():
        key = ".".join(map(str, problem["loc"]))
        what = "unknown key" if problem["type"] == "extra_forbidden" else problem["msg"]
        problems.append(f"{key}: {what}".removeprefix(": ").replace("Value error, ", ""))
    return "; ".join(problems)
