"""Finds a page that is far from both ends of a large table, without sorting all the rows before it.

A sample of the first sort key suggests two values between which the page lies. One pass then counts the rows that come
before those values, and those between them. If the counts bear the guess out, only the rows between are sorted. So the
sample decides how long it takes, but never which rows the page has.
"""

from __future__ import annotations

from typing import NamedTuple

from duckdb import DuckDBPyConnection

from lemmasql.sql import text

FAR = 20_000  # rows from the nearer end; fewer are sorted faster than they are sampled and counted
SAMPLED = 20_000  # rows
MARGIN = 0.015  # of all rows, on each side of the page; this is four standard errors of such a sample


class SortKey(NamedTuple):
    column: str
    is_descending: bool
    nulls_first: bool

    def sql(self, backwards: bool) -> str:
        direction = "DESC" if self.is_descending != backwards else "ASC"
        return f"{self.column} {direction} NULLS {'FIRST' if self.nulls_first != backwards else 'LAST'}"


class Stretch(NamedTuple):
    """`rows` is a FROM clause with a WHERE, which gives `total` rows. The page starts at `offset` among them."""

    rows: str
    total: int
    offset: int


def narrowed(connection: DuckDBPyConnection, whole: Stretch, key: SortKey, limit: int) -> Stretch:
    """A shorter stretch that has the same page, or else the whole."""
    rows, total, offset = whole
    if min(offset, total - offset - limit) < FAR:
        return whole
    share = min(100, 100 * SAMPLED / total)
    sample = f"FROM (SELECT {key.column} {rows}) USING SAMPLE {share:f} PERCENT (bernoulli)"
    query = f"SELECT {key.column}::VARCHAR AS spelt FROM ({sample}) ORDER BY {key.sql(backwards=False)}"
    if not (values := connection.execute(query).fetchall()):
        return whole

    def value_at(fraction: float) -> str | None:
        value: str | None = values[max(0, min(len(values) - 1, int(fraction * len(values))))][0]
        return value

    before = _precedes(key, value_at(offset / total - MARGIN))
    backwards = SortKey(key.column, not key.is_descending, not key.nulls_first)
    after = _precedes(backwards, value_at((offset + limit) / total + MARGIN))
    counts = f"SELECT count(*) FILTER ({before}), count(*) FILTER ({after}) {rows}"
    [(earlier, later)] = connection.execute(counts).fetchall()
    if earlier > offset or total - later < offset + limit:
        return whole
    return Stretch(f"{rows} AND NOT {before} AND NOT {after}", total - earlier - later, offset - earlier)


def _precedes(key: SortKey, value: str | None) -> str:
    """A test, which is never null, of whether a row is sorted before those with this value."""
    if value is None:
        return "false" if key.nulls_first else f"({key.column} IS NOT NULL)"
    comparison = f"{key.column} {'>' if key.is_descending else '<'} {text.string(value)}"
    return (
        f"({comparison} OR {key.column} IS NULL)" if key.nulls_first else f"({comparison} AND {key.column} IS NOT NULL)"
    )
