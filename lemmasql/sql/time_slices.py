"""Joins keys that have many intervals, without comparing each interval with every other.

DuckDB joins on equal keys, and then tests which intervals overlap. Two relations with 10,000 intervals of one key thus
make 100 million tests. So the time of each key is cut into slices, each row is repeated for the slices that it lasts
into, and the slice becomes one more key of the join. Each solution is then clipped to its slice, and the head, which
merges intervals anyway, puts the parts together again.

    instant   1  2  3  4  5  6  7  8  9
    slice     [-- 1 ----)[-- 2 ------)
    one       [--)  [--------)  [--)       [1, 2) and [3, 6) are in slice 1; [3, 6) and [7, 8) in slice 2
    other        [-----)  [--------)       [2, 4) is in slice 1; [5, 8) in slice 2

That is four tests in place of six. A negation or an aggregate sees only the rows of the slice, which are all that
matter within it. A slice has at least twice as many ends as there are rows that hold at once, so repeating the long
rows never adds more rows than there were.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace

from lemmasql.analysis.internal_functions import internal_call
from lemmasql.analysis.logic import Relation
from lemmasql.analysis.terms import call
from lemmasql.sql import text
from lemmasql.sql.catalog import Catalog, column_names
from lemmasql.sql.select import union
from lemmasql.sql.sweeps import FIRST, LAST, SO_FAR, layer, ordered
from lemmasql.syntax.intervals import split_interval
from lemmasql.syntax.names import invent
from lemmasql.syntax.tree import Aggregate, Atom, Bind, Body, Call, Column, Literal, Rule, Term, Test, Var
from lemmasql.syntax.types import BOUND, INT
from lemmasql.syntax.walk import OURS, fresh, positive_atoms

FEWEST_ENDS = 64  # in a slice
SLICE, SLICES = Column("#slice", INT), '"#slices"'


def current_atoms(body: Body, ends: Sequence[Term]) -> list[Atom]:
    """The atoms that matter to a solution, which holds between the `ends`, only at the instants at which they hold."""
    found: list[Atom] = []

    def note(atom: Atom) -> Atom:
        found.append(atom)
        return atom

    _map_current(body, ends, note)
    return found


def _map_current(body: Body, ends: Sequence[Term], change: Callable[[Atom], Atom]) -> Body:
    """Changes each atom whose interval bounds the `ends` of the body's solutions, in its subqueries too."""
    values = {literal.var: literal.term for literal in body if isinstance(literal, Bind) and not literal.each}
    starts, stops = (set(_bounds(end, pick, values)) for end, pick in zip(ends, ("#latest", "#earliest"), strict=True))

    def changed(literal: Literal) -> Literal:
        match literal:
            case Atom(_, (*_, Var() as start, Var() as stop)) if start in starts and stop in stops:
                return change(literal)
            case Bind(var, Aggregate() as sweep, each=True):
                if internal_call("#start", var) in starts and internal_call("#end", var) in stops:
                    bodies = tuple(_map_current(arm, sweep.args[-2:], change) for arm in sweep.bodies)
                    return replace(literal, term=replace(sweep, bodies=bodies))
        return literal

    return tuple(map(changed, body))


def _bounds(end: Term, pick: str, values: Mapping[Var, Term]) -> Iterator[Term]:
    """The terms of which an end is the latest, or the earliest."""
    if not end.type.nullable:
        yield end
    if isinstance(end, Var) and end in values:
        yield from _bounds(values[end], pick, {var: value for var, value in values.items() if var != end})
    elif isinstance(end, Call) and end.function == pick:
        for arg in end.args:
            yield from _bounds(arg, pick, values)


def columns_of(atom: Atom, catalog: Catalog) -> dict[Var, str]:
    """The column of each variable by which the atom can be joined with a plain `=`."""
    triples = zip(atom.args, catalog.relations[atom.relation].columns, catalog.columns(atom.relation), strict=False)
    return {
        arg: name
        for arg, column, name in triples
        if isinstance(arg, Var) and arg.type == column.type and not arg.type.nullable
    }


