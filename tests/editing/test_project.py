"""What an editor is told of rule files. In each text, `|` marks the cursor."""

import os
import random
import re
from pathlib import Path

import duckdb
import pytest
from helpers import seeds

import lemmasql
from lemmasql.editing.renaming import edited
from lemmasql.editing.words import Words
from lemmasql.errors import Document
from lemmasql.syntax.parse import read_program
from lemmasql.syntax.walk import atoms, occurrences

ROOT = Path(__file__).parents[2]
SAMPLES = sorted([*(ROOT / "rules").rglob("*.dl"), *(ROOT / "tests/souffle/programs").glob("*.dl")])
NATIVE = """
% What was paid,
% and by whom.
input pay(id: int, % not(this: one)
    "the payer": text, amount: decimal(9, 2), day: date) from "pay.csv" key("the payer").
param least: int = 50.
type money = decimal(9, 2).
function twice(X: money) = X * 2.
output big(who).
big(Who) :- pay("the payer": Who, amount: A), twice(A) >= $least, not pay(id: 0) at $today.
big(pay).
never pay(1, amount: A), A < ($least), contains("big(", "pay").
"""
SOUFFLE = """
.type Pair = [a: number, b: symbol]
/**
 * A link.
 */
.decl edge, other(x: number, /* z: number, */ y: symbol) choice-domain x
.input edge, other
.comp Graph { .decl node(n: number) node(X) :- edge(X, _). }
.comp Tree { .decl node(n: number) node(1). }
.init graph = Graph
.init tree = Tree
.decl best(pair: Pair, cost: number)
.decl small(x: number) inline
small(X) :- X < 9.
#define LINKED(x) other(x, _)
best([X, "edge(1)"], X) :- graph.node(X), tree.node(X), !LINKED(X), small(X).
best(P, A) <= best(P, B) :- B < A.
#ifdef NEVER
best(as(nil, Pair), X) :- graph.node(X), edge(X, _).
#endif
.output best
"""


@pytest.fixture
def opened(tmp_path):
    """Saves the other files, opens `main.dl`, and gives the project, the path and the cursor's offset."""

    def open_main(text, files={}, **options):  # noqa: B006
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content, encoding="utf-8")
        project = lemmasql.Project([tmp_path], **options)
        project.edit(tmp_path / "main.dl", text.replace("|", "", 1))
        return project, tmp_path / "main.dl", text.find("|")

    return open_main


def cursor(text, context):
    assert context.replace("|", "") in text
    return text.replace(context.replace("|", ""), context, 1)


def problems(project):
    return [(path.name, each.span.line, each.code) for path, own in project.diagnostics().items() for each in own]


