"""Keeps Python's collector of cycles from slowing the compiler down."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """For work that makes many nodes, which stay and form no cycles. Searching them again and again takes a third of
    the time, and more the larger a program is.
    """
    # Only the thread that has paused the collector touches it, so that another cannot leave it off for good.
    if was_enabled := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
