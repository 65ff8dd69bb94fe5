"""Runs the fenced examples of each page, in order, in a folder of its own.

A block with `title="name"` is saved under that name. A `prolog` block without one must pass `lemmasql check`. In a
`console` block each `$ ` line is run, and must print what follows it. A `pycon` block is a doctest.
"""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from markdown_it import MarkdownIt

from lemmasql.cli import lemmasql

ROOT = Path(__file__).parent.parent
# The page on databases needs a server, so tests/databases runs it.
PAGES = [ROOT / "README.md", *sorted(page for page in (ROOT / "docs").glob("*.md") if page.stem != "databases")]
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.slow
def test_examples_on_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.delenv("LEMMASQL_DB", raising=False)
    (tmp_path / "rules").symlink_to(ROOT / "rules")
    names = {}
    for block in MarkdownIt().parse(page.read_text(encoding="utf-8")):
        if block.type != "fence":
            continue
        language, place = block.info.partition(" ")[0], f"{page.name}:{block.map[0] + 1}"
        if title := re.search(r'title="(.+?)"', block.info):
            save(Path(title[1]), block.content)
        elif language == "prolog":
            check_rules(block.content, place)
        elif language == "console":
            check_session(block.content, place)
        elif language == "pycon":
            names = check_python(block.content, names, page.name, block.map[0] + 1)


def save(path, text):
    assert not path.resolve().is_relative_to(ROOT), f"{path} would be written into the project"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def check_rules(text, place):
    save(Path("untitled.dl"), text)
    result = CliRunner().invoke(lemmasql, ["check", "untitled.dl"], catch_exceptions=False)
    assert result.exit_code == 0, f"{place}\n{result.output}"


def check_session(text, place):
    for step in re.split(r"(?m)^\$ ", text)[1:]:
        line, wanted = re.split(r"(?<!\\)\n", step, maxsplit=1)
        done = subprocess.run(line, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8")
        is_same = doctest.OutputChecker().check_output(wanted, done.stdout, FLAGS)
        assert is_same, f"{place}\n$ {line}\n{done.stdout}"
        assert not done.returncode or re.search("(?i)error|fail|refus", wanted), f"{place}\n$ {line}\n{done.stdout}"


def check_python(text, names, page, line):
    test, report = doctest.DocTestParser().get_doctest(text, names, page, page, line), []
    outcome = doctest.DocTestRunner(optionflags=FLAGS).run(test, out=report.append, clear_globs=False)
    assert not outcome.failed, "".join(report)
    return test.globs
