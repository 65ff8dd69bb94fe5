"""A body as a pipeline: joins that DuckDB runs in the order in which they are written, with its optimiser off.

Each table is hashed and the solutions so far probe it, so inside a recursive CTE the hash tables of finished relations
are built only once. One correlated subquery anywhere in the CTE would have them all built again in every round. So
negations are anti-joins here, and aggregates are joins with their groups. `plan.pipelines` says which bodies fit.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple, TypeGuard

from lemmasql.analysis.logic import ALWAYS_VALUED
from lemmasql.plan.nodes import Join
from lemmasql.rewrite.costs import is_formula, solved
from lemmasql.sql import text
from lemmasql.sql.catalog import Catalog
from lemmasql.sql.expressions import Expressions, generates
from lemmasql.sql.functions.souffle import range_in_steps
from lemmasql.sql.select import LONGEST_REPEATED, Select
from lemmasql.syntax.tree import Aggregate, Atom, Bind, Body, Call, Literal, Not, Term, Test, Var
from lemmasql.syntax.walk import ordered_variables, positive_atoms, variables

BLOCK = 1024  # values of a range
RANGE_IN_STEPS = ("1", "greatest(0, {1}::HUGEINT - {0} + 1)")


class Rows(NamedTuple):
    """Where an atom reads: the `columns` of those rows of `table` that have the `required` values in other columns.

    The state of a keyed CTE has an index for each choice among its `keys`. DuckDB uses one only if the join compares
    nothing but plain columns, so there even a constant must come as a column of the solutions. A probe that gives all
    the keys, those that the relation leaves as `padding` included, needs no further index.
    """

    table: str
    columns: Sequence[str]
    required: Mapping[str, str] = {}
    keys: Sequence[str] = ()
    padding: Mapping[str, str] = {}


class Pipeline(Expressions):
    """`reads` has the rows of the atoms that do not read the catalog's tables."""

    def __init__(self, join: Join, catalog: Catalog, reads: Mapping[int, Rows]) -> None:
        super().__init__({}, catalog.dialect)
        self.catalog, self._head, self._aliases = catalog, join.rule.head, 0
        self._sources: list[str] = []
        self._conditions: list[str] = []
        self._left = {position: join.rule.body[position] for position in join.order}
        while self._left:
            position = next(iter(self._left))
            match literal := self._left[position]:
                case Atom():
                    self._join(literal, reads.get(position) or self._rows(literal))
                case Test():
                    self._conditions.append(self.condition(literal.term))
                case Not((Not(body),)):
                    self._filter("SEMI", body)
                case Not(body):
                    self._filter("ANTI", body)
                case Bind(var, Aggregate() as total):
                    self._bind(var, self._group(total))
                case Bind(var, term, each=True):
                    self._bind(var, self._element(term))
                case Bind(var, term):
                    self._bind(var, self.term(term))
            del self._left[position]
            if any(len(value) > LONGEST_REPEATED for value in self.values.values()):
                self._enclose()

    def sql(self, items: Iterable[str]) -> str:
        where = [text.where(self._conditions)] if self._conditions else []
        return "\n".join([text.select(items), *self._sources, *where])

    def _rows(self, atom: Atom) -> Rows:
        return Rows(self.catalog.tables[atom.relation], self.catalog.columns(atom.relation))

    def _alias(self) -> str:
        self._aliases += 1
        return f"t{self._aliases}"

    def _enclose(self, extra: Sequence[str] = ()) -> list[str]:
        """Makes a subquery of the joins so far, with only what the rest needs. Gives columns for `extra` values."""
        needed, alias = variables((self._head, *self._left.values())), self._alias()
        live = {var: value for var, value in self.values.items() if var in needed}
        names = {value: f"v{number}" for number, value in enumerate(dict.fromkeys([*live.values(), *extra]))}
        items = [f"{text.bare(value)} AS {name}" for value, name in names.items()] or ["true"]
        self._sources, self._conditions = [f"FROM {text.nested(self.sql(items))} AS {alias}"], []
        self.values = {var: f"{alias}.{names[value]}" for var, value in live.items()}
        return [f"{alias}.{names[value]}" for value in extra]

    def _add(self, join: str, source: str, conditions: Sequence[str]) -> None:
        self._sources.append(f"{join} {source} ON {' AND '.join(conditions) or 'true'}")

    def _before_join(self) -> None:
        """A filter is applied before the next join, as no optimiser will move it there."""
        if self._conditions:
            self._enclose()

    def _join(self, atom: Atom, rows: Rows) -> None:
        is_first = not self._sources
        if rows.keys and not self._can_probe(atom, rows):
            rows = rows._replace(keys=(), padding={})
        if not is_first and not rows.keys:
            self._before_join()
        given = {**rows.required, **self._given(atom, rows)}
        keys = {column: value for column, value in given.items() if column in rows.keys or not (rows.keys or is_first)}
        if rows.keys and all(column in keys or column in rows.padding for column in rows.keys):
            keys |= rows.padding
        if rows.keys:
            values = dict(zip(given | keys, self._enclose(list((given | keys).values())), strict=True))
        else:
            values = given
        alias = self._alias()
        for arg, column in zip(atom.args, rows.columns, strict=False):
            if isinstance(arg, Var) and column not in given and arg in self.values:  # It is repeated in the atom.
                self._conditions.append(f"{alias}.{column} = {self.values[arg]}")
            elif isinstance(arg, Var):
                self.values.setdefault(arg, f"{alias}.{column}")
        self._conditions += [f"{alias}.{column} = {values[column]}" for column in given if column not in keys]
        same = {column: "IS NOT DISTINCT FROM" if column in rows.padding else "=" for column in keys}
        on = [f"{alias}.{column} {same[column]} {values[column]}" for column in keys]
        if is_first:
            self._sources.append(f"FROM {rows.table} AS {alias}")
        elif on := on + ([] if rows.keys else [*self._ranges(), *self._computed_keys()]):
            self._add("JOIN", f"{rows.table} AS {alias}", on)
        else:
            self._sources.append(f"CROSS JOIN {rows.table} AS {alias}")

    def _can_probe(self, atom: Atom, rows: Rows) -> bool:
        """Lists, records, aggregates and computed values have no index.

        A join on only those must hash, or it would try every pair.
        """
        known = {*self.values, *self._equations()}
        columns = zip(atom.args, rows.columns, strict=False)
        joined = {column for arg, column in columns if arg in known}
        if not joined:
            return not any(map(_is_equation, self._until_next_join().values()))
        return not joined.isdisjoint(rows.keys)

    def _until_next_join(self) -> dict[int, Literal]:
        return dict(takewhile(lambda item: not isinstance(item[1], Atom), list(self._left.items())[1:]))

    def _equations(self) -> dict[Var, tuple[int, Term]]:
        """Each variable to which an equation that is still to come gives a value now, with its position and term."""
        return {
            var: (position, term)
            for position, literal in self._left.items()
            for var, term in solved(literal)
            if variables(term) <= self.values.keys()
        }

    def _given(self, atom: Atom, rows: Rows) -> dict[str, str]:
        """The value of each column that is known before the join, be it only from an equation."""
        equations = self._equations()
        given = {}
        for arg, column in zip(atom.args, rows.columns, strict=False):
            if not isinstance(arg, Var) or arg in self.values:
                given[column] = self.term(arg)
            elif arg in equations:
                position, term = equations.pop(arg)
                given[column] = self.term(term)
                del self._left[position]
        return given

    def _ranges(self) -> list[str]:
        """Takes the tests that follow the atom directly. In its join, DuckDB can use them as keys or ranges."""
        tests = []
        for position, literal in list(self._left.items())[1:]:
            if not isinstance(literal, Test):
                break
            tests.append(self.condition(literal.term))
            del self._left[position]
        return tests

    def _computed_keys(self) -> list[str]:
        """Takes the equations that come further on before the next join, and the bindings that they may need."""
        ahead, equations = self._until_next_join(), []
        for position, literal in ahead.items() if any(map(_is_equation, ahead.values())) else ():
            if is_formula(literal) and variables(literal.term) <= self.values.keys():
                if len(value := self.term(literal.term)) <= LONGEST_REPEATED:
                    self._bind(literal.var, value)
                    del self._left[position]
            elif _is_equation(literal) and variables(literal) <= self.values.keys():
                equations.append(self.condition(literal.term))
                del self._left[position]
        return equations

    def _filter(self, kind: str, body: Body) -> None:
        self._before_join()
        atom, *tests = body
        assert isinstance(atom, Atom)
        alias, inner, on = self._alias(), Expressions(dict(self.values), self.dialect), []
        for arg, column in zip(atom.args, self.catalog.columns(atom.relation), strict=False):
            if isinstance(arg, Var) and arg not in inner.values:
                inner.values[arg] = f"{alias}.{column}"
            else:
                on.append(f"{alias}.{column} = {inner.term(arg)}")
        on += map(inner.condition, _terms(tests))
        self._add(f"{kind} JOIN", f"{self.catalog.tables[atom.relation]} AS {alias}", on)

    def _group(self, total: Aggregate) -> str:
        """Joins the value of each group. A missing group has the value of no solutions, or else no value."""
        self._before_join()
        (body,), alias = total.bodies, self._alias()
        inner, keys = Select(body, self.catalog), [var for var in ordered_variables(body) if var in self.values]
        items = [f"{inner.term(var)} AS key{n}" for n, var in enumerate(keys)]
        if self._is_lookup(total):  # DuckDB keeps a hash table from round to round, but would group again in each.
            groups = inner.sql([*items, f"{inner.term(total.args[0])} AS value", "true AS found"])
        else:
            groups = inner.sql([*items, f"{inner.term(total)} AS value", "true AS found"])
            groups += f"\nGROUP BY {', '.join(map(inner.term, keys))}" if keys else ""
        on = [f"{alias}.key{n} = {self.values[var]}" for n, var in enumerate(keys)]
        self._add("LEFT JOIN", f"{text.nested(groups)} AS {alias}", on)
        if total.function in ALWAYS_VALUED:
            return f"CASE WHEN {alias}.found THEN {alias}.value ELSE 0::{self.dialect.type_name(total.type)} END"
        self._conditions.append(f"{alias}.value IS NOT NULL")
        return f"{alias}.value"

    def _is_lookup(self, total: Aggregate) -> bool:
        """Whether it only fetches the value of one row, as a mask or a hoisted aggregate does."""
        (atom,) = positive_atoms(total.bodies[0])
        relation = self.catalog.relations[atom.relation]
        is_one_row = variables(tuple(atom.args[position] for position in relation.keys)) <= self.values.keys()
        is_same = total.function in ("sum", "min") and total.args[0].type == total.type.required
        return total.type.kind == "bits" or (is_same and is_one_row and not relation.is_timeline)

    def _element(self, values: Term) -> str:
        """Lists do not count towards the memory limit, so a range is made in blocks, and never as one list."""
        if not (isinstance(values, Call) and generates(values)):
            return self._enclose([f"unnest(list_distinct({self.term(values)}))"])[0]
        first, step, size = self._in_steps(values)
        first, step, size, block = self._enclose([first, step, size, f"unnest(range(0, {size}::BIGINT, {BLOCK}))"])
        first, step, number = self._enclose(
            [first, step, f"unnest(range({block}, least({block} + {BLOCK}, {size}::BIGINT)))"]
        )
        assert values.type.element
        return f"({first}::HUGEINT + {number} * {step})::{self.dialect.type_name(values.type.element)}"

    def _in_steps(self, values: Call) -> list[str]:
        """The first value of a range of whole numbers, its step, and how many values it has."""
        templates = RANGE_IN_STEPS if values.function == ".." else range_in_steps(values)
        return [template.format(*map(self.term, values.args)) for template in ("{0}", *templates)]

    def condition(self, term: Term) -> str:
        match term:
            case Call("in", (value, Call() as values)) if generates(values):
                first, step, size = self._in_steps(values)
                distance, stride = f"({self.term(value)}::HUGEINT - {first})", f"coalesce(nullif({step}, 0), 1)"
                return f"({distance} % {stride} = 0 AND {distance} // {stride} BETWEEN 0 AND {size} - 1)"
        return super().condition(term)

    def _bind(self, var: Var, value: str) -> None:
        """Where the variable has a value already, this tests it."""
        if var in self.values:
            self._conditions.append(f"{self.values[var]} = {value}")
        else:
            self.values[var] = value


def _is_equation(literal: Literal) -> TypeGuard[Test]:
    return isinstance(literal, Test) and isinstance(literal.term, Call) and literal.term.function == "="


def _terms(tests: Iterable[Literal]) -> list[Term]:
    return [test.term for test in tests if isinstance(test, Test)]
