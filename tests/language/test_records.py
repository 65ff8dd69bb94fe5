"""Records and variants are built, matched, stored and read, and are identified by their content."""

from datetime import date
from decimal import Decimal

import pytest
from helpers import refusal, run, run_script, save

import lemmasql
from lemmasql.syntax.constants import quote
from lemmasql.syntax.show import show_fact

TYPES = """
    type person = {name: text, age: int?, tags: list(text)}.
    type shape = circle(r: decimal(4, 1)) | box(w: int, h: int) | dot.
    type tree = leaf | node(left: tree, value: int, right: tree).
    type expr = num(n: int) | sum(terms: list(expr)) | div(pair: {over: expr, under: expr}) | run(body: step?).
    type step = give(result: expr).
"""
FACTS = """
    person({name: ann, age: 30, tags: [a]}). person({tags: [], age: null, name: bo}).
    shape(circle(1.5)). shape(box(2, 3)). shape(dot).
    tree(node(node(leaf, 1, leaf), 2, leaf)).
"""
PARTS = "part(T) :- tree(T). part(L) :- part(node(L, _, _)). part(R) :- part(node(_, _, R))."


@pytest.mark.parametrize(
    ("rule", "values"),
    [
        ("p(N) :- person({name: N}).", {"ann", "bo"}),
        ("p(P[age]) :- person(P).", {30, None}),
        ("p(N) :- person({name: N, age: null}).", {"bo"}),
        ("p(T) :- person({name: ann, tags: [T]}).", {"a"}),
        ("p(P[name]) :- person(P), not P = {age: 30}.", {"bo"}),
        ("p(P[name]) :- person(P), (P = {age: 30} ; P = {age: 31}).", {"ann"}),
        ("p(count()) :- (person({tags: _}) ; shape(dot)).", {3}),
        ("q({a: 1, b: 0.5}). q({b: 1, a: 0.5}). p(R[a] + R[b]) :- q(R).", {1.5}),
        ("p(L[2][n]) :- L = list { {n: N} : person({name: N}) }.", {"bo"}),
        ("p(W * H) :- shape(box(W, H)). p(R) :- shape(circle(R)).", {6, 1.5}),
        ("p(S[tag]) :- shape(S), S != dot.", {"circle", "box"}),
        ('p("dot") :- shape(dot).', {"dot"}),
        ("p(V) :- tree(node(node(leaf, V, _), _, leaf)).", {1}),
        (f"{PARTS} p(count()) :- part(_).", {3}),
        (f"{PARTS} p(V) :- V in 0..3, T = node(leaf, V, leaf), part(T).", {1}),
        ("t(0, leaf). t(N + 1, node(T, N, T)) :- t(N, T), N < 4. p(T[left][right][value]) :- t(4, T).", {1}),
        ("e(sum([num(7), run(give(num(2)))])). p(A div B) :- e(sum([num(A), run(give(num(B)))])).", {3}),
        ("e(div({over: num(1), under: run(null)})). p(N) :- e(div({over: num(N), under: run(null)})).", {1}),
        ("function area(S: shape) = coalesce(S[w] * S[h], 0). p(area(S)) :- shape(S).", {0, 6}),
        ("param s: shape = box(1, 2). p($s[h]).", {2}),
        ("p(1) :- {a: 1} in [{a: 1, b: 2}].", {1}),
        ("type(1). p(X) :- type(X).", {1}),
    ],
)
def test_meaning(rule, values):
    rules = f"{TYPES} {FACTS} {rule} output p."
    assert run(rules) == run_script(rules) == {"p": {(value,) for value in values}}


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("p(P[nmae]) :- person(P).", "no field `nmae`"),
        ("p({a: 1, A: 2}).", "named twice"),
        ("p(box(1)).", "has 2 fields, not 1"),
        ("p(box(1, N)) :- person({name: N}).", "the field `h` of `box` is int, but this is text"),
        ("p(box(1, A)) :- person({age: A}).", "takes no null"),
        ("p(box(1, a)).", "does not fit"),
        ("p(1) :- tree(dot).", "cannot compare"),
        ("type a = {next: a}. p(1).", "only a variant may recurse"),
        ("type a = x(v: int) | y(v: text). p(1).", "another type in another case"),
        ("input p(x: tre).", "did you mean `tree`"),
        ("p(null). p({a: X, b: X}) :- p(X).", "error["),
        ("p(leaf). p(node(T, 1, T)) :- p(T).", "parts of lists and other structured values"),
    ],
)
@pytest.mark.slow
def test_refusals(rule, words):
    assert words in str(refusal(f"{TYPES} {FACTS} {rule} output p."))


@pytest.mark.parametrize("count", [1, 600])
def test_a_value_is_the_same_whether_it_was_written_inserted_or_built(count):
    kinds = "s: text, f: float, d: decimal(30, 20), c: decimal(2, 2), t: timestamp, y: date, b: bool"
    awkward = quote('é"\\u001f\x1f\x7f\n/ ')
    values = f"{awkward}, 1e16, 0.12345678901234567891, 0.2, 2026-03-01 10:14:01.50, 2026-03-01, true"
    facts = "".join(f"{{0}}({n}, wrap(wrap(item({values})))). " for n in range(count))
    with lemmasql.connect() as db:
        db.set_rules(
            f"type v = item({kinds}) | wrap(inner: v). input typed(n: int, v: v). input again(n: int, v: v)."
            f"built(wrap(wrap(V))) :- V = item({values}). {facts.format('written')}"
            "same(N) :- built(V), written(N, V), typed(N, V), again(N, V)."
        )
        db.add(facts.format("typed"))
        db.insert("again", db.relation("typed").rows())
        assert len(db.relation("same")) == count
        db.retract(show_fact("typed", db.query("typed(N, V), N = 0").rows()[0]))
        assert len(db.relation("same")) == count - 1


