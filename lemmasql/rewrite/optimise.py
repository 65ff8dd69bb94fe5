"""The passes of the optimiser, in order."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from lemmasql.analysis.logic import Logic
from lemmasql.analysis.validity import speaks_of_time
from lemmasql.rewrite.closure import linearise_closures
from lemmasql.rewrite.context import Context
from lemmasql.rewrite.cyclic import join_triangles
from lemmasql.rewrite.demand import derive_on_demand
from lemmasql.rewrite.encode import intern_text, narrow_integers
from lemmasql.rewrite.factor import factor_rules
from lemmasql.rewrite.filters import push_filters
from lemmasql.rewrite.hoist import hoist_subqueries
from lemmasql.rewrite.pack import pack_carried_columns
from lemmasql.rewrite.repeats import drop_needless_distincts
from lemmasql.rewrite.split import project_filters, split_bodies
from lemmasql.rewrite.symmetry import halve_symmetric_recursion
from lemmasql.rewrite.tidy import drop_orphans, drop_unused_columns, drop_unused_relations, inline_aliases

Pass = Callable[[Logic, Context], Logic]

# These change which rules derive a row.
RESHAPING = (
    drop_unused_relations,
    inline_aliases,
    linearise_closures,  # first, as it decides which column is carried
    push_filters,
    inline_aliases,  # a pushed constant arrives as an equality
    drop_unused_columns,
    derive_on_demand,  # for what pushing filters could not restrict
    drop_orphans,
    hoist_subqueries,
    project_filters,
    split_bodies,
    factor_rules,
    drop_orphans,
)
# These change only how rows are held and joined.
REPRESENTING = (
    intern_text,
    narrow_integers,
    join_triangles,
    halve_symmetric_recursion,  # after encoding, so that it orders codes
    pack_carried_columns,
    drop_orphans,
    drop_needless_distincts,  # last: it must see every reader
)
# What `Context.forced` can switch.
CHOICES = (
    *("prune", "aliases", "linearise", "turn", "push", "demand", "project", "hoist", "semijoin", "split", "factor"),
    *("intern", "narrow", "cyclic", "halve", "pack", "no-distinct", "loop", "parts"),
)


def optimise(logic: Logic, context: Context) -> Logic:
    return _apply(REPRESENTING if context.ranked else (*RESHAPING, *REPRESENTING), logic, context)


def over_time(logic: Logic, maintained: bool = False) -> Logic:
    """The program for all instants at once. Long bodies are reshaped first, while their steps can still be merged."""
    if not speaks_of_time(logic):
        return logic
    from lemmasql.rewrite.time import add_time

    passes = (linearise_closures, hoist_subqueries, project_filters, split_bodies)
    return add_time(_apply(passes, logic, Context(forced={"turn": False, **({"hoist": True} if maintained else {})})))


def linearise_for_store(logic: Logic) -> Logic:
    """The rewrites on which a store's ranks depend, and so its proofs."""
    return _apply((inline_aliases, linearise_closures), logic, Context(forced={"turn": False}))


def prepare_for_store(logic: Logic) -> Logic:
    """The rewrites that pay whatever the data becomes. Every relation keeps its rows."""
    passes = (hoist_subqueries, project_filters, split_bodies)
    return _apply(passes, linearise_for_store(logic), Context(forced={"hoist": True}))


def prepare_for_script(logic: Logic) -> Logic:
    """People read a script, so it is rewritten only where it might otherwise never finish."""
    return _apply((linearise_closures, split_bodies), logic, Context(forced={"turn": False}))


def _apply(passes: Iterable[Pass], logic: Logic, context: Context) -> Logic:
    for rewrite in passes:
        logic = rewrite(logic, context)
    return logic
