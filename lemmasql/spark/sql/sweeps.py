"""The sweeps over time that `sql.sweeps` explains, in Spark's SQL.

DuckDB's forms do not carry over: Spark cannot unnest lists side by side or extend a named window, and it takes
quadratic time for a frame that reaches to the end. Here each sweep cuts time into pieces, and `merged` joins those that
are alike.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from lemmasql.spark.sql.aggregates import fold, mean, narrowed, widened
from lemmasql.spark.sql.values import FIRST, LAST, cast
from lemmasql.sql import text
from lemmasql.sql.macros import Macros
from lemmasql.sql.sweeps import ENDS, Fold, can_subtract, layer

EARLIER = "ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING"


def _over(keys: Sequence[str], order: str, frame: str = "") -> str:
    groups = f"PARTITION BY {', '.join(keys)} " if keys else ""
    return f"OVER ({groups}ORDER BY {order} {frame})"


def _grouped(keys: Sequence[str], items: Sequence[str], rows: str, *more: str) -> str:
    return layer([*keys, *items], rows, f"GROUP BY {', '.join([*keys, *more])}")


def merged(rows: str, keys: Sequence[str], macros: Macros | None = None) -> str:
    """The maximal intervals of each group."""
    reached = layer([*keys, *ENDS, f'max(valid_to) {_over(keys, "valid_from", EARLIER)} AS "#reach"'], rows)
    opening = 'CASE WHEN "#reach" IS NULL OR "#reach" < valid_from THEN valid_from END'
    opened = layer([*keys, "valid_to", f'max({opening}) {_over(keys, "valid_from")} AS "#start"'], reached)
    return _grouped(keys, ['"#start" AS valid_from', "max(valid_to) AS valid_to"], opened, '"#start"')


def _running(rows: str, keys: Sequence[str], terms: Mapping[str, str], condition: str) -> str:
    """For each piece of time in which the condition holds, the sum of each term over the rows that hold then."""
    ends = 'inline(array(struct(valid_from AS at, 1 AS sign), struct(valid_to AS at, -1 AS sign))) AS ("#at", "#sign")'
    events = layer([*keys, *(f"{term} AS {name}" for name, term in terms.items()), ends], rows)
    sums = [f'sum(if("#sign" = 1, {name}, 0 - {name})) AS {name}' for name in terms]
    sweep = _over(keys, '"#at"')
    totals = [f"sum({name}) {sweep} AS {name}" for name in terms]
    items = [*keys, *totals, '"#at" AS valid_from', f'lead("#at") {sweep} AS valid_to']
    return layer(["*"], layer(items, _grouped(keys, ['"#at"', *sums], events, '"#at"')), f"WHERE {condition}")


def always(keys: Sequence[str], groups: str, nulls: Sequence[str] = ()) -> str:
    """A row for all time in each of the groups."""
    return layer(
        [*keys, *(f"NULL AS {name}" for name in nulls), f"{FIRST} AS valid_from", f"{LAST} AS valid_to"], groups
    )


def folded(
    rows: str,
    keys: Sequence[str],
    folds: Mapping[str, Fold],
    always_holds: bool = False,
    macros: Macros | None = None,
    groups: str = "SELECT 1",
) -> str:
    """The aggregates of the rows that hold at each instant. If it `always_holds`, each of the `groups` has a value."""
    own = {name: Fold(aggregate, values or ['"#one"']) for name, (aggregate, values) in folds.items()}
    columns = list(dict.fromkeys(value for _, values in own.values() for value in values))
    rows = layer([*keys, *columns, *ENDS], layer(["*", '1 AS "#one"'], rows))
    if always_holds:  # Every aggregate skips the nulls of this row.
        rows += f"\nUNION ALL\n{always(keys, groups, columns)}"
    if all(can_subtract(aggregate) for aggregate, _ in own.values()):
        return merged(_totals(rows, keys, own), [*keys, *own])
    items = [f"{fold(*each)} AS {name}" for name, each in own.items()]
    return merged(_grouped(keys, [*items, *ENDS], split(rows, keys), *ENDS), [*keys, *own])


def _totals(rows: str, keys: Sequence[str], folds: Mapping[str, Fold]) -> str:
    terms, items = {'"#rows"': "1L"}, []
    for position, (name, (aggregate, (value, *_))) in enumerate(folds.items()):
        count, total = f'"#count{position}"', f'"#total{position}"'
        given = aggregate.args[0].type if aggregate.args else aggregate.type
        terms[count] = f"if({value} IS NULL, 0L, 1L)"
        if aggregate.function == "count":
            items.append(f"{count} AS {name}")
            continue
        terms[total] = f"coalesce({cast(value, widened(given))}, 0)"
        result = mean(total, count, given) if aggregate.function == "avg" else narrowed(total, aggregate.type)
        items.append(f"{result} AS {name}")
    return layer([*keys, *items, *ENDS], _running(rows, keys, terms, '"#rows" > 0'))


def split(rows: str, keys: Sequence[str]) -> str:
    """Each row cut at the ends of its group. The ends are numbered, so that a row meets only those inside it."""
    instants = layer([*keys, 'explode(array(valid_from, valid_to)) AS "#at"'], rows)
    sweep = _over(keys, '"#at"')
    numbered = ["*", f'lead("#at") {sweep} AS "#next"', f'row_number() {sweep} AS "#place"']
    points = text.nested(layer(numbered, f"SELECT DISTINCT * FROM {text.nested(instants)}"))

    def joined(alias: str, condition: str) -> str:
        return f"JOIN {points} AS {alias}\n{text.where([*same_keys(keys, 'held', alias), condition], 'ON')}"

    places = 'explode(sequence(opening."#place", closing."#place" - 1)) AS "#place"'
    spans = (
        f"SELECT held.* EXCEPT ({', '.join(ENDS)}), {places} FROM {text.nested(rows)} AS held\n"
        + joined("opening", 'opening."#at" = held.valid_from\n')
        + joined("closing", 'closing."#at" = held.valid_to')
    )
    items = 'held.* EXCEPT ("#place"), piece."#at" AS valid_from, piece."#next" AS valid_to'
    return f"SELECT {items} FROM {text.nested(spans)} AS held\n" + joined("piece", 'piece."#place" = held."#place"')


def same_keys(keys: Sequence[str], left: str, right: str) -> list[str]:
    return [f"{left}.{key} <=> {right}.{key}" for key in keys]


def superseding(rows: str, keys: Sequence[str], values: Sequence[str], macros: Macros | None = None) -> str:
    """Each row, ended where the next one with other values starts."""
    sweep = _over(keys, ", ".join(["valid_from", *values]))
    changes = " OR ".join(f"{value} IS DISTINCT FROM lag({value}) {sweep}" for value in values)
    backwards = _over(keys, 'valid_from DESC, "#differs"', EARLIER)
    end = f'least(valid_to, min(CASE WHEN "#differs" THEN valid_from END) {backwards}) AS valid_to'
    ended = layer([*keys, *values, "valid_from", end], layer(["*", f'{changes} AS "#differs"'], rows))
    return merged(layer(["*"], ended, "WHERE valid_from < valid_to"), [*keys, *values])


def uncovered(rows: str, keys: Sequence[str], known: str, covers: Sequence[str], disjoint: bool = True) -> str:
    """The maximal intervals of the rows, less the time of the rows of `known` that meet the conditions of `covers`."""
    overlaps = text.where([*covers, "old.valid_from < new.valid_to AND new.valid_from < old.valid_to"], "ON")
    sides = (f'struct({side}.valid_from, {side}.valid_to, {flag} AS "#old")' for side, flag in (("new", 0), ("old", 1)))
    items = [*(f"new.{key}" for key in keys), f"inline(array({', '.join(sides)}))"]
    pairs = f"{text.select(items)}\nFROM {text.enclosed(rows)} AS new\nLEFT JOIN {known}\n{text.indented(overlaps)}"
    both = layer(["*"], pairs, "WHERE valid_from IS NOT NULL")
    terms = {'"#offers"': '1 - "#old"', '"#covers"': '"#old"'}
    return merged(_running(both, keys, terms, '"#offers" > 0 AND "#covers" = 0'), keys)
