"""Where time enters a program: facts with intervals, and rules that read a whole timeline.

An analysed program still speaks of one instant. `rewrite.time` turns it into one that speaks of all.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from lemmasql.analysis.logic import Logic, Relation
from lemmasql.analysis.strata import Stratum, stratify
from lemmasql.analysis.terms import call
from lemmasql.errors import Diagnostic
from lemmasql.syntax.intervals import ALWAYS, DURING, VALID, limits
from lemmasql.syntax.names import Role, invent, role_of, written
from lemmasql.syntax.tree import Atom, Call, Column, Const, Literal, Origin, Rule, Term, Test
from lemmasql.syntax.types import BOUND
from lemmasql.syntax.walk import OURS, atoms, fresh

OPEN = tuple(Const(end, BOUND) for end in ALWAYS)


def is_dated(base: Relation) -> bool:
    """Takes a relation whose rules are its facts."""
    return bool(base.input and base.input.validity) or any(fact.valid for fact in base.rules)


def with_intervals(base: Relation) -> tuple[Relation, Rule]:
    """A plain relation of the facts with their intervals, and the rule that gives those of one instant."""
    name, row, ends = invent(base.name, Role.BASE), base.atom(), (fresh(OURS), fresh(OURS))
    facts = (
        Rule(Atom(name, (*fact.head.args, *map(Const, fact.valid or ALWAYS)), span=fact.head.span), (), fact.origin)
        for fact in base.rules
    )
    body = (Atom(name, (*row.args, *ends), span=base.span), Test(Call(DURING, ends)))
    dated = replace(base, name=name, columns=(*base.columns, *VALID), rules=tuple(facts))
    return dated, Rule(row, body, Origin(base.span))


def timeline_of(relation: Relation) -> Relation:
    """Its rule is the truth for a relation that always holds, and gives any other its types and its stratum."""
    row, name = relation.atom(), invent(relation.name, Role.TIMELINE)
    columns = (*(Column(column.name) for column in relation.columns), *(end._replace(valid=False) for end in VALID))
    rule = Rule(Atom(name, (*row.args, *map(Const, ALWAYS))), (row,), Origin(relation.span))
    return Relation(name, columns, (rule,), span=relation.span)


def interval_of(literal: Literal) -> list[Term]:
    """The two ends, if the literal is the interval of a head. A null leaves its end open."""
    pairs = zip(limits(literal), OPEN, strict=False)
    return [call("coalesce", end, other) if end.type.nullable else end for end, other in pairs]


def speaks_of_time(logic: Logic) -> bool:
    rules = (rule for relation in logic.relations.values() for rule in relation.rules)
    return any(role_of(rule.head.relation) is Role.TIMELINE or any(map(limits, rule.body)) for rule in rules)


def temporal_relations(logic: Logic) -> set[str]:
    """Those whose rows can differ from one instant to the next."""
    temporal: set[str] = set()
    for stratum in stratify(logic):
        is_limited = any(limits(literal) for rule in stratum.rules for literal in rule.body)
        if (is_limited or temporal.intersection(stratum.reads)) and stratum.relations[0].role is not Role.TIMELINE:
            temporal.update(stratum.names)
    return temporal


def timeline_cycles(stratum: Stratum) -> Iterator[Diagnostic]:
    timelines = {name for name in stratum.names if role_of(name) is Role.TIMELINE}
    for rule in stratum.rules if timelines else ():
        for atom in (atom for atom in atoms(rule.body) if atom.relation in timelines):
            name, read = written(rule.head.relation), written(atom.relation)
            note = f"`at` and `[From, To)` read `{read}` only once it is finished"
            remedy = f"read `{read}` plainly here, or give this rule another head"
            yield Diagnostic("time-cycle", f"`{name}` depends on itself at other times", atom.span, remedy, (note,))
