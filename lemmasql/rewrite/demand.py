"""Magic sets: a recursion that is read only for certain values derives only what bears on those."""

from __future__ import annotations

from dataclasses import replace

from lemmasql.analysis.logic import Logic, Relation
from lemmasql.analysis.strata import stratify, unstratified_cycles
from lemmasql.rewrite.context import WORTHWHILE_ROWS, Context
from lemmasql.rewrite.draft import Draft
from lemmasql.syntax.names import invent
from lemmasql.syntax.tree import Atom, Body, Const, Literal, Rule, Term, Test, Var
from lemmasql.syntax.walk import fresh, positive_atoms, variables

MOST_PATTERNS = 200
Pattern = tuple[str, tuple[int, ...]]  # a relation, and its positions whose values are given


def derive_on_demand(logic: Logic, context: Context) -> Logic:
    """Demand flows through positive atoms alone: what is negated or aggregated is still computed whole."""
    strata, weights = stratify(logic), context.weights(logic)
    recursive = {name for stratum in strata if stratum.is_recursive for name in stratum.names}
    whole = {*logic.goals, *(name for name, it in logic.relations.items() if it.folds or it.is_ranked)}
    whole |= {note.relation for note in context.notes if note.choice == "push"} & recursive
    lazy: set[str] = set()
    for stratum in strata:
        if whole.isdisjoint(stratum.names) and (stratum.is_recursive or lazy.intersection(stratum.reads)):
            lazy.update(stratum.names)
    demand = _Demand(logic, lazy)
    if not (rewritten := demand.rewrite()):
        return logic
    needed = rewritten.needed_for(rewritten.goals)
    spared = [name for name, _ in demand.copies if name in recursive and name not in needed]
    if not spared or _aggregates_in_cycles(rewritten) != _aggregates_in_cycles(logic) or unstratified_cycles(rewritten):
        return logic
    reason = "it is read only for given values, so only the rows that bear on those are derived"
    return rewritten if context.choose("demand", spared[0], reason, weights[spared[0]] >= WORTHWHILE_ROWS) else logic


def _aggregates_in_cycles(logic: Logic) -> set[tuple[str, int]]:
    cycles = (stratum for stratum in stratify(logic) if stratum.is_recursive)
    return {(it.name, len(stratum.relations)) for stratum in cycles for it in stratum.relations if it.folds}


class _Demand:
    def __init__(self, logic: Logic, lazy: set[str]) -> None:
        self.logic, self.lazy, self.draft = logic, lazy, Draft(logic)
        self.copies: dict[Pattern, str] = {}
        self.pending: list[Pattern] = []

    def rewrite(self) -> Logic | None:
        for name, relation in self.logic.relations.items():
            if name not in self.lazy:
                self.draft.put(relation.with_rules(self.pass_on(rule, None) for rule in relation.rules))
        while self.pending and len(self.copies) <= MOST_PATTERNS:
            name, given = pattern = self.pending.pop()
            copy, rules = self.copies[pattern], []
            for rule in self.logic.relations[name].rules:
                joined = variables(tuple(positive_atoms(rule.body)))
                head = [rule.head.args[position] for position in given]
                args = [term if _can_join(term, joined) else fresh("_", term.type) for term in head]
                rules.append(
                    self.pass_on(
                        replace(rule, head=replace(rule.head, relation=copy)),
                        Atom(invent(copy, label="wanted"), tuple(args)),
                    )
                )
            self.draft.put(self.draft.relations[copy].with_rules(rules))
        return self.draft.finish() if self.copies and not self.pending else None

    def pass_on(self, rule: Rule, wanted: Atom | None) -> Rule:
        """Each atom that has given values asks for them. Atoms that need no asking go first, and give more."""
        before: list[Literal] = [wanted] if wanted else []
        pending = positive_atoms(rule.body)
        while reached := [(atom, given) for atom in pending if (given := _given(atom, variables(tuple(before))))]:
            atom, given = min(reached, key=lambda pair: (pair[0].relation in self.lazy, -len(pair[1])))
            pending = [other for other in pending if other is not atom]
            if atom.relation in self.lazy:
                tests = [it for it in rule.body if isinstance(it, Test) and variables(it) <= variables(tuple(before))]
                atom = self.ask(atom, given, (*before, *tests), rule)
            before.append(atom)
        return Rule(rule.head, (*before, *pending, *(it for it in rule.body if not isinstance(it, Atom))), rule.origin)

    def ask(self, atom: Atom, given: tuple[int, ...], body: Body, rule: Rule) -> Atom:
        original = self.logic.relations[atom.relation]
        if (pattern := (atom.relation, given)) not in self.copies:
            self.copies[pattern] = copy = self.draft.name(atom.relation, "asked")
            columns = tuple(original.columns[position] for position in given)
            self.draft.put(
                replace(original, name=copy, rules=()),
                Relation(invent(copy, label="wanted"), columns, span=original.span),
            )
            self.pending.append(pattern)
        wanted = self.draft.relations[invent(self.copies[pattern], label="wanted")]
        head = Atom(wanted.name, tuple(atom.args[position] for position in given))
        if head not in body:
            self.draft.put(wanted.with_rules([*wanted.rules, Rule(head, body, rule.origin)]))
        return replace(atom, relation=self.copies[pattern])


def _can_join(term: Term, joined: set[Var]) -> bool:
    """A computed value is not known in time."""
    return term.value is not None if isinstance(term, Const) else term in joined


def _given(atom: Atom, known: set[Var]) -> tuple[int, ...]:
    return tuple(position for position, arg in enumerate(atom.args) if isinstance(arg, Const) or arg in known)
