"""Turns derivations into a proof by the user's rules, in which no hidden relation shows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple, cast

from lemmasql.analysis.logic import Relation
from lemmasql.errors import Diagnostic, EvaluationError
from lemmasql.explain.answers import Proof
from lemmasql.explain.evidence.goals import Goal, goal_table, read_goal, read_row, read_value, typed_cells
from lemmasql.explain.evidence.rules import PROVISIONAL, holds_facts, is_copy, own_columns
from lemmasql.explain.steps import Absence, Condition, Contribution, Part, Total, WrittenRule
from lemmasql.explain.why.search import Derivation, Search
from lemmasql.explain.wording import is_our_null_test, literal_text, named_values, one_line, place_in
from lemmasql.syntax.intervals import BEGINNING, show_end, show_interval, split_interval
from lemmasql.syntax.names import Role, role_of, roles_of, written
from lemmasql.syntax.show import show_fact, show_value
from lemmasql.syntax.tree import (
    Aggregate,
    Atom,
    Bind,
    Const,
    Not,
    Origin,
    Rank,
    Row,
    Term,
    Value,
    Var,
)
from lemmasql.syntax.walk import variables

EPOCH, MICROSECOND = datetime(1970, 1, 1), timedelta(microseconds=1)


class Fragment(NamedTuple):
    """Some of a rule's body, as a hidden relation gives it. Each part comes with its offset in the rule's text."""

    origin: Origin
    parts: list[tuple[int, Part]]
    bindings: dict[str, Value]

    @property
    def in_order(self) -> tuple[Part, ...]:
        return tuple(part for _, part in sorted(self.parts, key=lambda pair: pair[0]))


class Assembly:
    def __init__(self, search: Search, prove_at: Callable[[str, Row, datetime], Proof]) -> None:
        self.search, self.evidence, self.prove_at = search, search.evidence, prove_at
        self.built: dict[Goal, Proof | Total | Fragment] = {}
        self._rules: dict[int, WrittenRule] = {}

    def build(self) -> Assembly:
        """Build what the search has found since the last time, premises first."""
        search, new = self.search, {}
        for goal in (*search.cited, *search.derived):
            if goal not in self.built:
                premises = (premise for found in search.derived.get(goal, ()) for premise in found.premises)
                new[goal] = [premise for premise in premises if premise not in self.built]
        try:
            order = list(TopologicalSorter(new).static_order())
        except CycleError as error:
            raise self._unprovable(error.args[1][0], "counts towards a total on which it rests") from None
        for goal in order:
            self.built[goal] = self._built(goal)
        self._mark_superseded(order)
        return self

    def proof(self, goal: Goal) -> Proof:
        proof = self.built[goal]
        assert isinstance(proof, Proof)
        return proof

    def derived_by(self, goal: Goal, derivations: Sequence[Derivation]) -> Proof:
        """A fact from one solution or, if it has several aggregates, from one for each."""
        first, *others = (derivation.premises for derivation in derivations)
        if is_copy(derivations[0].plan.rule) and all(other == first for other in others):
            return self.proof(first[0])
        distinct = list({(id(found.plan.rule), found.cells): found for found in derivations}.values())
        if len(distinct) > 1:
            return self._totalled(goal, distinct, len(distinct))
        fragment = self._fragment(derivations[0])
        proof = self._fact(goal, self.rule(fragment.origin), fragment.in_order)
        proof.bindings = fragment.bindings
        return proof

    def rule(self, origin: Origin) -> WrittenRule:
        if id(origin) not in self._rules:
            self._rules[id(origin)] = WrittenRule.at(origin)
        return self._rules[id(origin)]

    def _built(self, goal: Goal) -> Proof | Total | Fragment:
        relation, derivations = self.search.sql.relation(goal.relation), self.search.derived.get(goal, [])
        if goal in self.search.cited:
            return self._given(goal)
        if self.search.sql.plan(relation).is_total:
            solutions = derivations[0].solutions if derivations else 0
            if goal.relation in self.search.sql.subqueries or not holds_facts(relation):
                return self._total(goal, derivations, solutions)
            return self._totalled(goal, derivations, solutions)
        if not derivations:
            raise self._unprovable(goal, "is stored, but does not follow from the rules; `rebuild` derives all anew")
        return self.derived_by(goal, derivations) if holds_facts(relation) else self._fragment(derivations[0], goal)

    def _row(self, goal: Goal) -> Row:
        return read_row(goal.cells, self.search.sql.relation(goal.relation).columns)

    def _fact(self, goal: Goal, rule: WrittenRule | None = None, parts: tuple[Part, ...] = ()) -> Proof:
        name, row = written(goal.relation), self._row(goal)[: len(own_columns(self.search.sql.relation(goal.relation)))]
        return Proof(show_fact(name, row), name, row, rule, parts, as_of=self.evidence.as_of)

    def _given(self, goal: Goal) -> Proof:
        """A stretch of a derived timeline is proved at the instant that was read, or else at its start."""
        proof = self._fact(goal)
        proof.sources = tuple(self.search.cited[goal])
        if role_of(goal.relation) is not Role.TIMELINE:
            return proof
        start, end = cast("tuple[datetime, datetime]", split_interval(self._row(goal)).ends)
        if goal.level is None:
            moment = start if start != BEGINNING else min(self.evidence.moment, end - MICROSECOND)
            fact = f"{proof.fact} {show_interval(start, end)}"
        else:
            moment = EPOCH + goal.level * MICROSECOND
            fact = f"{proof.fact} at {show_end(moment)}"
        if self.evidence.rules.is_derived_timeline(goal.relation):
            proof = self.prove_at(proof.relation, proof.row, moment)
        return replace(proof, fact=fact, as_of=moment)

    def _fragment(self, derivation: Derivation, goal: Goal | None = None) -> Fragment:
        plan, values = derivation.plan, _values(derivation)
        rule, premises = plan.rule, dict(zip(map(id, plan.premises), derivation.premises, strict=True))
        origin, parts, bindings = rule.origin, list[tuple[int, Part]](), named_values(values)
        for literal in rule.body:
            start = place_in(rule, literal)
            match self.built[premises[id(literal)]] if id(literal) in premises else None:
                case Fragment() as inner:
                    for var in variables(literal):
                        bindings.pop(written(var.name), None)  # It is null if it belongs to another arm.
                    is_same_rule = inner.origin.span == rule.origin.span
                    bindings |= inner.bindings if is_same_rule else named_values(values)
                    parts += inner.parts if is_same_rule else ((start, part) for part in inner.in_order)
                    if isinstance(literal, Atom) and role_of(literal.relation) is Role.TERMS:
                        # The terms of a total come from several rules, so this one says which.
                        origin, bindings = inner.origin, inner.bindings
                case Total() as total if isinstance(literal, Bind):
                    parts.append((start, total._replace(text=literal_text(literal, rule, values) or total.text)))
                case Total() | Proof() as premise:
                    parts.append((start, premise))
                case None if not is_our_null_test(literal) and (shown := literal_text(literal, rule, values)):
                    parts.append((start, Absence(shown) if isinstance(literal, Not) else Condition(shown)))
        for term, place in zip(rule.head.args, self._row(goal) if goal else (), strict=False):
            if isinstance(term, Rank):
                parts.append((term.span.start, Condition(f"{one_line(term.span.text)} = {show_value(place)}")))
        return Fragment(origin, parts, bindings)

    def _totalled(self, goal: Goal, derivations: Sequence[Derivation], solutions: int) -> Proof:
        total = self._total(goal, derivations, solutions)
        relation = self._as_written(self.search.sql.relation(goal.relation))
        own = [self.rule(rule.origin) for rule in relation.rules if not is_copy(rule)]
        used = [contribution.rule for contribution in total.contributions if contribution.rule]
        return self._fact(goal, next(iter(used + own), None), (total,))

    def _as_written(self, relation: Relation) -> Relation:
        is_stand_in = holds_facts(relation) and relation.name not in self.search.sql.subqueries
        return self.evidence.rules.written.relations[written(relation.name)] if is_stand_in else relation

    def _total(self, goal: Goal, derivations: Sequence[Derivation], solutions: int) -> Total:
        relation, row = self.search.sql.relation(goal.relation), self._row(goal)
        heads = (enumerate(rule.head.args) for rule in self._as_written(relation).rules)
        folds = {position: term for head in heads for position, term in head if isinstance(term, Aggregate)}
        shown = ", ".join(f"{_fold_text(fold)} = {show_value(row[n])}" for n, fold in sorted(folds.items()))
        contributions = []
        for derivation in (found for found in derivations if found.plan.rule.body):  # Skip a running total's first 0.
            fragment, values = self._fragment(derivation), _values(derivation)
            offers = tuple(_contributed(derivation.plan.rule.head.args[n], values) for n in sorted(relation.folds))
            rule = None if is_copy(derivation.plan.rule) else self.rule(fragment.origin)
            contributions.append(Contribution(offers, rule, fragment.in_order, fragment.bindings))
        return Total(shown, solutions - len(derivations) + len(contributions), tuple(contributions))

    def _mark_superseded(self, goals: Iterable[Goal]) -> None:
        doubtful: dict[str, list[Goal]] = defaultdict(list)
        for goal in goals:
            if PROVISIONAL & roles_of(goal.relation) and isinstance(self.built[goal], Proof):
                doubtful[written(goal.relation)].append(goal)
        for name, provisional in doubtful.items():
            for goal in set(provisional).difference(self._final(name, provisional)):
                self.proof(goal).superseded = True

    def _final(self, name: str, goals: Sequence[Goal]) -> Iterator[Goal]:
        """Those of the goals that the user's relation holds in the end."""
        catalog = self.evidence.catalog
        values = typed_cells('"#wanted".goal.cells', catalog.relations[name].columns)
        tests = (f"stored.{a} IS NOT DISTINCT FROM {b}" for a, b in zip(catalog.columns(name), values, strict=False))
        joined = f"SEMI JOIN {catalog.tables[name]} AS stored ON {' AND '.join(tests) or 'true'}"
        return (read_goal(row) for (row,) in self.evidence.fetch(f'FROM {goal_table(goals)} AS "#wanted" {joined}'))

    def _unprovable(self, goal: Goal, cause: str) -> EvaluationError:
        return EvaluationError(Diagnostic("no-finite-proof", f"{self._fact(goal).fact} {cause}"))


def _values(derivation: Derivation) -> dict[Var, Value]:
    pairs = zip(derivation.plan.reported, derivation.cells, strict=True)
    return {var: read_value(cell, var.type) for var, cell in pairs}


def _fold_text(fold: Aggregate) -> str:
    return one_line(fold.span.text) if fold.span.text.startswith(fold.function) else fold.function


def _contributed(term: Term, values: dict[Var, Value]) -> Value:
    match term:
        case Aggregate("count", args):
            return int(not args or _contributed(args[0], values) is not None)
        case Aggregate(_, args):
            return _contributed(args[0], values)
        case Var():
            return values[term]
    assert isinstance(term, Const)
    return term.value
