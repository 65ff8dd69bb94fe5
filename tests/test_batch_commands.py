"""The batch commands as a user meets them."""

from pathlib import Path

import pytest
from helpers import command

from lemmasql.cli import COMMANDS

RULES = 'param least: int = 1. n(1, "a,b"). n(2, null). big(X, T) :- n(X, T), X >= $least. some :- n(2, _).'


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "p.dl").write_text(RULES)
    return tmp_path


def test_the_manual_names_every_command():
    page = (Path(__file__).parent.parent / "docs/commands.md").read_text(encoding="utf-8")
    assert [name for name in COMMANDS if f"`{name}`" not in page] == []


def test_outputs_are_shown_as_tables(folder):
    done = command("run", "p.dl", cwd=folder)
    assert done.stdout == "big: 2 rows\nx  t\n-  ----\n1  a,b\n2  null\n\nsome: true\n"


def test_outputs_are_written_with_a_header(folder):
    done = command("run", "p.dl", "-D", "out", "--set", "least=2", cwd=folder)
    assert (done.returncode, done.stdout) == (0, "")
    assert (folder / "out/big.csv").read_text() == "x,t\n2,\n"


def test_a_failed_run_leaves_earlier_files_alone(folder):
    command("run", "p.dl", "-D", "out", cwd=folder)
    before = {path: path.read_bytes() for path in (folder / "out").iterdir()}
    (folder / "p.dl").write_text(RULES + "n(0, z). bad(1 div X) :- n(X, _).")
    assert command("run", "p.dl", "-D", "out", cwd=folder).returncode == 1
    assert {path: path.read_bytes() for path in (folder / "out").iterdir()} == before


@pytest.mark.parametrize(
    ("args", "status", "cause"),
    [
        (["run", "absent.dl"], 1, "cannot read absent.dl"),
        (["run", "p.dl", "--set", "laest=2"], 1, "did you mean `least`?"),
        (["run", "p.dl", "--set", "least=1.5"], 1, "1.5"),
        (["run", "p.dl", "--set", "least"], 2, "NAME=VALUE"),
        (["run", "p.dl", "--format", "csv"], 2, "add -D DIR"),
        (["run", "p.dl", "--memory-limit", "lots"], 2, "50MB or more"),
        (["run", "p.dl", "-j", "many"], 2, "many"),
        (["query", "bgi(X, _)", "--rules", "p.dl"], 1, "did you mean `big`?"),
    ],
)
def test_mistakes_are_named(folder, args, status, cause):
    done = command(*args, cwd=folder)
    assert (done.returncode, done.stdout) == (status, "")
    assert cause in done.stderr
    assert "Traceback" not in done.stderr