def test_a_store_keeps_and_proves_them(tmp_path):
    with lemmasql.connect(tmp_path / "s.duckdb") as db:
        db.set_rules(f"{TYPES} input tree(t: tree) temporal. {PARTS} value(V) :- part(node(_, V, _)).")
        db.add("tree(node(node(leaf, 1, leaf), 2, leaf)) [2026-01-01, 2026-02-01). tree(leaf) [2026-01-01, ...).")
        db.insert("loose", [({"b": [1], "a": None},)], create=True)
    with lemmasql.connect(tmp_path / "s.duckdb") as db:
        january, march = date(2026, 1, 5), date(2026, 3, 1)
        assert db.query("part(node(leaf, V, leaf))", as_of=january).rows() == [(1,)]
        assert len(db.query("part(T)", as_of=march)) == 1
        assert "tree(node(node(leaf, 1, leaf), 2, leaf))" in str(db.why("part(node(leaf, 1, leaf))", as_of=january))
        assert "does not hold" in str(db.why_not("part(node(leaf, 7, leaf))", as_of=january))
        db.retract("tree(node(node(leaf, 1, leaf), 2, leaf)).")
        assert not db.query("value(V)", as_of=january)
        db.add("loose({a: x, b: []}).")
        assert sorted(db.query("loose({b: B})").rows()) == [([],), ([1],)]


@pytest.mark.parametrize("format", ["csv", "jsonl", "parquet", "frame"])
@pytest.mark.slow
def test_files_give_back_what_was_written(tmp_path, format):
    declared = f"{TYPES} input p(people: list(person), shape: shape?, one: {{big: decimal(30, 20)}})"
    facts = 'p([{name: "a, \\"b", age: null, tags: [x]}], circle(1.5), {big: 0.12345678901234567891}).'
    facts += "p([], null, {big: 1})."
    with lemmasql.connect() as db:
        db.set_rules(f"{declared}.")
        db.add(facts)
        result = db.relation("p")
        if format == "frame":
            db.delete("p", result.arrow())
            assert not db.relation("p")
            return
    path = tmp_path / f"p.{format}"
    save(result, path)
    rules = f'{declared} from "{path.as_posix()}". output p.'
    assert run(rules) == run_script(rules) == run(f"{declared}. {facts} output p.")
    assert {one for _, _, one in run(rules)["p"]} == {(("big", Decimal("0.12345678901234567891")),), (("big", 1),)}


@pytest.mark.parametrize("format", ["csv", "jsonl", "parquet"])
def test_recursive_variants_in_files_and_frames(tmp_path, format):
    declared = "type way = end | on(km: decimal(30, 20), day: date, next: list(way)). input p(n: int, way: way?)"
    facts = "p(1, on(0.12345678901234567891, 2026-03-01, [end, on(2, 2026-03-02, [end])])). p(2, end). p(3, null)."
    path = tmp_path / f"p.{format}"
    with lemmasql.connect() as db:
        db.set_rules(f"{declared}.")
        db.add(facts)
        result = db.relation("p")
        db.delete("p", result.arrow())
        assert not db.relation("p")
    save(result, path)
    rules = f'{declared} from "{path.as_posix()}". output p.'
    assert run(rules) == run(f"{declared}. {facts} output p.")
    with pytest.raises(lemmasql.errors.Error, match="--stage"):
        run_script(rules)


def test_a_recursive_variant_may_be_spelt_in_any_way_but_must_be_whole(tmp_path):
    path = tmp_path / "p.jsonl"
    rules = f'{TYPES} input p(t: tree) from "{path.as_posix()}". q(1) :- p(node(node(leaf, 1, leaf), 2, leaf)).'
    line = '{"t": {"value": 2, "tag": "node", "right": "leaf", "left": {"tag": "node", "left": "leaf", "right": "leaf"'
    path.write_text(line + ', "value": 1}}}\n')
    assert run(rules) == {"q": {(1,)}}
    path.write_text(line + "}}}\n")
    assert "line 1" in str(refusal(rules))


@pytest.mark.parametrize("shape", ['{"tag": "oval"}', '{"tag": "box", "w": 1}', '{"tag": "circle", "r": 1.25}', "[1]"])
def test_a_value_of_another_shape_is_refused(tmp_path, shape):
    (path := tmp_path / "p.jsonl").write_text(f'{{"s": {{"tag": "dot"}}}}\n{{"s": {shape}}}\n')
    assert "line 2" in str(refusal(f'{TYPES} input p(s: shape) from "{path.as_posix()}". output p.'))


@pytest.mark.parametrize(
    ("first", "second"),
    [({"a": 1}, {"a": 2, "b": 3}), ([{"a": 1}], [{"a": 2, "b": 3}]), ([1], [True]), ([0.5], [2**53 + 1]), ([1], ["2"])],
)
def test_an_undeclared_relation_changes_no_value_to_make_it_fit(first, second):
    with lemmasql.connect() as db:
        db.insert("r", [(first,)])
        with pytest.raises(lemmasql.DataError, match="does not fit"):
            db.insert("r", [(second,)])
        assert list(db.query("r(X)")) == [(first,)]


def test_a_very_deep_value_is_refused_in_words():
    value = {"tag": "leaf"}
    for _ in range(20_000):
        value = {"tag": "node", "left": value, "value": 1, "right": {"tag": "leaf"}}
    with lemmasql.connect() as db:
        db.set_rules(f"{TYPES} input t(x: tree).")
        with pytest.raises(lemmasql.DataError, match="nests so deeply"):
            db.insert("t", [(value,)])
