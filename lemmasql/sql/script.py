"""The whole program as a script for plain DuckDB."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping

from lemmasql.analysis.logic import Check, Relation
from lemmasql.analysis.strata import Stratum
from lemmasql.plan.nodes import Assign, Fixpoint, Procedure
from lemmasql.sql import text
from lemmasql.sql.catalog import Catalog, column_names, column_types
from lemmasql.sql.instants import instant_macro
from lemmasql.sql.recursion import RecursiveCte
from lemmasql.sql.relations import assign_query, base_query, repeated_rows
from lemmasql.sql.select import union
from lemmasql.syntax.intervals import is_temporal
from lemmasql.syntax.names import Role, is_hidden, role_of, written
from lemmasql.syntax.tree import Var
from lemmasql.syntax.walk import atoms

MOST_INLINED = 100  # relations in one view: planning more takes longer than storing them
SETTING = "-- This optimizer can merge subqueries that differ.\nSET disabled_optimizers = 'common_subplan';"
MOST_STACKED = 24  # views that DuckDB expands to plan one of them


def write_script(procedure: Procedure, sources: Mapping[str, str], tables: bool = False) -> str:
    """`sources` has the query that reads each input. With `tables`, each relation is stored rather than a view."""
    script = _Script(procedure, sources)
    behind = (script.strata_behind(name, script.is_base) for name in reversed(script.shown))
    too_deep = any(sum(len(stratum.relations) for stratum in strata) > MOST_INLINED for strata in behind)
    note = [f"-- A view over more than {MOST_INLINED} relations is too slow to plan, so these are tables."] * too_deep
    statements = script.tables() if tables or too_deep else script.views()
    return "\n\n".join([SETTING, *note, *statements, *script.macros()]) + "\n"


class _Script:
    def __init__(self, procedure: Procedure, sources: Mapping[str, str]) -> None:
        logic = procedure.logic
        self.steps = {step.stratum.names[0]: step for step in procedure.computations}
        self.relations, self.sources, self.checks = logic.relations, sources, logic.checks
        self.catalog = Catalog(logic.relations)
        self.strata = [step.stratum for step in procedure.computations]
        self.home = {name: number for number, stratum in enumerate(self.strata) for name in stratum.names}
        self.shown = [name for name in self.home if self.is_shown(name)]
        self.expansions: dict[str, int] = {}
        self.faults: dict[str, list[Check]] = defaultdict(list)
        for check in logic.checks:
            if check.kind == "fault":
                self.faults[written(check.relation)].append(check)

    def views(self) -> Iterator[str]:
        for name in self.shown:
            yield self.create("VIEW", name, self.view(name))
        for check in self.checks:
            if check.kind in ("never", "warn"):
                yield self.create("VIEW", check.relation, self.view(check.relation))
        yield from (self.stop_on(check) for check in self.checks if check.kind == "never")

    def tables(self) -> Iterator[str]:
        for stratum in self.strata:
            queries = self.queries(stratum, self.catalog)
            if stratum.is_recursive:
                cte = self.cte(stratum, self.catalog)
                recursion = f"WITH RECURSIVE {cte.definition()}\n"
                if cte.is_tagged:
                    yield f"CREATE OR REPLACE TEMP TABLE {cte.name} AS\n{recursion}FROM {cte.name};"
                else:
                    queries = {name: recursion + query for name, query in queries.items()}
            for name, query in queries.items():
                yield self.create("TEMP TABLE" if self.relations[name].hidden else "TABLE", name, query)
        yield from (self.stop_on(check) for check in self.checks if check.is_fatal)

    def macros(self) -> Iterator[str]:
        for name in (name for name in self.shown if not is_hidden(name) and is_temporal(self.relations[name].columns)):
            macro = self.catalog.companion(name, "_at")
            yield instant_macro(macro, self.catalog.tables[name], self.relations[name].columns)

    def create(self, kind: str, name: str, query: str) -> str:
        return f"{_heading(self.relations[name])}CREATE OR REPLACE {kind} {self.catalog.tables[name]} AS\n{query};"

    def is_base(self, name: str) -> bool:
        return self.is_shown(name) and self.relations[name].is_base

    def is_shown(self, name: str) -> bool:
        """A timeline with its infinities has a view too, as later relations read that one."""
        return not self.relations[name].hidden or role_of(name) is Role.TIMELINE

    def strata_behind(self, name: str, has_view: Callable[[str], bool]) -> list[Stratum]:
        """The strata that a view must hold, with those of their faults, if it reads the other relations' views."""
        found, pending = {self.home[name]}, [self.home[name]]
        while pending and len(found) <= MOST_INLINED:
            stratum = self.strata[pending.pop()]
            reads = [read for read in stratum.reads if not has_view(read)]
            reads += [check.relation for own in stratum.names for check in self.faults.get(written(own), ())]
            pending += (new := {self.home[read] for read in reads} - found)
            found |= new
        return [self.strata[number] for number in sorted(found)]

    def view(self, name: str) -> str:
        """DuckDB plans a view anew for each reference. So a view names once each view that it reads twice, and where
        the views below it have grown many, it holds its own copy of them instead."""
        strata = self.strata_behind(name, self.is_shown)
        reads = _outside_reads(strata)
        self.expansions[name] = len(strata) + sum(self.expansions.get(read, MOST_STACKED) for read in reads)
        if self.expansions[name] > MOST_STACKED:
            reads = _outside_reads(strata := self.strata_behind(name, self.is_base))
        shared = [read for read, times in reads.items() if times > 1 and not self.relations[read].facts]
        catalog = self.catalog.reading({read: self.catalog.companion(read, "#once") for read in shared})
        ctes = [f"{catalog.tables[read]} AS MATERIALIZED (FROM {self.catalog.tables[read]})" for read in shared]
        held = {member for stratum in strata for member in stratum.names}
        faults = [check for check in self.checks if check.kind == "fault" and check.relation in held]
        final = f"FROM {catalog.tables[name]}"
        for stratum in strata:
            if stratum.is_recursive:
                ctes.append(self.cte(stratum, catalog).definition())
            for member, query in self.queries(stratum, catalog).items():
                if faults or self.home[member] != self.home[name]:
                    ctes.append(f"{catalog.tables[member]} AS MATERIALIZED {text.nested(query)}")
                elif member == name:
                    final = query
        keyword = "WITH RECURSIVE " if any(stratum.is_recursive for stratum in strata) else "WITH "
        guards = [_guard(self.relations[name], catalog.tables[it.relation], self.message(it)) for it in faults]
        return (keyword + ",\n".join(ctes) + "\n" if ctes else "") + union([*guards, final])

    def cte(self, stratum: Stratum, catalog: Catalog) -> RecursiveCte:
        step = self.steps[stratum.names[0]]
        assert isinstance(step, Fixpoint)
        return RecursiveCte(step, catalog)

    def queries(self, stratum: Stratum, catalog: Catalog) -> dict[str, str]:
        if stratum.is_recursive:
            cte = self.cte(stratum, catalog)
            return {name: cte.rows(name) for name in stratum.names}
        (relation,) = stratum.relations
        if isinstance(step := self.steps[relation.name], Assign):
            return {relation.name: assign_query(step, catalog)}
        source = text.nested(self.sources[relation.name]) if relation.name in self.sources else None
        if relation.repeats != "refuse" or not source:
            return {relation.name: base_query(relation, source)}
        message = text.string(f"`{written(relation.name)}` repeats a row, so a total of it is ambiguous")
        guard = _guard(relation, f"({repeated_rows('source')})", message)
        return {
            relation.name: f"WITH source AS {source}\n" + union([guard, text.nested(base_query(relation, "source"))])
        }

    def message(self, check: Check) -> str:
        columns = self.catalog.columns(check.relation)
        if check.kind != "fault":
            return text.string(f"{check.origin} is broken: see {self.catalog.tables[check.relation]}")
        names = (written(var.name) for var in self.relations[check.relation].rules[0].head.args if isinstance(var, Var))
        values = [f"{text.string(f', {name} = ')}, {column}" for name, column in zip(names, columns, strict=True)]
        return f"concat({', '.join([columns[0], text.string(f' in {check.origin}'), *values[1:]])})"

    def stop_on(self, check: Check) -> str:
        return f"SELECT error({self.message(check)}) FROM {self.catalog.tables[check.relation]} LIMIT 1;"


def _outside_reads(strata: list[Stratum]) -> Counter[str]:
    held = {name for stratum in strata for name in stratum.names}
    bodies = tuple(rule.body for stratum in strata for rule in stratum.rules)
    return Counter(atom.relation for atom in atoms(bodies) if atom.relation not in held)


def _guard(relation: Relation, problems: str, message: str) -> str:
    """The first branch of a union: it gives no rows, but stops the query if there are problems."""
    # With nulls for values, DuckDB would drop the branch under a filter.
    columns = zip(column_types(relation.columns), column_names(relation.columns), strict=True)
    values = text.select(f"error(guard.problem)::{type} AS {name}" for type, name in columns)
    return f"{values}\nFROM (SELECT {message} AS problem FROM {problems}) AS guard\nWHERE error(guard.problem)"


def _heading(relation: Relation) -> str:
    spans = dict.fromkeys(rule.origin.span for rule in relation.rules if rule.origin.span != relation.span)
    lines = [f"{span.place}  {span.text}" for span in spans] or [f"{relation.span.place}  {relation.name}"]
    return text.comment("\n".join(lines)) + "\n"
