"""Finds the rows of a relation that a change in what it reads may affect."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from lemmasql.analysis.logic import Relation
from lemmasql.analysis.terms import call
from lemmasql.engine.maintenance.tables import Tables, equals
from lemmasql.sql.catalog import Catalog
from lemmasql.sql.relations import offered
from lemmasql.sql.select import Select, Wanted
from lemmasql.syntax.tree import Aggregate, Atom, Bind, Body, Const, Literal, Not, Rank, Rule, Term, Test, Var
from lemmasql.syntax.walk import bound_variables, fresh, positive_atoms, variables


class Trigger(NamedTuple):
    """One place where a rule reads a relation.

    `body` has the atom at `position`, and a solution for each one of the rule that a row of the atom bears on.
    `sign` is 1 if a new row can only add solutions, -1 if it can only take them away, and 0 if it may do either.
    `place` is the atom's position in the rule itself, unless it is inside a negation or aggregate.
    """

    rule: Rule
    relation: str
    body: Body
    position: int
    sign: int
    place: int | None


def triggers(relation: Relation) -> list[Trigger]:
    return [trigger for rule in relation.rules for trigger in _triggers(rule, (), rule.body, 1)]


def _triggers(rule: Rule, outer: Body, body: Body, sign: int) -> Iterator[Trigger]:
    flat = _without_subqueries((*outer, *body))
    position = len(positive_atoms(outer))
    for place, literal in enumerate(body):
        match literal:
            case Atom():
                yield Trigger(rule, literal.relation, flat, position, sign, place if body is rule.body else None)
                position += 1
            case Not():
                yield from _triggers(rule, (*outer, *body), literal.body, -sign)
            case Bind(term=Aggregate(bodies=bodies)):
                for inner in bodies:
                    yield from _triggers(rule, (*outer, *body), inner, 0)


def _without_subqueries(body: Body) -> Body:
    """A weaker body, atoms first, less its negations and aggregates and all that needs their values."""
    kept: list[Literal] = [*positive_atoms(body)]
    bound = variables(tuple(kept))
    for literal in body:
        match literal:
            case Bind(term=Aggregate()):
                pass
            case Bind(var, term, each) if variables(term) <= bound:
                own = fresh(var.name, var.type) if var in bound else var  # an inner atom may have bound it
                kept.append(Bind(own, term, each))
                kept += [Test(call("=", var, own))] if own != var and not var.type.nullable else []
                bound.add(var)
            case Test() if variables(literal) <= bound:
                kept.append(literal)
    return tuple(kept)


def key_positions(relation: Relation) -> list[int]:
    """The columns by which part of the relation can be computed alone: no aggregate or rank bears on them."""

    def is_key(rule: Rule, term: Term) -> bool:
        ranks = [arg for arg in rule.head.args if isinstance(arg, Rank)]
        is_plain = isinstance(term, Const) or term in bound_variables(_without_subqueries(rule.body))
        return is_plain and all(term in rank.groups for rank in ranks)

    return [n for n in relation.keys if all(is_key(rule, rule.head.args[n]) for rule in relation.rules)]


def head_items(rule: Rule, select: Select, positions: Sequence[int]) -> list[str]:
    names = select.catalog.columns(rule.head.relation)
    terms = [offered(rule.head.args[n]) for n in positions]
    return select.items(terms, [names[n] for n in positions] or ["holds"])


def affected_keys(trigger: Trigger, rows: str, positions: Sequence[int], tables: Tables) -> str:
    """The other atoms read both states, so that this misses no solution of either."""
    reads = {n: tables.old_or_new(atom.relation) for n, atom in enumerate(positive_atoms(trigger.body))}
    select = Select(trigger.body, tables.catalog, reads | {trigger.position: rows})
    return select.sql(head_items(trigger.rule, select, positions))


def wanted_by(rule: Rule, rows: str, columns: Mapping[Var, str]) -> Wanted | None:
    """Only a subquery over time needs telling."""
    sweeps = any(isinstance(it, Bind) and it.each and isinstance(it.term, Aggregate) for it in rule.body)
    return Wanted(rows, columns) if sweeps else None


def matching(rule: Rule, rows: str, positions: Sequence[int], catalog: Catalog) -> Select:
    """The solutions of the rule whose head matches one of `rows` at the positions. `rows` comes last in `aliases`."""
    head = {n: offered(rule.head.args[n]) for n in positions}
    joined = variables(tuple(positive_atoms(rule.body)))
    direct: Mapping[int, Var] = {
        n: term for n in positions if isinstance(term := head[n], Var) and term in joined and not term.type.nullable
    }
    atom = Atom(rule.head.relation, tuple(direct.get(n) or fresh() for n in range(len(rule.head.args))))
    names = catalog.columns(atom.relation)
    wanted = wanted_by(rule, rows, {var: names[n] for n, var in direct.items()})
    select = Select((*rule.body, atom), catalog, {len(rule.body): rows}, wanted=wanted)
    alias = select.aliases[len(rule.body)]
    for n in (n for n in positions if n not in direct):
        select.conditions.append(f"{alias}.{names[n]} {equals(head[n].type.nullable)} ({select.term(head[n])})")
    return select
