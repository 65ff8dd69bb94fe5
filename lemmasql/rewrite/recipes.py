"""Which passes run for which purpose, and in what order. A new pass is one more entry in a tuple here.

The passes of `RECIPES` pay on any data, so scripts and stores can use them. `RESHAPING` and `REFINING` follow
whenever relations are computed whole from data that can be measured.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from enum import Enum
from typing import NamedTuple

from lemmasql.analysis.logic import Logic
from lemmasql.analysis.strata import Stratum, stratify
from lemmasql.analysis.validity import speaks_of_time
from lemmasql.rewrite.candidates import separate_candidates
from lemmasql.rewrite.closure import linearise_closures
from lemmasql.rewrite.context import PassContext
from lemmasql.rewrite.cycles import join_cycles
from lemmasql.rewrite.editor import Editor
from lemmasql.rewrite.empties import drop_disabled_rules, drop_rules_without_input
from lemmasql.rewrite.encode import encode_values, isolate_computed_text
from lemmasql.rewrite.factor import factor_rules
from lemmasql.rewrite.filters import push_filters
from lemmasql.rewrite.hoist import hoist_subqueries
from lemmasql.rewrite.instant import at_one_instant
from lemmasql.rewrite.magic_sets import derive_on_demand
from lemmasql.rewrite.overflow import drop_safe_sum_checks
from lemmasql.rewrite.pack import pack_carried_columns
from lemmasql.rewrite.plain import drop_copied_terms, drop_interval_tests
from lemmasql.rewrite.prejoin import join_finished_atoms
from lemmasql.rewrite.readable import make_readable
from lemmasql.rewrite.split import project_filters, split_bodies, split_by_cost
from lemmasql.rewrite.symmetry import halve_symmetric_recursion
from lemmasql.rewrite.tidy import drop_orphans, drop_unused_columns, drop_unused_relations, inline_aliases
from lemmasql.syntax.names import parent_of
from lemmasql.syntax.tree import Output

Pass = Callable[[Logic, PassContext], Logic]
Refinement = Callable[[Stratum, Editor, PassContext], None]


class Purpose(Enum):
    RUN = "a batch run"
    SCRIPT = "a script for plain DuckDB"
    GOAL = "a question about a store's rows"
    STORE = "the tables that a store maintains"
    PROOF = "tables like a store's, for one instant"


def apply_passes(passes: Iterable[Pass], logic: Logic, context: PassContext) -> Logic:
    for rewrite in passes:
        logic = rewrite(logic, context)
    return logic


def apply_before_selections(passes: Iterable[Pass], logic: Logic, context: PassContext) -> Logic:
    """Every pass relies on rules having one least model, so none may see a selection, or what follows from one."""
    if not logic.selections:
        return apply_passes(passes, logic, context)
    logic = drop_unused_relations(logic, context)
    later = {selection.relation for selection in logic.selections}
    for stratum in stratify(logic):
        if not later.isdisjoint([*stratum.names, *stratum.reads]):
            later.update(stratum.names)
    kept = [relation for name, relation in logic.relations.items() if name in later]
    needed = dict.fromkeys([*logic.goals, *(name for relation in kept for name in relation.reads)])
    earlier = replace(
        logic,
        relations={name: relation for name, relation in logic.relations.items() if name not in later},
        outputs=tuple(Output(name) for name in needed if name not in later),
        checks=(),
    )
    optimised = apply_passes(passes, earlier, context).with_relations(kept)
    return replace(optimised, outputs=logic.outputs, checks=logic.checks)


def _if_temporal(*passes: Pass) -> Pass:
    return lambda logic, context: apply_passes(passes, logic, context) if speaks_of_time(logic) else logic


def _add_time(logic: Logic, _context: PassContext) -> Logic:
    from lemmasql.rewrite.time import add_time  # Most programs never need it, and start sooner without.

    return add_time(logic)


def _at_one_instant(logic: Logic, context: PassContext) -> Logic:
    assert context.as_of
    return at_one_instant(logic, context.as_of)[0]


def _keep_every_relation(logic: Logic, _context: PassContext) -> Logic:
    """Any relation of a store can be read, so none may lose rows or columns."""
    visible = (Output(name) for name, relation in logic.relations.items() if not relation.hidden)
    return replace(logic, outputs=(*visible, *logic.outputs))


def _linearise_only(logic: Logic, context: PassContext) -> Logic:
    """Finds closures through their aliases too, but leaves all other rules with the variables that the user wrote."""
    linear = apply_passes((inline_aliases, linearise_closures), logic, context).relations
    steps = [name for name in linear if name not in logic.relations]
    return logic.with_relations(linear[name] for step in steps for name in (step, parent_of(step)))


class Recipe(NamedTuple):
    """Proofs are searched on the rules as `first` leaves them, so those passes decide what a row's level means.

    The `passes` that follow may split a rule, which still leaves a row above the premises of the whole rule.
    """

    passes: tuple[Pass, ...]
    first: tuple[Pass, ...] = ()
    forced: tuple[str, ...] = ()  # the choices to make whether they seem to pay or not


# Long bodies are joined in steps before time is added, while the solutions of a step can still be merged.
IN_STEPS = (hoist_subqueries, project_filters, split_bodies)
# Outputs get their intervals, with null for an open end. This is one pass, which does nothing to rules without time.
WITH_TIME_SHOWN = _if_temporal(linearise_closures, *IN_STEPS, _add_time, make_readable)
PLAINER = (inline_aliases, drop_copied_terms)
FOR_LEVELS = (_keep_every_relation, _linearise_only)
MAINTAINABLE = (inline_aliases, *IN_STEPS, separate_candidates)
RECIPES = {
    Purpose.RUN: Recipe((WITH_TIME_SHOWN,)),
    # People read a script, so it is rewritten only to be plainer, or where it might otherwise never finish.
    Purpose.SCRIPT: Recipe(
        (*PLAINER, WITH_TIME_SHOWN, linearise_closures, split_bodies, inline_aliases, drop_interval_tests)
    ),
    Purpose.GOAL: Recipe((_if_temporal(linearise_closures, *IN_STEPS, _add_time),)),
    Purpose.STORE: Recipe((_if_temporal(*IN_STEPS, _add_time), *MAINTAINABLE), FOR_LEVELS, ("hoist",)),
    Purpose.PROOF: Recipe((_if_temporal(_at_one_instant), *MAINTAINABLE), FOR_LEVELS, ("hoist",)),
}

# These see the whole program before anything is computed, and change which rules derive a row.
RESHAPING = (
    drop_unused_relations,
    drop_safe_sum_checks,  # before any pass that asks who reads a relation
    drop_rules_without_input,
    drop_orphans,
    inline_aliases,
    linearise_closures,  # first, as it decides which column is carried
    push_filters,
    inline_aliases,  # a pushed constant arrives as an equality
    drop_unused_columns,
    derive_on_demand,  # for what pushing filters could not restrict
    drop_orphans,
    hoist_subqueries,
    project_filters,
    drop_orphans,
)
# These see one stratum just before it runs, when all that it reads can be measured. Each new stratum that one of them
# makes goes through those that follow.
REFINING: tuple[Refinement, ...] = (
    drop_disabled_rules,
    join_finished_atoms,  # before encoding, so that less is encoded
    isolate_computed_text,
    encode_values,
    join_cycles,
    split_by_cost,
    factor_rules,
    halve_symmetric_recursion,  # after encoding, so that it orders codes
    pack_carried_columns,
)
# These see a recursion again if it was stopped, when its own rows so far can be measured too.
REFINING_AGAIN: tuple[Refinement, ...] = (pack_carried_columns,)
# The optimiser's choices, which `forced` can switch by name. Maintenance has more of its own.
CHOICES = (
    *("prune", "empty", "aliases", "linearise", "turn", "push", "demand", "project", "hoist", "semijoin"),
    *("no-distinct", "prejoin", "intern", "intern-inputs", "narrow", "cyclic", "split", "factor", "halve", "pack"),
    *("order", "index", "loop", "parts", "scan", "resume", "replan", "threads"),
)
