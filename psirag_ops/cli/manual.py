"""`psirag docs`: the manual, which ships in the wheel so that errors can point to it."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from psirag_ops.cli.output import out, plain
from psirag_ops.errors import InputError

_PACKAGE = Path(__file__).parents[1]


def docs(
    page: Annotated[str | None, Argument(help="Its name; without one, the pages are listed.")] = None,
) -> None:
    """Print a page of the manual."""
    folder = _PACKAGE / "docs" if (_PACKAGE / "docs").is_dir() else _PACKAGE.parent / "docs"  # a checkout
    pages = {path.stem: path.read_text(encoding="utf-8") for path in sorted(folder.glob("*.md"))}
    if page is None:
        for name, text in pages.items():
            out.print(plain(f"{name:17}", "bold") + plain(text.partition("\n")[0].removeprefix("# ")))
    elif text := pages.get(Path(page).stem, ""):
        out.print(plain(text), soft_wrap=True)
    else:
        raise InputError(f"the manual has no page {page!r}; choose from {', '.join(pages)}")