def sliced(rule: Rule, ends: Sequence[Term], catalog: Catalog, rows_of: Callable[[Atom], str]) -> tuple[Rule, Catalog]:
    """An equal rule that joins within slices, and a catalog with what it reads. `rows_of` gives an atom's table."""
    current = current_atoms(rule.body, ends)
    shared = set.intersection(*(set(columns_of(atom, catalog)) for atom in current))
    candidates = {
        atom: [var for var in columns_of(atom, catalog) if var in shared] for atom in positive_atoms(rule.body)
    }
    anchor, keys = max(candidates.items(), key=lambda pair: len(pair[1]), default=(None, []))
    slots = [f"key{n}" for n in range(len(keys))]

    def keyed(atom: Atom, *items: str) -> str:
        own = map("{} AS {}".format, map(columns_of(atom, catalog).__getitem__, keys), slots)
        return f"{text.select([*own, *items])} FROM {rows_of(atom)}"

    def events(atom: Atom) -> str:
        start, end = split_interval(catalog.columns(atom.relation)).ends
        return keyed(atom, f"unnest([{start}, {end}]) AS instant", "unnest([1, -1]) AS sign")

    beginnings = keyed(anchor, FIRST, "0") if anchor and keys else f"SELECT {FIRST}, 0"
    slices = _slices(union([*map(events, current), beginnings]), slots)
    number, opens, closes, start, end = fresh(OURS, INT), *(fresh(OURS, BOUND) for _ in range(4))
    wider = copy(catalog)
    wider.relations, wider.tables = (relations := dict(catalog.relations)), dict(catalog.tables)

    def defined(parent: str, columns: tuple[Column, ...], query: str, args: tuple[Term, ...]) -> Atom:
        name = invent(parent, label=f"slices{len(relations)}")
        relations[name] = Relation(name, columns)
        wider.tables[name] = f"(FROM {text.nested(query)} AS sliced({', '.join(column_names(columns))}))"
        return Atom(name, args)

    def in_slices(atom: Atom) -> Atom:
        own, names = columns_of(atom, catalog), catalog.columns(atom.relation)
        query = _repeated(rows_of(atom), names, dict(zip(slots, map(own.__getitem__, keys), strict=True)), slices)
        return defined(atom.relation, (*catalog.relations[atom.relation].columns, SLICE), query, (*atom.args, number))

    args = (*keys, number, opens, closes)
    bounds = defined(rule.head.relation, tuple(Column(f"c{n}", var.type) for n, var in enumerate(args)), slices, args)
    first, last = ends
    clipping = Bind(start, internal_call("#latest", first, opens)), Bind(end, internal_call("#earliest", last, closes))
    body = (bounds, *_map_current(rule.body, ends, in_slices), *clipping, Test(call("<", start, end)))
    if not catalog.relations[rule.head.relation].is_timeline:
        return replace(rule, body=body), wider
    clipped = (Aggregate(function, (var,), type=BOUND) for function, var in (("#from", start), ("#to", end)))
    return Rule(replace(rule.head, args=(*split_interval(rule.head.args).values, *clipped)), body, rule.origin), wider


def _slices(events: str, keys: Sequence[str]) -> str:
    """The numbered slices of each key, which cover all time. A new one `opens` after so many ends."""
    sweep = f"WINDOW sweep AS {ordered(keys, 'instant')}"
    instants = layer([*keys, "instant", "sum(sign) AS change", "count(*) AS ends"], events, "GROUP BY ALL")
    running = layer(["*", f"sum(change) {SO_FAR} AS held", f"sum(ends) {SO_FAR} AS passed"], instants, sweep)
    width = f"greatest({FEWEST_ENDS}, 2 * max(held) OVER (PARTITION BY {', '.join(keys) or 'true'}))"
    opens = f"WHERE instant = {FIRST} OR instant < {LAST} AND passed // width != (passed - ends) // width"
    items = ["row_number() OVER sweep AS slice", "instant AS opens", f"lead(instant, 1, {LAST}) OVER sweep AS closes"]
    return layer([*keys, *items], layer(["*", f"{width} AS width"], running), opens, sweep)


def _repeated(table: str, names: Sequence[str], keys: Mapping[str, str], slices: str) -> str:
    """Each row, once for each slice that it lasts into. `keys` gives the table's column for each key of the slices."""
    start, end = split_interval(names).ends

    def join(alias: str, test: str) -> str:
        same = (f"held.{column} = {alias}.{key}" for key, column in keys.items())
        return f"ASOF JOIN {SLICES} AS {alias} ON {' AND '.join([*same, f'held.{test} {alias}.opens'])}"

    items = [*(f"held.{name}" for name in names), "unnest(range(low.slice, high.slice + 1))"]
    joins = f"{join('low', f'{start} >=')}\n{join('high', f'{end} >')}"
    rows = f"{text.select(items)}\nFROM {table} AS held\n{joins}"
    return f"WITH {SLICES} AS MATERIALIZED {text.nested(slices)}\n{rows}"
