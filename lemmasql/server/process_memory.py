"""Keeps the memory of a process that runs for long within bounds."""

from __future__ import annotations

import gc
import os
import sys

COLLECT_EVERY = 2000  # new objects
FOR_LIBRARIES = 2 * 10**9  # bytes, mostly reserved and never touched
FOR_EACH_CORE = 64 * 10**6  # the stacks of its threads


def collect_promptly() -> None:
    """Turns garbage collection back on. The command line puts it off, which suits a short job but not a server."""
    gc.collect()
    gc.freeze()  # what is left is imported code, which need not be looked at again
    gc.set_threshold(COLLECT_EVERY)


def cap_memory(duckdb_limit: int) -> None:
    """Limits the whole process, so that a call which needs too much memory fails instead of killing the server.

    DuckDB's own limit does not count texts that are being computed, and one `replace` can make gigabytes of those.
    """
    if sys.platform == "linux":
        import resource

        wanted = 2 * duckdb_limit + FOR_LIBRARIES + FOR_EACH_CORE * (os.cpu_count() or 1)
        soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if soft == resource.RLIM_INFINITY or wanted < soft:
            resource.setrlimit(resource.RLIMIT_DATA, (wanted, hard))
