"""`.functor`, with `--functors FILE.py`."""

import pytest

from lemmasql import RuleFile
from lemmasql.errors import EvaluationError, RuleError

PYTHON = """
import math

def share(total, parts):
    return total // parts

def label(text, number, real):
    return f"{text.upper()} {number:x} {real}"

def root(x):
    return math.sqrt(x)

def ones():
    return -1

def wrong():
    return "seven"
"""
DECLARED = """
    .functor share(total: number, parts: number): number
    .functor label(symbol, unsigned, float): symbol stateful
    .functor root(float): float .functor ones(): unsigned .functor wrong(): number .functor absent(): number
    .decl n(x: number) n(0). n(3). .output out
"""


def rows(text, folder, python=PYTHON, **options):
    (folder / "functors.py").write_text(python, encoding="utf-8")
    return list(RuleFile(DECLARED + text, functors=folder / "functors.py", **options).run()["out"].result())


@pytest.mark.parametrize("bits", [32, 64])
def test_values_of_each_type_go_in_and_out(bits, tmp_path):
    text = '.decl out(x: symbol) out(@label("é, ", @ones(), @root(2.25))).'
    assert rows(text, tmp_path, word_size=bits) == [(f"É,  {2**bits - 1:x} 1.5",)]


def test_a_test_protects_a_functor_in_recursion(tmp_path):
    text = ".decl out(x: number) out(20). out(@share(x, y)) :- out(x), n(y), y != 0."
    assert rows(text, tmp_path) == [(0,), (2,), (6,), (20,)]


@pytest.mark.parametrize(
    ("call", "note"),
    [("@share(6, x)", r"share\(6, 0\) raised ZeroDivisionError.*functors.py:5"), ("@wrong()", "declared type")],
)
def test_an_exception_is_a_fault_of_the_rule(call, note, tmp_path):
    with pytest.raises(EvaluationError, match=note):
        rows(f".decl out(x: number) out({call}) :- n(x).", tmp_path)


@pytest.mark.parametrize(
    ("python", "message"),
    [(PYTHON, "`absent` has no definition"), ("def (", "SyntaxError"), ("raise SystemExit(0)", "SystemExit")],
)
def test_only_a_run_needs_the_definitions(python, message, tmp_path):
    text = ".decl out(x: number) out(@absent())."
    assert "out" in RuleFile(DECLARED + text).check()
    with pytest.raises(RuleError, match=message):
        rows(text, tmp_path, python)
