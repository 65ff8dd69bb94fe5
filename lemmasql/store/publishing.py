"""A store's outputs and their changes, as a publisher takes them."""

from __future__ import annotations

from datetime import datetime
from functools import partial

from lemmasql.databases.publishing import Position, Rows, Snapshot
from lemmasql.store import feed, inspection
from lemmasql.store.history import Present, latest_commit, state_at
from lemmasql.store.schema import COMMITS, STAMP
from lemmasql.store.store import Session


def snapshot_of(session: Session, as_of: datetime | None) -> Snapshot:
    """Outputs at an instant, or on a day that is not committed yet, are those of no commit, and so have no position."""
    named = zip(inspection.outputs(session, as_of), inspection.named_outputs(session.layout), strict=True)
    outputs = [
        Rows(stored.name, stored.table, [column.name for column in stored.columns], declared.name)
        for stored, declared in named
    ]
    [(store,)] = session.connection.execute(f"SELECT id::VARCHAR FROM {STAMP}").fetchall()
    snapshot = Snapshot(session.connection, outputs, f"store {store}")
    if as_of is None and isinstance(state_at(session, None), Present):
        snapshot.position, snapshot.changes = _position(session, latest_commit(session)), partial(_changes, session)
    return snapshot


def _position(session: Session, commit: int) -> Position:
    found = session.connection.execute(f"SELECT id, time::VARCHAR FROM {COMMITS} WHERE id = {int(commit)}").fetchall()
    return Position(*found[0]) if found else Position()


def _changes(session: Session, relation: str, since: Position) -> str | None:
    """Where the feed does not spell the changes out, sending every row is cheaper than deriving the past.

    The hidden relation that spells out Soufflé's records has no feed at all.
    """
    if relation not in session.layout.visible or not since.commit or _position(session, since.commit) != since:
        return None
    if not feed.changed_relations(session, since.commit, None).get(relation, True):
        return None
    return feed.changes_query(session, since.commit, None, relation, ())
