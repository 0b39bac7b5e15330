"""The `[read]` section."""

from typing import Annotated

from pydantic import BeforeValidator, Field, StringConstraints, field_validator

from psirag_ops.settings.base import Section

MB = 1 << 20

_Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, pattern=r"^[^\x00]*$")]
_Names = Annotated[
    tuple[_Name, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]


class ReadSettings(Section):
    include: _Names = ()
    """Path patterns, as in .gitignore. If any are given, only the files that match are read."""
    exclude: _Names = ()
    """Path patterns of files and folders to leave out."""
    hidden: bool = False
    """Also read files and folders whose names start with a dot."""
    readers: dict[_Name, _Names] = Field(default_factory=dict)
    """Path pattern to the groups that may read what it matches. The last match wins; `[]` is nobody."""
    id_field: _Name | None = None
    """The column that holds a record's id, tried before the usual names."""
    title_field: _Name | None = None
    """The column that holds a record's title, tried before the usual names."""
    text_fields: _Names = ()
    """The columns that together make a record's text, tried before the usual names."""
    date_format: str | None = Field(None, pattern="%[dbBmj]")
    """How records write dates that are not ISO, such as `%d/%m/%Y`, so that filters can compare them."""
    ids_per_file: bool = False
    """Make a record's document id `path#id`, for files that each count from 1."""
    encoding: str = "windows-1252"
    """Of text that is neither UTF-8 nor marked as UTF-16, such as `cp932` or `gb18030`."""
    max_file_mb: float = Field(256, gt=0, le=2000)
    """The largest file that is read whole. In JSON Lines and CSV it bounds one line instead."""
    max_unpacked_mb: float = Field(1024, gt=0, le=2000)
    """The most that a compressed file may unpack to. A record file may also reach 100 times its size."""
    max_parse_seconds: float = Field(120, gt=0)
    """The processor time that a file's parser may take without finishing a page or a record."""
    max_memory_mb: float = Field(4096, ge=256)
    """The most memory that parsing one file may take."""

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "a".encode(name)
        except LookupError:
            raise ValueError("not an encoding that Python knows") from None
        return name

    @field_validator("include", "exclude", "readers")
    @classmethod
    def _plain_patterns(cls, patterns: tuple[str, ...] | dict[str, object]) -> object:
        if any(pattern.startswith("!") or "\\" in pattern for pattern in patterns):
            raise ValueError("a pattern has forward slashes only, and does not start with '!'")
        return patterns
