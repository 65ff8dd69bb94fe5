"""Pages of rows, and what a store says of its relations."""

import operator
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from random import Random

import pytest

import lemmasql
from lemmasql.browsing import far_pages

SANCTIONS = Path(__file__).parent.parent / "rules/examples/sanctions/sanctions.dl"
COLUMNS = ["id", "town", "price"]
COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@pytest.fixture(scope="module")
def sales():
    random, towns = Random(1), [None, "Oslo", "o'Hare", "100%", "Bern"]
    prices = [None, *(Decimal(cents) / 100 for cents in range(-150, 300, 75))]
    rows = list({(random.randrange(12), random.choice(towns), random.choice(prices)): 0 for _ in range(150)})
    with lemmasql.connect() as db:
        db.set_rules("input sale(id: int, town: text?, price: decimal(9, 2)?).")
        db.insert("sale", rows)
        yield db, rows


@pytest.fixture(scope="module")
def sanctions():
    with lemmasql.connect() as db:
        db.set_rules(SANCTIONS)
        db.add("listed(fjord) [2024-12-01, ...).")
        yield db


def passes(value, how, wanted):
    if how in ("=", "!="):
        return (value == wanted) == (how == "=")
    if value is None:
        return False
    return wanted.lower() in value.lower() if how == "contains" else COMPARISONS[how](value, wanted)


@pytest.mark.parametrize("seed", range(12))
def test_pages_are_the_filtered_and_sorted_rows(sales, seed):
    (db, rows), random = sales, Random(seed)
    filters = [
        ("id", random.choice(list(COMPARISONS)), 6),
        ("town", "contains", random.choice(["O", "%", "'"])),
        ("town", random.choice(["=", "!="]), random.choice([None, "Oslo"])),
        ("price", random.choice(["!=", *COMPARISONS]), Decimal("0.751")),
    ]
    where = random.sample(filters, random.randrange(3))
    order = [random.choice(["", "-"]) + name for name in random.sample(COLUMNS, random.randrange(3))]
    wanted = [row for row in rows if all(passes(row[COLUMNS.index(name)], how, value) for name, how, value in where)]
    for key in reversed([*order, *COLUMNS]):
        position = COLUMNS.index(key.lstrip("-"))
        valued = [row for row in wanted if row[position] is not None]
        nulls = [row for row in wanted if row[position] is None]
        wanted = sorted(valued, key=operator.itemgetter(position), reverse=key.startswith("-")) + nulls
    size = random.randint(10, 40)
    pages = [db.page("sale", where=where, order=order, offset=start, limit=size) for start in range(0, 160, size)]
    assert [row for page in pages for row in page.result] == wanted
    assert {page.total for page in pages} == {len(wanted)}


@pytest.mark.parametrize("margin", [-0.2, 0, 0.1])
def test_a_far_page_is_the_same_however_good_the_sample(margin, monkeypatch):
    random, starts = Random(2), [None, *(datetime(2020, 1, day) for day in range(1, 5))]
    towns, rates = [None, None, "", "o'Hare", "a\0b", "Bern", "\N{SNOWMAN}"], [None, -1e300, 0.1, 1 / 3, 2e-7]
    with lemmasql.connect() as db:
        db.set_rules("input stay(id: int, town: text?, rate: float?) temporal.")
        rows = [(id, random.choice(towns), random.choice(rates), random.choice(starts), None) for id in range(60)]
        db.insert(
            "stay", [dict(zip(("id", "town", "rate", "valid_from", "valid_to"), row, strict=True)) for row in rows]
        )
        orders = [[sign + name] for name in ("id", "town", "rate", "valid_from") for sign in ("", "-")]
        wanted = [db.page("stay", order=order).result.rows() for order in orders]
        monkeypatch.setattr(far_pages, "FAR", 1)
        monkeypatch.setattr(far_pages, "MARGIN", margin)
        for order, whole in zip(orders, wanted, strict=True):
            for offset in (3, 27, 51):
                assert db.page("stay", order=order, offset=offset, limit=6).result.rows() == whole[offset : offset + 6]


