"""How compiled SQL stops where a run would: on a rule that fails, or on a `never` that is broken."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from lemmasql.plan.nodes import Load, Verify
from lemmasql.sql import text
from lemmasql.sql.script.outline import Outline, place_of
from lemmasql.sql.select import union
from lemmasql.syntax.intervals import without_time
from lemmasql.syntax.names import written

PROBLEMS = "lemmasql_problems"


def checks_for(outline: Outline, key: str) -> list[Verify]:
    """What stops a relation: the faults of all that it reads and, if it is derived, every `never` and its faults.

    Inputs and constraints can be read in spite of a `never`, since they show what must be corrected.
    """
    needed = outline.needed_for([key])
    steps = [outline.definitions[other].step for other in needed]
    is_given = outline.owners(needed) == {written(key)} and any(isinstance(step, Load) for step in steps)
    is_given &= not any(outline.definitions[other].is_recursion for other in needed)
    is_constraint = any(check.relation == key for check in outline.constraints)
    nevers = [] if is_given or is_constraint else [step for step in outline.checks if step.check.kind == "never"]
    owners = outline.owners(outline.needed_for([key, *(step.check.relation for step in nevers)]))
    faults = (step for step in outline.checks if step.check.kind == "fault")
    return [*(step for step in faults if written(step.check.relation) in owners), *nevers]


def message(outline: Outline, step: Verify) -> str:
    """The SQL that words a row of the check's relation."""
    check = step.check
    columns = outline.catalog.columns(check.relation)[: len(without_time(step.columns))]
    label, place = check.origin.label, place_of(check.origin.span)
    if check.kind == "fault":
        pieces, words = columns[:1], f" in rule `{label}`" if label else f" in the rule at {place}"
    else:
        pieces, words = [], f"`{label}` is broken" if label else f"the constraint at {place} is broken"
    joint = " with"
    for name, column in list(zip(step.variables, columns, strict=False))[len(pieces) :]:
        pieces += [text.string(f"{words}{joint} {name} = "), column]
        words, joint = "", ","
    pieces += [text.string(words)] if words else []
    return f"concat({', '.join(pieces)})" if len(pieces) > 1 else pieces[0]


def problems_cte(outline: Outline, checks: Sequence[Verify], conditions: Mapping[str, str] = {}) -> str:
    """`conditions` says, by the name of a check's relation, when that check counts."""
    selects = []
    for step in checks:
        key = step.check.relation
        select = f"{text.select([f'{message(outline, step)} AS problem'])}\nFROM {outline.catalog.tables[key]}"
        selects.append(f"{select}\n{text.where([conditions[key]])}" if key in conditions else select)
    return f"{PROBLEMS} AS {text.nested(union(selects))}"


def unless_problems(table: str) -> str:
    """The rows of the table, after a branch that gives none but raises the first problem.

    DuckDB would skip a test in the table's own WHERE if it had no rows, or none that a later filter wants. It would
    drop this branch too under a filter, if the columns were nulls rather than errors.
    """
    return (
        "SELECT cast_to_type(error(lemmasql_problems.problem), COLUMNS(wanted.*))\n"
        f"FROM {PROBLEMS} LEFT JOIN (FROM {table} LIMIT 0) AS wanted ON true\n"
        "WHERE error(lemmasql_problems.problem)\n"
        f"UNION ALL FROM {table}"
    )


def checked_query(
    outline: Outline, key: str, checks: Sequence[Verify], imports: Mapping[str, str] = {}, outside: Sequence[str] = ()
) -> str:
    """As `Outline.whole_query`, but it stops on the checks."""
    if not checks:
        return outline.whole_query(key, imports, outside)
    held = outline.needed_for([key, *(step.check.relation for step in checks)], outside)
    ctes = f"{outline.with_clause(held, imports)},\n\n{problems_cte(outline, checks)}"
    return f"{ctes}\n\n{unless_problems(outline.catalog.tables[key])}"