@pytest.mark.parametrize(
    ("text", "context", "definitions", "references"),
    [
        (NATIVE, "not |pay", [4], [4, 10, 10, 12]),
        (NATIVE, "output big|", [10, 11], [9, 10, 11]),
        (NATIVE, "big(|who", [9], [9]),
        (NATIVE, 'pay("the |payer": Who', [5], [5, 5, 10]),
        (NATIVE, "pay(1, |amount", [5], [5, 10, 12]),
        (NATIVE, "($le|ast", [6], [6, 10, 12]),
        (NATIVE, "X: |money", [7], [7, 8]),
        (NATIVE, "|twice(A", [8], [8, 10]),
        (NATIVE, "big(|Who", [10], [10, 10]),
        (NATIVE, "big(|pay)", [], []),
        (NATIVE, '"|big("', [], []),
        (SOUFFLE, ".input |edge", [6], [6, 7, 8, 19]),
        (SOUFFLE, "|other(x, _)", [6], [6, 7, 15]),
        (SOUFFLE, "graph.no|de", [8], [8, 8, 16, 19]),
        (SOUFFLE, "|node(1)", [9], [9, 9, 16]),
        (SOUFFLE, ", |small", [13], [13, 14, 16]),
        (SOUFFLE, "<= |best", [12], [12, 16, 17, 17, 19, 21]),
        (SOUFFLE, "pair: |Pair", [2], [2, 12, 19]),
        (SOUFFLE, "choice-domain |x", [6], [6, 6]),
        (SOUFFLE, "= |Graph", [8], [8, 10]),
        (SOUFFLE, "!|LINKED", [15], [15, 16]),
        (SOUFFLE, "|B < A", [17], [17, 17]),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_definitions_and_references(opened, text, context, definitions, references):
    project, *place = opened(cursor(text, context))
    assert problems(project) == []
    assert [span.line for span in project.definitions(*place)] == definitions
    assert [span.line for span in project.references(*place)] == references


@pytest.mark.parametrize(
    ("text", "signature", "comment"),
    [
        (
            cursor(NATIVE, "not |pay"),
            'pay(id: int, "the payer": text, amount: decimal(9, 2), day: date)',
            "What was paid, and by whom.",
        ),
        (cursor(NATIVE, "|big(pay"), "big(who: text)", ""),
        (cursor(NATIVE, "|amount: A"), "amount: decimal(9, 2)", "A column of pay."),
        (cursor(NATIVE, "twice(|A"), "A: decimal(9, 2)", ""),
        (cursor(NATIVE, "$|least"), "param least: int = 50.", ""),
        (cursor(SOUFFLE, ":- |edge"), "edge(x: number, y: symbol)", "A link."),
        (cursor(SOUFFLE, "<= |best"), "best(pair: Pair, cost: number)", ""),
        ("#define D(n) .decl n(x: number)\nD(a)\n.decl b()\n|a(1).", "a(x: number)", ""),
        ('a(|upper("x")).', "upper(text): text", ""),
        ("% Kept.\ninput a(x: int).\nb(X) :- |a(X), (.", "a(x: int)", "Kept."),
        ("% From postgresql://ann:secret@db\n|a(1).", "a(column1: int)", "From postgresql://ann:***@db"),
    ],
    ids=range(11),
)
def test_what_is_known_of_a_name(opened, text, signature, comment):
    project, *place = opened(text)
    assert project.describe(*place)[1][1:3] == (signature, comment)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a(1).\nb(X) :- a(X),.\nc(X) :- b(X), d(X).\ne(Y) :- a(1).", "syntax unknown-relation unsafe singleton"),
        ('include "absent.dl".\nb(X) :- a(X).', "file"),
        ("param n: int. param p: text. a(X) :- X in 1..$n, regexp_matches(text(X), $p), X > $m.", "unknown-parameter"),
        ('a(1). b(X) :- a(X), regexp_matches("a", "(").', "pattern"),
        ('.decl a(x: number)\na(1 2).\na("x").\na(X) :- a(X), !a(X).', "syntax type negation-cycle"),
    ],
)
def test_each_mistake_is_reported_once(opened, text, expected):
    assert [code for _, _, code in problems(opened(text)[0])] == expected.split()


@pytest.mark.parametrize("start", ['include "a.dl".', ".decl a(x: symbol)", ".decl a(x: symbol)\n#define A"])
def test_a_long_text_or_comment_with_no_end_is_searched_only_once(opened, start):
    for rest in ('a("' + '\\"' * 20_000, "/* " * 20_000):
        assert "syntax" in [code for _, _, code in problems(opened(f"{start}\n{rest}", {"a.dl": ""})[0])]


def test_an_input_takes_its_columns_from_a_small_file_and_follows_it(opened, tmp_path):
    project, *place = opened('input pay from "pay.csv".\nbig(A) :- |pay(amount: A), A > 5.')
    assert problems(project) == [("main.dl", 1, "missing-file")]
    (tmp_path / "pay.csv").write_text("id,amount\n1,20\n")
    assert problems(project) == []
    assert project.describe(*place)[1].signature == "pay(id: int, amount: int)"
    (tmp_path / "pay.csv").write_text("id,amount\n1,much\n")
    assert problems(project) == [("main.dl", 2, "type")]