def test_a_typed_bound_keeps_its_digits(sales):
    db, rows = sales
    assert db.page("sale", where=[("price", ">", "0.749")]).total == sum((price or 0) > 0.749 for *_, price in rows)


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"order": ["twon"]}, "unknown-column"),
        ({"where": [("id", "like", 1)]}, "bad-value"),
        ({"where": [("id", "<", "1 OR true")]}, "bad-value"),
        ({"offset": -1}, "limit"),
    ],
)
def test_bad_pages(sales, options, code):
    with pytest.raises(lemmasql.Error) as raised:
        sales[0].page("sale", **options)
    assert raised.value.diagnostics[0].code == code


def test_pages_and_sizes_follow_both_times(sanctions):
    for when in ({}, {"known_at": 1}, {"as_of": date(2025, 1, 1)}):
        rows = sanctions.relation("blocked", **when).rows()
        assert (
            sanctions.page("blocked", **when).result.rows()
            == rows
            == sanctions.page("blocked(P)", **when).result.rows()
        )
        assert sanctions.sizes(**when)["blocked"] == len(rows)
    assert sanctions.sizes()["listed"] == sanctions.sizes(known_at=1)["listed"] + 1


def test_a_filter_takes_an_open_end_for_the_earliest_or_the_latest_time():
    with lemmasql.connect() as db:
        db.set_rules("up(1) [..., 2020-01-01). up(2) [2019-01-01, 2021-01-01). up(3) [2020-01-01, ...).")
        for test, wanted in {
            ("valid_to", ">", "2020-06-01"): [2, 3],
            ("valid_to", "<=", "2021-01-01"): [1, 2],
            ("valid_to", "=", None): [3],
            ("valid_from", "<", "2019-06-01"): [1, 2],
            ("valid_from", ">=", "2019-01-01"): [2, 3],
        }.items():
            assert [row[0] for row in db.page("up", where=[test]).result] == wanted


def test_instants_and_commits(sanctions):
    every, some = sanctions.instants(), sanctions.instants(4)
    rows = [*sanctions.relation("owns"), *sanctions.relation("listed")]
    assert every == sorted({end for row in rows for end in row[-2:] if end})
    assert len(some) <= 4 and set(some) < set(every) and (some[0], some[-1]) == (datetime(2020, 1, 1), every[-1])
    assert {name: change[:2] for name, change in sanctions.commit(2).changes.items()} == {
        "listed": (1, 0),
        "blocked": (1, 0),
        "breach": (1, 0),
    }


def test_descriptions(sanctions):
    owns, blocked, breach = map(sanctions.describe().get, ("owns", "blocked", "breach"))
    assert (owns.is_base, owns.is_derived, blocked.is_base, blocked.is_derived) == (True, False, False, True)
    assert owns.rules[0].text == SANCTIONS.read_text().splitlines()[3]
    assert [rule.place for rule in blocked.rules] == ["sanctions.dl:8", "sanctions.dl:9"]
    assert breach.is_output and breach.comment.startswith("What counts")
    assert [edge.read for edge in breach.reads] == ["payment", "blocked"]


def test_the_sql_of_a_relation_gives_its_rows():
    with lemmasql.connect() as db:
        db.set_rules("""
            edge(1, 2). edge(2, 3). edge(3, 2).
            path(X, Y) :- edge(X, Y). path(X, Z) :- path(X, Y), edge(Y, Z).
            open(X, count(Y)) :- path(X, Y), not path(X, X).""")
        assert db.relation_sql("edge") == "" and "edge" not in db.relation_sql("open")
        for name in ("path", "open"):
            assert sorted(db.sql(db.relation_sql(name))) == db.relation(name).rows() != []
