"""A body as Spark's SELECT, in which every subquery is a join.

Spark refuses a subquery that reads a variable from two levels up, among others. So a negation or an aggregate is
computed for all values of its outer variables at once, and joined on those. In

    cheapest(Item) :- price(Item, P), not (price(_, Q), Q < P).

the inner body cannot find values for P by itself. It starts from the distinct P of the outer rows, which are its
*domain*. Where its own atoms bind all the outer variables, it needs none.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace

from lemmasql.analysis.logic import ALWAYS_VALUED
from lemmasql.spark.sql import sweeps
from lemmasql.spark.sql.values import literal
from lemmasql.sql import text
from lemmasql.sql.catalog import Catalog
from lemmasql.sql.expressions import generates
from lemmasql.sql.select import Prior, Select, union
from lemmasql.sql.sweeps import ENDS, VALUE, Fold, layer
from lemmasql.syntax.intervals import split_interval
from lemmasql.syntax.tree import Aggregate, Bind, Body, Term, Var
from lemmasql.syntax.walk import Node, ordered_variables, positive_atoms, variables


class JoinedSelect(Select):
    def __init__(
        self,
        body: Body,
        catalog: Catalog,
        reads: Mapping[int, str] = {},
        prior: Prior | None = None,
        order: Sequence[int] | None = None,
    ) -> None:
        self._keys: dict[Var, str] = {}  # the outer variables of the subquery in hand, each with its column there
        self._domain = ""
        # How many sources and conditions there were before the first subquery, and after each binding.
        self._extents: dict[Var | None, tuple[int, int]] = {}
        super().__init__(body, catalog, reads, prior=prior, order=order)

    def _alias(self, stem: str) -> str:
        self._taken.update(("minus", "domain"))  # The first is a keyword of Spark's, and the second is ours.
        return super()._alias(stem)

    def _lateral(self, var: Var, source: str) -> None:
        super()._lateral(var, f"LATERAL {source}" if self._sources else source)

    def _elements(self, values: Term) -> str:
        listed = self.term(values)
        return f"explode({listed})" if generates(values) else f"explode(array_distinct(array_compact({listed})))"

    def _one_row(self, value: str) -> str:
        return f"explode(array({value}))"

    def _bind(self, bind: Bind) -> None:
        super()._bind(bind)
        self._extents.setdefault(bind.var, (len(self._sources), len(self._conditions)))

    def _open(self, subquery: Node, bodies: Sequence[Body], needs_domain: bool = False) -> list[str]:
        """Prepares for `_inner`, and gives the names of the keys."""
        if not self._sources:
            self._add_source(f"(SELECT 1) AS {self._alias('once')}")
        self._extents.setdefault(None, (len(self._sources), len(self._conditions)))
        outer = [var for var in ordered_variables(subquery) if var in self.values]
        self._keys, self._domain = {var: f"key{n}" for n, var in enumerate(outer)}, ""
        if outer and (needs_domain or any(set(outer) - variables(tuple(positive_atoms(body))) for body in bodies)):
            # Subqueries that give no key its value stay out, or each one would double the text of the next.
            sources, conditions = max(self._extents.get(var, (0, 0)) for var in (None, *outer))
            earlier = copy(self)
            earlier._sources, earlier._conditions = self._sources[:sources], self._conditions[:conditions]
            self._domain = earlier.sql(self.items(outer, self._keys.values()), distinct=True)
        return list(self._keys.values())

    def _inner(self, body: Body) -> Select:
        given = {var: f"domain.{name}" for var, name in self._keys.items()}
        prior = Prior(f"{text.nested(self._domain)} AS domain", given) if self._domain else None
        return JoinedSelect(body, self.catalog, prior=prior)

    def _join_back(self, kind: str, rows: str, alias: str) -> None:
        equals = "<=>" if self._domain else "="
        same = [f"{alias}.{name} {equals} {self.values[var]}" for var, name in self._keys.items()]
        self._sources.append(f"{kind} JOIN {text.nested(rows)} AS {alias}\n{text.where(same or ['true'], 'ON')}")

    def _require(self, body: Body, has_solution: bool) -> None:
        keys, inner = self._open(body, [body]), self._inner(body)
        rows = inner.sql(inner.items(self._keys, keys)) if keys else f"{inner.sql(['1'])}\nLIMIT 1"
        self._join_back("LEFT SEMI" if has_solution else "LEFT ANTI", rows, self._alias("found"))

    def _keyed_solutions(self, aggregate: Aggregate, ends: Sequence[str] = ()) -> tuple[list[str], list[str]]:
        """As `_solutions`, with the keys in the columns after the arguments."""
        names = dict(enumerate([*ends, *self._keys.values()], len(aggregate.args) - len(ends)))
        return self._solutions(replace(aggregate, args=(*aggregate.args, *self._keys)), names)

    def _bind_aggregate(self, var: Var, aggregate: Aggregate) -> None:
        keys, alias = self._open(aggregate, aggregate.bodies), self._alias("totals")
        names, selects = self._keyed_solutions(aggregate)
        items = [*keys, f"{self.dialect.fold(aggregate, names[: len(aggregate.args)])} AS value"]
        grouping = [f"GROUP BY {', '.join(keys)}"] if keys else []
        self._join_back("LEFT", layer(items, union(selects, distinct=True), *grouping), alias)
        self.values[var] = f"{alias}.value"
        if aggregate.function in ALWAYS_VALUED:
            nothing = literal(() if aggregate.function == "list" else 0, aggregate.type)
            self.values[var] = f"coalesce({alias}.value, {nothing})"

    def _join_stretches(self, aggregate: Aggregate, alias: str) -> None:
        is_total = aggregate.function in ALWAYS_VALUED
        keys = self._open(aggregate, aggregate.bodies, needs_domain=is_total or aggregate.function == "#gaps")
        names, selects = self._keyed_solutions(aggregate, ENDS)
        rows, groups = union(selects), self._domain or "SELECT 1"
        if aggregate.function == "#gaps":
            known, same = f"{text.nested(rows)} AS old", sweeps.same_keys(keys, "old", "new")
            return self._join_back("INNER", sweeps.uncovered(sweeps.always(keys, groups), keys, known, same), alias)
        if len(selects) > 1:  # A solution that fits several bodies counts once.
            rows = sweeps.merged(rows, [name for name in names if name not in ENDS])
        arguments = split_interval(aggregate.args).values
        own = Fold(replace(aggregate, args=arguments), names[: len(arguments)])
        return self._join_back("INNER", sweeps.folded(rows, keys, {VALUE: own}, is_total, groups=groups), alias)