@pytest.mark.parametrize(
    "source",
    [
        'from table "pay" in "shop.duckdb"',
        'from sql "COPY (SELECT 1) TO \'ran.csv\'" in "shop.duckdb"',
        'from table "pay" in "postgresql://ann:secret@127.0.0.1:1/shop"',
        'from "s3://bucket/pay.csv"',
        'from "large.csv"',
        'from "pipe.csv"',
        'from "**/pay.csv"',
        "temporal key (id)",
    ],
)
def test_no_other_source_is_read_and_its_readers_are_still_checked(opened, source, tmp_path, monkeypatch):
    with duckdb.connect(tmp_path / "shop.duckdb") as shop:
        shop.execute("CREATE TABLE pay AS SELECT 1 AS id")
    with (tmp_path / "large.csv").open("wb") as large:
        large.truncate(10**8)
    os.mkfifo(tmp_path / "pipe.csv")
    (tmp_path / "many/folders").mkdir(parents=True)
    monkeypatch.setattr("lemmasql.editing.inputs.MOST_FOLDERS", 2)
    monkeypatch.setattr("lemmasql.sources.load", lambda *_: pytest.fail("the source was read"))
    rules = "a(X) :- |pay(amount: X), pay(1, X) at $today.\npay(1, 2). output pay(x, y).\nb(Y) :- a(X), X > 1."
    project, *place = opened(f"input pay {source}.\n{rules}")
    assert problems(project) == [("main.dl", 4, "unsafe"), ("main.dl", 4, "singleton")]
    span, summary = project.describe(*place)
    assert (span.start, summary.signature) == (place[1], "pay(...)")


def test_an_included_file_is_checked_as_a_part_of_its_main_file(opened, tmp_path):
    files = {"top.dl": 'n(1).\ninclude "parts/middle.dl".', "parts/middle.dl": 'include "../main.dl".\nz(X) :- a(X).'}
    project, path, _ = opened("a(X) :- n(X).", files)
    assert problems(project) == []
    project.edit(path, "a(X, X) :- n(X).")
    assert problems(project) == [("middle.dl", 2, "arity")]
    (tmp_path / "parts/middle.dl").write_text('include "../main.dl".')
    assert problems(project) == []
    project.edit(tmp_path / "top.dl", "n(1).")
    assert problems(project) == [("main.dl", 1, "unknown-relation")]


def test_a_rule_left_open_at_the_end_of_an_included_file_is_reported_there(opened):
    project, path, _ = opened("a(x) :- a(x)", {"top.dl": '.decl a(x: number)\n#include "main.dl"\n.output a'})
    assert problems(project) == [("main.dl", 1, "syntax"), ("top.dl", 3, "syntax")]
    project.edit(path, "a(x) :- a(x).")
    assert problems(project) == []


def test_options_choose_the_main_file_and_how_it_is_read(opened, tmp_path):
    chosen = '#ifdef ON\n#include "types.dl"\n#endif\n#include "main.dl"'
    files = {
        "a.dl": '#include "main.dl"\n#include "b.dl"',
        "b.dl": "",
        "z.dl": chosen,
        "lib/types.dl": ".decl n(x: number)",
    }
    options = {"mains": [tmp_path / "z.dl"], "includes": [tmp_path / "lib"], "macros": ["ON"], "word_size": 64}
    assert problems(opened("n(5000000000).", files)[0]) == [("main.dl", 1, "unknown-relation")]
    project, *place = opened("|n(5000000000).", files, **options)
    assert problems(project) == []
    assert [Path(span.document.name).name for span in project.definitions(*place)] == ["types.dl"]
    [file] = project.definitions(tmp_path / "z.dl", chosen.index("types"))
    assert Path(file.document.name) == tmp_path / "lib/types.dl"


def renamed(project, path, offset, name):
    return {path.name: text for path, text in edited(project.rename(path, offset, name)[0]).items()}


def test_a_rename_reaches_every_program_that_shares_a_file_and_broken_statements(opened):
    files = {"shared.dl": "two(X) :- n(X), n(X).", "other.dl": 'include "shared.dl". n(2).', "apart.dl": "n(3)."}
    project, *place = opened('include "shared.dl". |n(1).\nb(X) :- n(X), , not n(2). % n(1)', files)
    assert renamed(project, *place, "m") == {
        "main.dl": 'include "shared.dl". m(1).\nb(X) :- m(X), , not m(2). % n(1)',
        "shared.dl": "two(X) :- m(X), m(X).",
        "other.dl": 'include "shared.dl". m(2).',
    }


@pytest.mark.parametrize("path", ["“main.dl”", '"""main.dl"""', '% the facts\n"main.dl"'])
def test_a_main_file_is_found_however_it_quotes_the_path(opened, path):
    project, *_ = opened("b(X) :- n(X).", {"top.dl": f'n("""\n/*""").\ninclude {path}.'})
    assert problems(project) == []


