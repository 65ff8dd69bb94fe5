"""Run many small statements side by side. DuckDB gives each of them one core, most of it to planning."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import TypeVar

from duckdb import DuckDBPyConnection as Connection

from lemmasql.engine.database import interruptibly

T = TypeVar("T")


def side_by_side(connection: Connection, tasks: Sequence[Callable[[Connection], T]], cursors: int) -> list[T]:
    """Gives each task's result, or raises the error of the first one in the list that fails.

    A task may get another cursor of the connection, which sees neither its transaction nor its temporary tables.
    """
    cursors = min(cursors, len(tasks))
    if cursors < 2:
        return [task(connection) for task in tasks]
    waiting, results, errors = deque(enumerate(tasks)), dict[int, T](), dict[int, BaseException]()

    def work(cursor: Connection) -> None:
        # Tasks start in order and run to their end, so the same error is the first however the threads take turns.
        with suppress(IndexError):
            while True:
                number, task = waiting.popleft()
                try:
                    results[number] = task(cursor)
                except BaseException as error:
                    errors[number] = error
                    waiting.clear()

    with ExitStack() as opened:
        others = [opened.enter_context(connection.cursor()) for _ in range(cursors - 1)]
        interruptibly(*((cursor, partial(work, cursor)) for cursor in (connection, *others)))
    if errors:
        raise errors[min(errors)]
    return [results[number] for number in range(len(tasks))]
