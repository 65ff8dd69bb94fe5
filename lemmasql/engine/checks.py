"""Reports the rows of checks: faults, broken constraints and doubtful totals."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from duckdb import DuckDBPyConnection as Connection

from lemmasql.analysis import signatures
from lemmasql.analysis.faults import NEGATIVE_FACTOR
from lemmasql.analysis.logic import Relation
from lemmasql.analysis.monotony import CYCLE, NEGATIVE_TERM, TWO_VALUES
from lemmasql.errors import ConstraintError, DataError, Diagnostic, EvaluationError, counted
from lemmasql.plan.nodes import Verify
from lemmasql.sql.catalog import column_names
from lemmasql.sql.instants import readable_items
from lemmasql.sql.relations import repeated_rows
from lemmasql.syntax.intervals import is_temporal, show_interval, split_interval
from lemmasql.syntax.names import written
from lemmasql.syntax.show import show_fact, show_row, show_value
from lemmasql.syntax.tree import Row

MOST_EXAMPLES = 5
REMEDIES = {
    signatures.BY_ZERO: "test the divisor `!= 0` anywhere in the body",
    signatures.OVERFLOW: "bound the values with a test, or compute with `float(...)`",
    signatures.SUM_OVERFLOW: "a sum of `int` has 64 bits: sum `decimal(X, 0)` instead",
    signatures.LOST_DIGITS: "say how to round, as in `round(X, 2)`, or compute with `float(...)`",
    signatures.BAD_JSON: "test it with `json_valid(...)` anywhere in the body",
    signatures.BAD_VERSION: 'name their scheme, "semver", "pep440" or "debian", or use `try_version_compare`',
    signatures.OPEN_END: "test it with `isfinite(...)` anywhere in the body, or bound it, as in `least(To, $today)`",
    signatures.REVERSED: "test the start `<=` the end anywhere in the body",
    signatures.TWO_STARTS: "retract one of the two, or let one start later",
    CYCLE: (
        "a roll-up has a value only where nothing is part of itself: break the cycle in the data or, for "
        "cross-holdings, total step by step as in rules/examples/ownership"
    ),
    TWO_VALUES: "say how to combine them, with `sum`, `min` or `max` in the head",
    NEGATIVE_TERM: "a total that can fall may cross its threshold both ways: test the term `>= 0`",
    NEGATIVE_FACTOR: "a negative factor turns a better value into a worse one: test it `>= 0`",
}


def report(connection: Connection, step: Verify, table: str) -> Diagnostic | None:
    """`table` has the rows of the check's relation. A fatal check raises, and another gives its warning."""
    columns = ", ".join(readable_items(step.columns))
    query = f"SELECT {columns}, count(*) OVER () FROM {table} ORDER BY ALL LIMIT {MOST_EXAMPLES}"
    if not (found := connection.execute(query).fetchall()):
        return None
    return verdict(step, [row[: len(step.columns)] for row in found], found[0][-1])


def verdict(step: Verify, rows: list[Any], total: int) -> Diagnostic:
    """`rows` are the first of the `total` that a check found."""
    check, names = step.check, step.variables
    more = (f"and {total - len(rows):,} more",) if total > len(rows) else ()
    match check.kind:
        case "fault":
            cause = rows[0][0]
            notes = _solutions(names[1:], [row[1:] for row in rows if row[0] == cause])
            remedy = REMEDIES.get(cause, "keep such values out with a test anywhere in the body")
            raise EvaluationError(Diagnostic("fault", f"{cause} in {check.origin}", check.span, remedy, notes + more))
        case "merged":
            name = written(check.relation)
            message = f"this sum reads `{name}`, where {check.origin} merged equal rows"
            notes = tuple(f"{show_fact(name, row[:-1])} stands for {row[-1]} solutions" for row in rows)
            remedy = f"to count each, give `{name}` a column that tells them apart, such as an id"
            return Diagnostic("merged-rows", message, check.span, remedy, notes + more, "warning")
    label = f"`{check.origin.label}`" if check.origin.label else "this constraint"
    message = f"{label} is broken by {counted(total, 'solution')}"
    notes = (_timed_solutions if is_temporal(step.columns) else _solutions)(names, rows) + more
    if check.kind == "never":
        remedy = "correct the facts, or change `never` to `warn`"
        raise ConstraintError(Diagnostic("constraint", message, check.span, remedy, notes))
    return Diagnostic("constraint", message, check.span, notes=notes, severity="warning")


def _solutions(names: Sequence[str], rows: list[Row]) -> tuple[str, ...]:
    pairs = (zip(names, row, strict=True) for row in rows if names)
    return tuple("with " + ", ".join(f"{name} = {show_value(value)[:200]}" for name, value in row) for row in pairs)


def _timed_solutions(names: Sequence[str], rows: list[Any]) -> tuple[str, ...]:
    return tuple(
        " ".join([*_solutions(names[: len(values)], [values]), "during", show_interval(start, end)])
        for values, start, end in map(split_interval, rows)
    )


def refuse_repeats(connection: Connection, relation: Relation, table: str) -> None:
    """`table` holds the rows of the input's sources, as they were read."""
    # Hashes are far cheaper to compare than rows, and equal rows have equal hashes.
    hashes = f"SELECT hash({', '.join(column_names(relation.columns))}) FROM {table}"
    if not connection.execute(f"{repeated_rows(f'({hashes})')} LIMIT 1").fetchall():
        return
    for row in connection.execute(f"{repeated_rows(table)} ORDER BY ALL LIMIT 1").fetchall():
        raise repeated_row(relation, row, f"number them: `input {written(relation.name)}(n: row, ...)`")


def repeated_row(relation: Relation, row: Row, way_to_count: str) -> DataError:
    name = written(relation.name)
    message = f"`{name}` repeats a row, so its totals are ambiguous"
    remedy = f"if a repeat means one row, end the input line with `distinct`; if each counts, {way_to_count}"
    note = f"more than once: {show_row(name, relation.columns, row)}"
    return DataError(Diagnostic("repeated-row", message, relation.span, remedy, (note,)))
