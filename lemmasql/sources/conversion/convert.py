"""Turn scans into one typed table, with no value rounded, nulled or skipped.

The readings are guessed from a sample and tested as the rows load, so a clean source is read once. When a test
fails, a survey brings back the values at fault. They join the sample, and either lead to better readings or are errors.

Say that the first rows of an undeclared column hold `1` and `2`. It is read as an `int`, with a test that each text is
a whole number. Row 5,000 holds `1.625` and stops the load. The survey adds that text to the sample, for which the
narrowest type is now `decimal(18, 3)`, and the second load succeeds. Had the column been declared `int`, no reading
would fit the new sample, and the error would name that row.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence

import duckdb
from duckdb import DuckDBPyConnection as Connection

from lemmasql.errors import DataError
from lemmasql.sources.conversion import faults, readings, structured
from lemmasql.sources.conversion.faults import ROW, numbered
from lemmasql.sources.conversion.lookalikes import check_lookalikes
from lemmasql.sources.conversion.readings import Cell, Reading
from lemmasql.sources.conversion.recursive_variants import holds_boxes, read_by_lookup
from lemmasql.sources.conversion.selects import FILE, Plan, blank_test, select_all
from lemmasql.sources.conversion.spellings import NOTHING, SOUFFLE_NUMBERS, Spelling, matches
from lemmasql.sources.conversion.totals import check_totals
from lemmasql.sources.names import column_name, fields_for, sql_names
from lemmasql.sources.scan import SAMPLED_ROWS, Scan, raise_unless_from_data
from lemmasql.sql import text as sql
from lemmasql.syntax import types
from lemmasql.syntax.tree import Column
from lemmasql.syntax.types import with_digits


def convert(
    connection: Connection,
    scans: list[Scan],
    columns: tuple[Column, ...] | None,
    table: str,
    shared: bool = False,
    merges: bool = False,
) -> tuple[Plan, list[int]]:
    """Creates `table`, and returns how it was read and how many rows each scan gave, after any that it `merges`."""
    try:
        return _Conversion(connection, scans, columns).into(table, shared, merges)
    except duckdb.Error as error:
        raise_unless_from_data(error)
        if scans[0].strict or (mended := [_mended(connection, scan) for scan in scans]) == scans:
            raise scans[0].request.unreadable(error) from None
    return convert(connection, mended, columns, table, shared, merges)


def _mended(connection: Connection, scan: Scan) -> Scan:
    try:
        connection.execute(f"SELECT max(hash(COLUMNS(*))) FROM {scan.relation}").fetchall()
    except duckdb.Error as error:
        raise_unless_from_data(error)
        if not scan.mend:
            raise scan.request.unreadable(error) from None
        return scan.mend()
    return scan


class _Conversion:
    def __init__(self, connection: Connection, scans: list[Scan], columns: tuple[Column, ...] | None) -> None:
        self.connection, self.scans, self.inferring = connection, scans, columns is None
        self.declared = self._columns_found() if columns is None else columns
        self.columns = [column for column in self.declared if not column.numbered]
        fields = [scans[0].fields] if self.inferring and len(scans) == 1 else fields_for(scans, self.columns)
        by_scan = [[Cell(scan, field) for field in found] for scan, found in zip(scans, fields, strict=True)]
        self.cells = [list(cells) for cells in zip(*by_scan, strict=True)]
        for column, cells in zip(self.columns, self.cells, strict=True):
            if structured.holds_fields(column.type):
                cells[:] = [cell._replace(field=structured.as_json(cell.field)) for cell in cells]
            elif column.type.element:
                cells[:] = [cell._replace(field=structured.sampled_as_json(cell.field)) for cell in cells]

    def _columns_found(self) -> tuple[Column, ...]:
        """The columns of every source, except those that have neither a heading nor a value."""
        for scan in self.scans:
            unnamed = [field for field in scan.fields if not (field.name or field.samples or scan.positional)]
            counts = self._row([f"count(nullif({field.value}::VARCHAR, ''))" for field in unnamed], scan.relation)
            empty = [field for field, count in zip(unnamed, counts, strict=True) if not count]
            scan.fields = [field for field in scan.fields if field not in empty]
            names = sql.unique(column_name(field.name, index) for index, field in enumerate(scan.fields))
            for field, name in zip(scan.fields, names, strict=True):
                field.name = name
        names = list(dict.fromkeys(field.name for scan in self.scans for field in scan.fields))
        if not names:
            message = f"{self.scans[0].label} has no columns"
            raise self.scans[0].request.fault("empty-file", message, "declare the columns of the input")
        return tuple(Column(name, types.UNKNOWN.or_null()) for name in names)

    def into(self, table: str, shared: bool, merges: bool) -> tuple[Plan, list[int]]:
        self._sample()
        create = f"CREATE {'TABLE' if shared else 'TEMP TABLE'} {table}"
        while True:
            plan = self._plan()
            if not self.inferring and all(scan.is_empty for scan in self.scans):  # a query takes five times as long
                named = zip(sql_names(plan.columns), plan.columns, strict=True)
                columns = (f"{name} {sql.type_name(column.type)}" for name, column in named)
                self.connection.execute(f"{create} ({', '.join(columns)})")
                return plan, [0] * len(self.scans)
            # An error would end the caller's transaction, so a frame is surveyed before it is loaded.
            if self.scans[0].strict and self._survey(plan):
                continue
            try:
                query = f"SELECT DISTINCT * FROM ({select_all(plan)})" if merges else select_all(plan)
                [(rows,)] = self.connection.execute(f"{create} AS {query}").fetchall()
            except duckdb.Error as error:
                raise_unless_from_data(error)
                if self.scans[0].strict or not self._survey(plan):
                    raise
            else:
                return self._checked(plan, table, rows)

    def _checked(self, plan: Plan, table: str, rows: int) -> tuple[Plan, list[int]]:
        """The checks that need whole columns run on the loaded table, where they are cheap."""
        try:
            check_totals(plan, table)
            if self.inferring:
                has_lookalikes = check_lookalikes(plan, table, rows)
                plan = plan._replace(has_blank_column=any(map(_are_blank, self.cells)), has_lookalikes=has_lookalikes)
            plan = self._with_nulls(plan, table)
        except DataError:
            self.connection.execute(f"DROP TABLE {table}")
            raise
        if len(self.scans) == 1:
            return plan, [rows]
        sizes = dict(self.connection.execute(f"SELECT {FILE}, count(*) FROM {table} GROUP BY ALL").fetchall())
        self.connection.execute(f"ALTER TABLE {table} DROP COLUMN {FILE}")
        return plan, [sizes.get(index, 0) for index in range(len(self.scans))]

    def _row(self, aggregates: Sequence[str], relation: str) -> tuple[str | None, ...]:
        if not aggregates:
            return ()
        return self.connection.execute(f"SELECT {', '.join(aggregates)} FROM {relation}").fetchall()[0]

    def _sample(self) -> None:
        """Samples the fields whose reader has not done so."""
        for index, scan in enumerate(self.scans):
            wanted = [
                cells[index]
                for column, cells in zip(self.columns, self.cells, strict=True)
                if not scan.is_grid and _goes_by_text(cells[index], column)
            ]
            if wanted:
                query = f"SELECT {', '.join(cell.raw for cell in wanted)} FROM {scan.relation} LIMIT {SAMPLED_ROWS}"
                columns = zip(*self.connection.execute(query).fetchall(), strict=True)
                for cell, texts in zip(wanted, columns, strict=False):
                    cell.field.samples = [text for text in dict.fromkeys(texts) if text is not None]

    def _plan(self) -> Plan:
        while True:
            columns = [self._typed(column, cells) for column, cells in zip(self.columns, self.cells, strict=True)]
            if not self._settle_doubts(columns):
                break
        chosen = [
            [self._reading(column, cell, cells) for cell in cells]
            for column, cells in zip(columns, self.cells, strict=True)
        ]
        typed = iter(columns)
        every = tuple(column._replace(type=types.INT) if column.numbered else next(typed) for column in self.declared)
        return Plan(every, self.scans, self.cells, chosen, self.inferring)

    def _typed(self, column: Column, cells: list[Cell]) -> Column:
        if self.inferring and _hold_arrays(cells):
            return column._replace(type=structured.infer_list(cells).or_null())
        type = readings.infer(cells) if self.inferring else column.type.required
        type = readings.decimal_for(*readings.digits_in(cells)) if type == types.DECIMAL else type
        return column._replace(type=type.or_null(column.type.nullable))

    def _reading(self, column: Column, cell: Cell, peers: list[Cell]) -> Reading:
        if types.is_structured(column.type) and (not self.inferring or _hold_arrays(peers)):
            return self._list_reading(column, cell, peers)
        if self.inferring and all(peer.field.written and not peer.texts for peer in peers):
            # The sample of this column is empty. The test fails at its first value, which then decides the type.
            return Reading(text := cell.or_null(cell.raw), text, f"{cell.text} IS NULL")
        if reading := readings.read_directly(cell, column.type):
            return reading
        if fitting := readings.candidates(cell, column.type.kind, self.inferring):
            return readings.read_spelt(cell, column.type, fitting[0], self.inferring)
        allowed = readings.spellings_of(cell, column.type.kind, self.inferring)
        best = max(allowed, key=lambda spelling: sum(map(spelling.accepts, cell.texts)), default=NOTHING)
        raise self._misfit(cell, column, next(text for text in cell.texts if not best.accepts(text)))

    def _list_reading(self, column: Column, cell: Cell, peers: list[Cell]) -> Reading:
        is_unseen = self.inferring and not any(structured.element_cell(peer).field.samples for peer in peers)
        try:
            if holds_boxes(column.type):
                return read_by_lookup(cell, column.type)
            return structured.read_structure(cell, column.type, self.inferring, is_unseen)
        except structured.MisfitError as error:
            if error.is_ambiguous:
                raise faults.ambiguous(cell, column, error.text, "dates") from None
            raise self._misfit(cell, column, error.text) from None

    def _misfit(self, cell: Cell, column: Column, text: str) -> DataError:
        """The message gives the digits of a decimal only if the user declared them."""
        is_guessed = not any(c.name == column.name and c.type.precision for c in self.columns)
        type = with_digits(column.type) if is_guessed else column.type
        return faults.misfit(cell, column._replace(type=type), text, self.inferring)

    def _settle_doubts(self, columns: list[Column]) -> bool:
        """Chooses between two spellings that fit, by the whole column and then by its siblings. True if it chose."""
        spelt = [
            (column, cell, readings.candidates(cell, column.type.kind, self.inferring))
            for column, cells in zip(columns, self.cells, strict=True)
            for cell in cells
            if cell.texts and not readings.read_directly(cell, column.type)
        ]
        doubts = [(column, cell, self._dispute(cell, *both)) for column, cell, both in spelt if len(both) == 2]
        if any(dispute[0] is not None for _, _, dispute in doubts):
            for _, cell, (evidence, _) in doubts:
                cell.field.samples += [] if evidence is None else [evidence]
            return True
        settled = defaultdict[tuple[Scan, str], set[str]](set)
        for column, cell, fitting in spelt:
            if len(fitting) == 1 and fitting[0].convention:
                settled[cell.scan, readings.option_of(column.type.kind)].add(fitting[0].convention)
        for column, cell, fitting in spelt if self.inferring else ():
            if [spelling.convention for spelling in fitting] == [","] and "decimal" not in cell.field.conventions:
                # Beside decimal points, or in a comma-separated file, `1,2` may well be a list of two numbers.
                has_cents = all(re.search(r",\d\d\D*$", text) for text in cell.texts)
                if "." in settled[cell.scan, "decimal"] or (cell.scan.prefers_point and not has_cents):
                    if "mixed" not in cell.field.conventions:
                        raise faults.ambiguous(cell, column, max(cell.texts, key=lambda text: "," in text), "comma")
                    cell.field.conventions["decimal"] = "."
                    return True
        for column, cell, (_, disputed) in doubts:
            option = readings.option_of(column.type.kind)
            shown = settled[cell.scan, option]
            is_count = cell.scan.prefers_point and column.type.kind == "int" and not self.inferring
            if disputed is not None and len(shown) != 1 and not is_count:
                raise faults.ambiguous(cell, column, disputed, option)
            if disputed is not None:
                cell.field.conventions[option] = shown.pop() if len(shown) == 1 else "."
                return True
        return False

    def _dispute(self, cell: Cell, one: Spelling, other: Spelling) -> tuple[str | None, ...]:
        """The first text that fits only one of the spellings, and the first that they read differently."""
        text = f"trim({cell.raw}, {sql.string(readings.SPACES)})"
        fits, also = matches(text, one.pattern), matches(text, other.pattern)
        differs = f"{fits} AND {also} AND TRY({one.rewrite(text)}) IS DISTINCT FROM TRY({other.rewrite(text)})"
        firsts = [f"arg_min({cell.raw}, if({test}, {ROW}, NULL))" for test in (f"{fits} <> {also}", differs)]
        return self._row(firsts, numbered(cell.scan))

    def _survey(self, plan: Plan) -> bool:
        """Add values that fail their test to the samples. True if there were any."""
        found = False
        for index, scan in enumerate(self.scans):
            tested = [entry for entry in plan.of_scan(index) if entry[2].test]
            rows = f"(FROM {numbered(scan)} WHERE NOT ({blank_test(plan, index) or 'false'}))"
            answers = iter(self._row([a for _, cell, reading in tested for a in _misfits(cell, reading)], rows))
            for column, cell, _ in tested:
                texts = [text for _ in range(3) if (text := next(answers)) is not None]
                if texts and (texts[0] in cell.field.samples or column.type.kind in SOUFFLE_NUMBERS):
                    raise self._misfit(cell, column, texts[0])
                cell.field.samples += texts
                found = found or bool(texts)
        return found

    def _with_nulls(self, plan: Plan, table: str) -> Plan:
        """Looks for nulls in the loaded table, whose statistics make that cheap."""
        keeps_empty_text = all(column.type.kind in ("text", *SOUFFLE_NUMBERS) for column in self.columns)
        if not self.inferring and keeps_empty_text and all(scan.is_filled for scan in self.scans):
            return plan
        names = sql_names(plan.columns)
        has_nulls = self._row([f"count({name}) < count(*)" for name in names], table)
        pairs = list(zip(plan.columns, map(bool, has_nulls), strict=True))
        if self.inferring:
            return plan._replace(columns=tuple(c._replace(type=c.type.or_null(nullable)) for c, nullable in pairs))
        for column in [column for column, has_null in pairs if has_null and not column.type.nullable]:
            for index, scan in enumerate(self.scans):
                [(cell, reading)] = [(cell, reading) for c, cell, reading in plan.of_scan(index) if c is column]
                is_empty = f"{reading.text or reading.value} IS NULL AND NOT ({blank_test(plan, index) or 'false'})"
                if self._row([f"bool_or({is_empty})"], scan.relation)[0]:
                    raise faults.missing(cell, column, is_empty)
        return plan


def _hold_arrays(cells: list[Cell]) -> bool:
    """Whether some file has JSON arrays in the column, and no file has anything else."""
    return any(cell.field.listed for cell in cells) and all(cell.field.listed or not cell.texts for cell in cells)


def _are_blank(cells: list[Cell]) -> bool:
    return readings.are_blank(list(map(structured.element_cell, cells)) if _hold_arrays(cells) else cells)


def _goes_by_text(cell: Cell, column: Column) -> bool:
    field, type = cell.field, column.type.required
    if type == types.UNKNOWN:
        return field.written or field.sql_type in readings.TOO_WIDE
    if types.is_structured(type):
        return field.type != type
    if type == types.DECIMAL:
        return field.type.kind != "decimal"
    return type.kind not in SOUFFLE_NUMBERS and not readings.read_directly(cell, type)


def _misfits(cell: Cell, reading: Reading) -> list[str]:
    """Aggregates for three values that fail: the first, the longest, and the one with the most decimals."""
    fails = f"{reading.text} IS NOT NULL AND (({reading.test}) IS NOT TRUE OR TRY({reading.value}) IS NULL)"
    orders = (f"-{ROW}", f"strlen({cell.raw})", rf"strlen(regexp_extract({cell.raw}, '[.,]\d*$'))")
    # FILTER clauses would take time that is quadratic in the number of columns.
    return [f"arg_max({cell.raw}, if({fails}, {order}, NULL))" for order in orders]
