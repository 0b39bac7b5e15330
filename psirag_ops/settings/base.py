"""What every section of the settings shares."""

from pydantic import BaseModel, ConfigDict, ValidationError


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True, defer_build=True)


def explain(error: ValidationError) -> str:
    """One line that names each wrong key, and never repeats a value, which may be a secret."""
    problems = []
    for problem in error.errors():
        key = ".".join(map(str, problem["loc"]))
        what = "unknown key" if problem["type"] == "extra_forbidden" else problem["msg"]
        problems.append(f"{key}: {what}".removeprefix(": ").replace("Value error, ", ""))
    return "; ".join(problems)
