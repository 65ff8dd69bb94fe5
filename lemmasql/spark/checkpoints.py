"""Keeps finished strata, and now and then the state of a long recursion, where no lost executor can take them along.

Each is Parquet under a key: a digest of its SQL and of the keys of all that it reads, down to a digest of the inputs'
rows. So a job that runs again finds what still holds, and nothing that other rules or data have outdated. A note is
written after the rows, and counts them. Rows with no note, or fewer than it says, count as absent.
Only Spark touches the folder, so it can be anywhere that Spark can write, also under Spark Connect.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from hashlib import sha256
from time import monotonic
from typing import TYPE_CHECKING, Any

from lemmasql.errors import DataError
from lemmasql.spark.places import exactly
from lemmasql.spark.session import Session, Stored, worded
from lemmasql.spark.sql.steps import FRESH
from lemmasql.spark.sql.values import string
from lemmasql.store.layout import this_release

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

SECONDS_BETWEEN_SNAPSHOTS = 60.0
WORK_PER_SNAPSHOT = 10  # The rounds between two snapshots also take at least this many times as long as one does.


def digest(*parts: object) -> str:
    return sha256(json.dumps([this_release(), *parts], default=str).encode()).hexdigest()[:32]


class Checkpoints:
    """With no folder, it keeps nothing."""

    def __init__(self, session: Session, folder: str | None) -> None:
        self.session, self.folder = session, folder and folder.rstrip("/")

    def save(self, key: str, queries: Mapping[str, str], tables: Mapping[str, Stored], **note: object) -> None:
        """Each query gives the rows of the table of its name."""
        if self.folder:
            for number, query in enumerate(queries.values()):
                self._write(query, f"{key}/{number}")
            self._write_note(key, {"rows": {name: tables[name].rows for name in queries}, **note})

    def withdraw(self, key: str) -> None:
        self._write_note(key, {})

    def note(self, key: str) -> dict[str, Any]:
        """It is empty if nothing whole is saved under the key."""
        if not self.folder:
            return {}
        try:
            with worded("reading a checkpoint"):
                found = self.session.spark.read.schema("note STRING").parquet(self._pattern(f"{key}/note")).collect()
                note = dict(json.loads(found[0][0])) if found else {}
                counts = {name: frame.count() for name, frame in self.frames(key, note).items()}
        except DataError:
            return {}
        return note if counts == note.get("rows") else {}

    def frames(self, key: str, note: Mapping[str, Any]) -> dict[str, DataFrame]:
        names = enumerate(note.get("rows", ()))
        return {name: self.session.spark.read.parquet(self._pattern(f"{key}/{n}")) for n, name in names}

    def restore(self, key: str, note: Mapping[str, Any]) -> dict[str, Stored]:
        views = {name: self.session.name(frame) for name, frame in self.frames(key, note).items()}
        return {name: self.session.counted(self.session.store(f"SELECT * FROM {view}")) for name, view in views.items()}

    def _pattern(self, path: str) -> str:
        return exactly(f"{self.folder}/{path}")

    def _write_note(self, key: str, note: Mapping[str, object]) -> None:
        self._write(f"SELECT {string(json.dumps(note))} AS note", f"{key}/note")

    def _write(self, query: str, path: str) -> None:
        self.session.spark.sql(query).write.mode("overwrite").parquet(f"{self.folder}/{path}")


class Snapshots:
    """The states of one recursion. Two places take turns, so that one is whole while the other is written."""

    def __init__(self, checkpoints: Checkpoints, key: str) -> None:
        self.checkpoints, self._keys = checkpoints, [f"{key}/rounds-a", f"{key}/rounds-b"]
        self._due = monotonic() + SECONDS_BETWEEN_SNAPSHOTS

    def latest(self) -> tuple[int, dict[str, Stored]]:
        """The number of rounds that were done, and the tables after them."""
        notes = {key: self.checkpoints.note(key) for key in self._keys}
        self._keys.sort(key=lambda key: notes[key].get("rounds", 0))
        note = notes[key := self._keys[-1]]
        return (note["rounds"], self.checkpoints.restore(key, note)) if note else (0, {})

    def offer(self, rounds: int, tables: Mapping[str, Stored], delta_sizes: Mapping[str, int]) -> None:
        if not self.checkpoints.folder or (started := monotonic()) < self._due:
            return
        # A relation that no join fed in this round still has the flags of an earlier delta.
        queries = {
            name: f"SELECT * EXCEPT ({FRESH}), {FRESH if delta_sizes[name] else 'false'} AS {FRESH} FROM {table.view}"
            for name, table in tables.items()
        }
        self.checkpoints.withdraw(self._keys[0])
        self.checkpoints.save(self._keys[0], queries, tables, rounds=rounds)
        self._keys.reverse()
        self._due = monotonic() + max(SECONDS_BETWEEN_SNAPSHOTS, WORK_PER_SNAPSHOT * (monotonic() - started))
