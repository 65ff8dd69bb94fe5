"""Parsing goes on past errors: it keeps the other statements, and reports each error once."""

import random
import re
from pathlib import Path

import pytest

from lemmasql.editing.examination import EditedFiles
from lemmasql.errors import RuleError
from lemmasql.syntax.parse import parse, read_program
from lemmasql.syntax.parsers import MOST_ERRORS

ROOT = Path(__file__).parents[2]
DECLARED = ".decl a, b, c(x: number) "


def outcome(rules, **options):
    """The heads of the rules that were kept, and the lines of the errors."""
    program, errors = read_program(rules, **options)
    return [rule.head.relation for rule in program.rules], sorted(error.span.line for error in errors)


@pytest.mark.parametrize(
    "broken",
    [
        "b(1 2).",
        "b(1)",
        ") b(1).",
        "b(X) :- a(X),\n  .",
        "b('Dr. Who').",
        'b("open).',
        "b(2026-02-30).",
        "b(1) [2021-01-01, 2020-01-01).",
        "input b(x: integer).",
        "input b key (x) key (y).",
        'include "missing.dl".',
        "use grahp.",
        "b(1) [10:00, ...).",
        "b(X) :- X = " + "!" * 5000 + "1.",
    ],
    ids=lambda text: text[:30],
)
def test_a_native_error_costs_one_statement(broken):
    lines = 1 + broken.count("\n")
    expected = (["a", "c", "d"], [1 + lines, 2 + 2 * lines])
    assert outcome(f"a(1).\n{broken}\nc(1).\n{broken}\nd(1).") == expected


@pytest.mark.parametrize(
    "broken",
    [
        "b(1 2).",
        "b(x) :- a(x) a(x). .plan 0: (1, 2)",
        "b(x) :- a(y).",
        'b("text").',
        ".decl d(x number)\n.output d\nd(1).",
        ".type T : number\n.decl d(x: T)\nd(1).",
        ".decl d(x: nmber)\nd(1).",
        ".comp C : {\n.decl a(x: number)\n}\n.init i = C",
        ".comp C { a(1 2). }",
        ".init i = Missing\nb(x) :- i.r(x).",
        ".comp A { .init a = A } .init i = A",
        '.include "missing.dl"\nd(1).',
        '#include "missing.dl"\nMACRO',
        "#foo",
        "}",
        "b(x). x = 1.",
        ".decl d(): number)\nd(1).",
        ".ouptut a.",
    ],
)
def test_a_souffle_error_costs_one_statement(broken):
    kept, lines = outcome(f"{DECLARED}a(1).\n{broken}\n.output a\nc(1).")
    assert (kept, lines) == (["a", "c"], [2])


def test_an_error_in_a_component_keeps_its_other_members():
    text = ".comp C {\n.decl r(x: number)\nr(1).\nr(,).\nr(3).\n}\n.init i = C\n.comp Open {"
    assert outcome(text) == (["i.r", "i.r"], [4])
    assert outcome(text.replace(",", "2")) == (["i.r"] * 3, [8])


def test_errors_of_several_stages_are_raised_together():
    with pytest.raises(RuleError) as raised:
        parse(f'{DECLARED}\na(x) :- b(y).\na(1 2).\na("text").')
    assert [error.code for error in raised.value.diagnostics] == ["unbound", "syntax", "type"]


@pytest.mark.parametrize("line", ['include "{}".', '.include "{}"', '#include "{}"'])
def test_unsaved_texts_replace_included_files(tmp_path, line):
    (tmp_path / "saved.dl").write_text("c(0).")
    main = "\n".join(["" if line[0] == "i" else DECLARED, line.format("saved.dl"), line.format("new.dl"), "c(1)."])
    texts = {"main.dl": main, "saved.dl": "a(1).\na(1 2).\n", "new.dl": "\n\nb(1 2).\nb(1).\n"}
    files = EditedFiles({tmp_path / name: text for name, text in texts.items()})
    assert outcome(tmp_path / "main.dl", files=files) == (["a", "b", "c"], [2, 3])


def test_a_file_of_errors_is_given_up():
    assert len(read_program("a b c.\n" * 100_000).diagnostics) == MOST_ERRORS


@pytest.mark.parametrize("folder", ["rules", "tests/souffle/programs"])
def test_damaged_files_always_give_a_program(folder):
    generator = random.Random(1)
    texts = [path.read_text(encoding="utf-8") for path in sorted((ROOT / folder).rglob("*.dl"))]
    partial = 0
    for _ in range(100):
        tokens = re.findall(r'"[^"\n]*"|\.?\w+|\s+|.', generator.choice(texts)[:2000])
        for _ in range(3):
            tokens[generator.randrange(len(tokens))] = generator.choice(["", "{", "}", ".", generator.choice(tokens)])
        program, errors = read_program("".join(tokens))
        partial += bool(program.rules and errors)
    assert partial > 40
