"""Turns rules about one instant into rules about all of them.

A temporal relation gains two columns. A solution holds where the intervals of all its parts meet, and the head
gathers the solutions' intervals as it would any other aggregate. So later passes treat it as one.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from lemmasql.analysis.internal_functions import internal_call
from lemmasql.analysis.logic import Check, Logic, Relation
from lemmasql.analysis.signatures import TWO_STARTS
from lemmasql.analysis.strata import Stratum
from lemmasql.analysis.terms import call
from lemmasql.analysis.validity import OPEN, interval_of, temporal_relations
from lemmasql.rewrite.draft import Draft
from lemmasql.syntax import types
from lemmasql.syntax.intervals import VALID, limits
from lemmasql.syntax.names import Role, invent, written
from lemmasql.syntax.tree import Aggregate, Atom, Bind, Body, Const, Literal, Not, Origin, Rule, Term, Test, Var
from lemmasql.syntax.types import BOUND
from lemmasql.syntax.walk import OURS, atoms, fresh, offered, rename_relations, variables

Ends = Sequence[Term]


def add_time(logic: Logic) -> Logic:
    draft = Draft(logic)
    for stratum in draft.strata():
        for relation in stratum.relations:
            _prepare(draft, relation, stratum)
    temporal = temporal_relations(draft.finish())
    # A fault is one at whatever instant it arises, so its check needs no interval.
    timeless = {check.relation for check in logic.checks if check.kind in ("fault", "merged")}
    timelines: dict[str, str] = {invent(name, Role.TIMELINE): name for name in temporal}
    for name, relation in list(draft.relations.items()):
        if name in timelines:
            del draft.relations[name]
            continue
        if name in temporal:
            rules = [_timed(rule, temporal, name not in timeless) for rule in relation.rules]
            relation = replace(relation, columns=relation.columns + VALID * (name not in timeless)).with_rules(rules)
        draft.put(relation.with_rules(rename_relations(relation.rules, timelines)))
    for stratum in draft.strata():
        if stratum.is_recursive and stratum.relations[0].is_timeline:
            draft.put(*_in_pieces(stratum))
    checks = [_supersede(draft, it, key) for it in logic.relations.values() if (key := it.superseding_key) is not None]
    return replace(draft.finish(), checks=(*checks, *logic.checks))


def _prepare(draft: Draft, relation: Relation, stratum: Stratum) -> None:
    """Two shapes of aggregate need a relation more, while the rules still speak of one instant."""
    row, origin = relation.atom(), relation.rules[0].origin if relation.rules else Origin()
    spans = [[it for it in rule.body if limits(it) and not variables(it)] for rule in relation.rules]
    if stratum.is_recursive and len(relation.folds) > 1 and {"min", "max"} >= set(relation.folds.values()):
        terms = draft.name(relation.name, Role.TERMS)
        rules = (Rule(Atom(terms, tuple(map(offered, it.head.args))), it.body, it.origin) for it in relation.rules)
        draft.put(replace(relation, name=terms, rules=tuple(rules)))
        draft.put(relation.with_rules([Rule(_folding(relation, row), (replace(row, relation=terms),), origin)]))
    elif relation.always_has_a_row and all(spans) and not stratum.is_recursive:  # even its zero is limited
        whole = replace(row, relation=draft.name(relation.name, "whole"))
        draft.put(
            replace(
                relation, name=whole.relation, rules=rename_relations(relation.rules, {row.relation: whole.relation})
            )
        )
        draft.put(relation.with_rules(Rule(row, (whole, *span), origin) for span in spans))


def _folding(relation: Relation, row: Atom) -> Atom:
    """The head that gives each column of the row to the relation's own aggregate."""
    folds = relation.folds
    args = (Aggregate(folds[n], (var,), type=var.type) if n in folds else var for n, var in enumerate(row.args))
    return Atom(relation.name, tuple(args), span=row.span)


def _new_ends() -> tuple[Var, Var]:
    return fresh(OURS, BOUND), fresh(OURS, BOUND)


def _gathered(ends: Ends) -> tuple[Term, ...]:
    return tuple(Aggregate(function, (end,), type=BOUND) for function, end in zip(("#from", "#to"), ends, strict=True))


def _timed(rule: Rule, temporal: set[str], keeps_interval: bool) -> Rule:
    ends = _new_ends()
    head = replace(rule.head, args=rule.head.args + _gathered(ends) * keeps_interval)
    return Rule(head, _timed_body(rule.body, temporal, ends), rule.origin)


