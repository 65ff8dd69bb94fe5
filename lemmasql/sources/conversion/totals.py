"""Finds a total in a table, which would double every sum if it were loaded as a row.

Numbers alone cannot tell a total from a row that happens to equal the sum of the others, so there must be a second
sign. Under `rent, 100` and `fuel, 40`, each of these last rows is refused:

    Total, 141         Its first cell says so, whatever its numbers are.
    amount due, 140    It adds up, and has a word for summing up that the row above lacks.
    Xyzzy, 140         It adds up, and its first cell stands out: it is empty, has a capital, or is long.

So is a sum of so many terms and digits that chance is unlikely. `food, 140` has none of these signs, and loads with a
warning. A run such as 10, 20, 30 with none of them loads without one.

A row with a word for "total" is also found just above the last, as over `Average`, or first in the table. One
query decides all this, both in a run and in a compiled script.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from lemmasql.sources.conversion.readings import NUMERIC, TEMPORAL
from lemmasql.sources.conversion.selects import Plan, blank_test
from lemmasql.sources.scan import Request, Scan, shown
from lemmasql.syntax.types import Type

TOTAL = "tota(l[es]?|al)|(ins)?gesamt(summe)?|summ[ae]|razem|celkem|toplam|итого|всего|[合总總][計计]|합계"
LABEL = rf"^\s*(grand |sub-?)?({TOTAL})( \([^)]*\)| \d+)?:? *(\t|$)"
WORDS = (
    rf"(sub|grand)?({TOTAL})|\pL*(gesamt\pL*|summe|[合总總小][計计]\pL*)|sum[as]?|som|somm[ae]|soma|totalt|i alt|"
    "yhteensä|összesen|ukupno|spolu|skupaj|kokku|jumlah|tổng|σύνολο|итог|разом|المجموع|الإجمالي|कुल|รวม|Σ"
)
# These are common in ordinary rows too, so they count only in the label of the last row.
HINTS = (
    "all|altogether|overall|everything|combined|aggregate|cumulative|summary|result|net|gross|balance|saldo|due|"
    "payable|ytd|to (date|pay)"
)
ADVICE = "add `with (footer: 1)` to leave it out, or `with (footer: 0)` to keep it"
LAST_ROWS = 4
# Gives each row of the table `cells` that adds up. That table has the fields of `described` as its columns.
# `place` counts a column's values from its end, and is 0 for its first, which is compared with all those under it.
SUSPECTS = rf"""WITH columns AS (
  SELECT file, first: min(n), rows: max(n, {LAST_ROWS}), top: arg_min(x, n),
    bottom: arg_max(x, n, {LAST_ROWS}), total: sum(x), filled: count(nullif(x, 0)),
    smallest: min(abs(nullif(x, 0))), is_constant: min(x) = max(x),
    last_row: max(max(n)) OVER (PARTITION BY file)
  FROM (SELECT file, n, x: unnest(numbers), i: unnest(range(len(numbers))) FROM cells)
  WHERE x IS NOT NULL GROUP BY file, i
), sums AS (
  SELECT file, is_constant, last_row,
    n: if(place = 0, first, rows[place]), x: if(place = 0, top, bottom[place]),
    others: total - if(place = 0, top, list_sum(bottom[:place])), terms: filled - greatest(place, 1),
    is_run: round(abs(x) / smallest, 9) IN (0, 1, 2, 3), is_small: abs(x) < 10,
    adds_up: terms > 1 AND abs(others - x) <= 1e-9 * abs(x) AND NOT (is_run AND is_small),
    is_near: terms > if(n = last_row, 0, 1) AND NOT (is_run AND is_small AND x <> 0)
      AND (abs(others - x) <= 0.005 * abs(x) OR terms > 2 AND abs(others - 2 * x) <= 0.005 * abs(x)),
    digits: len(rtrim(printf('%.0f', abs(x)), '0'))
  FROM columns, range({LAST_ROWS + 1}) AS places(place)
), labels AS (
  SELECT file, n, line, has_word: regexp_matches(line, '(^|\PL)({WORDS})(\PL|$)', 'i'),
    has_hint: regexp_matches(line, '^\PL*([^\t]*[^\pL\t])?({HINTS})(\PL|$)', 'i'),
    width: len(split_part(line, chr(9), 1)),
    initial: if(line ^@ chr(9), 'none', if(regexp_matches(line, '^[\p{{Lu}}\p{{Lo}}]'), 'capital', 'other'))
  FROM cells WHERE n IN (SELECT unnest([n - 1, n, n + 1]) FROM sums)
)
SELECT own.line, below: last_row - sums.n, is_first: sums.n = 1,
  has_own_figure: NOT bool_and(adds_up OR is_constant),
  is_doubtful: below = 0 AND bool_or(adds_up AND NOT is_run AND NOT is_small)
    AND (NOT has_own_figure OR max(terms) > 4),
  is_total: own.has_word AND NOT other.has_word AND bool_or(is_near)
    OR below = 0 AND NOT is_first AND (
      regexp_matches(own.line, '{LABEL}', 'i')
      OR own.has_word AND other.has_word AND regexp_matches(own.line, '{TOTAL}', 'i') AND bool_or(is_near)
      OR own.has_hint AND NOT other.has_hint AND bool_or(is_near AND terms > 1)
      OR is_doubtful AND own.width >= greatest(8, other.width + 4)
      OR own.initial NOT IN ('other', other.initial) AND bool_or(adds_up)
      OR is_doubtful AND max(terms) + sum(digits) FILTER (adds_up) > if(has_own_figure, 7, 5))
