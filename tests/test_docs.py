"""The manual's Python blocks run, in order, each page in an empty folder."""

import re
import shlex
import sys
import textwrap
import types
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest

from fastgibbs._cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    """Yield each fenced block, after blank lines that give it the page's line numbers."""
    text = page.read_text(encoding="utf-8")
    for block in re.finditer(rf"^ *```{language}\n(.*?)^ *```", text, re.MULTILINE | re.DOTALL):
        yield "\n" * text.count("\n", 0, block.start(1)) + textwrap.dedent(block[1])


def pages_with(language):
    return [pytest.param(page, id=page.name) for page in PAGES if any(blocks(page, language))]


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FASTGIBBS_DATA", raising=False)
    yield
    plt.close("all")


@pytest.mark.usefixtures("empty_folder")
@pytest.mark.parametrize("page", pages_with("python"))
def test_python_blocks_run(page, monkeypatch):
    module = types.ModuleType("page")  # Importable, so that what a page defines can be pickled.
    monkeypatch.setitem(sys.modules, "page", module)
    for block in blocks(page, "python"):
        exec(compile(block, page, "exec"), vars(module))


@pytest.mark.usefixtures("empty_folder")
def test_the_command_line_page_runs():
    page = ROOT / "docs" / "command-line.md"
    commands = [shlex.split(line) for block in blocks(page, "sh") for line in block.splitlines()]
    for command in filter(None, commands):
        match command:
            case ["printf", text, ">", name]:
                Path(name).write_text(text.replace(r"\n", "\n"))
            case _:
                assert command[0] == "fastgibbs"
                assert main(command[1:]) == 0, command


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)[^)]*\)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
