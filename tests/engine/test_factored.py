"""A packed relation that is written a word at a time gives the same lines as one written row by row."""

import pytest

from lemmasql import sources
from lemmasql.engine import executor
from lemmasql.engine.options import Options
from lemmasql.job import Job
from lemmasql.syntax.parse import parse

GRAPH = "n(X, Y) :- X in -20..199, K in 1..2, Y = (X * X + K) mod 150. "
NAMED = GRAPH + 'e(A, B) :- n(X, Y), A = concat("{}", X), B = concat("{}", Y). '
PROGRAMS = [
    GRAPH + "p(X, Y) :- n(X, Y). p(X, Z) :- p(X, Y), n(Y, Z).",
    GRAPH + "p(Y, X, 0) :- n(X, Y). p(Z, X, 1) :- p(Y, X, _), n(Y, Z).",
    "n(X, Y) :- e(X, Y). p(X, Y) :- n(X, Y). p(X, Z) :- n(X, Y), p(Y, Z). "
    + "".join(f"e({x}, {(x * x + k) % 150}). " for x in range(200) for k in (1, 2)),
    NAMED.format("é", "é") + "p(X, Y) :- e(X, Y). p(X, Z) :- p(X, Y), e(Y, Z).",
    NAMED.format("a,\\n", "a,\\n") + "p(X, Y) :- e(X, Y). p(X, Z) :- p(X, Y), e(Y, Z).",
]


@pytest.mark.parametrize("rules", PROGRAMS, ids=["pairs", "middle", "narrowed", "interned", "quoted"])
def test_the_lines_are_the_same(rules, tmp_path, monkeypatch):
    monkeypatch.setattr(executor, "STREAM_FROM", 100)
    monkeypatch.setattr(executor, "FACTOR_FROM", 1)
    job = Job(parse(f"{rules} output p."), options=Options(forced=dict.fromkeys(["pack", "intern", "narrow"], True)))
    evaluation = job.evaluate(streamed=True)
    assert evaluation.factored("p")
    for format in ("csv", "tsv", "souffle", "jsonl"):
        plain = sources.Export(
            f"FROM {evaluation.query('p')}", job.logic.relations["p"].columns, tmp_path / "a", format
        )
        sources.write(job.connection, [plain, plain._replace(path=tmp_path / "b", factored=evaluation.factored("p"))])
        expected, found = ((tmp_path / name).read_bytes().split(b"\n") for name in "ab")
        assert sorted(found) == sorted(expected)
        assert found[0] == expected[0] or format not in ("csv", "tsv")
