"""Sweeps along the time axis. Each takes a query with `valid_from` and `valid_to`, and works on each group of `keys`.

No interval is empty, and an open end is an infinity. The cost follows the number of rows, not of instants.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lemmasql.sql import text
from lemmasql.sql.aggregates import fold, mean, typed_sum
from lemmasql.syntax.intervals import BEGINNING, END
from lemmasql.syntax.tree import Aggregate

ENDS = ("valid_from", "valid_to")
FIRST, LAST = text.literal(BEGINNING), text.literal(END)
EARLIER = "ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING"
SO_FAR = "ROWS UNBOUNDED PRECEDING"
WHOLE = "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING"
EXACT = {"int", "decimal", "null"}


class Fold(NamedTuple):
    """An aggregate, and the columns that hold its arguments."""

    aggregate: Aggregate
    values: Sequence[str]


def layer(items: Sequence[str], rows: str, *clauses: str) -> str:
    return "\n".join([text.select(items), f"FROM {text.nested(rows)}", *clauses])


def over(keys: Sequence[str], order: str, frame: str = "") -> str:
    partition = f"PARTITION BY {', '.join(keys)} " if keys else ""
    return f"OVER ({partition}ORDER BY {order}{frame and ' ' + frame})"


def merged(rows: str, keys: Sequence[str]) -> str:
    """Maximal intervals. One starts at each row that the earlier rows do not reach."""
    frames = {"reach": EARLIER, "latest": WHOLE}
    reaches = (f"max(valid_to) {over(keys, 'valid_from', frame)} AS {name}" for name, frame in frames.items())
    end = f"coalesce(lead(reach) {over(keys, 'valid_from')}, latest) AS valid_to"
    starts = layer([*keys, "valid_from", *reaches], rows)
    return layer([*keys, "valid_from", end], starts, "WHERE reach IS NULL OR reach < valid_from")


def gaps(rows: str) -> str:
    """The maximal intervals in which there is no row."""
    reach = f"coalesce(max(valid_to) {over([], 'valid_from', EARLIER)}, {FIRST}) AS reach"
    starts = layer([reach, "valid_from AS start"], f"{rows}\nUNION ALL\nSELECT {LAST}, {LAST}")
    return layer(["reach AS valid_from", "start AS valid_to"], starts, "WHERE reach < start")


def superseding(rows: str, keys: Sequence[str], values: Sequence[str]) -> str:
    """Each row, ended where the next one with other values starts."""
    order = over(keys, ", ".join(["valid_from", *values]))
    changes = " OR ".join(f"{value} IS DISTINCT FROM lag({value}) {order}" for value in values)
    later = over(keys, "valid_from, NOT differs", "ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING")
    end = f"least(valid_to, min(CASE WHEN differs THEN valid_from END) {later}) AS valid_to"
    ended = layer([*keys, *values, "valid_from", end], layer(["*", f"{changes} AS differs"], rows))
    return merged(layer(["*"], ended, "WHERE valid_from < valid_to"), [*keys, *values])


def folded(rows: str, keys: Sequence[str], folds: Mapping[str, Fold], always: bool = False) -> str:
    """The aggregates of the rows that hold at each instant. With `always`, also at instants that have none."""
    (name, (first, values)), *others = folds.items()
    if first.function == "count_distinct" and not others:
        rows, folds = merged(rows, [*keys, *values]), {name: Fold(Aggregate("count", (), type=first.type), values)}
    steps = _running if all(_can_subtract(it.aggregate) for it in folds.values()) else _gathered
    order = over(keys, "instant")
    changes = " OR ".join(f"{column} IS DISTINCT FROM lag({column}) {order}" for column in ("holds", *folds))
    end = f"coalesce(lead(instant) {order}, {LAST}) AS valid_to"
    turns = layer(["*"], steps(rows, keys, folds, always), f"QUALIFY {changes}")
    return layer([*keys, *folds, "instant AS valid_from", end], turns, f"QUALIFY holds AND instant < {LAST}")


def _can_subtract(aggregate: Aggregate) -> bool:
    """Taking a float out of a total does not give what adding the rest would."""
    is_total = aggregate.function in ("sum", "avg") and all(arg.type.kind in EXACT for arg in aggregate.args)
    return aggregate.function == "count" or (is_total and (aggregate.function == "avg" or aggregate.type.kind in EXACT))


def _running(rows: str, keys: Sequence[str], folds: Mapping[str, Fold], always: bool) -> str:
    """A row adds its value where it starts, and takes it away where it ends."""
    events = layer(["*", "unnest([valid_from, valid_to]) AS instant", "unnest([1, -1]) AS sign"], rows)
    events += f"\nUNION ALL BY NAME\nSELECT {FIRST} AS instant, 0 AS sign" * always
    changes: dict[str, str] = {}

    def running(change: str) -> str:
        return f"sum({changes.setdefault(change, f'change{len(changes)}')}) {over(keys, 'instant', SO_FAR)}"

    def value(aggregate: Aggregate, columns: Sequence[str]) -> str:
        counted = f"CASE WHEN {columns[0]} IS NULL THEN 0 ELSE sign END" if columns else "sign"
        if aggregate.function == "count":
            return f"({running(f'sum({counted})::BIGINT')})::BIGINT"
        term = columns[0] + "::BIGINT" * any(arg.type.kind == "null" for arg in aggregate.args)
        total = running(" - ".join(f"coalesce(sum(CASE WHEN sign = {n} THEN {term} END), 0)" for n in (1, -1)))
        if aggregate.function == "sum":
            return typed_sum(total, aggregate.type)
        return mean(total, running(f"sum({counted})::BIGINT"), aggregate.args[0].type)

    holds = "true" if always else f"{running('sum(sign)::BIGINT')} > 0"
    items = [*keys, "instant", f"{holds} AS holds", *(f"{value(*it)} AS {name}" for name, it in folds.items())]
    sums = (f"{change} AS {name}" for change, name in changes.items())
    return layer(items, layer([*keys, "instant", *sums], events, "GROUP BY ALL"))


def _gathered(rows: str, keys: Sequence[str], folds: Mapping[str, Fold], always: bool) -> str:
    """Aggregates the rows that hold at each end point of their group."""
    holds = "true" if always else "count(valid_from) > 0"
    values = (f"{fold(it.aggregate, it.values or ['valid_from'])} AS {name}" for name, it in folds.items())
    is_extreme = all(it.aggregate.function in ("min", "max") for it in folds.values())
    pairs = _in_blocks(keys, folds) if is_extreme else _at_each_point(keys, "held.*, instant")
    points = f"SELECT {', '.join([*keys, 'instant'])} FROM points" + f" UNION ALL SELECT {FIRST}" * always
    items, grouping = [*keys, "instant", f"{holds} AS holds", *values], f"GROUP BY {', '.join([*keys, 'instant'])}"
    return _with_spans(rows, keys) + layer(items, f"{pairs}\nUNION ALL BY NAME\n({points})", grouping)


def split(rows: str, keys: Sequence[str]) -> str:
    """Each row cut at the end points of its group, so that rows that hold together start together."""
    items = "held.* REPLACE (instant AS valid_from, next_instant AS valid_to)"
    return _with_spans(rows, keys) + _at_each_point(keys, items)


def _with_spans(rows: str, keys: Sequence[str]) -> str:
    """Numbers the end points of each group, and gives each row the places of its own."""
    instants = f"SELECT DISTINCT {', '.join([*keys, 'unnest([valid_from, valid_to]) AS instant'])} FROM offers"
    order = over(keys, "instant")
    places = [f"row_number() {order} AS place", f"count(*) {over(keys, 'instant', WHOLE)} AS places"]
    points = layer(["*", f"lead(instant) {order} AS next_instant", *places], instants)
    joins = (
        f"JOIN points AS {name} ON {_same(keys, 'offers', name, f'{name}.instant = {end}')}"
        for name, end in zip(("opening", "closing"), ENDS, strict=True)
    )
    spans = "\n".join(["SELECT offers.*, opening.place AS low, closing.place AS high FROM offers", *joins])
    ctes = {"offers AS MATERIALIZED": rows, "points AS MATERIALIZED": points, "spans AS": spans}
    return "WITH " + ",\n".join(f"{head} {text.nested(query)}" for head, query in ctes.items()) + "\n"


def _same(keys: Sequence[str], left: str, right: str, *more: str) -> str:
    return " AND ".join([*(f"{left}.{key} IS NOT DISTINCT FROM {right}.{key}" for key in keys), *more])


def _at_each_point(keys: Sequence[str], items: str) -> str:
    held = "(SELECT *, unnest(range(low, high)) AS place FROM spans) AS held"
    return f"SELECT {items} FROM {held}\nJOIN points ON {_same(keys, 'held', 'points', 'held.place = points.place')}"


def _in_blocks(keys: Sequence[str], folds: Mapping[str, Fold]) -> str:
    """A segment tree. A row covers at most two aligned blocks of each size, and a point lies in one."""
    levels = "SELECT *, unnest(range(1 + ceil(log2({}))::BIGINT)) AS level FROM {}"
    ends = layer(
        ["*", "(low + (1 << level) - 1) >> level AS lower", "high >> level AS upper"],
        levels.format("high - low", "spans"),
    )
    own = "unnest([CASE WHEN lower % 2 = 1 THEN lower END, CASE WHEN upper % 2 = 1 THEN upper - 1 END]) AS block"
    best = (f"{it.aggregate.function}({it.values[0]}) AS {it.values[0]}" for it in folds.values())
    items = [*keys, "level", "block", "min(valid_from) AS valid_from", *best]
    blocks = layer(items, layer(["*", own], ends, "WHERE lower < upper"), "WHERE block IS NOT NULL", "GROUP BY ALL")
    inside = _same(keys, "held", "points", "held.level = points.level", "held.block = points.place >> points.level")
    points = f"({levels.format('places', 'points')}) AS points"
    return f"SELECT held.*, instant FROM {text.nested(blocks)} AS held\nJOIN {points} ON {inside}"


def uncovered(rows: str, keys: Sequence[str], known: str, covers: Sequence[str], disjoint: bool = True) -> str:
    """The maximal intervals of the rows, less the time of the rows of `known` that meet the conditions of `covers`.

    Those speak of `new` and `old`. `disjoint` promises that the rows which cover one row never overlap each other.
    """
    events = [
        *(f"new.{key}" for key in keys),
        "unnest([new.valid_from, new.valid_to, old.valid_from, old.valid_to]) AS instant",
        "unnest([1, -1, 0, 0]) AS offers",
        "unnest([0, 0, 1, -1]) AS covers",
    ]
    overlaps = " AND ".join([*covers, "old.valid_from < new.valid_to", "new.valid_from < old.valid_to"])
    pairs = f"{text.select(events)}\nFROM {text.nested(rows)} AS new\nLEFT JOIN {known} ON {overlaps}"
    if disjoint:
        pairs += "\nWHERE (old.valid_from <= new.valid_from AND new.valid_to <= old.valid_to) IS NOT TRUE"
    sums = [f"sum({name})::BIGINT AS {name}" for name in ("offers", "covers")]
    changes = layer([*keys, "instant", *sums], pairs, "WHERE instant IS NOT NULL", "GROUP BY ALL")
    offered, covered = (f"sum({name}) {over(keys, 'instant', SO_FAR)}" for name in ("offers", "covers"))
    states = [f"{offered} > 0 AND {covered} = 0 AS is_new", f"{offered} > offers AND {covered} = covers AS was_new"]
    items = [*keys, "instant AS valid_from", f"lead(instant) {over(keys, 'instant')} AS valid_to"]
    return layer(items, layer([*keys, "instant", *states], changes), "WHERE is_new != was_new", "QUALIFY is_new")
