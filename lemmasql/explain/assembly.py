"""Turns derivations into a proof by the user's rules, splicing out the relations that are ours."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from lemmasql.analysis.logic import Relation
from lemmasql.errors import Diagnostic, EvaluationError
from lemmasql.explain.cells import Goal, goal_table, read_goal, read_row, read_value, typed_cells
from lemmasql.explain.proof import Absence, Condition, Contribution, Part, Proof, Total, WrittenRule
from lemmasql.explain.rules import PROVISIONAL, holds_facts, is_copy
from lemmasql.explain.search import Derivation, Search
from lemmasql.explain.wording import literal_text, named_values, span_of, with_values
from lemmasql.syntax.show import show_fact, show_value
from lemmasql.syntax.tree import Aggregate, Bind, Const, Not, Origin, Rank, Row, Term, Value, Var
from lemmasql.syntax.walk import variables, written


class Piece(NamedTuple):
    """Some of a rule's body. Each part comes with where it stands in the rule."""

    origin: Origin
    parts: list[tuple[int, Part]]
    bindings: dict[str, Value]

    @property
    def in_order(self) -> tuple[Part, ...]:
        return tuple(part for _, part in sorted(self.parts, key=lambda pair: pair[0]))


class Assembly:
    def __init__(self, search: Search) -> None:
        self.search, self.evidence = search, search.evidence
        self.built: dict[Goal, Proof | Total | Piece] = {}
        self._rules: dict[int, WrittenRule] = {}

    def build(self) -> Assembly:
        """Builds what the search has found since the last time, premises first."""
        search, new = self.search, {}
        for goal in (*search.cited, *search.derived):
            if goal not in self.built:
                premises = (premise for it in search.derived.get(goal, ()) for premise in it.premises)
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
        assert isinstance(proof := self.built[goal], Proof)
        return proof

    def by(self, goal: Goal, derivations: Sequence[Derivation]) -> Proof:
        """A fact from one solution or, if it has several aggregates, from one for each."""
        first, *others = (it.premises for it in derivations)
        if is_copy(derivations[0].way.rule) and all(other == first for other in others):
            return self.proof(first[0])
        distinct = list({(id(it.way.rule), it.cells): it for it in derivations}.values())
        if len(distinct) > 1:
            return self._totalled(goal, distinct, len(distinct))
        piece = self._piece(derivations[0])
        return self._fact(goal, self.rule(piece.origin), piece.in_order, piece.bindings)

    def rule(self, origin: Origin) -> WrittenRule:
        if id(origin) not in self._rules:
            self._rules[id(origin)] = WrittenRule.at(origin)
        return self._rules[id(origin)]

    def _built(self, goal: Goal) -> Proof | Total | Piece:
        relation, derivations = self.search.sql.relation(goal.relation), self.search.derived.get(goal, [])
        if goal in self.search.cited:
            proof = self._fact(goal)
            proof.sources = tuple(self.search.cited[goal])
            return proof
        if self.search.sql.method(relation).is_total:
            solutions = derivations[0].solutions if derivations else 0
            if goal.relation in self.search.sql.subqueries or not holds_facts(relation):
                return self._total(goal, derivations, solutions)
            return self._totalled(goal, derivations, solutions)
        if not derivations:
            raise self._unprovable(goal, "is stored, but does not follow from the rules; `rebuild` derives all anew")
        return self.by(goal, derivations) if holds_facts(relation) else self._piece(derivations[0], goal)

    def _row(self, goal: Goal) -> Row:
        return read_row(goal.cells, self.search.sql.relation(goal.relation).columns)

    def _fact(
        self, goal: Goal, rule: WrittenRule | None = None, parts: tuple[Part, ...] = (), bindings: dict[str, Value] = {}
    ) -> Proof:
        name, row = written(goal.relation), self._row(goal)
        return Proof(show_fact(name, row), name, row, rule, parts, dict(bindings), as_of=self.evidence.as_of)

    def _piece(self, derivation: Derivation, goal: Goal | None = None) -> Piece:
        way, values = derivation.way, _values(derivation)
        rule, premises = way.rule, dict(zip(map(id, way.premises), derivation.premises, strict=True))
        piece = Piece(rule.origin, [], named_values(values))
        for literal in rule.body:
            start, built = (
                span_of(literal).start,
                self.built[premises[id(literal)]] if id(literal) in premises else None,
            )
            if isinstance(built, Piece):
                for name in named_values({var: None for var in variables(literal)}):
                    piece.bindings.pop(name, None)  # null, if it belongs to another arm
                piece.bindings.update(built.bindings)
                is_same_rule = built.origin.span == rule.origin.span
                piece.parts.extend(built.parts if is_same_rule else ((start, part) for part in built.in_order))
                piece = (
                    piece._replace(origin=built.origin) if len(rule.body) == 1 and "#" in rule.head.relation else piece
                )
            elif isinstance(built, Total) and isinstance(literal, Bind):
                piece.parts.append((start, built._replace(text=literal_text(literal, values) or built.text)))
            elif built is not None:
                piece.parts.append((start, built))
            elif shown := literal_text(literal, values):
                piece.parts.append((start, Absence(shown) if isinstance(literal, Not) else Condition(shown)))
        for term, place in zip(rule.head.args, self._row(goal) if goal else (), strict=False):
            if isinstance(term, Rank):
                piece.parts.append((term.span.start, Condition(f"{with_values(term, term.span, values)} = {place}")))
        return piece

    def _totalled(self, goal: Goal, derivations: Sequence[Derivation], solutions: int) -> Proof:
        total = self._total(goal, derivations, solutions)
        relation = self._as_written(self.search.sql.relation(goal.relation))
        own = [self.rule(rule.origin) for rule in relation.rules if not is_copy(rule)]
        return self._fact(goal, next((it.rule for it in total.contributions if it.rule in own), own[0]), (total,))

    def _as_written(self, relation: Relation) -> Relation:
        is_stand_in = holds_facts(relation) and relation.name not in self.search.sql.subqueries
        return self.evidence.rules.written.relations[written(relation.name)] if is_stand_in else relation

    def _total(self, goal: Goal, derivations: Sequence[Derivation], solutions: int) -> Total:
        relation, row = self.search.sql.relation(goal.relation), self._row(goal)
        heads = (enumerate(rule.head.args) for rule in self._as_written(relation).rules)
        folds = {position: term for head in heads for position, term in head if isinstance(term, Aggregate)}
        shown = ", ".join(f"{_fold_text(fold)} = {show_value(row[n])}" for n, fold in sorted(folds.items()))
        contributions = []
        for derivation in (it for it in derivations if it.way.rule.body):  # a running total starts from a bare 0
            piece, values = self._piece(derivation), _values(derivation)
            offers = tuple(_offer(derivation.way.rule.head.args[n], values) for n in sorted(relation.folds))
            contributions.append(Contribution(offers, self.rule(piece.origin), piece.in_order, piece.bindings))
        return Total(shown, solutions - len(derivations) + len(contributions), tuple(contributions))

    def _mark_superseded(self, goals: Iterable[Goal]) -> None:
        doubtful: dict[str, list[Goal]] = defaultdict(list)
        for goal in goals:
            if PROVISIONAL.search(goal.relation) and isinstance(self.built[goal], Proof):
                doubtful[written(goal.relation)].append(goal)
        for name, its in doubtful.items():
            for goal in set(its).difference(self._final(name, its)):
                self.proof(goal).superseded = True

    def _final(self, name: str, goals: Sequence[Goal]) -> Iterator[Goal]:
        catalog = self.evidence.catalog
        values = typed_cells('"#wanted".goal.cells', catalog.relations[name].columns)
        tests = (f"stored.{a} IS NOT DISTINCT FROM {b}" for a, b in zip(catalog.columns(name), values, strict=False))
        joined = f"SEMI JOIN {catalog.tables[name]} AS stored ON {' AND '.join(tests) or 'true'}"
        return (read_goal(it) for (it,) in self.evidence.fetch(f'FROM {goal_table(goals)} AS "#wanted" {joined}'))

    def _unprovable(self, goal: Goal, cause: str) -> EvaluationError:
        return EvaluationError(Diagnostic("no-finite-proof", f"{self._fact(goal).fact} {cause}"))


def _values(derivation: Derivation) -> dict[Var, Value]:
    return {
        var: read_value(cell, var.type) for var, cell in zip(derivation.way.reported, derivation.cells, strict=True)
    }


def _fold_text(fold: Aggregate) -> str:
    return with_values(fold, fold.span, {}) if fold.span.text.startswith(fold.function) else fold.function


def _offer(term: Term, values: dict[Var, Value]) -> Value:
    match term:
        case Aggregate("count", args):
            return int(not args or _offer(args[0], values) is not None)
        case Aggregate(_, args):
            return _offer(args[0], values)
        case Var():
            return values[term]
    assert isinstance(term, Const)
    return term.value
