"""What the dialect refuses, and where it says the fault lies."""

import random
import re
from pathlib import Path

import pytest

from lemmasql.errors import RuleError
from lemmasql.syntax.parse import parse

PRELUDE = ".decl n(x: number) .decl m(x: number) .decl s(x: symbol) .decl e(x: number, y: number)\n"

# The text, a part of the message, and what is underlined.
INVALID = [
    ("n(x) :- m(x)", "ends too early", ""),
    ("n(count) :- m(count).", "unexpected `)`", ")"),
    ('s("a\\d").', "unknown escape", '"a\\d"'),
    ("n(x) :- mm(x).", "no relation `mm`", "mm(x)"),
    ("n(1, 2).", "takes 1 argument", "n(1, 2)"),
    (".decl n(y: number)", "declared twice", "n"),
    (".decl r(a: number, a: number)", "two attributes", "a"),
    (".decl r(a: numbr)", "no type `numbr`", "numbr"),
    (".output r", "no relation `r`", "r"),
    ("n(x) :- !m(x).", "`x` is not grounded", "x"),
    ("n(x) :- m(x), !e(x, y).", "`y` is not grounded", "y"),
    ("n(x) :- m(x + 1).", "`x` is not grounded", "x"),
    ("n(x) :- m(x) ; m(y).", "`x` is not grounded", "x"),
    ("n(_) :- m(1).", "`_` has no value", "_"),
    ("n(t) :- m(k), t = sum k * x : m(x).", "`k` is not grounded", "k"),
    ("e(w, c) :- c = count : m(w).", "grounded only inside", "w"),
    ("n(a) :- a = count : { m(x), x < b }, b = count : { m(y), y < a }.", "depend on each other", "count"),
    ("n(x) :- s(x).", "cannot be both `symbol` and `number`", "x"),
    ("n(1.5).", "cannot be both", "1.5"),
    ("n(2147483648).", "does not fit", "2147483648"),
    (".decl u(x: unsigned) u(-1).", "does not fit", "-1"),
    ("n(1.2.3.256).", "out of range", "1.2.3.256"),
    ("n(nil).", "is a record", "nil"),
    ("n([1]).", "is a record", "[1]"),
    ('n(strlen("a", "b")).', "cannot take 2 arguments", 'strlen("a", "b")'),
    (".type T <: number .decl t(x: T) t(x) :- n(x).", "not a subtype of `T`", "x"),
    (".type A <: number .type B <: number .decl r(a: A, b: B) n(1) :- r(x, x).", "both `A` and `B`", "x"),
    (".type U = number | symbol", "is built on", "U"),
    (".type A <: B .type B <: A", "defined by itself", "A"),
    (".type P = [a: number] .decl p(x: P) p([1, 2]).", "has 1 field", "[1, 2]"),
    (".type T = A {} .type U = A {}", "declared twice", "A"),
    (".type T = A {} .decl t(x: T) t($B()).", "no branch `B`", "B"),
    (".type T = A {} .decl t(x: T) t($A(1)).", "has 0 fields", "$A(1)"),
    (".type T = A {x: number} .decl t(x: T) t([1]).", "is a record", "[1]"),
    (".type T = A {x: number} .decl t(x: T) t(nil).", "is a record", "nil"),
    (".type T = A {x: number} .decl t(x: T) t($A(x)) :- s(x).", "cannot be both", "x"),
    ("n(autoinc()).", "in a fact", "autoinc()"),
    ("n($) :- m(_). m(x) :- n(x).", "in a recursive rule", "$"),
    (".decl c(x: number) choice-domain (x, y)", "no attribute `y`", "y"),
    ("n(x + 1) :- n(x). .limitsize n(n=many)", "not a number of rows", "n"),
    ("n(@f(1)).", "no functor `f`", "f"),
    (".functor f(number): number n(@f(1, 2)).", "takes 1 argument", "@f(1, 2)"),
    (".functor f(number): symbol n(@f(1)).", "cannot be both", "@f(1)"),
    (".decl q(x: number) eqrel", "cannot be an `eqrel`", "q"),
    (".decl q(x: number, y: number) eqrel q(x, 1) <= q(x, 2) :- true.", "cannot lose rows", "q(x, 1)"),
    ("n(x) <= m(y) :- x < y.", "different relations", "n(x) <= m(y) :- x < y."),
    (".decl i(x: number) inline i(x) :- i(x).", "depend on themselves", "i"),
    (".decl i(x: number) inline .output i", "inline relation", "i"),
    ("n(x) :- n(x), m(x). .plan 0: (1, 3)", "not an order", "0: (1, 3"),
    (".init a = Missing", "no component", "Missing"),
    (".comp C<T> {} .init a = C", "takes 1 parameter", "C"),
    (".comp A : B {} .comp B : A {}", "inherits from itself", "B"),
    (".comp A { .init a = A } .init a = A", "without end", "A"),
    (".comp A { .decl r() } .comp B : A { .override r }", "cannot be overridden", "r"),
    ('#include "missing.dl"', "cannot find", "include"),
    ("# a comment", "unknown directive", "a"),
    ("#if 1", "Unterminated", "#"),
    ("#define F(a, b) a\nn(F(1)).", "requires 2 arguments", "F"),
    ("#define BAD y\nn(BAD) :- m(_).", "`y` is not grounded", "BAD"),
]
UNSUPPORTED = [
    ".type R = [x: number] .functor f(x: R): number stateful n(@f([1])).",
    ".decl c(x: number, y: number) eqrel choice-domain x",
    "n(ord(1.5)).",
    "n(c) :- c = sum autoinc() : m(_).",
    "n(c) :- m(v), c = count : { m(_), v = count : e(v, _) }.",
    ".decl f(x: float) f(-0.0).",
    ".decl l(x: number<>)",
    ".input n(IO=sqlite)",
    ".output n(IO=json)",
    "s(as(x, symbol)) :- n(x).",
    's(x) :- s(x), match("(a)\\\\1", x).',
    's(x) :- s(x), match("(?!a).*", x).',
    "n(c) :- c = count : { e(x, y) ; m(x) }.",
    "n(c) :- c = count : { x = range(1, 5) / 2 }.",
    "n(1) :- x = nil, x = [x].",
    "n(" + "1 + " * 5000 + "1).",
    "n(1) :- " + "!" * 5000 + "m(1).",
    "n(1) :- " + ", ".join(["(m(1) ; m(2))"] * 40) + ".",
    ".comp C { " * 2000 + "}" * 2000,
    ".comp C0 {} "
    + "".join(f".comp C{i + 1} {{ .init a = C{i} .init b = C{i} }} " for i in range(40))
    + ".init c = C40",
]


