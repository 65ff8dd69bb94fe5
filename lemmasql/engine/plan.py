"""Optimises a program, and picks how each of its recursions will run."""

from __future__ import annotations

from typing import Literal, NamedTuple

from lemmasql.analysis.logic import Logic
from lemmasql.analysis.strata import Stratum, stratify
from lemmasql.engine.endless import inventing_rule
from lemmasql.rewrite.carried import Columns, carried_columns
from lemmasql.rewrite.context import WORTHWHILE_ROWS, Context, Note
from lemmasql.rewrite.optimise import optimise
from lemmasql.syntax.names import written

MOST_CTE_RULES = 12  # a CTE runs every rule in every round, while a loop skips those whose premises did not change
PARTS_PAY_FROM = 5_000


class Step(NamedTuple):
    """`parts` are the columns by which the recursion can be split, and `parallel` says whether to do so at once."""

    stratum: Stratum
    strategy: Literal["base", "query", "cte", "loop"]
    parts: Columns | None = None
    parallel: bool = False


class Plan(NamedTuple):
    source: Logic
    logic: Logic
    steps: list[Step]
    context: Context


def make_plan(logic: Logic, context: Context) -> Plan:
    optimised = optimise(logic, context)
    weights = context.weights(optimised)
    steps = [_step(stratum, weights[stratum.names[0]], context) for stratum in stratify(optimised)]
    return Plan(logic, optimised, steps, context)


def _step(stratum: Stratum, weight: int, context: Context) -> Step:
    name = stratum.names[0]
    if not stratum.is_recursive:
        return Step(stratum, "base" if stratum.relations[0].is_base else "query")
    if context.ranked and stratum.supersedes:  # a CTE keeps no superseded value, and proofs need them
        return Step(stratum, "loop")
    reason = _reason_to_loop(stratum, weight)
    if context.choose("loop", name, reason or "it was asked for", bool(reason)):
        return Step(stratum, "loop")
    context.notes.append(Note("cte", written(name), "one recursive CTE keeps its hash tables from round to round"))
    parts = next(iter(carried_columns(stratum)), None)
    reason = "a column is only handed on, so its values are shared out among the cores"
    return Step(stratum, "cte", parts, bool(parts) and context.choose("parts", name, reason, weight >= PARTS_PAY_FROM))


def _reason_to_loop(stratum: Stratum, weight: int) -> str:
    """Otherwise a CTE wins, even for non-linear rules: a loop scans every finished relation again in each round."""
    recursive_atoms = [count for rule in stratum.rules if (count := len(stratum.recursive_positions(rule)))]
    has_bits = any("bit_or" in relation.folds.values() for relation in stratum.relations)
    if max(recursive_atoms) > 1 and has_bits and weight >= WORTHWHILE_ROWS:
        return "a round then unpacks only the bits that are new"
    # A round of a loop is too slow to reach the recursion limit in seconds.
    if len(recursive_atoms) > MOST_CTE_RULES * (5 if inventing_rule(stratum) else 1):
        return "it has many rules, and a round runs only those with news"
    return ""
