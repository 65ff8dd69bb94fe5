"""How compiled SQL stops where a run would: on a rule that fails, or on a `never` that is broken."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence

from lemmasql.plan.nodes import Assign, Load, Verify
from lemmasql.sql import text
from lemmasql.sql.relations import join_select
from lemmasql.sql.script.outline import Outline, Query, cte_of, place_of
from lemmasql.sql.select import union
from lemmasql.syntax.intervals import without_time
from lemmasql.syntax.names import written
from lemmasql.syntax.types import is_structured

PROBLEM = "lemmasql_problem"


def checks_for(outline: Outline, key: str) -> list[Verify]:
    """What stops a relation: the faults of all that it reads and, if it is derived, every `never` and its faults.

    Inputs and constraints can be read in spite of a `never`, since they show what must be corrected.
    """
    needed = outline.needed_for([key])
    steps = [outline.definitions[other].step for other in needed]
    is_given = outline.owners(needed) == {written(key)} and any(isinstance(step, Load) for step in steps)
    is_given &= not outline.has_recursion(needed)
    is_constraint = any(check.relation == key for check in outline.constraints)
    nevers = [] if is_given or is_constraint else [step for step in outline.checks if step.check.kind == "never"]
    owners = outline.owners(outline.needed_for([key, *(step.check.relation for step in nevers)]))
    faults = (step for step in outline.checks if step.check.kind == "fault")
    return [*(step for step in faults if written(step.check.relation) in owners), *nevers]


def asserting(query: str) -> str:
    """A statement that runs a query for its error. A SELECT would make DuckDB's shell print an empty result."""
    return f"SET VARIABLE lemmasql_problem = {text.enclosed(query)};"


def is_spelt_out(outline: Outline, key: str) -> bool:
    """Whether the definition is a fault whose rules can give their messages directly, so that it needs no name."""
    step = outline.definitions[key].step
    return (
        key in outline.faults and isinstance(step, Assign) and not step.relation.folds and not step.relation.is_ranked
    )


def messages(outline: Outline, step: Verify) -> list[str]:
    """Queries with a message for each row of the check's relation."""
    key, catalog = step.check.relation, outline.catalog
    computation = outline.definitions[key].step
    if not is_spelt_out(outline, key) or not isinstance(computation, Assign):
        return [f"{text.select([_message(step, catalog.columns(key))])} FROM {catalog.tables[key]}"]
    selects = ((join.rule.head.args, join_select(join, catalog)) for join in computation.joins)
    return [select.sql([_message(step, [text.bare(select.term(term)) for term in head])]) for head, select in selects]


def _message(step: Verify, values: Sequence[str]) -> str:
    """A fault has its cause as its first value."""
    label, place = step.check.origin.label, place_of(step.check.origin.span)
    named = list(zip(step.variables, values[: len(without_time(step.columns))], strict=False))
    if step.check.kind == "fault":
        pieces, words = [named.pop(0)[1]], f" in rule `{label}`" if label else f" in the rule at {place}"
    else:
        pieces, words = [], f"`{label}` is broken" if label else f"the constraint at {place} is broken"
    joint = " with"
    lists = {value for value, column in zip(values, step.columns, strict=False) if is_structured(column.type)}
    for name, value in named:
        pieces += [text.string(f"{words}{joint} {name} = "), f"{value}::VARCHAR" if value in lists else value]
        words, joint = "", ","
    pieces += [text.string(words)] if words else []
    pieces = text.merged_texts(pieces)
    return f"concat({', '.join(pieces)})" if len(pieces) > 1 else pieces[0]


def problems(outline: Outline, checks: Sequence[Verify], conditions: Mapping[str, str] = {}) -> str:
    """A query for their messages. `conditions` says, by the name of a check's relation, when that check counts."""
    groups: dict[str, list[str]] = {}
    for step in checks:
        groups.setdefault(conditions.get(step.check.relation, ""), []).extend(messages(outline, step))
    selects = [
        f"FROM {text.nested(union(group))} {text.where([condition])}" if condition else union(group)
        for condition, group in groups.items()
    ]
    return union(selects)


def guarded(
    outline: Outline, held: Sequence[str], table: str, checks: Sequence[Verify], conditions: Mapping[str, str] = {}
) -> Query:
    """The rows of a table among the `held` definitions, unless one of the checks finds a problem."""
    spelt_out = [key for key in held if is_spelt_out(outline, key)]
    ctes = outline.ctes([key for key in held if key not in spelt_out], spelt_out)
    problem = cte_of(f"{PROBLEM}(message)", problems(outline, checks, conditions))
    purpose = "-- Where a run would stop, reading stops too."
    return Query([*ctes, f"{purpose}\n{problem}"], outline.has_recursion(held), unless_problem(table))


def unless_problem(table: str) -> str:
    """The rows of a table, after a branch that gives none but raises the first message of the CTE of problems.

    DuckDB would skip a test in the table's own WHERE if it had no rows, or none that a later filter wants. It would
    drop this branch too under a filter, if the columns were nulls rather than errors. The LIMIT keeps it from
    moving an `error` below the tests that make a row a problem.
    """
    return (
        "SELECT cast_to_type(error(problem.message), COLUMNS(wanted.*))\n"
        f"FROM (FROM {PROBLEM} LIMIT 1) AS problem LEFT JOIN (FROM {table} LIMIT 0) AS wanted ON true\n"
        f"WHERE error(problem.message)\nUNION ALL FROM {table}"
    )


def checked_query(outline: Outline, key: str, checks: Sequence[Verify], outside: Container[str] = ()) -> Query:
    """As `Outline.whole_query`, but it stops on the checks."""
    if not checks:
        return outline.whole_query(key, outside)
    held = outline.needed_for([key, *(step.check.relation for step in checks)], outside)
    return guarded(outline, held, outline.catalog.tables[key], checks)
