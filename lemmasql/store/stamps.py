"""Tells whether a file still has the bytes that it had, mostly without reading it.

A file's size and time of modification prove nothing, as any program can set the time back. Its time of last change
(`st_ctime`) cannot be set, so a file with the same size, inode and times is the same file. One that differs in any of
them may still have the same bytes, as after a `touch` or a new copy, and then its digest decides.
"""

from __future__ import annotations

import hashlib
import stat
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

CLOCK_TICK = 20_000_000  # nanoseconds: two writes that are further apart than this get different times
COARSE_TIME = 10_000_000  # nanoseconds: FAT and mounted object stores round their times to this, and let them be set


class Stamp(NamedTuple):
    """`status` is empty where the system keeps no time of change that can be relied on."""

    status: str
    digest: str


def status_of(path: Path) -> str | None:
    """None for anything but a plain file that can be looked at."""
    with suppress(OSError):
        found = path.stat()
        if stat.S_ISREG(found.st_mode):
            return f"{found.st_ino} {found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"
    return None


def stamp_of(path: Path, earlier: Stamp | None = None) -> Stamp | None:
    """The file's stamp now. None if it is not a plain file, cannot be read, or is being written."""
    if (status := status_of(path)) is None:
        return None
    if earlier and earlier.status == status:
        return earlier
    changed = int(status.rpartition(" ")[2])
    if 0 <= (age := time.time_ns() - changed) < CLOCK_TICK:  # a write in this same tick would leave the status as it is
        time.sleep((CLOCK_TICK - age) / 1e9)
    try:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except OSError:
        return None
    # On Windows, `st_ctime` is the time of creation.
    is_reliable = sys.platform != "win32" and age >= 0 and changed % COARSE_TIME != 0
    return Stamp(status if is_reliable else "", digest) if status_of(path) == status else None


def have_same_bytes(one: Stamp | None, other: Stamp | None) -> bool:
    return bool(one and other and one.digest == other.digest)
