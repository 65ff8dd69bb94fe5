"""Proves one fact: finds its row, searches for derivations, and assembles them."""

from __future__ import annotations

from datetime import datetime
from functools import cache

from lemmasql.errors import DataError, Diagnostic
from lemmasql.explain.answers import Proof
from lemmasql.explain.evidence.base import Evidence
from lemmasql.explain.evidence.goals import Goal, read_row
from lemmasql.explain.evidence.patterns import Pattern, read_pattern
from lemmasql.explain.why.alternatives import add_alternatives
from lemmasql.explain.why.assembly import Assembly
from lemmasql.explain.why.confidence import LikeliestSearch, has_doubt, rate
from lemmasql.explain.why.search import Search
from lemmasql.syntax.intervals import show_end
from lemmasql.syntax.show import show_fact
from lemmasql.syntax.tree import Row

MOST_NAMED = 5


def why(evidence: Evidence, fact: str, all: bool, confidence: bool, limit: int | None) -> Proof:
    """`limit` bounds the solutions listed for each total, and the alternatives for each fact."""
    if limit is not None and (type(limit) is not int or not 0 <= limit < 2**62):
        raise DataError(Diagnostic("bad-value", f"{limit!r} is no limit", help="give a whole number, or None for all"))
    pattern = read_pattern(fact, evidence.rules.written)
    evidence.load(pattern.relation.name)
    proof = _prove(evidence, pattern, all, confidence, limit)
    if confidence:
        rate(proof.steps())
    return proof


def _prove(evidence: Evidence, pattern: Pattern, all: bool, confidence: bool, limit: int | None) -> Proof:
    @cache
    def evidence_at(name: str, moment: datetime) -> Evidence:
        other = evidence.at(moment)
        other.load(name)
        return other

    def prove_at(name: str, row: Row, moment: datetime) -> Proof:
        other = evidence_at(name, moment)
        return _prove(other, Pattern(other.rules.written.relations[name], dict(enumerate(row))), all, confidence, limit)

    def found_by(search: Search) -> Proof:
        assembly = Assembly(search.run([goal]), prove_at).build()
        if all:
            add_alternatives(assembly.proof(goal), assembly)
        return assembly.proof(goal)

    goal = _only_match(pattern, evidence)
    proof = found_by(search := Search(evidence, limit))
    return found_by(LikeliestSearch(evidence, limit)) if confidence and has_doubt(search) else proof


def _only_match(pattern: Pattern, evidence: Evidence) -> Goal:
    goals = evidence.matches(pattern, MOST_NAMED + 1)
    if not goals:
        when = f" at {show_end(evidence.as_of)}" if evidence.as_of else ""
        remedy = "`why-not` says what is missing"
        raise DataError(Diagnostic("does-not-hold", f"{pattern} does not hold{when}", help=remedy))
    if len(goals) > 1:
        facts = [show_fact(goal.relation, read_row(goal.cells, pattern.relation.columns)) for goal in goals]
        notes = (*facts[:MOST_NAMED], "...") if len(facts) > MOST_NAMED else tuple(facts)
        remedy = "ask about one of them, or list the base facts of each with `why --table`"
        raise DataError(Diagnostic("several-facts", f"several facts match {pattern}", help=remedy, notes=notes))
    return goals[0]
