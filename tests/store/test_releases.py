"""A store opens whole in every later release, whatever becomes of the compiler.

formats/ has stores that each format wrote from the stories below. A released one is never written again: a change that
fails here needs a new FORMAT, and code that reads the old. `python test_releases.py` writes those that are missing.
"""

import json
import lzma
import tempfile
from contextlib import chdir
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from unittest.mock import patch

import duckdb
import pytest

import lemmasql
from lemmasql.rewrite.recipes import RECIPES, Purpose, Recipe
from lemmasql.store import compiled, layout
from lemmasql.store.definition import decode_columns, to_json
from lemmasql.store.schema import FORMAT
from lemmasql.syntax.tree import Column
from lemmasql.syntax.types import decimal, list_of, with_digits

FORMATS = Path(__file__).with_name("formats")
RULES = """
include "roads.dl".
use graph.
param least: decimal = 1.5.
input job(who: text, firm: text) temporal key(who).
input note(n: row, said: text?, worth: float, sure: bool, day: date, seen: timestamp).
edge(X, Y) :- road(X, Y, _).
far(X, Y) :- edge(X, Y).
far(X, Z) :- far(X, Y), far(Y, Z).
cost(a, 0).
cost(Y, min(D + W)) :- cost(X, D), road(X, Y, W).
detour(X, Z) :- road(X, Y, W), road(Y, Z, _), far(Z, _), W > $least, not edge(X, Z).
staff(Firm, count(), list(Who)) :- job(Who, Firm).
three(1 + 2). day($today). open.
never loop: edge(X, X).
"""


def native(db):
    Path("roads.dl").write_text('input road from "roads.csv".')
    Path("roads.csv").write_text("start,end,length\na,b,2\nb,c,3\nc,a,1\nc,d,9\n")
    settings = {"least": Decimal("1.75"), "today": date(2026, 1, 1)}
    db.set_rules(RULES, settings=settings)
    db.add("road(d, e, 4). job(ann, acme) [2020-01-01, ...).", source="survey", confidence=0.5)
    db.add("job(ann, bolt) [2022-01-01, ...). job(bo, bolt) [2021-01-01, ...).", source="gazette")
    db.insert("note", [(None, 0.1, True, date(2026, 1, 2), datetime(2026, 1, 2, 3, 4))])
    db.retract("road(c, d, 9). job(bo, bolt) [2023-01-01, 2024-01-01).")
    db.retract("job(ann, bolt) [2025-01-01, ...).", source="gazette")
    db.add("price(1).", source="survey", create=True)
    db.add("price(2.25).")
    db.set_rules("total(sum(P)) :- price(P).", "totals")
    Path("roads.csv").write_text("start,end,length\na,b,2\nb,c,3\nc,a,1\nc,d,9\nb,d,5\n")
    db.set_rules(RULES, settings=settings)
    db.retract("price(1).", source="survey")


def souffle(db):
    db.set_rules(""".type Pair = [a: number, b: symbol]
        .decl Same(x: number, y: number) eqrel  Same(1, 2).
        .decl pair(p: Pair)  pair([1, "a"]). pair(nil).
        .decl size(x: unsigned, y: float)  .input size
        .decl best(x: unsigned) btree_delete  best(0). best(x) :- size(x, _).  best(x) <= best(y) :- x < y.
        .comp Part { .decl p(x: number) p(1). }  .init part = Part""")
    db.insert("size", [(1, 0.5), (2, 1.5)], source="survey")


# Each story with facts to prove, and an edit.
STORIES = {
    "native": (native, ["far(a, e)", "cost(e, 11)", "detour(a, c)", "staff(bolt, 1, _)"], "road(b, c, 3)."),
    "souffle": (souffle, ["Same(2, 1)", "best(2)"], "size(2, 1.5)."),
}


def described(column):
    """Without the precision, which release 0.1 left as wide as past facts had made it."""
    return column._replace(type=with_digits(column.type, 0, column.type.scale))


def contents(db):
    commits = [(commit, gained, lost) for commit, _, _, gained, lost in db.log()]
    past = [db.changes(0, commit).rows() for commit, _, _ in commits[::4]]
    ledger = db.sql("FROM lemmasql.ledger ORDER BY ALL").rows()
    now = {name: (list(map(described, columns)), db.relation(name).rows()) for name, columns in db.relations().items()}
    return commits, past, ledger, now, db.rules(), db.overrides().rows()


@pytest.fixture
def later_compiler(monkeypatch):
    """One that has none of the hidden relations and ranks of the store's own."""
    compiled.compile_definition.cache_clear()
    recipe = RECIPES[Purpose.STORE]
    monkeypatch.setitem(RECIPES, Purpose.STORE, Recipe((recipe.passes[0], recipe.passes[-1]), recipe.first[:1]))
    yield
    compiled.compile_definition.cache_clear()


