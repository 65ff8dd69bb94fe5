"""Highlighting, through a real TextMate tokenizer, and shell completion."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from babi.highlight import Grammars, highlight_line

from lemmasql.cli import COMMANDS
from lemmasql.stories.reading import VERBS

ROOT = Path(__file__).parent.parent.parent
GRAMMAR = ROOT / "grammar"
EVERY_WORD = """
use graph. include "a.dl".
param least: int = 1.
input job(n: row, firm: text?) from table "t" in "w.duckdb", sql "x" with (skip: 2) distinct temporal key (n).
input role during [hired, ...).
output top.
never odd: job(N, _) at 2026-03-01 10:14, not N in 1..9, N div 2 = N mod 2, cast(N as text) != null.
warn: p(true, false), R = rank { N desc, M asc per F }.
p(dense_rank { N }, row_number { N }, lag { M : N }, lead { M : N }).
function twice(x: int) = x * 2.
type tree = leaf | node(left: tree).
"""


@pytest.fixture(scope="module")
def tokens(tmp_path_factory):
    """Gives each piece of a text with its innermost scope. The grammars are found as an editor finds them."""
    folder = tmp_path_factory.mktemp("grammars")
    for entry in json.loads((GRAMMAR / "package.json").read_text())["contributes"]["grammars"]:
        shutil.copy(GRAMMAR / entry["path"], folder / f"{entry['scopeName']}.json")
    grammars = Grammars(str(folder))

    def tokenize(text, scope="source.lemmasql"):
        compiler = grammars.compiler_for_scope(scope)
        state, found = compiler.root_state, []
        for number, line in enumerate(text.splitlines(keepends=True)):
            state, regions = highlight_line(compiler, state, line, first_line=not number)
            found += [(line[it.start : it.end].strip(), it.scope[-1].removesuffix(".lemmasql")) for it in regions]
        assert len(state.entries) == 1, "a region is left open"
        return [(piece, scope) for piece, scope in found if piece and not scope.startswith("source")]

    return tokenize


def test_every_word_of_the_parser_is_highlighted(tokens):
    lark = re.sub(r"(?m)^//.*", "", (GRAMMAR / "lemmasql.lark").read_text(encoding="utf-8"))
    words = re.findall(r'"([a-z]{2,})"|/\(?([a-z_|]{2,})\)?(?:\\b|\(\?=)', lark)
    expected = {word for pair in words for word in "".join(pair).split("|")}
    assert {"input", "desc", "rank", "at"} < expected
    assert expected <= {it for it, scope in tokens(EVERY_WORD) if scope.startswith(("keyword", "constant", "support"))}


def test_the_parts_of_a_rule(tokens):
    assert tokens('big: input_of(X, sum(Y)) :- index(from: X, key: "a%b"), Y >= $least * 1.5. % why "not\n') == [
        ("big", "variable.parameter"),
        ("input_of", "entity.name.function"),
        ("X", "variable.other"),
        ("sum", "support.function.aggregate"),
        ("Y", "variable.other"),
        (":-", "keyword.operator"),
        ("index", "entity.name.function"),
        ("from", "variable.parameter"),
        ("X", "variable.other"),
        ("key", "variable.parameter"),
        *((piece, "string.quoted.double") for piece in ('"', "a%b", '"')),
        ("Y", "variable.other"),
        (">=", "keyword.operator"),
        ("$least", "variable.other.constant"),
        ("*", "keyword.operator"),
        ("1.5", "constant.numeric"),
        ('% why "not', "comment.line"),
    ]


def test_the_directives_and_comments_of_souffle(tokens):
    found = tokens('#include "a.dl"\n.input a // b("\n/* c(\n*/ .decl d(x: number)\n.output d\nd(1) :- a.input(1).\n')
    assert [piece for piece, scope in found if scope == "keyword.control.directive"] == [
        *("#include", ".input", ".decl", ".output")
    ]
    assert [piece for piece, scope in found if scope.startswith("comment")] == ['// b("', "/*", "c(", "*/"]


def test_shipped_rules_leave_no_region_open(tokens):
    for path in (ROOT / "rules").glob("**/*.dl"):
        assert (":-", "keyword.operator") in tokens(path.read_text(encoding="utf-8"))


def test_the_steps_of_a_story(tokens):
    found = tokens("story It's 1 title\n" + "".join(f"{verb} X\n" for verb in VERBS), "source.lemmasql.story")
    assert [piece for piece, scope in found if scope == "keyword.control"] == ["story", *VERBS]
    assert {("It's 1 title", "markup.heading"), ("X", "variable.other")} < set(found)


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("''", [*COMMANDS]),
        ("run --mem", ["--memory-limit"]),
        ("run a.dl --format j", ["jsonl", "json"]),
    ],
)
def test_bash_completes(typed, offered):
    script = f"""
    eval "$(_LEMMASQL_COMPLETE=bash_source lemmasql)"
    COMP_WORDS=(lemmasql {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
    _lemmasql_completion lemmasql; echo "${{COMPREPLY[@]}}"
    """
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(["bash", "-c", script], env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert done.stdout.split() == offered, done.stderr
