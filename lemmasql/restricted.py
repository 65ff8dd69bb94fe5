"""A connection that hides some relations: a caller can name none of them, and is shown none."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from lemmasql.errors import Diagnostic, RuleError
from lemmasql.explain.misses import Diagnosis, Miss
from lemmasql.explain.steps import Part, Step, WrittenRule
from lemmasql.facts import read_facts
from lemmasql.store.matching import parse_pattern
from lemmasql.store.rulesets import parse_alone
from lemmasql.store.transaction import BEFORE_REASON
from lemmasql.syntax.names import written
from lemmasql.syntax.parse import parse_goal
from lemmasql.syntax.tree import Column, Value
from lemmasql.syntax.walk import atoms

if TYPE_CHECKING:
    from lemmasql import Commit, Database, Result
    from lemmasql.explain.answers import Proof, WhyNot

Answer = TypeVar("Answer", bound=Diagnosis)


class Restricted:
    """Has the methods of `Database` that take a caller's text. Give it a connection that is not `trusted`."""

    def __init__(self, db: Database, is_hidden: Callable[[str], bool]) -> None:
        self._db, self._is_hidden = db, is_hidden
        self.transaction, self.rules, self.remove_rules, self.log = db.transaction, db.rules, db.remove_rules, db.log

    def relations(self) -> dict[str, tuple[Column, ...]]:
        return {name: columns for name, columns in self._db.relations().items() if not self._is_hidden(name)}

    def add(self, text: str, **options: Any) -> Commit:
        return self._db.add(self._facts(text), **options)

    def retract(self, text: str | None = None, *, matching: str | None = None, **options: Any) -> Commit:
        matching = matching and self.checked_pattern(matching)
        return self._db.retract(text and self._facts(text), matching=matching, **options)

    def matching(self, pattern: str) -> Result:
        return self._db.matching(self.checked_pattern(pattern))

    def set_rules(self, rules: str, name: str) -> Commit:
        """A library that the rules use may read hidden relations, as it is ours and shows only what is public."""
        program = parse_alone(rules, f"<{name}>")
        self.check(atom.relation for rule in program.rules if not rule.origin.library for atom in atoms(rule))
        self.check(atom.relation for constraint in program.constraints for atom in atoms(constraint.body))
        self.check(declaration.name for declaration in program.declarations)
        self.check(output.name for output in program.outputs)
        return self._db.set_rules(rules, name)

    def query(self, goal: str, values: Mapping[str, Value] = {}, **options: Any) -> Result:
        return self._db.query(self.checked_goal(goal), values, **options)

    def what_if(
        self, goal: str | None, *, add: str = "", retract: str = "", matching: str = "", **options: Any
    ) -> Result:
        """With no goal, the changes have the hidden relations too, and the caller must leave them out."""
        add, retract = add and self._facts(add), retract and self._facts(retract)
        goal, matching = goal and self.checked_goal(goal), matching and self.checked_pattern(matching)
        return self._db.what_if(goal, add=add, retract=retract, matching=matching, **options)

    def why(self, fact: str, **options: Any) -> Proof:
        """A fact that follows from hidden ones appears as a base fact, with the sources of those."""
        proof = self._db.why(self.checked_goal(fact), **options)
        for step in sorted(proof.steps(), key=lambda step: step.height):  # premises come before their conclusions
            if step.rule and self._reads_hidden(step.rule):
                hidden = [part for part in step.parts if isinstance(part, Step) and self._is_hidden(part.relation)]
                shown = (part for holder in (step, *hidden) for part in holder.parts if self._is_shown(part))
                step.sources = tuple(dict.fromkeys(source for part in hidden for source in part.sources))
                step.rule, step.bindings = None, {}
                step.parts, step.alternatives = tuple(shown), ()
        return proof

    def why_not(self, fact: str, **options: Any) -> WhyNot:
        """Leaves out the rules that read hidden relations, since their nearest misses would show hidden rows."""
        return self._pruned(self._db.why_not(self.checked_goal(fact), **options))

    def check(self, relations: Iterable[str]) -> None:
        if name := next(filter(self._is_hidden, map(written, relations)), None):
            raise RuleError(Diagnostic("reserved", f"`{name}` is reserved", help="give your relation another name"))

    def checked_goal(self, goal: str) -> str:
        relations = []
        with suppress(RuleError):  # the store reports a goal that does not parse
            relations = [atom.relation for atom in atoms(parse_goal(goal)[0])]
        self.check(relations)
        return goal

    def checked_pattern(self, pattern: str) -> str:
        self.checked_goal(parse_pattern(pattern).goal)
        return pattern

    def _facts(self, text: str) -> str:
        self.check(fact.relation for fact in read_facts(text, self._db.relations()))
        return text

    def _is_shown(self, part: Part) -> bool:
        return isinstance(part, Step) and not self._is_hidden(part.relation)

    def _reads_hidden(self, rule: WrittenRule) -> bool:
        try:
            rules = parse_alone(rule.text, rule.file).rules
        except RuleError:  # a rule of the other dialect may not parse without its file
            return any(name in rule.text for name in self._db.relations() if self._is_hidden(name))
        return any(self._is_hidden(written(atom.relation)) for parsed in rules for atom in atoms(parsed))

    def _pruned(self, answer: Answer) -> Answer:
        misses = tuple(self._pruned_miss(miss) for miss in answer.misses if not self._reads_hidden(miss.rule))
        if not (removal := answer.removal):
            return replace(answer, misses=misses)
        deeds, separator, reason = removal.summary.partition(BEFORE_REASON)
        shown = ", ".join(deed for deed in deeds.split(", ") if not self._is_hidden(deed.rpartition(" ")[2]))
        return replace(
            answer, misses=misses, removal=removal._replace(summary=(shown or "a write") + separator + reason)
        )

    def _pruned_miss(self, miss: Miss) -> Miss:
        findings = (finding._replace(cause=finding.cause and self._pruned(finding.cause)) for finding in miss.findings)
        return miss._replace(findings=tuple(findings))
