"""What is being explored, and how the explorer learns that it has changed."""

from __future__ import annotations

import glob
import os
import time
from asyncio import CancelledError
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from lemmasql import Database, Error
from lemmasql.display import read_time
from lemmasql.server.workers import Workers

if TYPE_CHECKING:
    from lemmasql.server.explorer.trials import PrivateCopy

T = TypeVar("T")
COARSEST_FILE_TIME = 2  # seconds, as on FAT
LONGEST_RELOAD = 3600  # seconds


def _today() -> str:
    return str(read_time("now").date())


def stamp_of(patterns: Iterable[str], coarseness: float = 0) -> str:
    """Differs whenever one of the files does, and on each new day, which rules may read. It opens no file.

    Two writes within `coarseness` seconds may leave a file the same time, so its growing older counts as a change too.
    """
    states: list[object] = [_today()]
    for path in sorted(path for pattern in patterns for path in glob.glob(pattern, recursive=True)):
        with suppress(OSError):
            found = os.stat(path)
            is_recent = abs(time.time() - found.st_mtime) < coarseness
            states.append((path, found.st_mtime_ns, found.st_size, found.st_ino, is_recent))
    return sha256(ascii(states).encode()).hexdigest()[:16]


def store_stamp(path: Path) -> str:
    """A commit goes first to DuckDB's log, which is beside the file."""
    stem, mark, rest = (real := path.resolve()).name.partition("?")
    files = real, real.with_name(f"{stem}.wal{mark}{rest}")
    return stamp_of((glob.escape(str(file)) for file in files), COARSEST_FILE_TIME)


class WatchedRules:
    """A rule file that is kept in a store in memory. Each time that it or a source is saved makes a commit.

    `patterns` finds the files that `load` will read.
    """

    def __init__(self, patterns: Callable[[], list[str]], load: Callable[[], None]) -> None:
        self._find_patterns, self._load = patterns, load
        self._patterns: list[str] = []
        self._seen = self.stamp = self.problem = ""
        self._is_loading = False

    def load(self) -> None:
        """The files are stamped before they are read, so that a save in the meantime is not missed."""
        self._patterns = self._find_patterns()
        self._seen = stamp_of(self._patterns)
        self._load()
        self.stamp = self._seen

    async def catch_up(self, workers: Workers) -> None:
        """After an error, the last good commit stays on show."""
        if self._is_loading or stamp_of(self._patterns) == self._seen:
            return
        self._is_loading = True
        try:
            await workers.write(self.load, timeout=LONGEST_RELOAD)
            self.problem = ""
        except Error as error:
            self.problem = str(error)
        except CancelledError:  # The page that asked has gone, so the next must start again.
            self._seen = ""
            raise
        finally:
            self._is_loading = False


@dataclass
class Subject:
    """`path` is that of the store or, with `rules`, of the rule file. A download has at most `most_rows`.

    A subject that `is_shared` is behind the tokens of `serve`, which must not stay in an address.
    """

    path: Path
    db: Database
    workers: Workers
    most_rows: int
    is_shared: bool = False
    rules: WatchedRules | None = None
    copy: PrivateCopy | None = None

    async def read(self, work: Callable[[Database], T]) -> T:
        return await self.workers.read(lambda: work(self.db))

    async def try_out(self, work: Callable[[Database], T]) -> T:
        return await (self.copy.run(work) if self.copy else self.workers.write(lambda: work(self.db)))

    async def pulse(self) -> dict[str, object]:
        """Pages ask for this every second, so it leaves the store closed."""
        if self.rules:
            await self.rules.catch_up(self.workers)
        stamp, problem = (self.rules.stamp, self.rules.problem) if self.rules else (store_stamp(self.path), "")
        name = os.fsencode(self.path.name).decode(errors="replace")
        return {"name": name, "shared": self.is_shared, "stamp": stamp, "day": _today(), "problem": problem}
