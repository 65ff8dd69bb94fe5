"""The rows of the relations in rules/memory. Times are Unix milliseconds here, and timestamps in the store."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection as Cursor

from lemmasql import Database
from lemmasql.memory.models import LAST_MS, Kind
from lemmasql.memory.words import code, digest
from lemmasql.sql import text as sql

EPOCH = datetime(1970, 1, 1)
NEVER = LAST_MS + 1
NODES_PER_EVENT = 10_000  # a node's number is its event's times this, plus its position
TIMES = frozenset({"observed", "ingested", "since", "known"})
OPTIONAL = frozenset({"environment", "reply", "refusal"})
# The sources of the events that the memory writes itself.
DIRECT, TRIPLES, FORGETTING = "lemmasql.direct", "lemmasql.triples", "lemmasql.forgetting"
QUOTES = ("source", "passage")  # the `op` of the nodes that keep an event's own words
FEW_ROWS = 30  # up to this many rows are inserted faster as tuples than as Arrow
_serial = count(1)


class Entry(NamedTuple):
    """A row of `memory_event`."""

    id: str
    number: int
    scope: str
    tenant: str
    project: str
    environment: str | None
    source: str
    trace: str
    span: str
    seq: int
    span_kind: str
    name: str
    status: str
    text: str
    payload: str
    observed: int
    ingested: int
    commit: int

    @property
    def is_erased(self) -> bool:
        return not self.text

    @property
    def details(self) -> dict[str, Any]:
        """The payload of an event that the memory wrote itself. Any other payload is another program's, and means
        nothing here.
        """
        payload = json.loads(self.payload) if self.source in (DIRECT, TRIPLES, FORGETTING) else None
        return payload if isinstance(payload, dict) else {}


class Distilled(NamedTuple):
    event: int
    turn: int
    distiller: str
    reply: str | None = None
    refusal: str | None = None


class Node(NamedTuple):
    """`op` is what made it: `add`, `update` or `invalidate`; `source` for an event's episode; `passage`; or `triple`.

    `length` counts its distinct terms, and is 0 if it is not in the index. `thread` stands for its trace.
    """

    id: str
    number: int
    scope: str
    event: str
    kind: Kind
    text: str
    op: str
    cues: str
    since: int
    known: int
    key: int
    length: int
    thread: int
    seq: int


class Link(NamedTuple):
    source: str
    kind: str
    target: str
    weight: float
    since: int
    known: int


def now() -> int:
    return time.time_ns() // 1_000_000


def moment(unix_ms: int) -> datetime:
    return EPOCH + timedelta(milliseconds=unix_ms)


def millis(time: datetime) -> int:
    """A time with no zone is in UTC."""
    return (time.replace(tzinfo=None) - (time.utcoffset() or timedelta()) - EPOCH) // timedelta(milliseconds=1)


def instant(unix_ms: int) -> str:
    """The time as an SQL literal."""
    return sql.literal(moment(unix_ms))


@lru_cache(maxsize=10_000)
def term_code(scope: str, term: str) -> int:
    """Each scope has its own codes, so that one scope's words never weigh on another's search."""
    return code(scope, term)


def node_id(event: str, position: int) -> str:
    return f"node_{digest(event, position)}"


def episode_of(number: int) -> int:
    """The number of the episode that a node was drawn from."""
    return number - number % NODES_PER_EVENT


def columns(row: type[Any], table: str) -> str:
    """The select list that gives such rows."""
    return ", ".join(
        f"epoch_ms({table}.{field}) AS {field}" if field in TIMES else f"{table}.{sql.name(field)}"
        for field in row._fields
    )


def insert(db: Database, relation: str, rows: Sequence[Any], fields: Sequence[str] = ()) -> None:
    """Inserts named tuples, or plain tuples with these `fields`."""
    if rows:
        db.insert(relation, _stored(rows, fields or rows[0]._fields))


def delete(db: Database, relation: str, rows: Sequence[Any]) -> None:
    if rows:
        db.delete(relation, _stored(rows, rows[0]._fields))


def _stored(rows: Sequence[Any], fields: Sequence[str]) -> Any:
    """The rows as the store takes them, with timestamps in place of milliseconds."""
    if len(rows) <= FEW_ROWS:
        are_times = [name in TIMES for name in fields]
        return [
            tuple(moment(value) if is_time else value for is_time, value in zip(are_times, row, strict=True))
            for row in rows
        ]
    import pyarrow

    types = {"timestamp": pyarrow.timestamp("ms"), "optional": pyarrow.string()}
    kinds = ("timestamp" if name in TIMES else "optional" if name in OPTIONAL else "" for name in fields)
    arrays = map(pyarrow.array, zip(*rows, strict=True), map(types.get, kinds))
    return pyarrow.table(list(arrays), names=list(fields))


def spoken(node: Node) -> str:
    """The node's text as a model should read it, which for a triple is without the arrow."""
    return " ".join(re.sub(r"-->|--|_", " ", node.text).split()) if node.op == "triple" else node.text


def among(column: str, values: Sequence[int] | Sequence[str]) -> str:
    return f"{column} IN ({', '.join(map(sql.literal, values))})" if values else "false"


@contextmanager
def lent(cursor: Cursor, table: Any) -> Iterator[str]:
    """Lets the cursor read Arrow data or a dictionary of columns, and yields the table name to use for it."""
    import pyarrow

    name = f"lent_{next(_serial)}"
    cursor.register(name, pyarrow.table(table))
    yield name
    cursor.unregister(name)