def test_a_link_to_a_folder_leads_to_the_same_files(opened, tmp_path):
    files = {"lib/base.dl": "n(1).", "lib/deep/part.dl": 'include "../base.dl".'}
    files["other.dl"] = 'include "lib/base.dl". c(X) :- n(X).'
    (tmp_path / "link").symlink_to("lib/deep")
    project, *place = opened('include "link/part.dl". b(X) :- |n(X).', files)
    assert problems(project) == []
    assert set(renamed(project, *place, "m")) == {"main.dl", "base.dl", "other.dl"}
    project.edit(tmp_path / "lib/deep/part.dl", "")
    assert problems(project) == [("main.dl", 1, "unknown-relation")]


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize("includer", ["main.dl", "other.dl", None])
def test_a_rename_is_refused_if_a_file_is_in_use_under_two_names(opened, tmp_path, link, includer):
    (tmp_path / "part.dl").write_text("n(1).")
    link(tmp_path / "part.dl", tmp_path / "link.dl")
    main, other = ('include "link.dl". ' if includer == name else "" for name in ("main.dl", "other.dl"))
    project, *place = opened(f'include "part.dl". {main}b(X) :- |n(X).', {"other.dl": other})
    if includer:
        with pytest.raises(lemmasql.RuleError, match="are the same file"):
            project.rename(*place, "longer")
    else:
        assert set(renamed(project, *place, "longer")) == {"main.dl", "part.dl"}


def test_many_programs_may_share_files_and_a_key_examines_only_its_own(opened, tmp_path, monkeypatch):
    files = {f"p{number}.dl": 'include "main.dl". include "more.dl". b(X) :- n(X).' for number in range(20)}
    project, *place = opened("|n(1).", {**files, "more.dl": "n(2)."})
    assert len(renamed(project, *place, "m")) == 22
    for name, text in files.items():
        project.edit(tmp_path / name, text)
    project.diagnostics()
    examined, examine = [], project._examine
    monkeypatch.setattr(project, "_examine", lambda main, texts: examined.append(main.name) or examine(main, texts))
    project.edit(tmp_path / "p3.dl", files["p3.dl"] + " ")
    project.diagnostics()
    assert examined == ["p3.dl"]


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        ("input a(x: int) key (x). b(X) :- a(|x: X).", "x y", 'input a("x y": int) key ("x y"). b(X) :- a("x y": X).'),
        ("param n: int = 1. a($|n).", "$m", "param m: int = 1. a($m)."),
        ("a(1). b(X) :- a(|X). c(X) :- a(X).", "Y", "a(1). b(Y) :- a(Y). c(X) :- a(X)."),
        ('|upper("a"). b(upper(X), upper) :- upper(X).', "u", 'u("a"). b(upper(X), upper) :- u(X).'),
        ("input a(|x: int). b(X) :- a(x: X).", "null", 'input a("null": int). b(X) :- a("null": X).'),
        ("a(1). b(A, B) :- a(X), |A = X + 1, B = X + 2.", "Z", "a(1). b(Z, B) :- a(X), Z = X + 1, B = X + 2."),
        ("a(1, 2). b(R) :- a(K, |A), R = lag { A: K }.", "Z", "a(1, 2). b(R) :- a(K, Z), R = lag { Z: K }."),
        ("|disc(1). type s = disc(r: int) | dot.", "b", "b(1). type s = disc(r: int) | dot."),
        ("type |s = s(r: int).", "b", "type b = s(r: int)."),
        ("input a(x: int) key (x). |key(1).", "b", "input a(x: int) key (x). b(1)."),
        (".type |A = A {} | B {} .decl a(x: A)", "T", ".type T = A {} | B {} .decl a(x: T)"),
        (
            "#define |a\n#if 0\n#include <a.dl>\n#error a\n#endif",
            "b",
            "#define b\n#if 0\n#include <a.dl>\n#error a\n#endif",
        ),
        (
            ".decl |a(x: number)\n#define P(x, r) r(x)\n#define OUT .output a\n#if 0\nOUT\nP(a, a) :- P(a, a).\n#endif",
            "b",
            ".decl b(x: number)\n#define P(x, r) r(x)\n#define OUT .output b\n#if 0\nOUT\nP(a, b) :- P(a, b).\n#endif",
        ),
        (".decl |a()\n#define OUT(a) .output a\nOUT(a)", "b", ".decl b()\n#define OUT(b) .output b\nOUT(b)"),
        ("|on. a(1) :- on, not on.", "go", "go. a(1) :- go, not go."),
        (
            ".comp A { .decl |n(x: number) } .comp B : A { n(1). } .init b = B .output b.n",
            "m",
            ".comp A { .decl m(x: number) } .comp B : A { m(1). } .init b = B .output b.m",
        ),
    ],
)
def test_rename(opened, text, name, expected):
    assert renamed(*opened(text), name) == {"main.dl": expected}


