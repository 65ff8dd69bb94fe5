"""The shell, from a script and at a prompt."""

import pytest
from click.testing import CliRunner
from prompt_toolkit.application import create_app_session
from prompt_toolkit.document import Document
from prompt_toolkit.input import create_pipe_input
from prompt_toolkit.output import DummyOutput

import lemmasql
from lemmasql.cli import lemmasql as cli
from lemmasql.cli.options import JobOptions
from lemmasql.cli.shell.commands import Shell
from lemmasql.cli.shell.prompt import Names, converse
from lemmasql.cli.shell.statements import split

OPTIONS = JobOptions(None, None, (), 1, None, 1000, (), (), legacy=False, word_size=32, functors=None, no_warn=False)


def piped(script, *options):
    return CliRunner().invoke(cli, ["shell", *(options or ["--db", ":memory:"])], input=script, catch_exceptions=False)


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (
            'a(1.5). b("x. y"). % c.\nd(X) :-\n X in 1..2.',
            [("", "a(1.5)."), ("", 'b("x. y").'), ("", "d(X) :-\n X in 1..2.")],
        ),
        ("? p(X)\n?- p(X),\n q(X).\np(X)?", [("?", "p(X)"), ("?", "p(X),\n q(X)"), ("?", "p(X)")]),
        (
            "why p(1). log\nlog(x). why :- a. log.",
            [("why", "p(1)"), ("log", ""), ("", "log(x)."), ("", "why :- a."), ("log", "")],
        ),
        ("retract a. b.\nsql SELECT t.x % 2 FROM t", [("retract", "a. b."), ("sql", "SELECT t.x % 2 FROM t")]),
        (
            "input n(x: int?). param p: int? = 1. v [2026-01-01, ...).",
            [("", "input n(x: int?)."), ("", "param p: int? = 1."), ("", "v [2026-01-01, ...).")],
        ),
    ],
)
def test_statements(script, expected):
    statements = split(script, {"?", "why", "log", "retract", "sql"})
    assert [statement[:2] for statement in statements] == expected and all(
        statement.is_complete for statement in statements
    )


def test_a_conclusion_its_proof_and_its_retraction():
    done = piped("c :- a.\nc :- b.\nsource obs\na. b.\nretract a\nwhy c\nretract b\n? c\nwhy not c\n")
    assert done.exit_code == 0, done.output
    assert "c  (by <shell>:2)\n└─ b  (from obs, commit" in done.stdout
    assert "false\nc  (does not hold; it was lost in commit" in done.stdout


def test_rules_wait_for_each_other():
    done = piped("odd(Y) :- even(X), Y = X + 1, Y < 4. even(Y) :- odd(X), Y = X + 1. even(0). ? odd(N)")
    assert done.exit_code == 0 and done.stdout.endswith("N\n-\n1\n3\n")


def test_a_script_goes_on_past_a_fault_and_then_fails():
    done = piped("p(1).\np(a).\nq(X) :- pp(X).\n? p(X)\nquit\n? nonsense(\n")
    assert done.exit_code == 1 and done.stdout.endswith("X\n-\n1\n")
    assert "line 2 of the script" in done.stderr and "there is no relation `pp`" in done.stderr
    assert "nonsense" not in done.stderr
    assert "is not finished" in piped("p(1)").stderr


def test_what_is_typed_is_kept_in_the_store(tmp_path):
    store = str(tmp_path / "s.duckdb")
    piped("e(1). keep: p(X) :- e(X). gone: q(X) :- e(X).\n", "--db", store)
    assert piped("drop gone\ne(2).\ne(2).\nrules", "--db", store).stdout.endswith("  1  keep: p(X) :- e(X).\n")
    assert piped("drop 7", "--db", store).exit_code == 1
    with lemmasql.connect(store) as db:
        assert set(db.relations()) == {"e", "p"} and db.relation("p").rows() == [(1,), (2,)]


def test_starting_from_a_file_and_travelling_in_time(tmp_path):
    (rules := tmp_path / "r.dl").write_text("on [2020-01-01, 2021-01-01). input u(x: int).")
    done = piped("? on\nas-of 2020-06-01\n? on\nas-of\nu(1).\nknown-at 1\n? u(1)\nas-of soon\n", "--rules", str(rules))
    assert [line for line in done.stdout.split("\n") if line in ("true", "false")] == ["false", "true", "false"]
    assert "`soon` is not a time" in done.stderr


def test_a_prompt_joins_lines_and_remembers_them(db, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("lemmasql.cli.shell.prompt.user_state_path", lambda *_, **__: tmp_path)
    with create_pipe_input() as keys, create_app_session(keys, DummyOutput()):
        keys.send_text("e(7).\rp(X) :-\r  e(X).\rabandoned(\x03oops(\r\r? p(X)\r\x04")
        converse(Shell(db, OPTIONS), "memory")
    printed = capsys.readouterr()
    assert printed.out.endswith("X\n-\n7\n") and "`oops(` is not finished" in printed.err
    assert "+p(X) :-\n+  e(X).\n" in (tmp_path / "history").read_text()
    assert (tmp_path / "history").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("typed", "expected"), [("wh", ["whale", "why", "why-not"]), ("? wh", ["whale"]), ("p(starts_", ["starts_with"])]
)
def test_completion(given, typed, expected):
    names = Names(shell := Shell(given("whale(1)."), OPTIONS))
    names.refresh(shell)
    assert [completion.text for completion in names.get_completions(Document(typed), None)] == expected
