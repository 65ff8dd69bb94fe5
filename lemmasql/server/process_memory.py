"""Keeps the memory of a process that runs for long within bounds."""

from __future__ import annotations

import gc
import os
import sys

COLLECT_EVERY = 2000  # new objects
FOR_LIBRARIES = 2 * 10**9  # bytes, mostly reserved and never touched
FOR_EACH_CORE = 64 * 10**6  # the stacks of its threads


def collect_promptly() -> None:
    """The command line puts collection off, as suits a short job. A server would pile up its requests' garbage."""
    gc.collect()
    gc.freeze()  # what is left is imported code, which need not be looked at again
    gc.set_threshold(COLLECT_EVERY)


def cap_memory(duckdb_limit: int) -> None:
    """DuckDB's limit leaves out texts that are being computed, and one `replace` can make gigabytes of those without a
    pause for an interrupt. Under this limit the allocation fails, and with it the call, instead of the process.
    """
    if sys.platform == "linux":
        import resource

        wanted = 2 * duckdb_limit + FOR_LIBRARIES + FOR_EACH_CORE * (os.cpu_count() or 1)
        soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if soft == resource.RLIM_INFINITY or wanted < soft:
            resource.setrlimit(resource.RLIMIT_DATA, (wanted, hard))