FROM sums JOIN labels AS own USING (file, n)
JOIN labels AS other ON other.file = own.file AND other.n = if(own.n = 1, 2, own.n - 1)
GROUP BY own.file, sums.n, last_row, own.line, own.has_word, own.has_hint, own.width, own.initial,
  other.has_word, other.has_hint, other.width, other.initial"""
TOTALS = f"SELECT line FROM ({SUSPECTS}) WHERE is_total"


def check_label(request: Request, last: Sequence[str]) -> None:
    """Readers call this before any value is read, since `Total` may stand in a column of numbers."""
    if "footer" not in request.options and re.match(LABEL, "\t".join(last), re.IGNORECASE):
        _report(request, "\t".join(last))


def line_of(scan: Scan, columns: str = "") -> str:
    """A row's cells as one text. `columns` is a `COLUMNS` expression, for a file that may gain some."""
    texts = [f"ifnull({field.value}, '')" for field in scan.fields if field.name or field.samples]
    if columns and len(texts) == len(scan.fields):
        texts = [f"UNPACK(ifnull({columns}, ''))"]
    return f"concat_ws(chr(9), {', '.join(texts) or 'NULL'})"


def described(plan: Plan, index: int, file: str, line: str) -> str:
    """A struct with a row's place, its text, and its numbers and dates. An amount counts in units of its last digit."""
    numbers = [
        f"epoch({value})" if type.kind in TEMPORAL else _in_units(value, type)
        for value, type in ((reading.value, column.type) for column, _, reading in plan.of_scan(index))
        if type.kind in NUMERIC | TEMPORAL
    ]
    figures = f"[{', '.join(numbers) or 0}]::DOUBLE[]"
    return f"{{file: {file}, n: row_number() OVER (), line: {line}, numbers: {figures}}}"


def _in_units(value: str, type: Type) -> str:
    places = 2 if type.kind == "float" else type.scale
    return f"{value} * 1e{places}" if places else value


def check_totals(plan: Plan, table: str) -> None:
    """The loaded table tells cheaply which files could have a total. Only those are read again."""
    connection = plan.scans[0].request.workspace.connection
    numbers = [f"c{n}" for n, column in enumerate(plan.columns) if column.type.kind in NUMERIC and not column.numbered]
    if not numbers or not any(scan.is_grid for scan in plan.scans):
        return
    table += f" AS loaded({', '.join(f'c{n}' for n in range(len(plan.columns)))})"
    # Notes without numbers may stand among the last rows, so this looks further up than the full check does.
    whole = [f"c{n}" for n, column in enumerate(plan.columns) if column.type.kind == "int" and not column.numbered]
    smallest = (f"min(abs(nullif({name}, 0)::DOUBLE)) AS smallest_{name}" for name in whole)
    sums = ", ".join([*(f"sum({name}) AS sum_{name}" for name in numbers), *smallest])
    files = f"SELECT {plan.file} AS file, min(rowid) AS first, max(rowid) AS last, {sums} FROM {table} GROUP BY ALL"
    ends = f"SELECT *, unnest([first] || range(greatest(first + 1, last - {2 * LAST_ROWS}), last + 1)) AS position"
    tests = [f"position = last AND coalesce({', '.join(f'{name}::DOUBLE' for name in numbers)}) IS NULL"]
    for name in numbers:
        others = f"(sum_{name} - if(position = first, {name}, sum({name}) OVER upwards))::DOUBLE"
        is_double = f"last - first > 2 AND round({others} / {name}, 1) = 2"  # as under subtotals
        is_near = f"{others} = {name} OR round({others} / {name}, 1) = 1 OR {is_double}"
        is_small_run = f"abs({name}::DOUBLE) < 10 AND abs({name}::DOUBLE) / smallest_{name} IN (1, 2, 3)"
        tests.append(f"({is_near}) AND ({is_small_run}) IS NOT TRUE" if name in whole else is_near)
    suspects = (
        f"SELECT DISTINCT file FROM ({ends} FROM ({files})) JOIN {table} ON rowid = position "
        f"WINDOW upwards AS (PARTITION BY file ORDER BY position DESC) QUALIFY {' OR '.join(tests)}"
    )
    for (index,) in sorted(connection.execute(suspects).fetchall()):
        scan = plan.scans[index]
        if scan.is_grid and scan.request.options.get("footer") != "0":
            cells = f"SELECT unnest({described(plan, index, '0', line_of(scan))}) FROM {scan.relation}"
            cells += f" WHERE NOT ({blank_test(plan, index) or 'false'})"
            found = f"SELECT line, below, is_first, is_total FROM ({SUSPECTS}) WHERE is_total OR is_doubtful"
            query = f"WITH cells AS MATERIALIZED ({cells}) {found} ORDER BY is_total DESC, below LIMIT 1"
            for suspect in connection.execute(query).fetchall():
                _report(scan.request, *suspect)


def _report(request: Request, row: str, below: int = 0, is_first: bool = False, is_total: bool = True) -> None:
    place = "the first row" if is_first else "a row near the end" if below else "the last row"
    message = f"{place} of {request.label}, {shown(', '.join(filter(None, row.split(chr(9)))))}, looks like a total"
    option, count = ("subheaders", 1) if is_first else ("footer", below + 1)
    if "footer" in request.options:
        request.warn("total-row", f"above its footer, {message}", f"to leave it out too, add {count} to `{option}`")
    elif is_total:
        raise request.fault("total-row", message, ADVICE.replace("footer: 1", f"{option}: {count}"))
    else:
        request.warn("total-row", f"{message}, but was read as data", ADVICE)
