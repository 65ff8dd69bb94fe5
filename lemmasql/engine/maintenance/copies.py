"""Sorted copies of large tables, which serve as indexes while a process keeps changing a store.

DuckDB skips the blocks of a table whose least and greatest values rule a key out. That works for the column by which
the table is sorted. By any other column, or by texts that start alike, even one key costs a scan of all the rows. So a
table that has been scanned for the same columns many times gets a temporary copy, sorted by a hash of those columns.
It is made once the scans have cost about half as much as the sorting will, and a process that commits once makes none.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lemmasql.engine.maintenance.workbench import Stopwatch, Workbench, temporary_name
from lemmasql.sql.catalog import Catalog, column_types
from lemmasql.sql.row_ids import ROW_ID, with_row_ids

HASH = '"#hash"'
FEWEST_ROWS = 100_000
MEMORY_SHARE = 0.125  # of the limit, for all copies together
BYTES_PER_VALUE = 16
SCANS_OF_TEXT, SCANS_OF_OTHERS = 10, 24
BLOCK = 122_880  # rows: DuckDB's row group
TELLING_START = 8  # DuckDB keeps this many bytes of a block's least and greatest text.
MOSTLY_SKIPPED = 0.2  # A table needs no copy if a key lies in at most this share of its blocks.


@dataclass
class Copy:
    """It has the table's columns, and then `HASH`. Rows that are added later are not in order."""

    table: str
    columns: Sequence[str]
    types: Sequence[str]
    bytes: int = 0
    unsorted_rows: int = 0

    def hash(self, values: Sequence[str]) -> str:
        typed = (f"TRY_CAST({value} AS {type})" for value, type in zip(values, self.types, strict=True))
        return f"hash({', '.join(typed)})"

    def hash_of(self, row: str) -> str:
        return self.hash([f"{row}.{column}" for column in self.columns])


class Copies:
    """Whoever borrows the workbench's connection may change a table unseen, so from then on no copy is used."""

    def __init__(self, workbench: Workbench) -> None:
        self.workbench = workbench
        self.seconds = 0.0  # spent on making them
        self._copies: dict[str, dict[tuple[int, ...], Copy | None]] = {}  # None where one was decided against
        self._scans: Counter[tuple[str, tuple[int, ...]]] = Counter()

    def of(self, name: str) -> Iterator[Copy]:
        if name in self._copies and self.workbench.is_reusable:
            yield from filter(None, self._copies[name].values())

    def for_lookup(
        self, name: str, positions: tuple[int, ...], catalog: Catalog, size: int, forced: bool
    ) -> Copy | None:
        """The copy in which to look rows up by these columns, if there is one by now."""
        if not self.workbench.is_reusable or not (forced or size >= FEWEST_ROWS):
            return None
        copies = self._copies.setdefault(name, {})
        if (copy := copies.get(positions)) and copy.unsorted_rows > max(BLOCK, size * MOSTLY_SKIPPED):
            self.workbench.define(f"DROP TABLE {copy.table}")
            del copies[positions], self._scans[name, positions]
        if positions not in copies:
            self._scans[name, positions] += 1
            has_text = any(catalog.relations[name].columns[n].type.kind == "text" for n in positions)
            if forced or self._scans[name, positions] >= (SCANS_OF_TEXT if has_text else SCANS_OF_OTHERS):
                watch = Stopwatch()
                copies[positions] = self._copy(name, positions, catalog, forced)
                self.seconds += watch.seconds
        return copies.get(positions)

    def _copy(self, name: str, positions: Sequence[int], catalog: Catalog, forced: bool) -> Copy | None:
        """None if the table does well enough, or there is no room."""
        table, names, types = catalog.tables[name], catalog.columns(name), column_types(catalog.relations[name].columns)
        copy = Copy(temporary_name(), [names[n] for n in positions], [types[n] for n in positions])
        if not forced and self._is_in_order(with_row_ids(table, names), copy.columns, copy.types):
            return None
        texts = (f"coalesce(strlen({own}), 0)" for own, type in zip(names, types, strict=True) if type == "VARCHAR")
        row = " + ".join([str(BYTES_PER_VALUE * (len(names) + 1)), *texts])
        [(copy.bytes,)] = self.workbench.run_once(f"SELECT coalesce(sum({row}), 0) FROM {table}")
        taken = sum(other.bytes for relation in self._copies for other in self.of(relation))
        if taken + copy.bytes > MEMORY_SHARE * self.workbench.memory_limit:
            return None
        rows = f"SELECT *, {copy.hash(copy.columns)} AS {HASH} FROM {table} ORDER BY {HASH}"
        self.workbench.define(f"CREATE TEMP TABLE {copy.table} AS {rows}")
        return copy

    def _is_in_order(self, rows: str, columns: Sequence[str], types: Sequence[str]) -> bool:
        """Whether, in one of the columns, a value from one block is within the range of few others."""
        for column, type in zip(columns, types, strict=True):
            value = f"left({column}, {TELLING_START})" if type == "VARCHAR" else column
            [(blocks, overlaps)] = self.workbench.run_once(f"""
                WITH blocks AS MATERIALIZED (
                    SELECT min({value}) AS low, any_value({value}) AS sample, max({value}) AS high
                    FROM {rows} GROUP BY {ROW_ID} // {BLOCK}
                )
                SELECT (SELECT count(*) FROM blocks), count(*)
                FROM blocks AS one JOIN blocks AS other ON one.sample BETWEEN other.low AND other.high""")
            if overlaps <= blocks * max(2, MOSTLY_SKIPPED * blocks) and (blocks > 2 or type != "VARCHAR"):
                return True
        return False
