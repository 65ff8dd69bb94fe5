"""The working copy of a program that a pass changes. `Logic` itself is immutable."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import is_not

from lemmasql.analysis.logic import Logic, Relation, relation_of
from lemmasql.analysis.strata import Stratum, stratify
from lemmasql.syntax.names import Role, invent
from lemmasql.syntax.tree import Aggregate, Atom, Body, Origin, Rule, Term, Var
from lemmasql.syntax.walk import fresh


class Editor:
    """It changes a copy of the program's relations, or else the `shared` ones, which other editors have too."""

    def __init__(self, logic: Logic, shared: dict[str, Relation] | None = None) -> None:
        self.original = logic
        self.relations = dict(logic.relations) if shared is None else shared
        self.changed: dict[str, None] = {}

    def strata(self) -> list[Stratum]:
        return stratify(self.finish())

    def put(self, *relations: Relation) -> None:
        """Add the relations, in place of any of the same name."""
        self.relations |= {relation.name: relation for relation in relations}
        self.changed |= dict.fromkeys(relation.name for relation in relations)

    def new_name(self, owner: str, purpose: Role | str) -> str:
        """A purpose that no later stage needs to know is given as a plain label."""
        role, label = (purpose, "") if isinstance(purpose, Role) else (Role.PART, purpose)
        return invent(owner, role, label, self.relations)

    def define(self, owner: str, purpose: Role | str, head: Sequence[Term], body: Body, origin: Origin) -> Atom:
        """Add a hidden relation with one rule, and give the atom that reads it. An aggregate gets a new variable."""
        name = self.new_name(owner, purpose)
        self.put(relation_of(Rule(Atom(name, tuple(head), span=origin.span), body, origin)))
        return Atom(name, tuple(term if isinstance(term, Var) else fresh("Value", term.type) for term in head))

    def keep_repeats(self, *names: str) -> None:
        """Spare the relations their DISTINCT, because their rules give no row twice or a repeat does no harm."""
        self.put(*(replace(self.relations[name], repeats="keep") for name in names))

    def rewrite_rules(self, change: Callable[[Rule, Stratum], Rule]) -> Logic:
        """Apply the change to every rule that the program has now. The change may add relations as it goes."""
        for stratum in self.strata():
            self.rewrite_stratum(stratum, change)
        return self.finish()

    def rewrite_stratum(self, stratum: Stratum, change: Callable[[Rule, Stratum], Rule]) -> None:
        for relation in stratum.relations:
            rules = [change(rule, stratum) for rule in relation.rules]
            if any(map(is_not, rules, relation.rules)):
                self.put(relation.with_rules(rules))

    def finish(self) -> Logic:
        return replace(self.original, relations=dict(self.relations))


def aggregating(relation: Relation, source: str, origin: Origin) -> Rule:
    """The rule that applies the relation's own aggregates to the rows of `source`, which has the same columns."""
    row, folds = relation.atom(), relation.folds
    args = (Aggregate(folds[n], (var,), type=var.type) if n in folds else var for n, var in enumerate(row.args))
    return Rule(replace(row, args=tuple(args)), (replace(row, relation=source),), origin)


def deriving(name: str, rule: Rule) -> Rule:
    """The same rule, with another relation in its head."""
    return replace(rule, head=replace(rule.head, relation=name))
