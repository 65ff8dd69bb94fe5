"""`ord` and `autoinc`. Soufflé's own numbers depend on its order of evaluation, so these hold ours to the manual."""

import hashlib
from itertools import count

import pytest

from lemmasql import RuleFile
from lemmasql.errors import EvaluationError

NAMES = '.decl name(x: symbol) name("pear"). name("apple"). name("fig"). .output out\n'


def rows(text, **options):
    return list(RuleFile(NAMES + text, **options).run()["out"].result())


def test_ord_ranks_values_by_their_text():
    assert rows(".decl out(x: symbol, n: number) out(x, ord(x)) :- name(x).") == [("apple", 1), ("fig", 2), ("pear", 3)]


def test_ord_follows_values_through_relations_that_depend_on_it():
    text = """.decl late(x: symbol) .decl out(x: symbol, n: number)
        late("date").
        late(y) :- late(x), name(y), ord(y) = ord(x) + 1.
        out(x, as(x, number)) :- late(x)."""
    assert rows(text) == [("date", 2), ("fig", 3), ("pear", 4)]


def test_ord_tells_apart_values_that_are_made_from_it():
    text = """.type List = [head: symbol, tail: List] .decl list(l: List, n: number) .decl out(n: number)
        list(nil, 0).
        list([x, l], n + 1) :- list(l, n), n < 2, name(x), ord(l) >= 0.
        out(ord(l)) :- list(l, _)."""
    numbers = rows(text)
    assert len(numbers) == 1 + 3 + 9
    assert numbers[0] == (0,)


def test_two_values_with_one_hash_are_an_error():
    seen = {}
    for second in map(str, count()):
        digest = int.from_bytes(hashlib.md5(second.encode()).digest()[8:], "little") % 2**30
        if (first := seen.setdefault(digest, second)) != second:
            break
    text = f""".decl made(x: symbol) .decl n(x: number) .decl out(n: number) n({first}). n({second}).
        made(to_string(n)) :- n(n), name(x), ord(x) > 0.
        out(ord(x)) :- made(x)."""
    with pytest.raises(EvaluationError, match="two values one hash"):
        rows(text)
    assert len(rows(text, word_size=64)) == 2


def test_autoinc_is_one_sequence_with_no_gap():
    text = """.decl id(n: number, x: symbol) .decl out(n: number, m: number, x: symbol)
        out(n, autoinc(), x) :- id(n, x), n > 0.
        id(n, x) :- name(x), name(_), n = autoinc()."""
    assert rows(text) == [(1, 3, "fig"), (2, 4, "pear")]


@pytest.mark.parametrize(
    ("body", "count"),
    [
        ("name(x), name(y), y != x", 3),
        ("name(x), pair(x, _)", 3),
        ("name(x), pair(x, y), name(y)", 3),
        ("name(y), x = y, pair(x, _)", 3),
        ("pair(x, _), name(x)", 9),
        ("name(y), pair(y, x)", 9),
        ("pair(y, _), x = cat(y, y)", 9),
    ],
)
def test_autoinc_does_not_count_the_rows_of_an_atom_that_is_only_a_test(body, count):
    text = f""".decl pair(x: symbol, y: symbol) .decl out(n: number, x: symbol)
        pair(x, y) :- name(x), name(y).
        out(autoinc(), x) :- {body}."""
    assert [number for number, _ in rows(text)] == list(range(count))


@pytest.mark.parametrize(("wanted", "found"), [(0, [(1,)]), (7, [])])
def test_an_atom_tests_the_number_that_autoinc_gives_it(wanted, found):
    assert rows(f".decl n(x: number) .decl out(x: number) n({wanted}). out(1) :- n(autoinc()).") == found
