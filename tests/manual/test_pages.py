"""Runs the blocks of each page in order. docs/extending.md gives the conventions."""

import glob
import re
import runpy
import shlex
from pathlib import Path

import pytest
import tiny

from orbitsynth.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(
    r"^(<!-- not run: [^\n]+ -->\n)?( *)```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL
)
FILE_NAME = re.compile(r"# ([\w./-]+\.\w+)\n")
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def run_command(line, capsys):
    arguments = [argument for argument in shlex.split(line, comments=True) if argument != "./run"]
    arguments = arguments[1:] if arguments[:1] == ["orbitsynth"] else arguments
    if not arguments or arguments == ["pytest"]:
        return
    commands = (*main.orbitsynth.list_commands(None), "--help")
    assert arguments[0] in commands, f"mark this block as not run, with the reason: {line}"
    output_path = arguments[-1] if arguments[-2:-1] == [">"] else None
    arguments = arguments[:-2] if output_path else arguments
    expanded = [name for each in arguments for name in sorted(glob.glob(each)) or [each]]  # noqa: PTH207
    capsys.readouterr()
    status = tiny.get_exit_status(*expanded)
    printed = capsys.readouterr()
    assert status == 0, f"{line}\n{printed.out}{printed.err}"
    if output_path:
        Path(output_path).write_text(printed.out, "utf-8")


@each_page
def test_the_commands_and_snippets_run(page, home, capsys):
    text = page.read_text("utf-8")
    namespace = {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        skipped, indent, language, code = block.groups()
        code = re.sub(f"(?m)^{indent}", "", code)
        if skipped:
            continue
        if file_name := FILE_NAME.match(code):
            Path(file_name[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(file_name[1]).write_text(code, "utf-8")
        elif language == "sh":
            for line in code.replace("\\\n", " ").splitlines():
                run_command(line, capsys)
        elif language == "python":
            line_offset = "\n" * text.count("\n", 0, block.start(4))
            exec(compile(line_offset + code, page, "exec"), namespace)


@each_page
def test_the_links_resolve(page):
    for file, _, heading in re.findall(
        r"\]\((?!http)([^)#\s]*)(#([^)]+))?\)", page.read_text("utf-8")
    ):
        target = page.parent / file if file else page
        assert target.exists(), file
        if heading:
            titles = re.findall(r"(?m)^#+ (.+)", target.read_text("utf-8").lower())
            anchors = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
            assert heading in anchors, f"{file}#{heading}"


def test_the_configuration_reference_is_current():
    expected = runpy.run_path(str(ROOT / "docs/make_configuration.py"))["format_page"]()
    written = (ROOT / "docs/configuration.md").read_text("utf-8")
    assert written == expected, "run: python docs/make_configuration.py"
