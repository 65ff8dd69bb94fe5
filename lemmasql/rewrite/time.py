"""Turns rules about one instant into rules about all instants at once.

A temporal relation gains two columns, the start and the end of an interval in which the row holds.

- A join holds where the intervals of all its atoms overlap: from the latest start to the earliest end.
- A negation or an aggregate in a body changes over time. It becomes a subquery with a row for each stretch of time in
  which it keeps one value, and that stretch is one more interval to overlap. For a negation these are the `#gaps`.
- A head merges the intervals of its solutions into maximal ones. That is written as two aggregates, `#from` and `#to`,
  so that later passes need to know nothing of time: they already leave aggregates intact.

Take `works(P) :- job(P), not away(P)`, where Ann has a job in [1, 9) and is away in [3, 5). The gaps of `away(ann)`
are [..., 3) and [5, ...). Overlapping each with the job gives `works(ann)` in [1, 3) and [5, 9).

A recursion finds the time of a row bit by bit. So it runs on a copy, `#pieces`, to which it only ever adds, and the
relation itself merges those pieces afterwards. sql/sweeps.py says how intervals are merged and aggregated in SQL.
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
from lemmasql.rewrite.editor import Editor, aggregating, deriving
from lemmasql.syntax import types
from lemmasql.syntax.intervals import VALID, limits, split_interval
from lemmasql.syntax.names import Role, invent, written
from lemmasql.syntax.tree import Aggregate, Atom, Bind, Body, Const, Literal, Not, Origin, Rule, Term, Test, Var
from lemmasql.syntax.types import BOUND
from lemmasql.syntax.walk import OURS, atoms, contributed, fresh, rename_relations, variables

Ends = Sequence[Term]


def add_time(logic: Logic) -> Logic:
    """Give each temporal relation its intervals.

    >>> preview(lambda logic, _: add_time(logic), '''
    ...     input job(p: text) temporal. input away(p: text) temporal.
    ...     works(P) :- job(P), not away(P).''')
    job(P, #from(T), #to(T2)) :- job#base(P, T3, T4), T = T3, T2 = T4, T < T2.
    away(P, #from(T), #to(T2)) :- away#base(P, T3, T4), T = T3, T2 = T4, T < T2.
    works(P, #from(T), #to(T2)) :- job(P, T3, T4), V in #gaps { T5, T6 : away(P, T7, T8), T5 = T7, T6 = T8, T5 < T6 },
        T = #latest(T3, #start(V)), T2 = #earliest(T4, #end(V)), T < T2.
    """
    editor = Editor(logic)
    for stratum in editor.strata():
        for relation in stratum.relations:
            _separate_aggregates(editor, relation, stratum)
    temporal = temporal_relations(editor.finish())
    # A fault counts whenever it arises, so its check needs no interval.
    timeless = {check.relation for check in logic.checks if check.kind in ("fault", "merged")}
    timelines: dict[str, str] = {invent(name, Role.TIMELINE): name for name in temporal}
    for name, relation in list(editor.relations.items()):
        if name in timelines:
            del editor.relations[name]
            continue
        if name in temporal:
            rules = [_timed(rule, temporal, name not in timeless) for rule in relation.rules]
            columns = relation.columns if name in timeless else relation.columns + VALID
            relation = replace(relation, columns=columns, rules=tuple(rules))
        editor.put(relation.with_rules(rename_relations(relation.rules, timelines)))
    for stratum in editor.strata():
        if stratum.is_recursive and stratum.relations[0].is_timeline:
            editor.put(*_in_pieces(stratum))
    keys = [(base, base.superseding_key) for base in logic.relations.values()]
    checks = [_supersede(editor, base, key) for base, key in keys if key is not None]
    return replace(editor.finish(), checks=(*checks, *logic.checks))


def _separate_aggregates(editor: Editor, relation: Relation, stratum: Stratum) -> None:
    """Give two kinds of aggregate a relation of their own, while the rules still speak of one instant."""
    row, origin = relation.atom(), relation.rules[0].origin if relation.rules else Origin()
    spans = [[test for test in rule.body if limits(test) and not variables(test)] for rule in relation.rules]
    if stratum.is_recursive and len(relation.folds) > 1 and {"min", "max"} >= set(relation.folds.values()):
        # Several recursive minima or maxima change at different times, so they are aggregated anew from their terms.
        terms = editor.new_name(relation.name, Role.TERMS)
        rules = (replace(rule, head=Atom(terms, tuple(map(contributed, rule.head.args)))) for rule in relation.rules)
        editor.put(replace(relation, name=terms, rules=tuple(rules)))
        editor.put(relation.with_rules([aggregating(relation, terms, origin)]))
    elif relation.always_has_a_row and all(spans) and not stratum.is_recursive:
        # A count of nothing is 0 at every instant, so the head's interval must limit the result, not just the body.
        whole = editor.new_name(relation.name, "whole")
        editor.put(replace(relation, name=whole, rules=tuple(deriving(whole, rule) for rule in relation.rules)))
        editor.put(relation.with_rules(Rule(row, (replace(row, relation=whole), *span), origin) for span in spans))


def _new_ends() -> tuple[Var, Var]:
    return fresh(OURS, BOUND), fresh(OURS, BOUND)


def _merged(ends: Ends) -> tuple[Term, ...]:
    return tuple(Aggregate(function, (end,), type=BOUND) for function, end in zip(("#from", "#to"), ends, strict=True))


def _timed(rule: Rule, temporal: set[str], keeps_interval: bool) -> Rule:
    ends = _new_ends()
    head = replace(rule.head, args=rule.head.args + _merged(ends)) if keeps_interval else rule.head
    return Rule(head, _timed_body(rule.body, temporal, ends), rule.origin)


def _timed_body(body: Body, temporal: set[str], ends: tuple[Var, Var]) -> Body:
    """A body with a solution for each stretch of time in which the given one has it, whose `ends` it binds."""
    timed: list[Literal] = []
    intervals: list[Ends] = []
    stretches: list[Ends] = []

    def stretch(aggregate: Aggregate) -> Var:
        """With `each`, an aggregate gives its value stretch by stretch. Its last arguments are a solution's ends."""
        inner, found = _new_ends(), fresh(OURS, aggregate.type)
        bodies = tuple(_timed_body(arm, temporal, inner) for arm in aggregate.bodies)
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
    if stretches and len(intervals) > 1:  # This spares the subqueries those solutions that never hold.
        timed.append(Test(call("<", *_overlap(intervals))))
    binds = (Bind(end, value) for end, value in zip(ends, _overlap(intervals + stretches), strict=True))
    return (*timed, *binds, Test(call("<", *ends)))


def _varies(literal: Literal, temporal: set[str]) -> bool:
    return any(atom.relation in temporal for atom in atoms(literal))


def _overlap(intervals: Sequence[Ends]) -> Ends:
    if len(intervals) < 2:
        return intervals[0] if intervals else OPEN
    starts, ends = zip(*intervals, strict=True)
    return internal_call("#latest", *starts), internal_call("#earliest", *ends)


def _in_pieces(stratum: Stratum) -> Iterator[Relation]:
    """Move a recursion to copies that only gain rows. Each relation then merges its copy, and picks the best values."""
    pieces: dict[str, str] = {name: invent(name, label="pieces") for name in stratum.names}
    for relation in stratum.relations:
        rules = rename_relations(relation.rules, pieces)
        yield replace(relation, name=pieces[relation.name], rules=rules)
        if relation.regroups:
            yield relation.with_rules(deriving(relation.name, rule) for rule in rules)
        else:
            yield relation.with_rules([aggregating(relation, pieces[relation.name], Origin(relation.span))])


def _supersede(editor: Editor, base: Relation, key: Sequence[int]) -> Check:
    """End each row of an input with a `key` where the next starts. The check refuses two that start together."""
    row, origin = base.atom(), Origin(base.span)
    values, start, end = split_interval(row.args)
    keys = [values[position] for position in key]
    holds, owner = (row, Test(call("<", start, end))), written(base.name)
    head = (var if var in keys else Aggregate("#superseding", (var,), type=var.type) for var in values)
    readers = [reader for reader in editor.relations.values() if base.name in reader.reads]
    ended = editor.define(owner, Role.ENDED, [*head, *_merged((start, end))], holds, origin).relation
    editor.put(replace(editor.relations[ended], columns=base.columns))
    editor.put(*(reader.with_rules(rename_relations(reader.rules, {base.name: ended})) for reader in readers))
    starts = editor.define(owner, "starts", [*values, start], holds, origin)
    rivals = editor.define(owner, "rivals", [*keys, start, Aggregate("count", (), type=types.INT)], (starts,), origin)
    several, cause = Test(call(">", rivals.args[-1], Const(1, types.INT))), fresh("Cause", types.TEXT)
    body = (rivals, several, Bind(cause, Const(TWO_STARTS, types.TEXT)))
    fault = editor.define(owner, "fault", [cause, *keys, start], body, origin)
    return Check("fault", fault.relation, origin, base.span)
