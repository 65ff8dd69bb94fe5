"""Opens DuckDB as we need it, and words its errors."""

from __future__ import annotations

import os
import re
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path
from tempfile import gettempdir
from typing import TypeVar

import duckdb
from duckdb import DuckDBPyConnection as Connection

from lemmasql.atomic import Drafts
from lemmasql.engine.options import Options
from lemmasql.errors import NOWHERE, Diagnostic, EvaluationError, Span

T = TypeVar("T")

MEMORY_SIZE = re.compile(r"(\d+(?:\.\d+)?)\s*([KMGT])(i?)B?", re.IGNORECASE)
LOOK_EVERY, LOOK_CLOSELY_EVERY = 1.0, 0.05  # seconds
SMALLEST_MEMORY = 50_000_000


class OutOfMemory(EvaluationError):
    """A statement needed more memory than the limit, and could not spill."""


def settings(options: Options) -> dict[str, str | bool | int]:
    chosen: dict[str, str | bool | int] = {
        "autoinstall_known_extensions": False,
        "python_enable_replacements": False,
        # The first can merge subplans that differ. The second narrows keys, and ours are narrow already.
        "disabled_optimizers": "common_subplan,compressed_materialization",
    }
    if options.threads:
        chosen["threads"] = options.threads
    if options.memory_limit:
        chosen["memory_limit"] = f"{memory_bytes(options.memory_limit)}B"
    return chosen


def memory_bytes(size: str) -> int:
    """
    >>> memory_bytes("1.5GB"), memory_bytes("512 MiB")
    (1500000000, 536870912)
    """
    found = MEMORY_SIZE.fullmatch(size.strip())
    amount = int(float(found[1]) * (1024 if found[3] else 1000) ** ("KMGT".index(found[2].upper()) + 1)) if found else 0
    if not SMALLEST_MEMORY <= amount < 2**60:
        raise EvaluationError(
            Diagnostic("memory", f"`{size}` is no memory limit", help="write 50MB or more, as in 4GB")
        )
    return amount


def open_scratch(options: Options) -> Connection:
    """A database in memory. It spills to a private folder, which the next run clears if this one is killed."""
    config, drafts = settings(options), Drafts()
    config["temp_directory"] = str(drafts.add(Path(gettempdir(), f"lemmasql-{os.urandom(8).hex()}")))
    connection = duckdb.connect(config={**config})
    weakref.finalize(connection, drafts.close)
    return connection


def count_of(connection: Connection, statement: str) -> int:
    """The one number that a statement gives, such as the rows it wrote."""
    return int(connection.execute(statement).fetchall()[0][0])


def interruptibly(
    *calls: tuple[Connection, Callable[[], T]],
    on_stop: Callable[[], None] = lambda: None,
    look: Callable[[], None] | None = None,
) -> list[T]:
    """Runs the calls side by side, each on its connection. DuckDB never looks for Ctrl-C in the middle of a recursive
    CTE, so the calling thread only waits, and stops them if it is interrupted or one of them fails.
    Meanwhile it may `look` at how they are doing, and raise. `on_stop` is called before they are stopped.
    """
    with ThreadPoolExecutor(len(calls)) as pool:
        futures = [pool.submit(call) for _, call in calls]
        try:
            while (
                state := wait(futures, LOOK_CLOSELY_EVERY if look else LOOK_EVERY, FIRST_EXCEPTION)
            ).not_done and not any(future.exception() for future in state.done):
                if look:
                    look()
                if futures[0].done():  # A canceller knows only the first connection, so that one is kept listening.
                    calls[0][0].execute("SELECT sleep_ms(50)").fetchall()
            return [future.result() for future in (futures if not state.not_done else state.done)]
        finally:
            on_stop()
            while running := [
                connection for (connection, _), job in zip(calls, futures, strict=True) if not job.done()
            ]:
                for connection in running:
                    connection.interrupt()
                wait(futures, timeout=0.05)


@contextmanager
def worded(doing: str, span: Span = NOWHERE) -> Iterator[None]:
    """Turns what DuckDB raises into our own errors. `doing` completes "while ..."."""
    try:
        yield
    except duckdb.Error as error:
        if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        raise _translate(error, doing, span) from error
    except RuntimeError as error:
        if "interrupted" in str(error):
            raise KeyboardInterrupt from None
        raise


def is_full_disk(error: duckdb.Error) -> bool:
    return any(sign in str(error) for sign in ("No space left", "max_temp_directory_size", "File too large", "quota"))


def _translate(error: duckdb.Error, doing: str, span: Span) -> EvaluationError:
    def problem(code: str, message: str, remedy: str) -> Diagnostic:
        return Diagnostic(code, f"{message} while {doing}", span, remedy)

    cause = str(error).partition("\n")[0].partition("Error: ")[2]
    if is_full_disk(error):
        remedy = "free some space, set TMPDIR to a larger disk, or raise --memory-limit"
        return EvaluationError(problem("disk-full", "the disk filled up", remedy))
    match error:
        case duckdb.OutOfMemoryException():
            return OutOfMemory(problem("memory", "memory ran out", "raise --memory-limit, or lower -j"))
        case duckdb.InterruptException():
            return EvaluationError(problem("cancelled", "the work was cancelled", ""))
        case duckdb.IOException():
            return EvaluationError(problem("file", f"a file could not be used ({cause})", "check the disk and TMPDIR"))
        case duckdb.OutOfRangeException() | duckdb.ConversionException():
            return EvaluationError(problem("fault", "a value outgrew its type", "round it, or use `float(...)`"))
    return EvaluationError(problem("internal", f"DuckDB refused our SQL ({cause})", "this is a fault in lemmasql"))