@pytest.mark.parametrize(
    ("text", "name", "cause"),
    [
        ("|a(1). b(2).", "b", "is taken"),
        ("a(1, 1). b(X) :- a(|X, Y), Y > 0.", "Y", "is taken"),
        ("function |f(X) = X. a(f(1), abs(-1)).", "abs", "is taken"),
        (".comp A { .decl n() } .init |a = A", "b", "a part of other names"),
        (".type T = B {} .decl a(x: T) a(|$B()).", "b", "nothing here"),
        ("|a(1).", "A", "cannot name a relation"),
        ("|a(1).", "a(2). b", "is no name"),
        ("|a(1).", "input", "would cause an error at main.dl:1"),
        ("a(1). b(|X) :- a(X). c(Y) :- b(x: Y).", "Z", "would cause an error"),
        ("a(1). b(X) :- a(X). c(Y) :- b(|x: Y).", "z", "from a variable or a file"),
        ("use graph. |edge(1, 2). a(X) :- reachable(X, _).", "link", "the library `graph`"),
        ("a(|1).", "b", "nothing here"),
        ("#define R(n) n##1\n.decl |a1(x: number)\nR(a)(1).", "b", "would cause an error"),
        (".comp A { .decl |n() } .comp B { .decl n() } .comp C : A { n(). }", "m", "not clear which `n`"),
        ("|on. a(1) :- on.", "true", "what the rules mean"),
        ("a(1, 2). b(|Q, Y) :- a(Q, Y). c(V) :- b(y: V).", "Y_", "what the rules mean"),
        (".decl a(x: number)\n#define P a(x)\na(|x + 1) :- P, a(x).", "y", "what the rules mean at main.dl:3"),
        (".decl a(x: number)\n#define N 5\na(|x + 1) :- a(x).", "N", "what the rules mean"),
        (".type L = [n: number] .decl a, b(x: L) b(|x) :- a(x).", "nil", "what the rules mean"),
        (".type |U <: symbol .comp B<T> { .decl n(x: U) } .init b = B<number>", "T", "what the rules mean"),
        ("a(1, 2, 3). b(A, R) :- a(K, |A, B), R = row_number { K }, B > 0.", "Z", "how ties are settled"),
    ],
)
def test_a_rename_that_would_break_or_change_the_program_is_refused(opened, text, name, cause):
    project, *place = opened(text)
    with pytest.raises(lemmasql.RuleError, match=re.escape(cause)):
        project.rename(*place, name)


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("input |a(x: int).", "file or table that fills `a`"),
        ('input a(|x: int) from "a.csv".', "column of the data for `a`"),
        (".decl |a(x: number) .input a", "file or table that fills `a`"),
        (".decl |a(x: number) .output a", "written under its new name"),
        ('input |a(x: int) from "a.csv".', "^$"),
        ('.decl |a(x: number) .input a(filename="a.facts")', "^$"),
        ('input a(|x: row, y: int) from "a.csv".', "^$"),
        ("a(1). c(|X) :- a(X), X > 0. output c.", "column `x` of the output `c` will be called `b`"),
        ("param |n: int = 1. a($n).", "--set"),
        (".functor |f(x: number): number .decl a(x: number) a(@f(1)).", "supplies the functor `f`"),
    ],
)
def test_a_rename_says_what_else_has_the_name(opened, text, note):
    project, *place = opened(text)
    assert re.search(note, project.rename(*place, "B" if "|X" in text else "b")[1])


