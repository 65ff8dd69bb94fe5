"""Orders relations so that each is finished before anything negates or aggregates it."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from lemmasql.analysis.logic import Logic, Relation
from lemmasql.errors import Diagnostic, Span
from lemmasql.syntax.graphs import components as components
from lemmasql.syntax.names import written
from lemmasql.syntax.tree import Atom, Bind, Not, Rule
from lemmasql.syntax.walk import atoms, positive_atoms

TOTALS = {"sum", "count"}
RECURSIVE_AGGREGATES = {"min", "max", *TOTALS}


@dataclass(frozen=True)
class Stratum:
    """Relations that all depend on each other."""

    relations: tuple[Relation, ...]

    @cached_property
    def names(self) -> list[str]:
        return [relation.name for relation in self.relations]

    @cached_property
    def members(self) -> frozenset[str]:
        return frozenset(self.names)

    @cached_property
    def rules(self) -> list[Rule]:
        return [rule for relation in self.relations for rule in relation.rules]

    @cached_property
    def is_recursive(self) -> bool:
        return len(self.relations) > 1 or self.relations[0].name in self.relations[0].reads

    @cached_property
    def is_linear(self) -> bool:
        """Whether no rule reads the stratum twice."""
        return all(len(self.recursive_positions(rule)) <= 1 for rule in self.rules)

    @cached_property
    def has_running_totals(self) -> bool:
        """Whether a `sum` or `count` is part of the recursion."""
        return self.is_recursive and any(TOTALS.intersection(member.folds.values()) for member in self.relations)

    @cached_property
    def accumulates(self) -> bool:
        """Whether it builds rows up from several others, which no single derivation accounts for."""
        return self.has_running_totals or (self.is_recursive and any(member.regroups for member in self.relations))

    @cached_property
    def supersedes(self) -> bool:
        """Whether the recursion overwrites values as it goes. One over timelines only ever adds rows."""
        return self.is_recursive and any(member.folds and not member.is_timeline for member in self.relations)

    @cached_property
    def reads(self) -> list[str]:
        """The relations of earlier strata that it reads."""
        own = self.members
        return list(dict.fromkeys(name for relation in self.relations for name in relation.reads if name not in own))

    def recursive_positions(self, rule: Rule) -> list[int]:
        """Where in the body the rule reads this stratum."""
        own = self.members
        return [n for n, literal in enumerate(rule.body) if isinstance(literal, Atom) and literal.relation in own]


def stratify(logic: Logic) -> list[Stratum]:
    graph = {name: relation.reads for name, relation in logic.relations.items()}
    return [Stratum(tuple(logic.relations[name] for name in component)) for component in components(graph)]


def unstratified_cycles(logic: Logic) -> list[Diagnostic]:
    return [problem for stratum in stratify(logic) if stratum.is_recursive for problem in cycles_of(stratum)]


def cycles_of(stratum: Stratum) -> Iterator[Diagnostic]:
    """The places where the stratum negates, ranks or aggregates one of its own relations."""
    members = {relation.name: relation for relation in stratum.relations}
    for relation in stratum.relations:
        unordered = [name for name in relation.folds.values() if name not in RECURSIVE_AGGREGATES]
        whole = "rank" if relation.is_ranked else next(iter(unordered), "")
        for rule in relation.rules:
            readers = [(whole, atom.span, atom) for atom in positive_atoms(rule.body) if whole]
            for literal in rule.body:
                if isinstance(literal, Not):
                    readers += [("not", literal.span, atom) for atom in atoms(literal)]
                elif isinstance(literal, Bind):
                    readers += [("aggregate", literal.term.span, atom) for atom in atoms(literal)]
            for how, span, atom in readers:
                if atom.relation in members:
                    yield _cycle(how, span, relation.name, _path(members, atom.relation, relation.name))


def _cycle(how: str, span: Span, start: str, path: list[str]) -> Diagnostic:
    name, read = written(start), written(path[0])
    steps = [step for step, _ in groupby(map(written, path))]
    cycle = " -> ".join([name, f"not {read}" if how == "not" else f"{how} of {read}", *steps[1:]])
    remedy = f"define `{read}` without using `{name}`" if read != name else f"compute `{name}` from another relation"
    if how == "not":
        return Diagnostic("negation-cycle", f"`{name}` depends on its own negation", span, remedy, (f"cycle: {cycle}",))
    remedy += "; only `min`, `max`, `sum` and `count` may recurse, and only in a head"
    return Diagnostic("aggregate-cycle", f"`{name}` depends on its own {how}", span, remedy, (f"cycle: {cycle}",))


def _path(members: Mapping[str, Relation], start: str, end: str) -> list[str]:
    paths, queue = {start: [start]}, deque([start])
    while end not in paths:
        for name in members[current := queue.popleft()].reads:
            if name in members and name not in paths:
                paths[name] = [*paths[current], name]
                queue.append(name)
    return paths[end]
