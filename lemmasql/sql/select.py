"""The one translation of a rule body to a SELECT."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import NamedTuple

from lemmasql.analysis.logic import ALWAYS_VALUED
from lemmasql.analysis.lowering import pad_solutions
from lemmasql.plan.planner import join_order
from lemmasql.sql import text
from lemmasql.sql.catalog import Catalog
from lemmasql.sql.expressions import Expressions, generates
from lemmasql.syntax.intervals import split_interval
from lemmasql.syntax.names import written
from lemmasql.syntax.tree import Aggregate, Atom, Bind, Body, Call, Const, Not, Term, Test, Var
from lemmasql.syntax.walk import is_subquery, occurrences, positive_atoms, variables, walk

# A value with more characters of SQL than this is named. Otherwise a chain of bindings could double it at each link.
LONGEST_REPEATED = 300


class Wanted(NamedTuple):
    """A table that has, in the given columns, the only values of some variables that matter."""

    table: str
    columns: Mapping[Var, str]


class Prior(NamedTuple):
    """Rows that give some variables their values before the body is joined. `source` is a table with its alias."""

    source: str
    values: Mapping[Var, str]


class Select(Expressions):
    """The FROM and WHERE of a body, and the SQL for any term over its variables.

    `reads` gives the table that the atom at a position of the body reads, where that is not the catalog's: a delta,
    an old state, a set of candidates. `aliases` then has each atom's name in the query, for its other columns.
    DuckDB would sweep the timelines of all values in a subquery, unless it is told which are `wanted`.
    A select does not change once it is made. Its terms are in the catalog's dialect; an engine that needs subqueries
    in another form has a subclass.
    """

    def __init__(
        self,
        body: Body,
        catalog: Catalog,
        reads: Mapping[int, str] = {},
        outer: Select | None = None,
        wanted: Wanted | None = None,
        prior: Prior | None = None,
        order: Sequence[int] | None = None,
    ) -> None:
        self.catalog = catalog
        self.wanted: Wanted | None = outer.wanted if outer else wanted
        super().__init__(dict(given.values) if (given := outer or prior) else {}, catalog.dialect, catalog.macros)
        self._taken: set[str] = outer._taken if outer else set()
        self.aliases: dict[int, str] = {}
        self._sources = [f"FROM {prior.source}"] if prior else []
        self._conditions: list[str] = []
        self._body = body
        self._correlated = set(self.values)
        self._is_alone = catalog.terse and not given and _reads_one_table(body, catalog)
        for position in join_order(body) if order is None else order:
            match literal := body[position]:
                case Atom():
                    self.aliases[position] = self._join(literal, reads.get(position))
                case Bind():
                    self._bind(literal)
                case Test():
                    self._conditions.append(self.condition(literal.term))
                case Not((Not() as twice,)):
                    self._require(twice.body, has_solution=True)
                case Not():
                    self._require(literal.body, has_solution=False)

    def where(self, *conditions: str) -> Select:
        """Those of its solutions that also meet the conditions."""
        narrower = copy(self)
        narrower._conditions = [*self._conditions, *conditions]
        return narrower

    def sql(self, items: Iterable[str], distinct: bool = False) -> str:
        lines = [text.select(items, distinct), *self._sources]
        if self._conditions:
            lines.append(text.where(self._conditions))
        return "\n".join(lines)

    def items(self, terms: Iterable[Term], names: Iterable[str]) -> list[str]:
        """A select list. No terms give the placeholder."""
        values = list(map(self.term, terms)) or ["true"]
        return [aliased(value, name) for value, name in zip(values, names, strict=True)]

    def contributions(self, head: Sequence[Term], names: Sequence[str]) -> list[str]:
        """A select list for what a solution gives to each column of a head whose rules are pooled.

        A count gets a number, which is summed. The second argument of an aggregate is `by` and its position.
        """
        items: list[str] = []
        for position, (term, name) in enumerate(zip(head, names, strict=True)):
            values = list(map(self.term, term.args if isinstance(term, Aggregate) else [term]))
            if isinstance(term, Aggregate) and term.function == "count":
                values = [f"({values[0]} IS NOT NULL)::BIGINT" if values else "1"]
            items += map(aliased, values, (name, f"by{position}"))
        return items

    def _alias(self, stem: str) -> str:
        alias, number = stem, 1
        while alias.lower() in self._taken:
            alias = f"{stem}_{(number := number + 1)}"
        self._taken.add(alias.lower())
        return text.name(alias)

    def _add_source(self, source: str, joined_on: Sequence[str] = ()) -> None:
        if not self._sources:
            self._conditions += joined_on
            self._sources.append(f"FROM {source}")
        else:
            join = f"JOIN {source} {text.wrapped('ON ' + ' AND '.join(joined_on))}"
            is_long = "\n" not in source and len(join) > text.WIDEST_LINE
            if joined_on and is_long:
                join = f"JOIN {source}\n{text.indented(text.where(joined_on, 'ON'))}"
            self._sources.append(join if joined_on else f"CROSS JOIN {source}")

    def _join(self, atom: Atom, table: str | None) -> str:
        alias = self._alias(written(atom.relation).replace("#", "_") or "rows")
        joined_on = []
        for arg, column in zip(atom.args, self.catalog.columns(atom.relation), strict=False):
            value = column if self._is_alone else f"{alias}.{column}"
            if isinstance(arg, Var) and arg not in self.values:
                self.values[arg] = value
            elif isinstance(arg, Var) and arg not in self._correlated:
                joined_on.append(f"{value} = {self.term(arg)}")
            else:
                self._conditions.append(f"{value} = {self.plain(arg)}")
        table = table or self._narrowed(atom)
        self._add_source(table if table == alias or self._is_alone else f"{table} AS {alias}", joined_on)
        return alias

    def _narrowed(self, atom: Atom) -> str:
        table, given = self.catalog.tables[atom.relation], self.wanted.columns if self.wanted else {}
        pairs = zip(self.catalog.columns(atom.relation), atom.args, strict=False)
        same = [
            f"own.{name} = wanted.{given[arg]}"
            for name, arg in pairs
            if isinstance(arg, Var) and arg in given and arg in self._correlated
        ]
        if not self.wanted or not same:
            return table
        return f"(FROM {table} AS own SEMI JOIN {self.wanted.table} AS wanted ON {' AND '.join(same)})"

    def _require(self, body: Body, has_solution: bool) -> None:
        exists = f"EXISTS {text.nested(self._inner(body).sql(['1']))}"
        self._conditions.append(exists if has_solution else f"NOT {exists}")

    def _bind(self, bind: Bind) -> None:
        """Where the variable has a value already, this tests it."""
        var, term = bind.var, bind.term
        known = self.values.get(var)
        if isinstance(term, Aggregate) and bind.each:
            self.values[var] = alias = self._alias("gaps" if term.function == "#gaps" else "stretches")
            self._join_stretches(term, alias)
            if term.function not in (*ALWAYS_VALUED, "#gaps"):
                self._conditions.append(f"{alias}.value IS NOT NULL")
        elif isinstance(term, Aggregate):
            self._bind_aggregate(var, term)
            if term.function not in ALWAYS_VALUED:
                self._conditions.append(f"{self.values[var]} IS NOT NULL")
        elif bind.each:
            self._lateral(var, text.wrapped(self._elements(term)))
        else:
            self.values[var] = value = self.term(term)
            if len(value) > LONGEST_REPEATED and occurrences(self._body).count(var) > 1:
                self._lateral(var, self._one_row(value))
        if known:
            self._conditions.append(f"{known} = {self.values[var]}")
            self.values[var] = known

    def _lateral(self, var: Var, source: str) -> None:
        stem = written(var.name).lower().strip("_")
        alias = self._alias(stem if stem.isidentifier() else "computed")
        self._add_source(f"{source} AS {alias}(value)")
        self.values[var] = f"{alias}.value"

    def _elements(self, values: Term) -> str:
        return self.term(values) if generates(values) else f"unnest(list_distinct({self.term(values)}))"

    def _one_row(self, value: str) -> str:
        return text.enclosed(text.select([text.bare(value)]))

    def _bind_aggregate(self, var: Var, aggregate: Aggregate) -> None:
        self._lateral(var, text.nested(self._aggregate(aggregate)))

    def _join_stretches(self, aggregate: Aggregate, alias: str) -> None:
        self._add_source(f"{text.nested(self._stretches(aggregate))} AS {alias}")

    def _inner(self, body: Body) -> Select:
        return Select(body, self.catalog, outer=self)

    def _aggregate(self, aggregate: Aggregate) -> str:
        """Outer values are selected first. SQL would take an aggregate of those for the outer query's own."""
        first, *others = aggregate.bodies
        if not others and set(aggregate.args) <= variables(tuple(positive_atoms(first))) - self.values.keys():
            inner = self._inner(first)
            return inner.sql([inner.term(aggregate)])
        names, selects = self._solutions(aggregate)
        solutions = self._alias("solutions")
        result = self.dialect.fold(aggregate, [f"{solutions}.{name}" for name in names[: len(aggregate.args)]])
        return f"{text.select([result])}\nFROM {text.nested(union(selects, distinct=True))} AS {solutions}"

    def _stretches(self, aggregate: Aggregate) -> str:
        """A row for each stretch of time in which the aggregate keeps one value, or the body has no solution."""
        from lemmasql.sql import sweeps

        arguments = split_interval(aggregate.args).values
        count, macros = len(arguments), self.catalog.macros
        names, selects = self._solutions(aggregate, dict(enumerate(sweeps.ENDS, count)))
        rows = union(selects)
        if aggregate.function == "#gaps":
            return sweeps.gaps(rows, macros)
        if len(selects) > 1:  # a solution that fits several bodies counts once
            rows = sweeps.merged(rows, [name for name in names if name not in sweeps.ENDS], macros)
            macros = None  # A macro would group by the columns that tell the bodies apart.
        own = sweeps.Fold(replace(aggregate, args=arguments), names[:count])
        return sweeps.folded(rows, [], {sweeps.VALUE: own}, aggregate.function in ALWAYS_VALUED, macros)

    def _solutions(self, aggregate: Aggregate, ends: Mapping[int, str] = {}) -> tuple[list[str], list[str]]:
        """Column names, and a select for each body: the arguments, then what tells the bodies' solutions apart."""
        known = [*self.values, *variables(tuple(aggregate.args[position] for position in ends))]
        columns, rows = pad_solutions(aggregate.bodies, known) if len(aggregate.bodies) > 1 else ([], [()])
        names = [ends.get(n, f"value{n + 1}" if n else "value") for n in range(len(aggregate.args) + len(columns))]
        selects = []
        for body, row in zip(aggregate.bodies, rows, strict=True):
            inner = self._inner(body)
            values = [text.literal(term.value) if isinstance(term, Const) else inner.term(term) for term in row]
            selects.append(inner.sql(map(aliased, [*map(inner.term, aggregate.args), *values], names)))
        return names, selects


def _reads_one_table(body: Body, catalog: Catalog) -> bool:
    """Whether its query has one table, and no subquery. A long binding becomes one, with a column called `value`."""
    tables = positive_atoms(body)
    if len(tables) != 1 or "value" in catalog.columns(tables[0].relation):
        return False
    return not any(
        is_subquery(node) or (isinstance(node, Bind) and node.each) or (isinstance(node, Call) and generates(node))
        for node in walk(body)
    )


def aliased(value: str, name: str) -> str:
    table, _, column = value.rpartition(".")
    return value if column == name and (not table or table.isidentifier()) else f"{text.bare(value)} AS {name}"


def as_branch(query: str) -> str:
    """The query as it can stand in a union, where its CTEs would otherwise belong to the whole."""
    return text.nested(query) if query.startswith("WITH") else query


def union(selects: Sequence[str], distinct: bool = False) -> str:
    """Long unions are grouped, since DuckDB limits the depth of a query."""
    separator = "\nUNION\n" if distinct else "\nUNION ALL\n"
    if len(selects) > 1:
        selects = list(map(as_branch, selects))
    while len(selects) > (group := 100):
        selects = [text.nested(separator.join(selects[n : n + group])) for n in range(0, len(selects), group)]
    return separator.join(selects)
