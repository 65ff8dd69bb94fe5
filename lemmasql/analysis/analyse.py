"""The stages of analysis, in order."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from lemmasql.analysis.faults import add_fault_checks, check_sums_in_heads
from lemmasql.analysis.inference import infer_types
from lemmasql.analysis.libraries import with_used_libraries
from lemmasql.analysis.logic import Logic
from lemmasql.analysis.lowering import lower_rules
from lemmasql.analysis.merged_rows import guard_totals
from lemmasql.analysis.names import resolve_names
from lemmasql.analysis.nulls import skip_null_solutions
from lemmasql.analysis.parameters import declared_parameters as declared_parameters
from lemmasql.analysis.parameters import parameter_values
from lemmasql.analysis.recursive_aggregates import check_recursion, lower_recursive_aggregates
from lemmasql.analysis.subsumption import ORDER_MATTERS, with_fallbacks
from lemmasql.errors import Diagnostic, RuleError, in_reading_order
from lemmasql.syntax.collector import collector_paused
from lemmasql.syntax.tree import Program, Value

# Each of these notes its errors and goes on with what they leave sound, so that one run reports them all.
CHECKS = (lower_rules, infer_types, check_recursion)
# These take a program without errors.
REWRITES = (
    add_fault_checks,  # first, so that checks speak of the rules as written
    guard_totals,
    lower_recursive_aggregates,
    skip_null_solutions,  # after that, which would take its tests for the user's
    check_sums_in_heads,  # last, to cover the sums that other stages add
)


@dataclass(frozen=True)
class Analysis:
    """The `logic` has been checked, but not yet rewritten to be run. If there are `errors`, it lacks the rules that
    were refused, and marks as `faulty` the relations that had them, and those whose types depend on these.
    `resolved` is the logic before any check: its names have been looked up, and its bodies are still as written.
    """

    program: Program
    resolved: Logic
    logic: Logic
    errors: tuple[Diagnostic, ...]

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        return in_reading_order((*self.errors, *self.logic.warnings))


@collector_paused()
def examine(program: Program, settings: Mapping[str, Value] = {}, live_today: bool = False) -> Analysis:
    """Finds every error. `settings` override the defaults of parameters.

    With `live_today`, a `$today` that nothing sets is the day on which the SQL runs, as a compiled view needs.
    """
    values, unset = parameter_values(program, settings, live_today)
    used, unusable = with_used_libraries(program)
    problems = [*unset.values(), *unusable.values()]
    logic = resolved = resolve_names(used, values, problems, unset | unusable)
    for check in CHECKS:
        logic = check(logic, problems)
    if program.fallbacks and any(problem.code in ORDER_MATTERS for problem in problems):
        return examine(with_fallbacks(program), settings, live_today)
    logic = replace(logic, selections=program.selections, functors=program.functors)
    return Analysis(program, resolved, logic, in_reading_order(problems))


@collector_paused()
def analyse(program: Program, settings: Mapping[str, Value] = {}, live_today: bool = False) -> Logic:
    """Gives the logic to run, or raises all the errors together. Every input must have its columns by now."""
    analysis = examine(program, settings, live_today)
    if analysis.errors:
        raise RuleError(*analysis.errors)
    logic = analysis.logic
    for rewrite in REWRITES:
        logic = rewrite(logic)
    return logic
