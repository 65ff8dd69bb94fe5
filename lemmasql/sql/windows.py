"""A rank, or another value that follows from a solution's place in an order, as a window function."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from lemmasql.sql.dialect import DEFAULT, Dialect
from lemmasql.syntax.tree import Rank, Term


def window(rank: Rank, sql: Callable[[Term], str], also_per: Sequence[str] = (), dialect: Dialect = DEFAULT) -> str:
    keys = zip((dialect.sort_key(sql(key), key.type) for key in rank.keys), rank.descending, strict=True)
    order = ", ".join(f"{key}{' DESC' if is_descending else ''} NULLS LAST" for key, is_descending in keys)
    groups = ", ".join([*map(sql, rank.groups), *also_per])
    call = f"{rank.function}({', '.join(map(sql, rank.values))})"
    return f"{call} OVER ({f'PARTITION BY {groups} ' if groups else ''}ORDER BY {order})"
