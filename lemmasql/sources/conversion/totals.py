"""Finds a total under a table, which would double every sum if it were loaded as a row.

The last row that holds a number is a total if its first cell is a word for "total". It is also one if it has the sum
of a column above it, and that is unlikely to be chance:

    Payments Total, 30  under 10 and 20       Its label contains such a word.
    Altogether, 140.00  under 100.00, 40.00   The sum has several digits, and is not 1, 2 or 3 times the least value.
    (no label), 30      under 10 and 20       A missing label makes up for either of those two signs.

So 1, 2, 3 and 50, 50, 100 are data. So is a short table whose last row has its own date, balance or other number.
One query decides this, both in a run and in a compiled script.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from lemmasql.sources.conversion.faults import ROW
from lemmasql.sources.conversion.readings import NUMERIC, TEMPORAL
from lemmasql.sources.conversion.selects import FILE, Plan, blank_test
from lemmasql.sources.scan import Request, shown

WORDS = "tota(l[es]?|al)|gesamt(summe)?|s[ou]mm[ae]|razem|celkem|toplam|итого|всего|[合总總][計计]|합계"
LABEL = r"^\s*(grand |sub-?)?({}):? *(\t|$)"
ADVICE = "add `with (footer: 1)` to leave it out, or `with (footer: 0)` to keep it"
# Gives the text of each total in the table `cells`, which has the `helper_columns`.
TOTALS = rf"""WITH sums AS (
    SELECT {ROW}: max({ROW}), last: arg_max(x, {ROW}), above: sum(x) - last, terms: count(nullif(x, 0)) - 1,
        adds_up: abs(above - last) <= 1e-9 * abs(last), is_constant: min(x) = max(x),
        is_odd: round(abs(last) / min(abs(nullif(x, 0))), 9) NOT IN (0, 1, 2, 3)
    FROM (SELECT {FILE}, {ROW}, x: unnest("#numbers"), i: unnest(range(len("#numbers"))) FROM cells)
    WHERE x IS NOT NULL GROUP BY {FILE}, i QUALIFY max({ROW}) = max(max({ROW})) OVER (PARTITION BY {FILE})
)
SELECT line FROM sums JOIN (
    SELECT {ROW}, line: "#text", unnamed: "#text" ^@ chr(9),
        words: '{WORDS}' FROM cells
) USING ({ROW}) GROUP BY {ROW}, line, unnamed, words
HAVING {ROW} > 1 AND regexp_matches(line, '{LABEL.format("' || words || '")}', 'i')
    OR regexp_matches(line, '\bsum\b|' || words, 'i') AND bool_or(round(above / last, 2) IN (1, 2))
    OR unnamed AND bool_or(adds_up AND terms > 1 AND (is_odd OR abs(last) >= 10))
    OR bool_or(adds_up AND terms > 1 AND is_odd AND abs(last) >= if(terms > 2, 10, 100))
        AND (bool_and(adds_up OR is_constant) OR max(terms) > 4)"""


def check_label(request: Request, last: Sequence[str]) -> None:
    """Readers call this before any value is read, since `Total` may stand in a column of numbers."""
    if "footer" not in request.options and re.match(LABEL.format(WORDS), "\t".join(last), re.IGNORECASE):
        _report(request, "\t".join(last))


def helper_columns(plan: Plan, index: int, file: str) -> list[str]:
    """Each row's place, its text, and its numbers and dates. An amount counts in units of its last digit."""
    texts = [f"ifnull({field.value}, '')" for field in plan.scans[index].fields if field.name or field.samples]
    numbers = [
        f"epoch({value})" if type.kind in TEMPORAL else f"{value} * 1e{2 if type.kind == 'float' else type.scale}"
        for value, type in ((reading.value, column.type) for column, _, reading in plan.of_scan(index))
        if type.kind in NUMERIC | TEMPORAL
    ]
    return [
        f"{file} AS {FILE}, row_number() OVER () AS {ROW}",
        f'concat_ws(chr(9), {", ".join(texts) or "NULL"}) AS "#text"',
        f'[{", ".join(numbers) or 0}]::DOUBLE[] AS "#numbers"',
    ]


def check_totals(plan: Plan, table: str) -> None:
    """The loaded table tells cheaply which files could have a total. Only those are read again."""
    connection = plan.scans[0].request.workspace.connection
    numbers = [f"c{n}" for n, column in enumerate(plan.columns) if column.type.kind in NUMERIC and not column.numbered]
    if not numbers or not any(scan.is_grid for scan in plan.scans):
        return
    table += f" AS loaded({', '.join(f'c{n}' for n in range(len(plan.columns)))})"
    sums = ", ".join(f"sum({name}) AS sum_{name}" for name in numbers)
    is_near = " OR ".join(f"round(sum_{name}::DOUBLE / {name}, 1) IN (2, 3)" for name in numbers)
    is_note = f"coalesce({', '.join(f'{name}::DOUBLE' for name in numbers)}) IS NULL"
    files = f"SELECT {plan.file} AS file, max(rowid) AS last, {sums} FROM {table} GROUP BY ALL"
    suspects = f"SELECT file FROM ({files}) JOIN {table} ON rowid = last WHERE {is_near} OR {is_note}"
    for (index,) in sorted(connection.execute(suspects).fetchall()):
        scan = plan.scans[index]
        if scan.is_grid and scan.request.options.get("footer") != "0":
            cells = f"SELECT {', '.join(helper_columns(plan, index, '0'))} FROM {scan.relation}"
            cells += f" WHERE NOT ({blank_test(plan, index) or 'false'})"
            for (text,) in connection.execute(f"WITH cells AS MATERIALIZED ({cells}) FROM ({TOTALS})").fetchall():
                _report(scan.request, text)


def _report(request: Request, row: str) -> None:
    message = (
        f"the last row of {request.label}, {shown(', '.join(filter(None, row.split(chr(9)))))}, looks like a total"
    )
    if "footer" not in request.options:
        raise request.fault("total-row", message, ADVICE)
    request.warn("total-row", f"above its footer, {message}", "to leave it out too, add 1 to `footer`")