def faults(text):
    with pytest.raises(RuleError) as raised:
        parse(text)
    return raised.value.diagnostics


@pytest.mark.parametrize(("text", "message", "underlined"), INVALID)
def test_invalid_program_is_rejected_at_its_fault(text, message, underlined):
    fault = faults(PRELUDE + text)[0]
    assert message in fault.message
    assert underlined in fault.span.text
    assert fault.span.line == 2 + text.count("\n")
    assert fault.help


@pytest.mark.parametrize("text", UNSUPPORTED, ids=[text[:40] for text in UNSUPPORTED])
def test_unsupported_feature_is_named_and_located(text):
    fault = faults(PRELUDE + text)[0]
    assert "not supported" in fault.message
    assert fault.span.line == 2


def test_every_unsupported_feature_is_listed_at_once():
    text = """n(recursive_iteration_cnt() + @@total x : 0, m(x)) :- n(_).
        .decl l(x: number<>)
        .input n(IO=sqlite)
        s(x) :- s(x), match("(?!a).*", x).
        .output m(IO=json)"""
    assert [(fault.code, fault.span.line) for fault in faults(PRELUDE + text)] == [
        ("unsupported", line) for line in (2, 2, 3, 4, 5, 6)
    ]


def test_independent_faults_are_reported_together():
    assert [fault.span.line for fault in faults(PRELUDE + 'n(x) :- m(y).\nn("a").\n.output r')] == [2, 3, 4]


@pytest.mark.parametrize("directive", ["#include", ".include"])
def test_fault_in_an_included_file_points_into_it(directive, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/outer.dl").write_text(f'{directive} "inner.dl"\n')
    (tmp_path / "lib/inner.dl").write_text("/* two\n   lines */\nn(1).  n(oops) :- m(1).\n")
    (tmp_path / "main.dl").write_text(f'{PRELUDE}{directive} "lib/outer.dl"\n')
    span = faults(tmp_path / "main.dl")[0].span
    assert (Path(span.document.name).name, span.line, span.column, span.text) == ("inner.dl", 3, 10, "oops")


@pytest.mark.parametrize("directive", ["#include", ".include"])
def test_file_that_includes_itself_is_stopped(directive, tmp_path):
    (tmp_path / "loop.dl").write_text(f'{directive} "loop.dl"\n{directive} "loop.dl"\n{PRELUDE}')
    assert "without end" in faults(tmp_path / "loop.dl")[0].message


@pytest.mark.slow
def test_macro_that_doubles_is_stopped():
    macros = "".join(f"#define M{level + 1} M{level} M{level}\n" for level in range(40))
    assert "expand to more than" in faults(f"{PRELUDE}#define M0 {'n(1). ' * 200}\n{macros}M40")[0].message


@pytest.mark.slow
def test_damaged_programs_give_only_rule_errors():
    generator = random.Random(3)
    texts = [path.read_text(encoding="utf-8") for path in sorted(Path(__file__).with_name("programs").glob("*.dl"))]
    programs = [re.findall(r'"[^"\n]*"|\.?\w+|:-|\s+|.', text.partition("//=")[0]) for text in texts]
    codes = set()
    for _ in range(400):
        tokens = list(generator.choice(programs))
        words = [index for index, token in enumerate(tokens) if not token.isspace()]
        tokens[generator.choice(words)] = generator.choice(["", "_", "nil", "other", tokens[generator.choice(words)]])
        try:
            parse("".join(tokens))
        except RuleError as error:
            assert str(error)
            codes.add(error.diagnostics[0].code)
    assert {"syntax", "type", "unbound", "unknown-relation"} <= codes
