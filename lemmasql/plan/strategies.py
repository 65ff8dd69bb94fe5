"""Chooses how a recursion runs, once what it reads has been measured."""

from __future__ import annotations

from math import inf

from lemmasql.analysis.strata import Stratum
from lemmasql.plan.nodes import Fixpoint, Join, Pace, Strategy
from lemmasql.plan.pipelines import fits_pipelines, with_ordered_joins
from lemmasql.rewrite.carried import carried_columns
from lemmasql.rewrite.context import WORTHWHILE_ROWS, Note, PassContext
from lemmasql.rewrite.layouts import best_layout
from lemmasql.rewrite.pack import suits_a_loop
from lemmasql.rewrite.resume import can_resume
from lemmasql.syntax.walk import positive_atoms

MOST_UNORDERED_RULES = 12  # Past this, a CTE that must scan all its rows for each rule in every round loses to a loop.
MANY_ROWS = 2_000_000  # An indexed CTE that could be packed is stopped here, to measure its density.
FORCED_ROWS = 20  # Where `replan` is forced, any indexed CTE is stopped here.
COSTLY_TO_HASH = 4_000_000  # rows
SCANS_PER_HASHING = 24  # A loop hands over after this many rounds, so at worst it pays for the hash table twice.
DEEPEST = 300  # A loop takes about as long to run one rule as a CTE takes to pass over this many that have no news.
IDLE_SHARE = 0.01  # A round of a loop finds little if it adds less than this share of the rows so far.
LARGE_DELTA = 25_000  # An indexed CTE hands over to a loop at a delta with this many rows for each variant.
UNLIMITED = 2**62
MORE_PATIENCE = 6  # Each new plan gets this many times as long as the last, so that one of them finishes.
PARTS_PAY_FROM = 5_000  # rows


def choose_strategy(fixpoint: Fixpoint, context: PassContext) -> Fixpoint:
    stratum, first = fixpoint.stratum, fixpoint.merges[0].relation
    if context.levelled and stratum.supersedes:  # A CTE keeps no superseded value, and proofs need them.
        return fixpoint._replace(strategy=Strategy.LOOP)
    weight, fits = context.weight(stratum), fits_pipelines(stratum)
    reason = _reason_to_loop(fixpoint, fits, weight, context)
    if context.choose("loop", first.name, reason or "it was asked for", bool(reason)):
        may_end_in_a_cte = fits and not fixpoint.inventing and can_resume(stratum, context)
        if may_end_in_a_cte and context.choose("resume", first.name, "a CTE takes over once its rounds find little"):
            idle_share = inf if context.forced.get("resume") else IDLE_SHARE
            return fixpoint._replace(strategy=Strategy.LOOP, idle_share=idle_share)
        return fixpoint._replace(strategy=Strategy.LOOP)
    carried = next(iter(carried_columns(stratum)), None)
    is_probed_once = stratum.is_linear and not (carried or context.stop or context.levelled or stratum.accumulates)
    reason = "scanning so large a relation for a few rounds costs less than hashing it"
    # Each round hashes the scanned keys again, which is cheap for numbers and dear for texts.
    has_text = any(column.type.kind == "text" for relation in stratum.relations for column in relation.columns)
    if is_probed_once and context.choose("scan", first.name, reason, weight >= COSTLY_TO_HASH and not has_text):
        return fixpoint._replace(
            strategy=Strategy.LOOP, most_rounds=2 if context.forced.get("scan") else SCANS_PER_HASHING
        )
    context.notes.append(Note("cte", first.owner, "one recursive CTE keeps its hash tables from round to round"))
    if fits and context.choose("order", first.name, "each join starts from the delta, and goes on by least fan-out"):
        fixpoint = with_ordered_joins(_without_dead_variants(fixpoint, context), context)
        if not stratum.is_linear and context.choose("index", first.name, "a round probes its rows through indexes"):
            fixpoint = fixpoint._replace(strategy=Strategy.INDEXED, pace=_pace(fixpoint, context))
    reason = "a column is only handed on, so its values are shared out among the cores"
    parallel = bool(carried) and context.choose("parts", first.name, reason, weight >= PARTS_PAY_FROM)
    return fixpoint._replace(carried=carried, parallel=parallel)


def _pace(fixpoint: Fixpoint, context: PassContext) -> Pace | None:
    """A large delta is quicker in a loop, which uses all cores. A large result may turn out dense enough to pack."""
    forced, variants = context.forced.get("replan"), sum(len(merge.variants) for merge in fixpoint.merges)
    if forced is False or not variants:
        return None
    delta = UNLIMITED if "loop" in context.forced else variants * LARGE_DELTA
    if context.stop:
        return Pace(UNLIMITED, delta, MORE_PATIENCE**context.stop.attempts)
    return Pace(FORCED_ROWS if forced else MANY_ROWS if best_layout(fixpoint.stratum) else UNLIMITED, delta, 1)


def _without_dead_variants(fixpoint: Fixpoint, context: PassContext) -> Fixpoint:
    """A levelled plan keeps the rules that an empty relation disables, but need not run them."""
    if context.forced.get("empty") is False:
        return fixpoint
    empty = {name for name in fixpoint.stratum.reads if not context.statistics.rows(name)}

    def can_fire(join: Join) -> bool:
        return empty.isdisjoint(atom.relation for atom in positive_atoms(join.rule.body))

    return fixpoint._replace(
        merges=tuple(merge._replace(variants=tuple(filter(can_fire, merge.variants))) for merge in fixpoint.merges)
    )


def _depth(stratum: Stratum) -> int:
    """How many rounds of a CTE it takes for news to reach the first relation from the furthest."""
    unseen, level, depth = {relation.name: relation for relation in stratum.relations[1:]}, stratum.relations[:1], 0
    while level := tuple(unseen.pop(name) for relation in level for name in relation.reads if name in unseen):
        depth += 1
    return depth


def _reason_to_loop(fixpoint: Fixpoint, fits_pipelines: bool, weight: int, context: PassContext) -> str:
    """Without a reason a CTE wins, because a loop plans its rules and scans their tables again in each round."""
    stratum = fixpoint.stratum
    own = Stratum(tuple(relation for relation in stratum.relations if relation.name not in context.held.decoders))
    is_packed = any("bit_or" in relation.folds.values() for relation in stratum.relations)
    if is_packed and weight >= WORTHWHILE_ROWS and (own != stratum or suits_a_loop(stratum, context)):
        return "a round then unpacks only the bits that are new"
    if context.stop and suits_a_loop(stratum, context):
        return "its rounds are so long that planning each of them pays"
    if _depth(stratum) > DEEPEST:
        return "its cycle is so long that most rules would wait in most rounds"
    # A loop's rounds are too slow to reach the recursion limit in seconds, so a recursion that may not end avoids it.
    rules = len({id(join.rule) for merge in fixpoint.merges for join in merge.variants})
    if not fits_pipelines and rules > MOST_UNORDERED_RULES * (5 if fixpoint.inventing else 1):
        return "it has many rules, and a round runs only those with news"
    return ""
