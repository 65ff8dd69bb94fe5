"""Chooses how each recursion runs, from the sizes of its inputs."""

from __future__ import annotations

from lemmasql.plan.nodes import Fixpoint, Strategy
from lemmasql.rewrite.carried import carried_columns
from lemmasql.rewrite.context import WORTHWHILE_ROWS, Note, PassContext

MOST_CTE_RULES = 12  # A CTE runs every rule in every round, while a loop skips those whose premises did not change.
PARTS_PAY_FROM = 5_000  # rows


def choose_strategy(fixpoint: Fixpoint, weight: int, context: PassContext) -> Fixpoint:
    """`weight` is the size of the largest base relation behind the recursion."""
    if fixpoint.selections:
        return fixpoint
    stratum = fixpoint.stratum
    first = stratum.relations[0]
    if context.levelled and stratum.supersedes:  # A CTE keeps no superseded value, and proofs need them.
        return fixpoint._replace(strategy=Strategy.LOOP)
    reason = _reason_to_loop(fixpoint, weight)
    if context.choose("loop", first.name, reason or "it was asked for", bool(reason)):
        return fixpoint._replace(strategy=Strategy.LOOP)
    context.notes.append(Note("cte", first.owner, "one recursive CTE keeps its hash tables from round to round"))
    carried = next(iter(carried_columns(stratum)), None)
    reason = "a column is only handed on, so its values are shared out among the cores"
    parallel = bool(carried) and context.choose("parts", first.name, reason, weight >= PARTS_PAY_FROM)
    return fixpoint._replace(carried=carried, parallel=parallel)


def _reason_to_loop(fixpoint: Fixpoint, weight: int) -> str:
    """Without a reason a CTE wins, because a loop scans every finished relation again in each round."""
    variants = [join for merge in fixpoint.merges for join in merge.variants]
    is_linear = all(len(join.reads) == 1 for join in variants)
    is_packed = any("bit_or" in merge.relation.folds.values() for merge in fixpoint.merges)
    if is_packed and not is_linear and weight >= WORTHWHILE_ROWS:
        return "a round then unpacks only the bits that are new"
    # A loop's rounds are too slow to reach the recursion limit in seconds, so a recursion that may not end avoids it.
    if len({id(join.rule) for join in variants}) > MOST_CTE_RULES * (5 if fixpoint.inventing else 1):
        return "it has many rules, and a round runs only those with news"
    return ""