@pytest.mark.parametrize(
    ("text", "first", "present", "absent"),
    [
        (NATIVE + "b(X) :- pa|", "pay", "big X twice upper sum", "amount"),
        (NATIVE + "b(X) :- pay(|", "id: ", "day: X upper", "big"),
        (NATIVE + "b(X) :- pay(1, day: X, am|)\nc(1).", '"the payer": ', "amount:", "id: day:"),
        (NATIVE + "b(X) :- pay(id: |)", "X", "upper", "amount:"),
        (NATIVE + "b(X) :- X = $l|", "$today", "$least", "pay"),
        (NATIVE + "input c(x: |", "money", "int text", "pay upper"),
        (NATIVE + "output |", "pay", "big", "upper"),
        (SOUFFLE + "best(p, c) :- graph.|", "edge", "graph.node tree.node c strlen", "node upper"),
        (SOUFFLE + ".comp More : Graph { no|", "edge", "node", "strlen"),
        (SOUFFLE + ".decl a(x: |", "Pair", "number", "edge"),
        (".functor f(x: number): number\n.decl a(x: number)\na(@|", "@f", "", "a"),
    ],
    ids=lambda value: value[-30:],
)
def test_completion(opened, text, first, present, absent):
    project, *place = opened(text)
    found = project.completions(*place)
    offered = {each.text.strip() for each in found}
    assert found[0].text == first and offered >= set(present.split()) and offered.isdisjoint(absent.split())
    assert found[0].typed.text == re.search(r"[$@]?[\w.]*(?=\|)", text)[0]


@pytest.mark.parametrize("text", ["a(1). % a|", 'a("a|").', 'a(1). b("|', "a(1|", ".decl a() /* | */"])
def test_nothing_is_offered_in_a_comment_text_or_number(opened, text):
    project, *place = opened(text)
    assert project.completions(*place) == []


def test_every_function_that_is_offered_is_in_the_manual(opened):
    project, *place = opened("a(X) :- X = |")
    names = [each.text for each in project.completions(*place) if each.summary.kind == "function"]
    manual = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs").glob("*.md"))
    assert len(names) > 100 and set(names) <= set(re.findall(r"\b(\w+)[`(]", manual))


@pytest.mark.parametrize(("call", "position"), [("pay(|", 0), ("pay(1, [a, b|", 1), ("pay(day: |)", 3)])
def test_the_argument_at_the_cursor(opened, call, position):
    project, *place = opened(f"{NATIVE}b(1) :- {call}")
    summary, found = project.call_around(*place)
    assert (summary.parameters[0], found) == ("id: int", position)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("edge(1). a(X) :- egde(X).", "edge(1). a(X) :- edge(X)."),
        ('a(uper("uper")).', 'a(upper("uper")).'),
        ("param least: int = 1. a($leest).", "param least: int = 1. a($least)."),
        ("a(1). b(Nmae) :- a(Name), Name > 0.", "a(1). b(Name) :- a(Name), Name > 0."),
        (
            'input a(x: text, "un it": int). b(1) :- a(unit, unit: 1).',
            'input a(x: text, "un it": int). b(1) :- a(unit, "un it": 1).',
        ),
        (
            'input a(name: text, x: text). b(1) :- a(x: "nam:", nam: _).',
            'input a(name: text, x: text). b(1) :- a(x: "nam:", name: _).',
        ),
        ("input pay(payer: int) key (pay).", "input pay(payer: int) key (payer)."),
        ('input a from "pay/pay.cs".', 'input a from "pay/pay.csv".'),
        ('input a from "pay/pay".', 'input a from "pay/pay.csv".'),
        ('input pay from "pay/pay.csv", "pay/pay".', 'input pay from "pay/pay.csv", "pay/pay.csv".'),
        ('input a(x: {"a b": int}). b(X[ab]) :- a(X).', 'input a(x: {"a b": int}). b(X["a b"]) :- a(X).'),
        ("input a(x: {name: int}). b(X) :- a({nam: X}).", "input a(x: {name: int}). b(X) :- a({name: X})."),
        (".type Name <: symbol .type B <: Nam", ".type Name <: symbol .type B <: Name"),
        (
            ".comp A { .decl node() node() :- nod(). } .init a = A",
            ".comp A { .decl node() node() :- node(). } .init a = A",
        ),
        (
            ".comp A { .decl node() } .comp B { nod(). } .init a = A .init b = B",
            ".comp A { .decl node() } .comp B { a.node(). } .init a = A .init b = B",
        ),
        ("input a(x: txt).", "input a(x: text)."),
        (".decl edge(x: numbr)", ".decl edge(x: number)"),
        (".decl edge(x: number) edge(1) :- egde(2).", ".decl edge(x: number) edge(1) :- edge(2)."),
    ],
)
def test_a_misspelt_name_has_a_fix(opened, text, expected):
    project, path, _ = opened(text, {"pay/pay.csv": "id\n1\n"})
    assert edited(fix.edit for fix in project.fixes(path, 0, len(text))) == {path: expected}