def _timed_body(body: Body, temporal: set[str], ends: tuple[Var, Var]) -> Body:
    """A body with a solution for each stretch of time in which the given one has it, whose `ends` it binds."""
    timed: list[Literal] = []
    intervals: list[Ends] = []
    stretches: list[Ends] = []

    def stretch(aggregate: Aggregate) -> Var:
        """With `each`, an aggregate gives its value stretch by stretch. Its last arguments are a solution's ends."""
        inner, found = _new_ends(), fresh(OURS, aggregate.type)
        bodies = tuple(_timed_body(it, temporal, inner) for it in aggregate.bodies)
        timed.append(Bind(found, replace(aggregate, args=(*aggregate.args, *inner), bodies=bodies), each=True))
        stretches.append([internal_call(end, found) for end in ("#start", "#end")])
        return found

    for literal in body:
        match literal:
            case Test() if given := interval_of(literal):
                intervals.append(given)
            case Atom() if literal.relation in temporal:
                intervals.append(own := _new_ends())
                timed.append(replace(literal, args=(*literal.args, *own)))
            case Not() if _varies(literal, temporal):
                stretch(Aggregate("#gaps", (), (literal.body,), types.BOOL, literal.span))
            case Bind(var, Aggregate() as aggregate) if _varies(literal, temporal):
                timed.append(Bind(var, internal_call("#value", stretch(aggregate))))
            case _:
                timed.append(literal)
    if stretches and len(intervals) > 1:  # spares the subqueries the solutions that never hold
        timed.append(Test(call("<", *_meeting(intervals))))
    binds = (Bind(end, value) for end, value in zip(ends, _meeting(intervals + stretches), strict=True))
    return (*timed, *binds, Test(call("<", *ends)))


def _varies(literal: Literal, temporal: set[str]) -> bool:
    return any(atom.relation in temporal for atom in atoms(literal))


def _meeting(intervals: Sequence[Ends]) -> Ends:
    if len(intervals) < 2:
        return intervals[0] if intervals else OPEN
    starts, ends = zip(*intervals, strict=True)
    return internal_call("#latest", *starts), internal_call("#earliest", *ends)


def _in_pieces(stratum: Stratum) -> Iterator[Relation]:
    """A recursion finds a row's time piece by piece, and keeps values that it later betters. The rest comes after."""
    pieces: dict[str, str] = {name: invent(name, label="pieces") for name in stratum.names}
    for relation in stratum.relations:
        rules = rename_relations(relation.rules, pieces)
        yield replace(relation, name=pieces[relation.name], rules=rules)
        if relation.regroups:
            yield relation.with_rules(replace(it, head=replace(it.head, relation=relation.name)) for it in rules)
        else:
            row = replace(relation.atom(), relation=pieces[relation.name])
            yield relation.with_rules([Rule(_folding(relation, row), (row,), Origin(relation.span))])


def _supersede(draft: Draft, base: Relation, key: Sequence[int]) -> Check:
    """Readers of an input with a `key` get its rows as later ones have ended them."""
    row, origin = base.atom(), Origin(base.span)
    values, ends = row.args[:-2], row.args[-2:]
    keys = [values[position] for position in key]
    holds, owner = (row, Test(call("<", *ends))), written(base.name)
    head = (var if var in keys else Aggregate("#superseding", (var,), type=var.type) for var in values)
    readers = [it for it in draft.relations.values() if base.name in it.reads]
    ended = draft.define(owner, Role.ENDED, [*head, *_gathered(ends)], holds, origin).relation
    draft.put(replace(draft.relations[ended], columns=base.columns))
    draft.put(*(it.with_rules(rename_relations(it.rules, {base.name: ended})) for it in readers))
    starts = draft.define(owner, "starts", [*values, ends[0]], holds, origin)
    rivals = draft.define(owner, "rivals", [*keys, ends[0], Aggregate("count", (), type=types.INT)], (starts,), origin)
    several, cause = Test(call(">", rivals.args[-1], Const(1, types.INT))), fresh("Cause", types.TEXT)
    body = (rivals, several, Bind(cause, Const(TWO_STARTS, types.TEXT)))
    return Check(
        "fault", draft.define(owner, "fault", [cause, *keys, ends[0]], body, origin).relation, origin, base.span
    )
