"""Magic sets: a recursion that is read only for certain values derives only the rows that bear on those values.

Rules are evaluated bottom-up, so `cousin(ann, Y)` would first find every pair of cousins, and then keep Ann's. This
pass records which values are wanted, in a relation of their own (the magic set), and lets rules fire only for those.

1. An atom whose arguments are constants, or are bound by earlier atoms, asks for its relation with those positions
   given. A relation with such positions is an adornment. Each gets a copy of the relation, `#asked`, and a magic set,
   `#asked#wanted`. The reader now reads the copy.
2. The atoms before the one that asks become a rule of the magic set. For a constant, that is the fact `wanted(ann)`.
3. Each rule of the copy starts with the magic set, which binds the given variables of its head. So its own atoms ask in
   turn, by step 1, until no new adornment turns up.

In the example below, Ann is wanted, so her parents are wanted, and theirs. Only these ancestors get their cousins
derived. Demand passes through positive atoms alone: what is negated or aggregated is still computed whole. The rewrite
can tie strata into a new cycle, and is given up if that would hold a negation or an aggregate.
"""

from __future__ import annotations

from dataclasses import replace

from lemmasql.analysis.logic import Logic, Relation
from lemmasql.analysis.strata import stratify, unstratified_cycles
from lemmasql.rewrite.context import WORTHWHILE_ROWS, PassContext
from lemmasql.rewrite.editor import Editor, deriving
from lemmasql.syntax.names import invent
from lemmasql.syntax.tree import Atom, Body, Const, Literal, Rule, Term, Test, Var
from lemmasql.syntax.walk import fresh, positive_atoms, variables

MOST_ADORNMENTS = 200
Adornment = tuple[str, tuple[int, ...]]  # A relation, and the positions whose values are given.


def derive_on_demand(logic: Logic, context: PassContext) -> Logic:
    """Derive a recursion only for the values that its readers give.

    >>> preview(derive_on_demand, '''
    ...     parent(ann, bo). answer(Y) :- cousin(ann, Y). output answer.
    ...     cousin(X, Y) :- parent(X, P), parent(Y, P).
    ...     cousin(X, Y) :- parent(X, P), cousin(P, Q), parent(Y, Q).''')
    answer(Y) :- cousin#asked(ann, Y).
    cousin#asked(X, Y) :- cousin#asked#wanted(X), parent(X, P), parent(Y, P).
    cousin#asked(X, Y) :- cousin#asked#wanted(X), parent(X, P), cousin#asked(P, Q), parent(Y, Q).
    cousin#asked#wanted(ann).
    cousin#asked#wanted(P) :- cousin#asked#wanted(X), parent(X, P).
    """
    strata, weights = stratify(logic), context.weights(logic)
    recursive = {name for stratum in strata if stratum.is_recursive for name in stratum.names}
    whole = {
        *logic.goals,
        *(name for name, relation in logic.relations.items() if relation.folds or relation.is_ranked),
    }
    whole |= {note.relation for note in context.notes if note.choice == "push"} & recursive
    lazy: set[str] = set()  # The relations that may be derived in part.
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
    sizes = {name: len(stratum.names) for stratum in stratify(logic) if stratum.is_recursive for name in stratum.names}
    return {(name, size) for name, size in sizes.items() if logic.relations[name].folds}


class _Demand:
    def __init__(self, logic: Logic, lazy: set[str]) -> None:
        self.logic, self.lazy, self.editor = logic, lazy, Editor(logic)
        self.copies: dict[Adornment, str] = {}
        self.pending: list[Adornment] = []

    def rewrite(self) -> Logic | None:
        for name, relation in self.logic.relations.items():
            if name not in self.lazy:
                self.editor.put(relation.with_rules(self.pass_on(rule, None) for rule in relation.rules))
        while self.pending and len(self.copies) <= MOST_ADORNMENTS:
            name, given = adornment = self.pending.pop()
            copy, rules = self.copies[adornment], []
            for rule in self.logic.relations[name].rules:
                joined = variables(tuple(positive_atoms(rule.body)))
                head = [rule.head.args[position] for position in given]
                args = [term if _can_join(term, joined) else fresh("_", term.type) for term in head]
                rules.append(self.pass_on(deriving(copy, rule), Atom(_magic_set(copy), tuple(args))))
            self.editor.put(self.editor.relations[copy].with_rules(rules))
        return self.editor.finish() if self.copies and not self.pending else None

    def pass_on(self, rule: Rule, wanted: Atom | None) -> Rule:
        """Let each lazy atom ask for its bound arguments. Other atoms go first, so that more arguments are bound."""
        before: list[Literal] = [wanted] if wanted else []
        pending, others = positive_atoms(rule.body), [item for item in rule.body if not isinstance(item, Atom)]
        while reached := [(atom, given) for atom in pending if (given := _given(atom, variables(tuple(before))))]:
            atom, given = min(reached, key=lambda pair: (pair[0].relation in self.lazy, -len(pair[1])))
            pending = [other for other in pending if other is not atom]
            if atom.relation in self.lazy:
                known = variables(tuple(before))
                tests = [test for test in others if isinstance(test, Test) and variables(test) <= known]
                atom = self.ask(atom, given, (*before, *tests), rule)
            before.append(atom)
        return Rule(rule.head, (*before, *pending, *others), rule.origin)

    def ask(self, atom: Atom, given: tuple[int, ...], body: Body, rule: Rule) -> Atom:
        """Add to the magic set the values that `body` gives, and return the atom that reads the copy."""
        original = self.logic.relations[atom.relation]
        if (adornment := (atom.relation, given)) not in self.copies:
            self.copies[adornment] = copy = self.editor.new_name(atom.relation, "asked")
            columns = tuple(original.columns[position] for position in given)
            self.editor.put(replace(original, name=copy, rules=()))
            self.editor.put(Relation(_magic_set(copy), columns, span=original.span))
            self.pending.append(adornment)
        wanted = self.editor.relations[_magic_set(self.copies[adornment])]
        head = Atom(wanted.name, tuple(atom.args[position] for position in given))
        if head not in body:
            self.editor.put(wanted.with_rules([*wanted.rules, Rule(head, body, rule.origin)]))
        return replace(atom, relation=self.copies[adornment])


def _magic_set(copy: str) -> str:
    return invent(copy, label="wanted")


def _can_join(term: Term, joined: set[Var]) -> bool:
    """Whether a head's term can be joined with the magic set. A computed one has no value until after the joins."""
    return term.value is not None if isinstance(term, Const) else term in joined


def _given(atom: Atom, known: set[Var]) -> tuple[int, ...]:
    return tuple(position for position, arg in enumerate(atom.args) if isinstance(arg, Const) or arg in known)
