"""Totals that feed totals over data with no cycle, as in the cost of an assembly."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from lemmasql.analysis.functions import signature_of
from lemmasql.analysis.logic import Relation, relation_of
from lemmasql.analysis.monotony import CYCLE, TWO_VALUES
from lemmasql.analysis.recursive_totals.drafts import ONE, Drafts, contributing, dependent_variables, running
from lemmasql.analysis.strata import Stratum
from lemmasql.analysis.terms import call
from lemmasql.errors import Diagnostic
from lemmasql.syntax import types
from lemmasql.syntax.names import Role, invent, written
from lemmasql.syntax.tree import Aggregate, Atom, Bind, Body, Call, Const, Literal, Not, Rule, Term, Test, Var
from lemmasql.syntax.walk import (
    contributed,
    fresh,
    occurrences,
    ordered_variables,
    positive_atoms,
    rename_relations,
    variables,
    walk,
)


def _total_columns(stratum: Stratum) -> set[tuple[str, int]]:
    """The columns that hold an aggregate, or a value computed from one."""
    columns, known = {(relation.name, position) for relation in stratum.relations for position in relation.folds}, 0
    while known < len(columns):
        known = len(columns)
        for rule in stratum.rules:
            dependent = dependent_variables(rule, columns)
            columns |= {(rule.head.relation, n) for n, arg in enumerate(rule.head.args) if arg in dependent}
    return columns


def decisions_by_totals(stratum: Stratum) -> Iterator[Diagnostic]:
    """The places where a total decides which rows exist, which a roll-up cannot allow."""
    columns = _total_columns(stratum)
    notes = (f"the cycle runs through: {', '.join(dict.fromkeys(map(written, stratum.names)))}",)
    remedy = (
        "either only test totals from below (`T >= 50`) and feed none into another, "
        "or only compute with them (`if(T > 9, T, 0)`) and test them in a later relation"
    )
    for relation in stratum.relations:
        name = written(relation.name)
        decisions = [term for rule in relation.rules for term in _decisions(rule, relation, columns)[:1]]
        for term in decisions:
            message = f"`{name}` lets a recursive total decide which rows exist"
            yield Diagnostic("aggregate-cycle", message, term.span, remedy, notes)
        if relation.always_has_a_row and not decisions:
            message, span = f"`{name}` has no group, so its total depends on itself", relation.rules[-1].head.span
            yield Diagnostic("aggregate-cycle", message, span, "compute it from another relation", notes)


def _decisions(rule: Rule, relation: Relation, columns: set[tuple[str, int]]) -> list[Term]:
    """The totals that the rule joins on, groups by or tests."""
    dependent, atoms = dependent_variables(rule, columns), positive_atoms(rule.body)
    totals = [arg for atom in atoms for n, arg in enumerate(atom.args) if (atom.relation, n) in columns]
    found = [total for total in totals if not isinstance(total, Var) or occurrences(tuple(atoms)).count(total) > 1]
    found += [rule.head.args[n] for n in relation.keys if relation.folds and rule.head.args[n] in dependent]
    for literal in rule.body:
        only_computes = isinstance(literal, Bind) and not literal.each and not isinstance(literal.term, Aggregate)
        if not isinstance(literal, Atom) and not only_computes:
            found += [var for var in occurrences(literal) if var in dependent]
    return found


def without_null_terms(stratum: Stratum) -> Stratum:
    """A group of nulls has no `min` or `max`, so the rest of the cycle must not find a row for it.

    Which rows exist is settled before any total is known. So the tests are on the other values that a term needs.
    """
    columns = _total_columns(stratum)

    def guarded(rule: Rule, position: int) -> Rule:
        dependent, needed = dependent_variables(rule, columns), [contributed(rule.head.args[position])]
        for literal in reversed(rule.body):
            if isinstance(literal, Bind) and literal.var in dependent.intersection(needed):
                calls = (node for node in walk(literal.term) if isinstance(node, Call))
                needed += occurrences(literal.term) if all(signature_of(node).strict for node in calls) else []
        nullable = (term for term in dict.fromkeys(needed) if term.type.nullable and term not in dependent)
        return replace(rule, body=(*rule.body, *(Test(call("not", call("is_null", term))) for term in nullable)))

    return Stratum(
        tuple(
            relation.with_rules(guarded(rule, *relation.folds) for rule in relation.rules)
            if list(relation.folds.values()) in (["min"], ["max"])
            else relation
            for relation in stratum.relations
        )
    )


class RollUp:
    def __init__(self, stratum: Stratum, drafts: Mapping[str, str], result: Drafts) -> None:
        self.stratum, self.drafts, self.result, self.moving = stratum, drafts, result, _total_columns(stratum)

    def lower(self) -> None:
        for relation in self.stratum.relations:
            self.relation(relation)
        self.name_a_cycle()

    def keys(self, atom: Atom) -> tuple[Term, ...]:
        return tuple(arg for n, arg in enumerate(atom.args) if (atom.relation, n) not in self.moving)

    def shape(self, literal: Literal) -> Literal:
        """An atom of the stratum without its totals."""
        if isinstance(literal, Atom) and literal.relation in self.drafts:
            return Atom(invent(literal.relation, Role.SHAPE), self.keys(literal))
        return literal

    def outline(self, rule: Rule) -> Rule:
        """The rule without its totals, which says only which rows exist."""
        dependent = dependent_variables(rule, self.moving)
        body = (self.shape(item) for item in rule.body if isinstance(item, Atom) or not dependent & variables(item))
        return Rule(Atom(invent(rule.head.relation, Role.SHAPE), self.keys(rule.head)), tuple(body), rule.origin)

    def relation(self, relation: Relation) -> None:
        """Its draft gets a row once the `partial` total has as many terms as are `expected`."""
        name, result, origin = self.drafts[relation.name], self.result, relation.rules[-1].origin
        outlines = [self.outline(rule) for rule in relation.rules]
        keys = self.keys(row := relation.atom())
        result.put(relation_of(Rule(Atom(outlines[0].head.relation, keys), ())).with_rules(outlines))
        if len(keys) == len(row.args):
            result.put(
                replace(relation, name=name, rules=(Rule(replace(row, relation=name), (self.shape(row),), origin),))
            )
            return
        tally, arrived = Aggregate("count", (), type=types.INT), fresh("Terms", types.INT)
        counted = invent(name, label="expected")
        expected = relation_of(*(replace(rule, head=Atom(counted, (*rule.head.args, tally))) for rule in outlines))
        rules = [contributing(rename_relations(rule, self.drafts), relation) for rule in relation.rules]
        terms = result.terms(invent(name, Role.TERMS), rules, [set()] * len(rules))
        values = list(enumerate(terms.args[: len(row.args)]))
        head = [
            running(relation.folds.get(n, "min"), arg) if (relation.name, n) in self.moving else arg
            for n, arg in values
        ]
        partial = relation_of(Rule(Atom(invent(name, label="partial"), (*head, running("sum", ONE))), (terms,), origin))
        twins, same = _twins(keys)
        complete: Body = (Atom(partial.name, (*row.args, arrived)), Atom(expected.name, (*twins, arrived)), *same)
        result.put(_with_keys(expected, keys), partial)
        result.put(replace(relation, name=name, rules=(Rule(replace(row, relation=name), complete, origin),)))
        if not relation.folds:
            done = Atom(name, tuple(arg if arg in keys else fresh("Other", arg.type) for arg in row.args))
            differs = call("or", *(call("not", _same(*pair)) for pair in zip(row.args, done.args, strict=True)))
            result.add(
                relation.rules[-1], TWO_VALUES, ordered_variables(row), (row, done, Test(differs)), relation.span
            )

    def name_a_cycle(self) -> None:
        """A row that never got a value waits on another such row, so a walk from any of them runs into a cycle."""
        total, needs, other = (fresh(name, types.TEXT) for name in ("Total", "Needs", "Other"))
        rule = next(filter(self.stratum.recursive_positions, self.stratum.rules))

        def atom(label: str, *args: Term) -> Atom:
            return Atom(invent(self.drafts[self.stratum.names[0]], label=label), args)

        def define(head: Atom, *bodies: Body) -> None:
            self.result.put(relation_of(*(Rule(head, body, rule.origin) for body in bodies)))

        define(atom("waits", total, needs), *self.waits(total, needs))
        define(atom("next", total, running("min", needs)), (atom("waits", total, needs),))
        step = atom("next", total, needs)
        define(atom("start", ONE, running("min", total)), (step,))
        start, walked = atom("start", ONE, total), atom("walk", other, total)
        define(atom("walk", total, needs), (start, step), (walked, step))
        # The walk meets itself at its start, or at a row that it enters from two others.
        twice = (walked, atom("walk", needs, total), Test(call("<", other, needs)))
        define(atom("entry", total), (start, walked), twice)
        define(atom("cycle", total, needs), (atom("entry", total), step), (atom("cycle", other, total), step))
        self.result.add(rule, CYCLE, [total, needs], (atom("cycle", total, needs),), rule.origin.span)

    def waits(self, total: Var, needs: Var) -> Iterator[Body]:
        """Bodies that bind the labels of a row, and of a row without a value that it reads."""
        for rule in self.stratum.rules:
            for atom in (atom for atom in positive_atoms(rule.body) if atom.relation in self.drafts):
                twins, same = _twins(self.keys(atom))
                keys = iter(twins)
                args = (
                    fresh("_", arg.type) if (atom.relation, n) in self.moving else next(keys)
                    for n, arg in enumerate(atom.args)
                )
                unfinished = Not((Atom(self.drafts[atom.relation], tuple(args)), *same))
                labels = Bind(total, self.label(rule.head)), Bind(needs, self.label(atom))
                yield (*self.outline(rule).body, unfinished, *labels)

    def label(self, atom: Atom) -> Term:
        parts = [part for key in self.keys(atom) for part in (Const(", ", types.TEXT), key)][1:]
        return call("concat", Const(f"{written(atom.relation)}(", types.TEXT), *parts, Const(")", types.TEXT))


def _twins(keys: Sequence[Term]) -> tuple[list[Term], list[Test]]:
    """Terms to join the keys on, and tests for those keys that may be null, which no join would match."""
    twins = [fresh("Key", key.type) if key.type.nullable else key for key in keys]
    return twins, [Test(_same(key, twin)) for key, twin in zip(keys, twins, strict=True) if key != twin]


def _same(left: Term, right: Term) -> Term:
    equal = call("=", left, right)
    return (
        call("or", equal, call("and", call("is_null", left), call("is_null", right))) if left.type.nullable else equal
    )


def _with_keys(relation: Relation, keys: Sequence[Term]) -> Relation:
    columns = (column._replace(type=key.type) for column, key in zip(relation.columns, keys, strict=False))
    return replace(relation, columns=(*columns, relation.columns[-1]))