def test_outline(opened):
    def titles(sections):
        return " ".join(each.title + (f"({titles(each.parts)})" if each.parts else "") for each in sections)

    assert titles(opened(NATIVE)[0].outline(opened(NATIVE)[1])) == "pay(id the payer amount day) least money twice big"
    project, path, _ = opened(SOUFFLE)
    assert titles(project.outline(path)) == (
        "Pair edge other(x y) Graph(node(n)) Tree(node(n)) graph tree best(pair cost) small(x) LINKED"
    )


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.name)
def test_words_fall_into_the_statements_that_the_parser_finds_however_the_lines_break(path):
    program, _ = read_program(path)
    words = Words(Document(str(path), path.read_text(encoding="utf-8")), program.dialect).all
    kept = (word for word in words if not word.keyword.startswith("#"))
    text = "".join(("\n" if word.before and word.before.end < word.start else "") + word.text for word in kept)
    words = Words(Document("<rules>", text), program.dialect)
    checked = 0
    for rule in read_program(text)[0].rules:
        _, start, end = span = rule.origin.span
        if span.document.name == "<rules>" and span.text.endswith("."):
            inside = [word for word in words.all if start <= word.start < end]
            assert [word.text for word in inside[0].statement()] == [word.text for word in inside]
            checked += 1
    assert checked


@pytest.mark.parametrize("seed", seeds(8))
def test_renaming_anything_changes_only_names(seed, tmp_path):
    """The oracle is the parser: the rules must be the same again once the new name is read as the old."""
    chance = random.Random(seed)

    def shape(text, old):
        rules = read_program(text)[0].rules
        names = (" ".join(atom.relation for atom in atoms(rule)) for rule in rules)
        return [re.sub("[Ff]resh_q", old, each) for each in names], [len(set(occurrences(rule))) for rule in rules]

    done = 0
    for text in [NATIVE, SOUFFLE, *(path.read_text(encoding="utf-8") for path in chance.sample(SAMPLES, 2))]:
        project, path = lemmasql.Project(), tmp_path / "main.dl"
        project.edit(path, text)
        for found in chance.sample(list(re.finditer(r"\b[A-Za-z]\w*(?=[(,)])", text)), 4):
            name = "Fresh_q" if found[0][0].isupper() else "fresh_q"
            try:
                old, new = project.renamable(path, found.start()).text, renamed(project, path, found.start(), name)
            except lemmasql.RuleError:
                continue
            assert shape(new["main.dl"], old) == shape(text, old), old
            done += 1
    assert done


@pytest.mark.parametrize("seed", seeds(8))
def test_every_question_has_an_answer_in_any_text(seed, tmp_path):
    chance, path = random.Random(seed), tmp_path / "main.dl"
    for _ in range(10):
        pieces = re.findall(
            r"\w+|\s+|.", chance.choice([NATIVE, SOUFFLE, chance.choice(SAMPLES).read_text("utf-8")[:1500]])
        )
        for _ in range(chance.randint(1, 6)):
            place = chance.randrange(len(pieces))
            pieces[place : place + chance.randint(0, 3)] = [chance.choice([*pieces, *'(){}".$@#\n'])]
        project, text = lemmasql.Project(), "".join(pieces)
        project.edit(path, text)
        project.diagnostics()
        for section in project.outline(path):
            assert section.extent.start <= section.name.start <= section.name.end <= section.extent.end
        for offset in chance.choices(range(len(text) + 1), k=8):
            for ask in (project.describe, project.definitions, project.completions, project.call_around):
                ask(path, offset)
            project.fixes(path, offset, offset)
            assert len({span.text.strip('"') for span in project.references(path, offset)}) <= 1, text
