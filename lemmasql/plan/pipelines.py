"""Orders the joins of a recursion from measured sizes, each starting from its delta."""

from __future__ import annotations

from dataclasses import replace

from lemmasql.analysis.functions import signature_of
from lemmasql.analysis.strata import Stratum
from lemmasql.plan.nodes import Fixpoint, Join, Version
from lemmasql.rewrite.context import LARGE_ROWS, PassContext
from lemmasql.rewrite.costs import cheapest_order, solved
from lemmasql.syntax.tree import Aggregate, Atom, Bind, Body, Call, Literal, Not, Rule, Test, Var
from lemmasql.syntax.walk import bound_variables, fresh, positive_atoms, variables, walk

WIDE = 8  # A probe with this fan-out is worth a semi-join before it.


def fits_pipelines(stratum: Stratum) -> bool:
    """Whether each part of each recursive rule can be a plain join or an expression."""
    recursive = [rule for rule in stratum.rules if stratum.recursive_positions(rule)]
    is_over_time = any(relation.is_timeline for relation in stratum.relations)
    return not is_over_time and all(_fits(literal, rule) for rule in recursive for literal in rule.body)


def _fits(literal: Literal, rule: Rule) -> bool:
    match literal:
        case Atom():
            return True
        case Not((Not(body),)) | Not(body):
            return (
                bool(body)
                and isinstance(body[0], Atom)
                and all(isinstance(test, Test) and _fits(test, rule) for test in body[1:])
                and (not body[1:] or _has_a_key(body, rule))
            )
        case Bind(_, Aggregate(function, args, ((Atom() as atom,),)), each=False):
            own = variables(atom) - set(bound_variables(rule.body))
            return function != "list" and not function.startswith("#") and variables(args) <= own
        case Bind(value, Call() as values, each=True) | Test(Call("in", (value, Call() as values))) if signature_of(
            values
        ).generates:
            return all("int" in term.type.kind and _fits(Test(term), rule) for term in (value, *values.args))
        case Bind(term=term) | Test(term):
            return not any(
                isinstance(node, Aggregate) or (isinstance(node, Call) and signature_of(node).generates)
                for node in walk(term)
            )
    return False


def _has_a_key(negated: Body, rule: Rule) -> bool:
    """Whether its atom must equal some value from outside.

    An anti-join or a semi-join by an inequality alone is a merge join, on which DuckDB fails in the second round.
    """
    outer, own = set(bound_variables(rule.body)), variables(negated[0])
    equated = (variables(term) for test in negated[1:] for var, term in solved(test) if var in own)
    return bool(own & outer) or any(set() < needs <= outer for needs in equated)


def with_ordered_joins(fixpoint: Fixpoint, context: PassContext) -> Fixpoint:
    names = set(fixpoint.stratum.names)
    merges = (
        merge._replace(variants=tuple(_ordered(join, names, context) for join in merge.variants))
        for merge in fixpoint.merges
    )
    return fixpoint._replace(merges=tuple(merges), is_ordered=True)


def _ordered(join: Join, recursive: set[str], context: PassContext) -> Join:
    """Before a wide probe of the recursion, solutions that a later finished atom will reject are dropped."""
    body = list(join.rule.body)
    first = next(position for position, table in join.reads if table.version is Version.DELTA)
    order = cheapest_order(join.rule.body, first, recursive, context)
    positions: list[int] = []
    for step, position in enumerate(order.positions):
        atom = body[position]
        if (
            step
            and isinstance(atom, Atom)
            and atom.relation in recursive
            and order.sizes[step] >= WIDE * order.sizes[step - 1]
        ):
            known = set(bound_variables(body[n] for n in positions))
            for later in positive_atoms(tuple(body[n] for n in order.positions[step:])):
                if (
                    later.relation not in recursive
                    and known & variables(later)
                    and context.statistics.rows(later.relation) <= 10 * LARGE_ROWS
                ):
                    args = (
                        fresh("_", arg.type) if isinstance(arg, Var) and arg not in known else arg for arg in later.args
                    )
                    positions.append(len(body))
                    body.append(Not((Not((replace(later, args=tuple(args)),)),)))
        positions.append(position)
    rule = join.rule if len(body) == len(join.rule.body) else replace(join.rule, body=tuple(body))
    return Join(rule, tuple(positions), join.reads)
