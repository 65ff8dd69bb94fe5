"""A program as named definitions, each after those that it reads, and the queries that can be made of them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import PurePath
from typing import NamedTuple

from lemmasql.analysis.logic import Check, Relation
from lemmasql.errors import NOWHERE, Span
from lemmasql.plan.nodes import Assign, Computation, Fixpoint, Load, Procedure, Verify
from lemmasql.sql import text
from lemmasql.sql.catalog import Catalog
from lemmasql.sql.instants import readable_items
from lemmasql.sql.recursion import RecursiveCte, needs_tag
from lemmasql.sql.relations import assign_query
from lemmasql.sql.script.base import base_query
from lemmasql.sql.script.names import choose_names
from lemmasql.sql.site import Input, Site
from lemmasql.syntax.names import invent, written
from lemmasql.syntax.walk import atoms


class Portable(NamedTuple):
    """All that a script is made from. `comments` has what the rules say of their relations."""

    name: str
    procedure: Procedure
    inputs: Mapping[str, Input]
    comments: Mapping[str, str]


class Definition(NamedTuple):
    """A relation, or a recursion from which relations are then picked. `reads` counts the uses of each other one."""

    step: Computation
    reads: Counter[str]
    is_recursion: bool = False
    picked_from: str = ""


class Query(NamedTuple):
    """A query to which CTEs can still be added at the front."""

    ctes: Sequence[str]
    is_recursive: bool
    select: str

    def sql(self, imports: Sequence[str] = (), escaped: Callable[[str], str] = str) -> str:
        """The `imports` are the first CTEs. All else is `escaped`."""
        ctes = [*([",\n".join(imports)] if imports else []), *map(escaped, self.ctes)]
        if not ctes:
            return escaped(self.select)
        select = f"FROM {text.nested(self.select)}" if self.select.startswith("WITH") else self.select
        return f"WITH{' RECURSIVE' if self.is_recursive else ''}\n" + ",\n\n".join(ctes) + f"\n\n{escaped(select)}"


class Outline:
    """Definitions go by their keys, which are the names that the plan gives relations. `catalog` has their SQL names.

    With `qualified`, those names have the schema. A view needs none, as it looks in its own schema first.
    """

    def __init__(self, program: Portable, site: Site, schema: str = "", qualified: bool = False) -> None:
        self.program, self.site, self.schema = program, site, schema
        logic = program.procedure.logic
        self.relations = logic.relations
        self.checks = [step for step in program.procedure.verifications if step.check.kind != "merged"]
        self.definitions = dict(pair for step in program.procedure.computations for pair in _definitions(step))
        wanted = [*(key for key, relation in self.relations.items() if not relation.hidden), *logic.goals]
        idle = {check.relation for check in logic.checks if check.kind == "merged"}
        self.catalog = Catalog(
            self.relations,
            text.name(schema) if schema and qualified else "",
            names=choose_names(logic, self.definitions, program.inputs, schema),
            macros=None if site.macros.inline else site.macros,
            terse=True,
        )
        self.definitions = {key: self.definitions[key] for key in self.needed_for(set(wanted) - idle)}
        self._quoted: set[Span] = set()

    @cached_property
    def shown(self) -> list[str]:
        """What the user reads: the relations, and the solutions of constraints. An existing table shows itself."""
        logic = self.program.procedure.logic
        always = {*(output.name for output in logic.outputs), *(check.relation for check in self.constraints)}

        def is_shown(key: str) -> bool:
            if key not in self.relations or self.relations[key].hidden:
                return False
            return key not in self.program.inputs or not self.program.inputs[key].tables or self.name(key) == key

        return [key for key in self.definitions if key in always or is_shown(key)]

    @cached_property
    def faults(self) -> set[str]:
        return {step.check.relation for step in self.checks if step.check.kind == "fault"}

    @property
    def constraints(self) -> list[Check]:
        return [step.check for step in self.checks if step.check.kind != "fault"]

    @property
    def fatal_checks(self) -> list[Verify]:
        return [step for step in self.checks if step.check.is_fatal]

    def name(self, key: str) -> str:
        return self.catalog.names[key]

    def in_schema(self, name: str) -> str:
        return f"{text.name(self.schema)}.{text.name(name)}" if self.schema else text.name(name)

    def needed_for(self, keys: Iterable[str], outside: Container[str] = ()) -> list[str]:
        """In order, the definitions and all that they read, short of those that are `outside`."""
        pending = list(found := set(keys))
        while pending:
            new = [read for read in self.definitions[pending.pop()].reads if read not in found and read not in outside]
            found.update(new)
            pending += new
        return [key for key in self.definitions if key in found]

    def reads_of(self, keys: Iterable[str]) -> Counter[str]:
        reads = Counter[str]()
        for key in keys:
            reads.update(self.definitions[key].reads)
        return reads

    def objects(self) -> list[str]:
        """What must be a view or a model for nothing to be written twice: all that is shown, and what several read."""
        users: dict[str, set[str]] = {key: set() for key in self.definitions}
        shown, objects = set(self.shown), []
        for key in reversed(self.definitions):
            if key in shown or len(users[key]) > 1:
                objects.append(key)
                users[key] = {key}
            for read in self.definitions[key].reads:
                users[read] |= users[key]
        return objects[::-1]

    def heading(self, key: str) -> str:
        """Comment lines with the rules that a definition carries out, unless they were quoted before."""
        definition = self.definitions[key]
        if isinstance(definition.step, Load):
            return ""
        rules = () if definition.picked_from or key in self.faults else definition.step.stratum.rules
        spans = dict.fromkeys(rule.origin.span for rule in rules if rule.origin.span.text.endswith("."))
        new = sorted((span for span in spans if span not in self._quoted), key=lambda span: span.start)
        self._quoted.update(new)
        return "".join(text.comment(f"{place_of(span)}  {span.text}") + "\n" for span in new)

    def quote_rules_again(self) -> None:
        """For a new file, whose reader has seen no heading yet."""
        self._quoted.clear()

    def query(self, key: str) -> str:
        """The query for one definition, which reads the others by name."""
        step, _, is_recursion, picked_from = self.definitions[key]
        match step:
            case Load(relation):
                return base_query(relation, self.program.inputs.get(relation.name), self.site)
            case Assign():
                return assign_query(step, self.catalog)
            case Fixpoint() if is_recursion:
                cte = self._recursion(step, key)
                return f"WITH RECURSIVE {cte.definition()}\nFROM {cte.name}"
            case Fixpoint():
                return self._recursion(step, picked_from).rows(key, self.catalog.tables[picked_from])

    def ctes(self, held: Sequence[str], readers: Collection[str] = ()) -> list[str]:
        """A CTE for each of the definitions. `readers` are further ones in the same query."""
        stored, ctes = self.materialized([*held, *readers]), []
        for key in held:
            step, _, is_recursion, _ = self.definitions[key]
            if isinstance(step, Fixpoint) and is_recursion:
                cte = self._recursion(step, key).definition(materialized=key in stored)
            else:
                cte = cte_of(self.catalog.tables[key], self.query(key), key in stored)
            ctes.append(self.heading(key) + cte)
        return ctes

    def has_recursion(self, keys: Iterable[str]) -> bool:
        return any(self.definitions[key].is_recursion for key in keys)

    def materialized(self, keys: Sequence[str]) -> set[str]:
        """Of the definitions of one query and what they read, those that must be computed once.

        That avoids three faults of DuckDB. A recursion can lose rows if its step has another recursion inside it. A
        step may compute what it reads anew in every round. And the `common_subplan` optimiser can take two joins of
        the same scans for one, though it leaves joins of CTEs alone.
        """
        in_rounds = self.reads_of(key for key in keys if self.definitions[key].is_recursion)
        bases = (key for key in keys if isinstance(self.definitions[key].step, Load))
        return {*in_rounds, *bases, *(read for read, times in self.reads_of(keys).items() if times > 1)}

    def whole_query(self, key: str, outside: Container[str] = ()) -> Query:
        """A query for the definition, which holds all that it reads but for what is `outside`."""
        held = self.needed_for([key], outside)
        if self.definitions[key].is_recursion:
            return Query(self.ctes(held), True, f"FROM {self.catalog.tables[key]}")
        ctes = self.ctes([other for other in held if other != key], [key])
        query, heading = self.query(key), self.heading(key)
        query = f"FROM {text.nested(query)}" if heading and query.startswith("WITH") else query
        return Query(ctes, self.has_recursion(held), heading + query)

    def closing(self, key: str) -> str:
        """For a constraint over time, a select list that gives its open ends as null, as a relation does."""
        items = readable_items(self.relations[key].columns) if key in self.shown else []
        return f"{text.select(items)}\n" if items and items != self.catalog.columns(key) else ""

    def readable(self, key: str, query: str) -> str:
        return f"{closing}FROM {text.nested(query)}" if (closing := self.closing(key)) else query

    def outside_reads(self, held: Sequence[str]) -> list[str]:
        return [read for read in self.reads_of(held) if read not in held]

    def owners(self, keys: Iterable[str]) -> set[str]:
        """The user's relations that the definitions work for."""
        return {written(name) for key in keys for name in self.definitions[key].step.stratum.names}

    def _recursion(self, step: Fixpoint, key: str) -> RecursiveCte:
        return RecursiveCte(step, self.catalog, text.name(self.name(key)))


def cte_of(name: str, query: str, materialized: bool = False) -> str:
    return f"{name} AS{' MATERIALIZED' if materialized else ''} {text.enclosed(query)}"


def place_of(span: Span) -> str:
    """Without the folder, which would mean nothing on another machine."""
    return "" if span is NOWHERE else f"{PurePath(span.document.name).name}:{span.line}"


def _definitions(step: Computation) -> Iterator[tuple[str, Definition]]:
    stratum = step.stratum
    own = set(stratum.names)
    reads = Counter(atom.relation for rule in stratum.rules for atom in atoms(rule.body) if atom.relation not in own)
    first = stratum.relations[0]
    if not isinstance(step, Fixpoint) or not (needs_tag(step) or _is_widened(first)):
        yield first.name, Definition(step, reads, isinstance(step, Fixpoint))
        return
    recursion = invent(first.name, label="recursion")
    yield recursion, Definition(step, reads, is_recursion=True)
    yield from ((name, Definition(step, Counter([recursion]), picked_from=recursion)) for name in stratum.names)


def _is_widened(relation: Relation) -> bool:
    """A recursive CTE holds a sum in a wider type than the relation's."""
    return not relation.is_timeline and "sum" in relation.folds.values()
