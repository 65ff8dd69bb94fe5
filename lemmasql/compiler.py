"""The one compiler. Runs, scripts, stores, goals and proofs all get their rules and their plan here."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from lemmasql.analysis.logic import Logic
from lemmasql.errors import Diagnostic, raise_any
from lemmasql.plan.nodes import Procedure
from lemmasql.plan.planner import plan_steps
from lemmasql.rewrite.context import PassContext, Statistics
from lemmasql.rewrite.distincts import drop_needless_distincts
from lemmasql.rewrite.recipes import RECIPES, RESHAPING, apply_before_selections, apply_passes
from lemmasql.rewrite.recipes import Purpose as Purpose
from lemmasql.rewrite.tidy import drop_orphans
from lemmasql.syntax.collector import collector_paused


@dataclass(frozen=True, eq=False)
class Compiled:
    """A program, rewritten for a purpose.

    `analysed` has the rules as written, which speak of one instant. `proved_on` has the rules that proofs are searched
    on, and `logic` those that are computed.
    """

    analysed: Logic
    proved_on: Logic
    logic: Logic

    @cached_property
    def procedure(self) -> Procedure:
        """A plan that does not depend on the data."""
        return Procedure(self.logic, plan_steps(self.logic, self.analysed))


def compile_logic(analysed: Logic, purpose: Purpose, as_of: datetime | None = None) -> Compiled:
    """`as_of` is the instant that a proof is about, or at which a run gives its outputs."""
    if purpose is not Purpose.RUN:
        refuse_batch_features(analysed)
    recipe = RECIPES[purpose]
    # Turning a closure round pays only on certain data, which is not known here.
    context = PassContext(forced={"turn": False} | dict.fromkeys(recipe.forced, True), as_of=as_of)
    proved_on = apply_passes(recipe.first, analysed, context)
    return Compiled(analysed, proved_on, apply_passes(recipe.passes, proved_on, context))


def refuse_batch_features(logic: Logic) -> None:
    """Only our own executor has rounds in which to apply a selection, and can call Python."""
    features = [(each.feature, each.span) for each in logic.selections]
    features += [(f"the functor `{each.name}`", each.span) for each in logic.functors]
    remedy = "use plain `lemmasql run`; a store, a compiled script, a proof and Spark cannot have it"
    raise_any([Diagnostic("unsupported", f"{what} is not supported here", span, remedy) for what, span in features])


@collector_paused()
def optimise(logic: Logic, statistics: Statistics, forced: Mapping[str, bool], levelled: bool = False) -> Procedure:
    """A plan for the outputs of compiled logic, on the base relations that `statistics` measures.

    `plan.adaptive` refines each of its steps when the time comes.
    A `levelled` plan leaves the rules their shape, because each recursive row is to get a level under those very rules.
    """
    context = PassContext(statistics, forced, levelled)
    optimised = apply_before_selections(
        (*(() if levelled else RESHAPING), drop_orphans, drop_needless_distincts), logic, context
    )
    return Procedure(optimised, plan_steps(optimised, logic), levelled, tuple(context.notes))
