"""`explain` says what was chosen and why, and `--analyze` what each rule cost."""

import re

from helpers import command

RULES = """\
edge(X, X + 1) :- X in 1..600.
path(X, Y) :- edge(X, Y).
path(X, Z) :- path(X, Y), path(Y, Z).
idle(X) :- edge(X, _).
output path.
"""


def explain(folder, *options):
    (folder / "p.dl").write_text(RULES)
    done = command("explain", "p.dl", *options, cwd=folder)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_choices_come_with_reasons_and_sql(tmp_path):
    report = explain(tmp_path)
    assert re.search(r"path\(x: int, y: int\)\n +linearise: .*\n +pack: .*\n +cte: ", report)
    assert "prune: no output needs `idle`" in report
    assert "WITH RECURSIVE" in report


def test_each_rule_has_its_rows(tmp_path):
    rows = {line: rows for rows, line in re.findall(r"(\d+) +p\.dl:(\d)", explain(tmp_path, "--analyze"))}
    assert rows == {"1": "600", "2": "600", "3": str(600 * 599 // 2)}
