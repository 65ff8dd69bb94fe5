"""What relations gained and lost between two commits."""

from __future__ import annotations

from collections.abc import Collection
from datetime import datetime

from lemmasql.engine.maintenance.tables import SIGN, netted
from lemmasql.sql import text
from lemmasql.sql.catalog import column_names
from lemmasql.sql.instants import holds_at, readable_items
from lemmasql.sql.select import union
from lemmasql.store.dating import not_temporal
from lemmasql.store.definition import Columns
from lemmasql.store.errors import refusal
from lemmasql.store.given_types import joined
from lemmasql.store.history import Past, Present, State
from lemmasql.store.layout import columns_in
from lemmasql.store.schema import ARCHIVE, COMMIT, COMMITS, FEED, as_typed, has_additions, slots, table_in
from lemmasql.store.store import Session
from lemmasql.store.views import CHANGE, fact_text
from lemmasql.syntax.intervals import is_temporal, split_interval


def changed_relations(session: Session, since: int, until: int | None) -> dict[str, bool]:
    """The relations that may have changed, and for each whether the feed spells out how.

    It does not if a commit after `until` built or dropped the relation whole, since that may have emptied its feed.
    """
    entries = f"FROM (SELECT id, unnest(changes) AS entry FROM {COMMITS} WHERE id > {since})"
    is_in_span = "true" if until is None else f"min(id) <= {until}"
    query = f"SELECT entry.relation, bool_and(entry.itemised) {entries} GROUP BY 1 HAVING {is_in_span}"
    changed = dict(session.connection.execute(query).fetchall())
    span = f"commit > {since}" + ("" if until is None else f" AND commit <= {until}")
    archived = f"FROM {ARCHIVE} WHERE {span}"
    # The feed lacks the entries that no longer fit their relation's types.
    if changed and has_additions(session.connection):
        incomplete = session.connection.execute(f"SELECT DISTINCT relation {archived}").fetchall()
        changed |= {name: False for (name,) in incomplete if name in changed}
    return changed


def changes_query(session: Session, since: int, until: int | None, only: str | None, without: Collection[str]) -> str:
    """Each fact as text or, for `only` one relation, as its own columns. What came and went again is left out.

    Where the feed does not spell out a change, the two states are compared.
    """
    if until is not None and until < since:
        raise refusal("unknown-commit", f"commit {until} comes before commit {since}", "give the earlier one first")
    changed = {
        name: itemised for name, itemised in changed_relations(session, since, until).items() if name not in without
    }
    whole = [name for name, itemised in changed.items() if not itemised and only in (None, name)]
    visible = session.layout.visible
    # Each part is a relation, its columns, and a query for their values and a sign.
    parts = [
        (name, visible[name], _fed(name, len(visible[name]), since, until))
        for name in changed
        if name not in whole and only in (None, name)
    ]
    if whole:
        ends: dict[int, State] = {
            -1: Past(session, since),
            1: Present(session) if until is None else Past(session, until),
        }
        for sign, state in ends.items():
            for name, table in state.tables(name for name in whole if name in state.relations).items():
                columns = state.relations[name]
                parts.append((name, columns, f"SELECT {', '.join(column_names(columns))}, {sign} FROM {table}"))
    if only is not None:
        columns = columns_in(visible, only)
        if any(_kinds(former) != _kinds(columns) for _, former, _ in parts):
            raise refusal("other-columns", f"`{only}` had other columns then", "ask for the changes of all relations")
        names = column_names(columns)
        # In a union of decimals with 38 digits, DuckDB rounds to the smallest scale.
        for _, former, _ in parts:
            columns = joined(former, columns)
        signed = [
            f"SELECT {as_typed(columns)}, {SIGN} FROM ({query}) AS rows({', '.join(names)}, {SIGN})"
            for _, _, query in parts
        ]
        rows = netted(names, signed or [_fed(only, len(columns), since, since)])
        return f"FROM (SELECT {CHANGE} AS change, {', '.join(readable_items(columns))} FROM ({rows})) ORDER BY ALL"
    texts = [
        f"SELECT {text.string(name)}, {fact_text(name, columns, slots(columns))}, {SIGN}\n"
        f"FROM ({query}) AS rows({', '.join(slots(columns))}, {SIGN})"
        for name, columns, query in parts
    ]
    rows = netted(["relation", "fact"], [union(texts) or "SELECT '', '', 0"])
    return f"SELECT {CHANGE} AS change, relation, fact FROM ({rows}) ORDER BY relation, change, fact"


def passage_query(state: State, first: datetime, last: datetime, only: str | None, without: Collection[str]) -> str:
    """What holds at `last` but not at `first`, and the reverse, each with the interval in which it does."""
    chosen = state.relations if only is None else {only: columns_in(state.relations, only)}
    temporal = {name: columns for name, columns in chosen.items() if is_temporal(columns) and name not in without}
    if only is not None and not temporal:
        raise not_temporal(only)
    selects = ["SELECT '' AS change, '' AS relation, '' AS fact WHERE false"] if only is None else []
    for name, table in state.tables(temporal).items():
        columns, names = temporal[name], column_names(temporal[name])
        sign = f"({holds_at(columns, last)})::INTEGER - ({holds_at(columns, first)})::INTEGER AS {SIGN}"
        own = split_interval(names).values
        values = f"PARTITION BY {', '.join(own)}" if own else ""
        rows = f"(FROM (SELECT *, {sign} FROM {table}) WHERE {SIGN} != 0 QUALIFY sum({SIGN}) OVER ({values}) != 0)"
        items = [text.string(name), fact_text(name, columns, names)] if only is None else readable_items(columns)
        selects.append(f"SELECT {CHANGE} AS change, {', '.join(items)} FROM {rows}")
    return f"FROM ({union(selects)}) ORDER BY {'relation, change, fact' if only is None else 'ALL'}"


def _kinds(columns: Columns) -> list[str]:
    return [column.type.kind for column in columns]


def _fed(name: str, width: int, since: int, until: int | None) -> str:
    """The net change of each row, by its first and last entry. A sum would count twice what a rebuild repeated."""
    span = f"{COMMIT} > {since}" + ("" if until is None else f" AND {COMMIT} <= {until}")
    first, last = f"arg_min({SIGN}, {COMMIT})", f"arg_max({SIGN}, {COMMIT})"
    entries = f"FROM {table_in(FEED, name)} WHERE {span}"
    return f"SELECT {', '.join(slots(range(width)))}, {last} {entries} GROUP BY ALL HAVING {first} = {last}"
