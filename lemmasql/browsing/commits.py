"""One entry of the log."""

from __future__ import annotations

from lemmasql.store.schema import COMMITS
from lemmasql.store.store import Session
from lemmasql.store.transaction import Change, Commit


def read_commit(session: Session, number: int) -> Commit:
    """Commit 0 stands for the time before the first, and has no changes."""
    for time, entries in session.connection.execute(
        f"SELECT time, changes FROM {COMMITS} WHERE id = {number}"
    ).fetchall():
        changes = {entry["relation"]: Change(entry["gained"], entry["lost"], entry["itemised"]) for entry in entries}
        return Commit(number, time, True, changes)
    return Commit(number)
