import pkgutil
import re
import shlex
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

import psirag_ops
from psirag_ops.cli import app
from scripts import settings_page

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_settings_page_is_current():
    assert settings_page.page() == settings_page.PAGE.read_text(encoding="utf-8"), settings_page.__doc__


def test_the_architecture_page_names_every_part_of_the_package():
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    rows = re.search(r"## Packages.*?\n(\|.*?)\n\n", page, re.DOTALL)[1].splitlines()
    named = {name for row in rows for name in re.findall(r"`(\w+)`", row.split("|")[2])}
    assert named == {module.name for module in pkgutil.iter_modules(psirag_ops.__path__)} - {"__main__"}


def test_the_commands_that_read_the_example_index_run_as_written(example_index, tmp_path, monkeypatch):
    shutil.copytree(example_index, tmp_path / "idx")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    command = r"^(?:\$ )?psirag ((?:search|context|tree|status|eval examples/\w+) .*--index idx\b.*)"
    lines = [line for page in PAGES for line in re.findall(command, page.read_text("utf-8"), re.MULTILINE)]
    assert len(lines) > 10
    for line in lines:
        assert CliRunner().invoke(app, shlex.split(line, comments=True)).exit_code == 0, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), flags=re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
