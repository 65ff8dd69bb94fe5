"""Why a fact does not hold: the nearest miss of each rule, followed down through what is missing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from lemmasql.analysis.terms import call
from lemmasql.errors import DataError, Diagnostic, Span
from lemmasql.explain import wording
from lemmasql.explain.answers import WhyNot
from lemmasql.explain.evidence.base import Evidence
from lemmasql.explain.evidence.goals import read_row
from lemmasql.explain.evidence.patterns import Pattern, read_pattern
from lemmasql.explain.evidence.rules import holds_facts, is_copy
from lemmasql.explain.misses import Finding, Miss
from lemmasql.explain.steps import WrittenRule
from lemmasql.explain.why_not.attempts import Attempt, nearest
from lemmasql.explain.wording import Values, atom_text, literal_text, named_values
from lemmasql.syntax.names import Role, invent, parent_of, role_of, written
from lemmasql.syntax.show import show, show_fact, show_value
from lemmasql.syntax.tree import Atom, Bind, Call, Const, Literal, Not, Rank, Rule, Test, Value, Var
from lemmasql.syntax.walk import fresh, positive_atoms, rename_relations

DEEPEST = 30
MOST_EXPLAINED = 40
MOST_NAMED = 3
Placed = list[tuple[int, Finding]]  # Each finding comes with its offset in the rule's text.


def why_not(evidence: Evidence, fact: str, depth: int) -> WhyNot:
    """`depth` is how many levels of missing facts are explained, this one included."""
    if type(depth) is not int or not 1 <= depth <= DEEPEST:
        raise DataError(Diagnostic("bad-value", f"{depth!r} is no depth", help=f"give a number from 1 to {DEEPEST}"))
    pattern = read_pattern(fact, evidence.rules.written)
    evidence.load(pattern.relation.name)
    if evidence.matches(pattern, 1):
        return WhyNot(str(pattern), holds=True, as_of=evidence.as_of)
    return _Inquiry(evidence).explain(pattern, depth)


def _is_question_of_null(literal: Literal) -> bool:
    """A test that stands for a null in the fact that was asked about, and is in no rule."""
    match literal:
        case Test(Call("is_null", span=span)):
            return not span.text
    return False


class _Inquiry:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self.relations = evidence, evidence.rules.written.relations
        self.finals = {name: parent_of(name) for name in self.relations if role_of(name) is Role.DRAFT}
        self.explained: set[str] = set()
        self.opened: list[str] = []

    def explain(self, pattern: Pattern, depth: int) -> WhyNot:
        relation = pattern.relation
        self.explained.add(str(pattern))
        is_input = not relation.rules or invent(relation.name, Role.BASE) in self.relations
        answer = WhyNot(str(pattern), is_input=is_input, similar=self.similar(pattern), as_of=self.evidence.as_of)
        last_end, answer.holds_from = self.evidence.nearest_times(pattern)
        removal = self.evidence.lost_in(pattern)._replace(valid_to=last_end)
        answer.removal = removal if any(removal) else None
        if not (relation.folds and answer.similar):
            answer.misses = tuple(self.miss(*found, depth) for found in self.attempts(pattern))
        return answer

    def similar(self, pattern: Pattern) -> tuple[str, ...]:
        """Facts with another total, or one other value. With under three values given, nearly any row would be one."""
        relation, given, _ = pattern
        dropped = [set(relation.folds)] if relation.folds else [{n} for n in given if len(given) > 2]
        wider = map(pattern.without, dropped)
        goals = [goal for other in wider for goal in self.evidence.matches(other, MOST_NAMED)][:MOST_NAMED]
        return tuple(show_fact(written(relation.name), read_row(goal.cells, relation.columns)) for goal in goals)

    def attempts(self, pattern: Pattern) -> list[tuple[Rule, Attempt | None]]:
        """For each rule as written, its nearest arm. There is no attempt where the head cannot give the fact."""
        arms: dict[Span, list[tuple[Rule, Attempt | None]]] = defaultdict(list)
        for rule in (rule for rule in pattern.relation.rules if not is_copy(rule)):
            arms[rule.origin.span].append(self.attempt(rename_relations(rule, self.finals), pattern))

        def distance(found: tuple[Rule, Attempt | None]) -> tuple[bool, tuple[int, int]]:
            return found[1] is None, found[1].distance if found[1] else (0, 0)

        return sorted((min(tried, key=distance) for tried in arms.values()), key=distance)

    def attempt(self, rule: Rule, pattern: Pattern) -> tuple[Rule, Attempt | None]:
        values: dict[Var, Value] = {}
        given, tests = {}, []
        for position, value in pattern.given.items():
            match term := rule.head.args[position]:
                case _ if position in pattern.relation.folds:
                    pass
                case Const() if term.value != value:
                    return rule, None
                case Var() if values.setdefault(term, value) != value:
                    return rule, None
                case Var() if value is None:  # As a given value, null would join with nothing.
                    tests.append(Test(call("is_null", term)))
                case Var():
                    given[term] = pattern.sql(position)
        for left, right in ((rule.head.args[m], rule.head.args[n]) for m, n in pattern.equal_pairs):
            if (
                isinstance(left, Var | Const)
                and isinstance(right, Var | Const)
                and (left != right or left.type.nullable)
            ):
                tests.append(Test(call("=", left, right)))
        rule = replace(rule, body=(*rule.body, *tests))
        return rule, nearest(self.evidence, rule.body, given)

    def miss(self, rule: Rule, attempt: Attempt | None, depth: int) -> Miss:
        if not attempt:
            return Miss(WrittenRule.at(rule.origin), (Finding(rule.head.span.text or show(rule.head), "head"),))
        [values] = attempt.values(self.evidence)
        findings = sorted(self.findings(rule, attempt, values, depth), key=lambda pair: pair[0])
        return Miss(WrittenRule.at(rule.origin), tuple(finding for _, finding in findings), named_values(values))

    def findings(self, rule: Rule, attempt: Attempt, values: Values, depth: int) -> Placed:
        placed: Placed = []
        for literal in rule.body:
            start, shown = wording.place_in(rule, literal), literal_text(literal, rule, values)
            has_failed = any(literal is other for other in attempt.failed)
            if isinstance(literal, Atom) and not holds_facts(self.relations[literal.relation]):
                placed += self.inside(literal, values, has_failed, depth)
            elif has_failed:
                placed.append((start, self.blocker(literal, rule, attempt, values, depth)))
            elif shown and not _is_question_of_null(literal):
                is_unreached = any(literal is other for other in attempt.unreached)
                placed.append((start, Finding(shown, "unreached" if is_unreached else "holds")))
        return placed

    def blocker(self, literal: Literal, rule: Rule, attempt: Attempt, values: Values, depth: int) -> Finding:
        shown = literal_text(literal, rule, values) or wording.shown_with(literal, values)
        match literal:
            case Atom() if wording.joins_null(literal, values):
                return Finding(shown, "null")
            case Atom():
                pattern = self.pattern(literal, values)
                is_new = depth > 1 and str(pattern) not in self.explained and len(self.explained) < MOST_EXPLAINED
                is_new &= role_of(literal.relation) is not Role.TIMELINE
                return Finding(str(pattern), "missing", cause=self.explain(pattern, depth - 1) if is_new else None)
            case Not(body):
                atoms = [atom for atom in positive_atoms(body) if holds_facts(self.relations[atom.relation])]
                found = attempt.values(self.evidence, body, MOST_NAMED)
                facts = (", ".join(atom_text(atom, each) for atom in atoms) for each in found)
                return Finding(shown, "contradicted", tuple(filter(None, dict.fromkeys(facts))))
            case Bind(var, term, False):
                actual = fresh("Actual", term.type)
                found = attempt.values(self.evidence, (Bind(actual, term),))
                value = show_value(values[var]) if var in values else "_"
                wanted = f"{wording.with_values(term, rule, values)} = {value}"
                return Finding(wanted, "false", tuple(show_value(each[actual]) for each in found))
        return Finding(shown, "false")

    def pattern(self, atom: Atom, values: Values) -> Pattern:
        given, repeated = wording.known_values(atom, values), wording.repeated_variables(atom, values)
        return Pattern(self.relations[atom.relation], given, repeated)

    def inside(self, atom: Atom, values: Values, has_failed: bool, depth: int) -> Placed:
        """An atom on a hidden relation stands for the part of the body that defines it."""
        pattern, placed = self.pattern(atom, values), []
        self.opened.append(atom.relation)
        for rule, attempt in self.attempts(pattern)[:1] if self.opened.count(atom.relation) == 1 else ():
            if attempt:
                [own] = attempt.values(self.evidence)
                placed = self.findings(rule, attempt, own, depth)
                placed += [] if attempt.failed else self.ranks(rule, pattern, own, has_failed)
        self.opened.pop()
        if has_failed and all(finding.outcome in ("holds", "unreached") for _, finding in placed):
            placed.append((atom.span.start, Finding(atom_text(atom, values), "missing")))
        return placed

    def ranks(self, rule: Rule, pattern: Pattern, values: Values, has_failed: bool) -> Iterator[tuple[int, Finding]]:
        for position, term in enumerate(rule.head.args):
            if isinstance(term, Rank) and position in pattern.given:
                shown = f"{wording.one_line(term.span.text)} = {pattern.given[position]}"
                row = {n: values[arg] for n, arg in enumerate(rule.head.args) if isinstance(arg, Var)}
                found = self.evidence.matches(Pattern(pattern.relation, row), 1)
                actual = tuple(str(goal.cells[position]) for goal in found)
                yield term.span.start, Finding(shown, "false", actual) if has_failed else Finding(shown, "holds")
