"""A program while a pass changes it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from lemmasql.analysis.logic import Logic, Relation, relation_of
from lemmasql.analysis.strata import Stratum, stratify
from lemmasql.syntax.names import Role, invent
from lemmasql.syntax.tree import Atom, Body, Origin, Rule, Term, Var
from lemmasql.syntax.walk import fresh


class Draft:
    def __init__(self, logic: Logic) -> None:
        self.original = logic
        self.relations = dict(logic.relations)

    def strata(self) -> list[Stratum]:
        return stratify(self.finish())

    def put(self, *relations: Relation) -> None:
        self.relations |= {relation.name: relation for relation in relations}

    def name(self, owner: str, purpose: Role | str) -> str:
        """An unused name. A purpose that no later stage needs to know is given as a plain label."""
        role, label = (purpose, "") if isinstance(purpose, Role) else (Role.PART, purpose)
        return invent(owner, role, label, self.relations)

    def define(self, owner: str, purpose: Role | str, head: Sequence[Term], body: Body, origin: Origin) -> Atom:
        """Add a hidden relation with one rule, and give the atom that reads it. An aggregate gets a new variable."""
        name = self.name(owner, purpose)
        self.put(relation_of(Rule(Atom(name, tuple(head), span=origin.span), body, origin)))
        return Atom(name, tuple(term if isinstance(term, Var) else fresh("Value", term.type) for term in head))

    def keep_repeats(self, name: str) -> None:
        """Declare that the relation's rules give no row twice, if what they read holds none twice."""
        self.put(replace(self.relations[name], repeats="keep"))

    def rewrite_rules(self, change: RuleChange) -> Logic:
        """Apply the change to every rule that the program had. It may add relations meanwhile."""
        for stratum in self.strata():
            for relation in stratum.relations:
                if relation.rules:
                    self.put(relation.with_rules([new for rule in relation.rules for new in change(rule, stratum)]))
        return self.finish()

    def finish(self) -> Logic:
        return replace(self.original, relations=dict(self.relations))


RuleChange = Callable[[Rule, Stratum], Iterable[Rule]]