def unpacked(file, folder):
    (folder / "old.duckdb").write_bytes(lzma.decompress(file.read_bytes()))
    return folder / "old.duckdb"


def test_the_present_format_is_kept():
    assert {file.name for file in FORMATS.glob(f"*.{FORMAT}.xz")} == {f"{name}.{FORMAT}.xz" for name in STORIES}


@pytest.mark.parametrize("file", sorted(FORMATS.glob("*.xz")), ids=lambda file: file.stem)
def test_a_kept_store_reads_proves_and_changes_as_a_new_one(file, tmp_path, monkeypatch):
    story, facts, edit = STORIES[file.name.partition(".")[0]]
    path = unpacked(file, tmp_path)
    monkeypatch.chdir(tmp_path)
    with lemmasql.connect() as new:
        story(new)
        with lemmasql.connect(path, read_only=True) as old:
            assert contents(old) == contents(new)
            assert [old.why(fact).fact for fact in facts] == [new.why(fact).fact for fact in facts]
            assert old.health().ok
        lemmasql.restore(path, "restored.duckdb")
        with lemmasql.connect("restored.duckdb") as old:
            assert old.retract(edit).changes == new.retract(edit).changes
            assert contents(old) == contents(new)


def test_format_1_stays_until_a_write_names_its_types(tmp_path):
    lemmasql.restore(unpacked(FORMATS / "native.1.xz", tmp_path), path := tmp_path / "restored.duckdb")
    with lemmasql.connect(path) as db:
        assert db.health().format == 1
        db.add("road(e, c, 1).")
        assert db.health().format == FORMAT
    with duckdb.connect(path) as plain:
        assert '{"kind": "int", "nullable": false}' in plain.execute('FROM "lemmasql#meta".layout').fetchall()[0][1]


def test_a_type_reads_back_from_either_format():
    type = list_of(decimal(18, 2)).or_null()
    positional = [["x", ["list", True, 0, 0, ["decimal", False, 18, 2, None]], False, False]]
    assert (
        decode_columns(positional) == decode_columns(json.loads(to_json([Column("x", type)]))) == (Column("x", type),)
    )


def test_tables_that_another_compiler_laid_out_are_made_anew(tmp_path, later_compiler):
    with lemmasql.connect(unpacked(FORMATS / "native.1.xz", tmp_path)) as db:
        db.retract("road(b, c, 3).")
        db.add("road(e, c, 1).")
        assert db.query("far(c, Y), cost(Y, D)").rows() == [("a", 0), ("b", 2), ("c", 12), ("d", 7), ("e", 11)]
        assert db.health().ok


def test_rows_that_an_earlier_release_got_wrong_are_put_right(tmp_path):
    with duckdb.connect(path := unpacked(FORMATS / "native.1.xz", tmp_path)) as plain:
        plain.execute('UPDATE "lemmasql#state".three SET column1 = 4')
    lemmasql.restore(path, tmp_path / "restored.duckdb")
    with lemmasql.connect(tmp_path / "restored.duckdb") as db:
        assert db.add("price(7).").changes["three"] == (1, 1, True)
        assert db.relation("three").rows() == [(3,)]


def test_rules_that_a_later_release_refuses_can_be_read_and_mended(tmp_path):
    with patch.object(layout, "this_release", lambda: "0"), lemmasql.connect(tmp_path / "kb.duckdb") as db:
        db.set_rules("input p(x: int). q(abs(X)) :- p(X). gone(1).")
        db.add("p(-1).")
    with duckdb.connect(tmp_path / "kb.duckdb") as plain:
        for table, column in [("layout", "layout"), ("definitions", "definition")]:
            plain.execute(f"""UPDATE "lemmasql#meta".{table} SET {column} = replace({column}, 'abs(', 'abolished(')""")
    with lemmasql.connect(tmp_path / "kb.duckdb") as db:
        assert db.query("q(X)").rows() == [(1,)]
        with pytest.raises(lemmasql.RuleError, match="set them again"):
            db.add("p(2).")
        db.set_rules("input p(x: int). q(X * X) :- p(X).")
        db.add("p(2).")
        assert db.relation("q").rows() == [(1,), (4,)]


if __name__ == "__main__":
    for name, (story, _, _) in STORIES.items():
        if not (kept := FORMATS.absolute() / f"{name}.{FORMAT}.xz").exists():
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                with patch.object(layout, "this_release", lambda: "earlier"), lemmasql.connect("kb.duckdb") as db:
                    story(db)
                    db.compact()
                kept.write_bytes(lzma.compress(Path("kb.duckdb").read_bytes()))
