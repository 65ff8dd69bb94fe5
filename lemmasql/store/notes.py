"""What a store notes about the files that it has read and written, to spare the next run that work.

Notes are no part of the history, and any of them can be dropped at the cost of doing the work again. Each has the
release that wrote it, and no other relies on it. Their table is made when the first one is kept.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from typing import Any, Literal

from duckdb import DuckDBPyConnection as Connection

from lemmasql.errors import Diagnostic
from lemmasql.sql import text
from lemmasql.store.definition import to_json
from lemmasql.store.layout import this_release
from lemmasql.store.schema import META, has_table

NOTES = f"{META}.file_notes"
Topic = Literal["read", "written"]


def digest_of(value: object) -> str:
    """Stands in a note for a value that need only be compared."""
    return sha256(to_json(value).encode()).hexdigest()[:32]


def encode_warnings(warnings: Iterable[Diagnostic]) -> list[list[str]]:
    """A file that is left alone repeats the warnings that it gave, so its note has them."""
    return [[warning.code, warning.message, warning.help] for warning in warnings]


def decode_warnings(stored: Iterable[Sequence[str]]) -> list[Diagnostic]:
    return [Diagnostic(code, message, help=help, severity="warning") for code, message, help in stored]


def notes_on(connection: Connection, topic: Topic) -> dict[str, Any]:
    if not has_table(connection, "file_notes"):
        return {}
    query = f"SELECT subject, note FROM {NOTES} WHERE topic = '{topic}' AND release = '{this_release()}'"
    return {subject: json.loads(note) for subject, note in connection.execute(query).fetchall()}


def keep_notes(connection: Connection, topic: Topic, notes: Mapping[str, object]) -> None:
    """Replaces the notes on these subjects. None drops one."""
    if not notes:
        return
    subjects = ", ".join(map(text.string, notes))
    connection.execute(
        f"CREATE TABLE IF NOT EXISTS {NOTES} (topic VARCHAR, subject VARCHAR, release VARCHAR, note VARCHAR);\n"
        f"DELETE FROM {NOTES} WHERE topic = '{topic}' AND subject IN ({subjects})"
    )
    if kept := {subject: json.dumps(note) for subject, note in notes.items() if note is not None}:
        rows = f"SELECT '{topic}', unnest($1), '{this_release()}', unnest($2)"
        connection.execute(f"INSERT INTO {NOTES} {rows}", [list(kept), list(kept.values())])


def drop_notes(connection: Connection) -> None:
    if has_table(connection, "file_notes"):
        connection.execute(f"DELETE FROM {NOTES}")
