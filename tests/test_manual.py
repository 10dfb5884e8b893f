"""The manual builds, and its examples run and print what it shows.

The blocks of a page run in order, in an empty folder. A comment above a block may say that it is
`slow` (only the deep profile runs it), that it `needs` a module, which status it `exits` with, or
to which `file` it is saved. A text block right after an example is its output.
"""

import doctest
import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from tests.depth import IS_DEEP

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(
    r"^(?:<!-- ([^\n]*) -->\n)?```(python|sh|csv)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?",
    re.MULTILINE | re.DOTALL,
)
LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def run_commands(script, cli):
    """The output and the last status. drqi runs in this process, which spares its imports."""
    printed, status = "", 0
    for command in re.findall(r"(?s:cat [^\n]*<<'END'\n.*?^END$)|^(?:.*\\\n)*.+$", script, re.M):
        assert status == 0, printed
        if command.startswith("drqi "):
            status, output, _ = cli(*shlex.split(command.replace("\\\n", " "), comments=True)[1:])
        else:
            path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
            done = subprocess.run(command, shell=True, capture_output=True, env=os.environ | path)
            status, output = done.returncode, done.stdout.decode()
        printed += output
    return printed, status or 0


def check_page(text, cli, capsys):
    names = {"__name__": "__main__"}
    for comment, language, code, shown in BLOCK.findall(text):
        marks = dict(mark.partition(": ")[::2] for mark in comment.split(", "))
        is_missing = "needs" in marks and not importlib.util.find_spec(marks["needs"])
        if ("slow" in marks and not IS_DEEP) or is_missing or code.startswith("make "):
            continue
        if "file" in marks:
            Path(marks["file"]).write_text(code, encoding="utf-8")
        printed = ""
        if language == "sh":
            printed, status = run_commands(code, cli)
            assert status == int(marks.get("exits", 0)), code
        elif code.startswith(">>>"):
            examples = doctest.DocTestParser().get_doctest(code, names, "page", None, 0)
            assert not doctest.DocTestRunner().run(examples, clear_globs=False).failed
            names = examples.globs
        elif language == "python":
            exec(code, names)
            printed = capsys.readouterr().out
        assert not shown or doctest.OutputChecker().check_output(shown, printed, LOOSELY), printed


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.usefixtures("empty_folder")
@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))], ids=lambda page: page.stem
)
def test_the_examples_run(page, cli, capsys):
    check_page(page.read_text("utf-8"), cli, capsys)


@pytest.mark.usefixtures("empty_folder")
@pytest.mark.parametrize(
    "text",
    [
        "```python\nprint(1)\n```\n\n```text\n2\n```\n",
        "```python\n>>> 1\n2\n\n```\n",
        "```sh\ndrqi inspect missing.csv\n```\n",
    ],
)
def test_a_wrong_example_is_noticed(text, cli, capsys):
    with pytest.raises(AssertionError):
        check_page(text, cli, capsys)


def test_the_site_builds_without_a_broken_link(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "reward_range" in (tmp_path / "reference/api/index.html").read_text("utf-8")
