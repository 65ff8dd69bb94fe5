"""A plan as text, for `explain`."""

from __future__ import annotations

from collections.abc import Iterator

from lemmasql.plan.nodes import Assign, Fixpoint, Join, Load, Step, Verify
from lemmasql.syntax.names import Role
from lemmasql.syntax.show import show, with_distinct_names


def show_heading(step: Step) -> str:
    match step:
        case Load():
            return f"{step.relation.name}: loaded"
        case Assign(relation) if relation.role is Role.TEXTS:
            return f"{step.relation.name}: added to the dictionary"
        case Assign():
            return f"{step.relation.name}: one query"
        case Fixpoint():
            return f"{', '.join(step.stratum.names)}: {step.strategy.value}{', in parts' if step.parallel else ''}"
        case Verify():
            return f"{step.check.relation}: {'must' if step.check.is_fatal else 'should'} be empty"


def show_joins(step: Step) -> Iterator[str]:
    """A line for each join, with its body in the order of joining."""
    if isinstance(step, Assign):
        yield from map(_show_join, step.joins)
    for merge in step.merges if isinstance(step, Fixpoint) else ():
        yield from (f"once:       {_show_join(join)}" for join in merge.seeds)
        yield from (f"each round: {_show_join(join)}" for join in merge.variants)


def _show_join(join: Join) -> str:
    rule = with_distinct_names(join.rule)
    versions = {position: f"{table.version.value} " for position, table in join.reads}
    body = ", ".join(versions.get(position, "") + show(rule.body[position]) for position in join.order)
    return f"{show(rule.head)} :- {body}." if body else f"{show(rule.head)}."
