"""Sweeps along the time axis: queries that merge, subtract and aggregate intervals by sorting their ends.

Each takes a query whose rows hold from `valid_from` up to, but not at, `valid_to`, and treats each group of rows with
the same `keys` on its own. No interval is empty, and an open end is an infinity. Nothing changes between one end and
the next, so a sweep visits only the ends, in order, and carries what it knows along in a window function. Its cost
follows the number of rows, however long they last.

Take three rows of one group, each with a value:

    instant   1  2  3  4  5  6  7  8  9
    a = 10    [--------)
    b = 5        [-----------)
    c = 10                         [--)

*Merging* sorts the rows by their starts, and gives each the `reach` of those before it: the latest of their ends.
A row that starts after that reach opens an interval. The reach of the next such row is where the interval closes, and
the last one closes at the `latest` end of the group. A *gap* is the stretch from such a reach to such a start.

    row   start   reach   opens?
    a     1       none    yes, and it closes at 6       merged: [1, 6) and [8, 9)
    b     2       4       no                            gaps:   [..., 1), [6, 8) and [9, ...)
    c     8       6       yes, and it closes at 9

A *running total* makes two events of each row: one adds its value at the start, and one takes it away at the end.
Summed in order, the events give the total from each instant on, and a count of the rows that hold. An instant at
which neither changes is dropped, and each one that is left lasts until the next.

    instant   1     2     4     6     8     9
    change    +10   +5    -10   -5    +10   -10
    total     10    15    5     none  10    none      10 in [1, 2), 15 in [2, 4), 5 in [4, 6), 10 in [8, 9)

*Subtracting* what is known from what was found runs two such counts side by side. Time is new where the count of
found rows is above zero, and that of known rows is zero.

Other aggregates cannot take a value away again. For them the ends are numbered, 1 to 6 here, each row is paired with
the ends at which it holds, and the rows at each end are aggregated. That can make as many pairs as rows times ends, so
`min` and `max`, which do not mind meeting a row twice, pair rows with blocks of ends instead (`_in_blocks`).

A script defines the commonest sweeps once, as macros. Those are the same queries, with all the columns of a row but
its interval packed into the one key `fact`. There, subtracting is a running total too (`new_time`).
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lemmasql.sql import text
from lemmasql.sql.aggregates import fold, mean, typed_sum
from lemmasql.sql.macros import Macro, Macros
from lemmasql.syntax.intervals import BEGINNING, END
from lemmasql.syntax.tree import Aggregate
from lemmasql.syntax.types import UNKNOWN

ENDS = ("valid_from", "valid_to")
VALUE = "value"  # The column that the macro for a running total reads and gives.
FIRST, LAST = text.literal(BEGINNING), text.literal(END)
EARLIER = "OVER (sweep ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)"
SO_FAR = "OVER (sweep ROWS UNBOUNDED PRECEDING)"
LATER = "OVER (sweep ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING)"
WHOLE = "OVER (sweep ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)"
EXACT = {"int", "decimal", "null"}
# The columns and tables that sweeps add. A key must have another name.
OWN_NAME = re.compile(
    r"valid_from|valid_to|value\d*|by\d+|change\d+|reach|latest|start|differs|instant|next_instant|sign|holds|places?"
    r"|low|high|level|lower|upper|block|offers|covers|is_new|was_new|new|old|held|points|spans|opening|closing",
    re.IGNORECASE,
)


class Fold(NamedTuple):
    """An aggregate, and the columns that hold its arguments."""

    aggregate: Aggregate
    values: Sequence[str]


def layer(items: Sequence[str], rows: str, *clauses: str) -> str:
    return "\n".join([text.select(items), f"FROM {text.enclosed(rows)}", *map(text.wrapped, clauses)])


def ordered(keys: Sequence[str], order: str) -> str:
    return f"(PARTITION BY {', '.join(keys)} ORDER BY {order})" if keys else f"(ORDER BY {order})"


def _sweep(keys: Sequence[str], order: str) -> str:
    return f"WINDOW sweep AS {ordered(keys, order)}"


def merged(rows: str, keys: Sequence[str], macros: Macros | None = None) -> str:
    """The maximal intervals of each group. With `macros`, the rows must have just the keys and the ends."""
    if macros:
        return macros.rows(MERGED, {"found": rows})
    sweep = _sweep(keys, "valid_from")
    reaches = [f"max(valid_to) {EARLIER} AS reach", f"max(valid_to) {WHOLE} AS latest"]
    end = "coalesce(lead(reach) OVER sweep, latest) AS valid_to"
    starts = layer([*keys, "valid_from", *reaches], rows, sweep)
    return layer([*keys, "valid_from", end], starts, "WHERE reach IS NULL OR reach < valid_from", sweep)


def gaps(rows: str, macros: Macros | None = None) -> str:
    """The maximal intervals in which there is no row. A row at the end of time closes the last one."""
    if macros:
        return macros.rows(GAPS, {"found": rows})
    items = [f"coalesce(max(valid_to) {EARLIER}, {FIRST}) AS reach", "valid_from AS start"]
    starts = layer(items, f"{rows}\nUNION ALL\nSELECT {LAST}, {LAST}", _sweep([], "valid_from"))
    return layer(["reach AS valid_from", "start AS valid_to"], starts, "WHERE reach < start")


def superseding(rows: str, keys: Sequence[str], values: Sequence[str], macros: Macros | None = None) -> str:
    """Each row, ended where the next one with other values starts."""
    changes = " OR ".join(f"{value} IS DISTINCT FROM lag({value}) OVER sweep" for value in values)
    marked = layer(["*", f"{changes} AS differs"], rows, _sweep(keys, ", ".join(["valid_from", *values])))
    end = f"least(valid_to, min(CASE WHEN differs THEN valid_from END) {LATER}) AS valid_to"
    ended = layer([*keys, *values, "valid_from", end], marked, _sweep(keys, "valid_from, NOT differs"))
    return merged(f"FROM {text.nested(ended)}\nWHERE valid_from < valid_to", [*keys, *values], macros)


def folded(
    rows: str, keys: Sequence[str], folds: Mapping[str, Fold], always: bool = False, macros: Macros | None = None
) -> str:
    """The aggregates of the rows that hold at each instant. With `always`, also at instants that have none.

    With `macros`, the rows must have just the keys, the arguments and the ends.
    """
    (name, (first, values)), *others = folds.items()
    if macros and not others and _is_plain_sum(first) and [name, *values] == [VALUE, VALUE]:
        nothing = f"\nUNION ALL\nSELECT 0, {FIRST}, {LAST}" if always else ""
        return macros.rows(SUM, {"found": rows + nothing}, text.typed_literal(0, first.type))
    if first.function == "count_distinct" and not others:
        rows = merged(rows, [*keys, *values], macros)
        folds = {name: Fold(Aggregate("count", (), type=first.type), values)}
    steps = _running if all(can_subtract(aggregate) for aggregate, _ in folds.values()) else _gathered
    return _stretches(steps(rows, keys, folds, always), keys, list(folds))


def _stretches(steps: str, keys: Sequence[str], values: Sequence[str]) -> str:
    """Makes intervals of rows that give, from an `instant` on, some values and whether anything `holds`."""
    sweep = _sweep(keys, "instant")
    changes = " OR ".join(f"{column} IS DISTINCT FROM lag({column}) OVER sweep" for column in ("holds", *values))
    turns = f"FROM {text.nested(steps)}\n{text.wrapped(sweep)}\n{text.wrapped(f'QUALIFY {changes}')}"
    end = f"coalesce(lead(instant) OVER sweep, {LAST}) AS valid_to"
    return layer([*keys, *values, "instant AS valid_from", end], turns, sweep, f"QUALIFY holds AND instant < {LAST}")


def can_subtract(aggregate: Aggregate) -> bool:
    """Taking a float out of a total does not give what adding the rest would."""
    is_total = aggregate.function in ("sum", "avg") and all(arg.type.kind in EXACT for arg in aggregate.args)
    return aggregate.function == "count" or (is_total and (aggregate.function == "avg" or aggregate.type.kind in EXACT))


def _is_plain_sum(aggregate: Aggregate) -> bool:
    return aggregate.function == "sum" and can_subtract(aggregate) and not _has_only_nulls(aggregate)


def _has_only_nulls(aggregate: Aggregate) -> bool:
    """A column of nothing but nulls is stored as text, which cannot be summed without a cast."""
    return any(arg.type.kind == "null" for arg in aggregate.args)


def _running(rows: str, keys: Sequence[str], folds: Mapping[str, Fold], always: bool) -> str:
    """The aggregates from each end on. A row adds its value where it starts, and takes it away where it ends."""
    events = layer(["*", "unnest([valid_from, valid_to]) AS instant", "unnest([1, -1]) AS sign"], rows)
    if always:
        events += f"\nUNION ALL BY NAME\nSELECT {FIRST} AS instant, 0 AS sign"
    changes: dict[str, str] = {}

    def running(change: str) -> str:
        return f"sum({changes.setdefault(change, f'change{len(changes)}')}) {SO_FAR}"

    def value(aggregate: Aggregate, columns: Sequence[str]) -> str:
        counted = f"CASE WHEN {columns[0]} IS NULL THEN 0 ELSE sign END" if columns else "sign"
        if aggregate.function == "count":
            return f"({running(f'sum({counted})::BIGINT')})::BIGINT"
        term = f"{columns[0]}::BIGINT" if _has_only_nulls(aggregate) else columns[0]
        # The least `int` cannot be negated, so what starts and what ends are summed apart.
        total = running(" - ".join(f"coalesce(sum(if(sign = {sign}, {term}, 0)), 0)" for sign in (1, -1)))
        if aggregate.function == "sum":
            return total if aggregate.type == UNKNOWN else typed_sum(total, aggregate.type)
        return mean(total, running(f"sum({counted})::BIGINT"), aggregate.args[0].type)

    holds = "true" if always else f"{running('sum(sign)::BIGINT')} > 0"
    items = [*keys, "instant", f"{holds} AS holds", *(f"{value(*own)} AS {name}" for name, own in folds.items())]
    sums = (f"{change} AS {name}" for change, name in changes.items())
    return layer(items, layer([*keys, "instant", *sums], events, "GROUP BY ALL"), _sweep(keys, "instant"))


def _gathered(rows: str, keys: Sequence[str], folds: Mapping[str, Fold], always: bool) -> str:
    """The aggregates from each end on, taken anew over the rows that hold there."""
    holds = "true" if always else "count(valid_from) > 0"
    values = (f"{fold(own.aggregate, own.values or ['valid_from'])} AS {name}" for name, own in folds.items())
    is_extreme = all(aggregate.function in ("min", "max") for aggregate, _ in folds.values())
    pairs = _in_blocks(keys, folds) if is_extreme else _at_each_point(keys, "held.*, instant")
    points = f"{text.select([*keys, 'instant'])} FROM points" + (f" UNION ALL SELECT {FIRST}" if always else "")
    items, grouping = [*keys, "instant", f"{holds} AS holds", *values], f"GROUP BY {', '.join([*keys, 'instant'])}"
    return _with_spans(rows, keys) + layer(items, f"{pairs}\nUNION ALL BY NAME\n{text.enclosed(points)}", grouping)


def split(rows: str, keys: Sequence[str]) -> str:
    """Each row cut at the ends of its group, so that rows that hold together start together."""
    items = "held.* REPLACE (instant AS valid_from, next_instant AS valid_to)"
    return _with_spans(rows, keys) + _at_each_point(keys, items)


def _with_spans(rows: str, keys: Sequence[str]) -> str:
    """CTEs in which `points` numbers the ends of each group, and `spans` gives each row the numbers of its own."""
    instants = f"{text.select([*keys, 'unnest([valid_from, valid_to]) AS instant'], distinct=True)} FROM offers"
    places = ["row_number() OVER sweep AS place", f"count(*) {WHOLE} AS places"]
    points = layer(["*", "lead(instant) OVER sweep AS next_instant", *places], instants, _sweep(keys, "instant"))
    joins = (
        f"JOIN points AS {name}\n{_on(keys, 'offers', name, f'{name}.instant = {end}')}"
        for name, end in zip(("opening", "closing"), ENDS, strict=True)
    )
    spans = "\n".join(["SELECT offers.*, opening.place AS low, closing.place AS high FROM offers", *joins])
    ctes = {"offers AS MATERIALIZED": rows, "points AS MATERIALIZED": points, "spans AS": spans}
    return "WITH " + ",\n".join(f"{head} {text.nested(query)}" for head, query in ctes.items()) + "\n"


def _on(keys: Sequence[str], left: str, right: str, *more: str) -> str:
    same = (f"{left}.{key} IS NOT DISTINCT FROM {right}.{key}" for key in keys)
    return text.indented(text.where([*same, *more], "ON"))


def _at_each_point(keys: Sequence[str], items: str) -> str:
    held = "(SELECT *, unnest(range(low, high)) AS place FROM spans) AS held"
    return f"SELECT {items}\nFROM {held}\nJOIN points\n{_on(keys, 'held', 'points', 'held.place = points.place')}"


def _in_blocks(keys: Sequence[str], folds: Mapping[str, Fold]) -> str:
    """Pairs each end with the best values of the blocks that it lies in, as a segment tree does.

    Block b of level n has the 2^n ends from number b * 2^n on. The ends of any row are made up of at most two blocks
    of each level: 3 to 12 is 3, 4 to 7, 8 to 11, and 12. Each end lies in one block of each level.
    """
    levels = "SELECT *, unnest(range(1 + ceil(log2({}))::BIGINT)) AS level FROM {}"
    ends = layer(
        ["*", "(low + (1 << level) - 1) >> level AS lower", "high >> level AS upper"],
        levels.format("high - low", "spans"),
    )
    # An outermost block is needed if the larger block that it is half of sticks out of the row.
    own = "unnest([CASE WHEN lower % 2 = 1 THEN lower END, CASE WHEN upper % 2 = 1 THEN upper - 1 END]) AS block"
    best = (f"{aggregate.function}({values[0]}) AS {values[0]}" for aggregate, values in folds.values())
    items = [*keys, "level", "block", "min(valid_from) AS valid_from", *best]
    blocks = layer(items, layer(["*", own], ends, "WHERE lower < upper"), "WHERE block IS NOT NULL", "GROUP BY ALL")
    inside = _on(keys, "held", "points", "held.level = points.level", "held.block = points.place >> points.level")
    points = f"({levels.format('places', 'points')}) AS points"
    return f"SELECT held.*, instant FROM {text.nested(blocks)} AS held\nJOIN {points}\n{inside}"


def uncovered(rows: str, keys: Sequence[str], known: str, covers: Sequence[str], disjoint: bool = True) -> str:
    """The maximal intervals of the rows, less the time of the rows of `known` that meet the conditions of `covers`.

    Those call a row `new`, and a known one `old`. If the rows that cover one row are `disjoint`, a row that lies
    inside one of them can be dropped before the sweep.
    """
    events = [
        *(f"new.{key}" for key in keys),
        "unnest([new.valid_from, new.valid_to, old.valid_from, old.valid_to]) AS instant",
        "unnest([1, -1, 0, 0]) AS offers",
        "unnest([0, 0, 1, -1]) AS covers",
    ]
    overlaps = text.where([*covers, "old.valid_from < new.valid_to AND new.valid_from < old.valid_to"], "ON")
    pairs = f"{text.select(events)}\nFROM {text.enclosed(rows)} AS new\nLEFT JOIN {known}\n{text.indented(overlaps)}"
    if disjoint:
        pairs += "\nWHERE (old.valid_from <= new.valid_from AND new.valid_to <= old.valid_to) IS NOT TRUE"
    sums = [f"sum({name})::BIGINT AS {name}" for name in ("offers", "covers")]
    changes = layer([*keys, "instant", *sums], pairs, "WHERE instant IS NOT NULL", "GROUP BY ALL")
    offered, covered, sweep = f"sum(offers) {SO_FAR}", f"sum(covers) {SO_FAR}", _sweep(keys, "instant")
    states = [f"{offered} > 0 AND {covered} = 0 AS is_new", f"{offered} > offers AND {covered} = covers AS was_new"]
    turns = layer([*keys, "instant", *states], changes, sweep)
    items = [*keys, "instant AS valid_from", "lead(instant) OVER sweep AS valid_to"]
    return layer(items, turns, "WHERE is_new != was_new", sweep, "QUALIFY is_new")


def _packed(table: str, *apart: str) -> str:
    """The columns that are kept `apart` leave a 0 in the `fact`, since a struct cannot be empty."""
    blanks = ", ".join(f"{column} := 0" for column in apart)
    return f"{text.select([f'struct_update(lemmasql_row, {blanks}) AS fact', *apart])}\nFROM {table} AS lemmasql_row"


def _unpacked(query: str, *apart: str) -> str:
    return layer([f"fact.* EXCLUDE ({', '.join(apart)})", *apart], query)


def _merged_facts(found: str) -> str:
    return _unpacked(merged(_packed(found, *ENDS), ["fact"]), *ENDS)


def _summed_facts(found: str, zero: str) -> str:
    """The sum is in a wide type until the end, where one that does not fit that of `zero` becomes null."""
    total = {VALUE: Fold(Aggregate("sum", (), type=UNKNOWN), [VALUE])}
    sums = _stretches(_running(_packed(found, VALUE, *ENDS), ["fact"], total, always=False), ["fact"], [VALUE])
    items = [f"fact.* EXCLUDE (value, {', '.join(ENDS)})", f"TRY(cast_to_type(value, {zero})) AS value", *ENDS]
    return layer(items, sums)


def new_time(found: str, known: str, macros: Macros) -> str:
    """As `uncovered`, for equal rows. Found rows count 0 and known ones 1, so time is new where the sum is 0."""

    def body(found: str, known: str) -> str:
        old = f"{text.nested(_packed(known, *ENDS))} AS old"
        rivals = f"SELECT *, 1 FROM {old}\nSEMI JOIN offered ON old.fact IS NOT DISTINCT FROM offered.fact"
        sums = macros.rows(SUM, {"found": f"SELECT *, 0 AS value FROM offered\nUNION ALL\n{rivals}"}, "0")
        return f"WITH offered AS {text.nested(_packed(found, *ENDS))}\n{_unpacked(sums, *ENDS)}\nWHERE value = 0"

    macro = Macro("new_time", (), body, "The time of each found row that is not known yet.", ("found", "known"))
    return macros.rows(macro, {"found": found, "known": known})


MERGED = Macro("merge_intervals", (), _merged_facts, "Joins the intervals of equal rows that touch.", ("found",))
GAPS = Macro("gaps", (), lambda found: gaps(f"FROM {found}"), "The intervals in which no row holds.", ("found",))
SUM = Macro("sum_over_time", ("zero",), _summed_facts, "Each group's sum of `value`, stretch by stretch.", ("found",))
