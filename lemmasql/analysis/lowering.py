"""Lowers rules as written to conjunctive ones, with hidden relations for what those cannot say."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import cast

from lemmasql.analysis.bodies import conjunctions, count_alternatives, name_terms
from lemmasql.analysis.functions import QUANTILES
from lemmasql.analysis.logic import IDEMPOTENT, Logic, Relation, relation_of
from lemmasql.analysis.names import as_head_aggregate, is_fact
from lemmasql.analysis.scopes import bindings, bound_by, needs, separate_locals, warn_of_singletons
from lemmasql.analysis.validity import is_dated, with_intervals
from lemmasql.errors import Diagnostic, RuleError
from lemmasql.syntax.names import Inventor, Role, invent, is_hidden, written
from lemmasql.syntax.tree import Aggregate, Atom, Body, Call, Const, Literal, Or, Origin, Rank, Rule, Term, Test, Var
from lemmasql.syntax.walk import (
    OURS,
    Node,
    bound_variables,
    branches,
    fresh,
    is_subquery,
    map_children,
    occurrences,
    walk,
)

FEW_ALTERNATIVES = 16
POOLS_VALUES = {"count", "sum", "avg", "min", "max"}


def lower_rules(logic: Logic, problems: list[Diagnostic]) -> Logic:
    """Each arm of a `;` becomes a rule, each computed argument a binding, and each rank a relation.

    >>> after(lower_rules, "a(1). b(2). next(X + 1) :- (a(X) ; b(X)). top(X) :- a(X), rank { X desc } = 1.")
    next(V) :- a(X), V = X + 1.
    next(V) :- b(X), V = X + 1.
    top(X) :- top#ranked(X, Rank), Rank = 1.
    top#ranked(X, rank { X desc }) :- a(X).
    """
    lowering = _Lowering(logic, problems)
    for relation in logic.relations.values():
        lowering.relation(relation)
    return replace(logic, relations=lowering.relations, warnings=(*logic.warnings, *dict.fromkeys(lowering.warnings)))


def named_variables(body: Body) -> tuple[Var, ...]:
    """What a query or constraint shows of each solution, in reading order."""
    body = separate_locals(Rule(Atom("", ()), body)).body
    bound = bound_by(body)
    shown = (var for var in occurrences(body) if var in bound and not is_hidden(var.name) and var.name[0] != "_")
    return tuple(dict.fromkeys(shown))


def pad_solutions(bodies: Sequence[Body], known: Sequence[Var] = ()) -> tuple[list[Var], list[tuple[Term, ...]]]:
    """One row shape for the solutions of all the bodies: every variable, and which of them a solution binds.

    A variable that stands for an expression follows from the others, so it tells no solutions apart.
    """
    everywhere = set.intersection(*(set(bound_variables(body)) for body in bodies))
    candidates = dict.fromkeys(var for body in bodies for var in bound_variables(body) if var not in known)
    columns = [var for var in candidates if var in everywhere or written(var.name) != OURS]
    bound = [frozenset(bound_variables(body)).intersection(columns) for body in bodies]
    shapes = list(dict.fromkeys(bound))
    rows: list[tuple[Term, ...]] = [tuple(var if var in own else Const(None) for var in columns) for own in bound]
    if len(shapes) == 1:
        return columns, rows
    return [*columns, fresh("Arm")], [(*row, Const(shapes.index(own))) for row, own in zip(rows, bound, strict=True)]


class _Lowering:
    def __init__(self, logic: Logic, problems: list[Diagnostic]) -> None:
        self.relations = dict(logic.relations)
        self.names = Inventor(self.relations)
        self.constraints = {check.relation for check in logic.checks}
        self.dialect = logic.dialect
        self.problems = problems
        self.warnings: list[Diagnostic] = []

    def relation(self, relation: Relation) -> None:
        if relation.name in self.constraints:
            (rule,) = relation.rules
            relation = relation_of(Rule(Atom(relation.name, named_variables(rule.body)), rule.body, rule.origin))
        facts, rules = [], []
        for rule in relation.rules:
            if is_fact(rule):
                facts.append(rule)
                continue
            try:
                rules += self.rule(rule)
            except RuleError as error:
                self.problems += error.diagnostics
                relation = replace(relation, faulty=True)
        given = [*facts[:1], *([Rule(relation.atom(), ())] if relation.input else [])]
        if mixed := list(_mixed_aggregates(relation.name, [*given, *rules])):
            self.problems += mixed
            relation = replace(relation, faulty=True)
        base = relation.with_rules(facts)
        if is_dated(base):
            base, copy = with_intervals(base)
            self.relations[base.name] = base
            rules.insert(0, copy)
        elif rules and (facts or base.input):
            base = replace(base, name=invent(base.name, Role.BASE))
            self.relations[base.name] = base
            copy = Rule(replace(base.atom(), relation=relation.name), (base.atom(),), Origin(base.span))
            rules.insert(0, copy)
        self.relations[relation.name] = replace(relation, rules=tuple(rules), input=None) if rules else base

    def rule(self, rule: Rule) -> list[Rule]:
        rule = separate_locals(rule)
        if self.dialect == "lemmasql":
            self.warnings += warn_of_singletons(rule)
        args: list[Term] = []
        body = rule.body
        for arg in map(as_head_aggregate, rule.head.args):
            is_fold = isinstance(arg, Aggregate) and not arg.bodies
            names, equations = name_terms(arg.args if isinstance(arg, Aggregate) and is_fold else (arg,))
            args.append(replace(arg, args=names) if isinstance(arg, Aggregate) and is_fold else names[0])
            body += equations
        rule = self.without_ranks(
            Rule(Atom(rule.head.relation, tuple(args), rule.head.columns, rule.head.span), body, rule.origin)
        )
        return self.conjunctive(self.with_few_alternatives(rule))

    def conjunctive(self, rule: Rule) -> list[Rule]:
        bodies = conjunctions(rule.body, rule.head.args)
        counts = any(_counts_solutions(term) for term in rule.head.args)
        if counts and len(bodies) > 1:
            bodies = [(self.solutions(rule, bodies),)]
        return [Rule(rule.head, body, rule.origin) for body in bodies]

    def define(self, rule: Rule, role: Role, columns: Sequence[Var], label: str = "") -> Atom:
        name = self.names.invent(written(rule.head.relation), role, label)
        return Atom(name, tuple(columns), span=rule.origin.span)

    def solutions(self, rule: Rule, bodies: list[Body]) -> Atom:
        """A relation that holds each solution once, however many of the bodies it fits."""
        columns, rows = pad_solutions(bodies)
        atom = self.define(rule, Role.SOLUTIONS, columns)
        rules = [Rule(replace(atom, args=row), body, rule.origin) for row, body in zip(rows, bodies, strict=True)]
        self.relations[atom.relation] = relation_of(Rule(atom, ())).with_rules(rules)
        return atom

    def with_few_alternatives(self, rule: Rule) -> Rule:
        """Disjunctions multiply, so past a few, those that can stand alone become relations."""
        body = list(rule.body)
        for position, literal in enumerate(rule.body):
            if isinstance(literal, Or) and count_alternatives(tuple(body)) > FEW_ALTERNATIVES:
                shared = needs(literal) & needs((rule.head, *body[:position], *body[position + 1 :]))
                only_atoms = all(isinstance(node, Or | tuple | Atom | Var | Const) for node in walk(literal))
                if only_atoms and shared <= bound_by((literal,)):
                    body[position] = self.solutions(rule, conjunctions((literal,), ()))
        return Rule(rule.head, tuple(body), rule.origin)

    def without_ranks(self, rule: Rule) -> Rule:
        """A rank orders the solutions of all of the body that does not depend on a rank."""
        if Rank not in map(type, branches(rule.body, subqueries=False)):
            return rule
        ranks: dict[Var, Rank] = {}

        def name_rank(node: Node) -> Node:
            if isinstance(node, Rank):
                ranks[var := fresh("Rank", span=node.span)] = node
                return var
            return node

        body = tuple(_outside_subqueries(literal, name_rank) for literal in rule.body)
        while ranks:
            before, after = _split_at(body, ranks)
            bound = bound_by(before)
            ready = {var: rank for var, rank in ranks.items() if needs(rank) <= bound} or ranks
            terms = []
            for rank in ready.values():
                parts = (*rank.keys, *rank.groups, *rank.values)
                names, equations = name_terms(parts)
                remaining = iter(names)
                terms.append(map_children(rank, lambda _: next(remaining)))  # noqa: B023
                before += equations
            bodies = conjunctions(before, tuple(terms))
            solution = bodies[0] if len(bodies) == 1 else (self.solutions(rule, bodies),)
            terms = [_without_ties(rank, solution) for rank in terms]
            atom = self.define(rule, Role.PART, [*bound_variables(solution), *ready], "ranked")
            ranked = Rule(replace(atom, args=(*bound_variables(solution), *terms)), solution, rule.origin)
            self.relations[atom.relation] = relation_of(Rule(atom, ())).with_rules([ranked])
            body, ranks = (atom, *after), {var: rank for var, rank in ranks.items() if var not in ready}
        return Rule(rule.head, body, rule.origin)


def _without_ties(rank: Rank, solution: Body) -> Rank:
    """Where tied solutions get different results, the other variables settle their order, whatever that of the body."""
    if rank.function in ("rank", "dense_rank"):
        return rank
    others = sorted(bound_variables(solution), key=lambda var: (not written(var.name)[0].isalpha(), written(var.name)))
    more = [term for term in dict.fromkeys((*rank.values, *others)) if term not in (*rank.keys, *rank.groups)]
    return replace(rank, keys=(*rank.keys, *more), descending=(*rank.descending, *(False for _ in more)))


def _outside_subqueries(literal: Literal, change: Callable[[Node], Node]) -> Literal:
    def visit(node: Node) -> Node:
        return node if is_subquery(node) or isinstance(node, Or) else change(map_children(node, visit))

    return cast(Literal, visit(literal))


def _split_at(body: Body, ranks: Mapping[Var, Rank]) -> tuple[Body, Body]:
    """The literals that make the solutions to rank, and those that follow the ranking."""
    late = set(ranks)
    for literal in body:
        match literal:
            case Test(Call("=", (Var() as left, Var() as right))):
                for rank, other in [(left, right), (right, left)]:
                    late |= {other} - needs(ranks[rank]) if rank in ranks else set()
    while True:
        before = [literal for literal in body if not needs(literal) & late]
        after = [literal for literal in body if needs(literal) & late]
        if (later := needs(tuple(after)) - bound_by(tuple(before))) <= late:
            break
        late |= later
    # A computed value that the ranking does not use waits too, so that a test of the rank guards it.
    while waiting := next((item for item in before if _only_names_a_value(item, (*before, *ranks.values()))), None):
        before.remove(waiting)
        after.append(waiting)
    return tuple(before), tuple(after)


def _only_names_a_value(literal: Literal, among: Node) -> bool:
    uses = Counter(occurrences(among))
    binds = (bind for var in needs(literal) if uses[var] == 1 for bind in bindings(literal, needs(literal) - {var}, 0))
    return any(not bind.each for bind in binds) and not any(map(is_subquery, walk(literal)))


def _counts_solutions(term: Term) -> bool:
    return isinstance(term, Aggregate) and term.function not in IDEMPOTENT


def _kind_of(aggregate: Aggregate) -> tuple[object, ...]:
    return (aggregate.function, *aggregate.args[1:]) if aggregate.function in QUANTILES else (aggregate.function,)


def _mixed_aggregates(name: str, rules: list[Rule]) -> Iterator[Diagnostic]:
    """The rules of a relation share its aggregates. A plain value joins in where that has a meaning."""
    first: dict[int, Aggregate] = {}
    for rule in rules:
        first = {n: term for n, term in enumerate(rule.head.args) if isinstance(term, Aggregate)} | first
    for rule in rules:
        for position, fold in first.items():
            term = rule.head.args[position]
            if _kind_of(term) != _kind_of(fold) if isinstance(term, Aggregate) else fold.function not in POOLS_VALUES:
                message = f"column {position + 1} of `{name}` uses `{fold.function}` at {fold.span.place}, but not here"
                remedy = "use the same aggregate in every rule and no facts, or use two relations"
                yield Diagnostic("mixed-aggregates", message, rule.head.span, remedy)
