"""`run --watch`: runs again whenever a file that the run reads is saved."""

from __future__ import annotations

import gc
import glob
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from time import sleep

import click
import watchfiles

from lemmasql.cli.destinations import Destination
from lemmasql.cli.options import JobOptions
from lemmasql.cli.terminal import print_diagnostics
from lemmasql.errors import Error, counted

Stamps = dict[str, tuple[int, int, int]]  # the time, size and inode of each file
LOOK_EVERY = 1000  # milliseconds: new folders and network drives send no events
SETTLED_AFTER = 0.1  # seconds


def keep_running(
    run: Callable[[], None], rules: Path, destination: Destination, report: Path | None, options: JobOptions
) -> None:
    """Files are stamped before a run reads them, so that a save in the middle of it is not missed."""
    while True:
        reading = _Reading(rules, options)
        try:
            run()
        except Error as error:
            print_diagnostics(error)
        except click.UsageError as error:  # an edit to the rules may cause one, or cure it
            click.echo(f"Error: {error.message}", err=True)
        gc.collect()  # frees the run's tables, which would otherwise stay in memory through the next
        reading.accept(destination, report)
        click.echo(f"watching {counted(len(reading.stamps), 'file')}; Ctrl-C stops", err=True)
        changed = ", ".join(sorted({os.path.basename(path) for path in reading.next_change()}))
        click.secho(f"\n{datetime.now():%H:%M:%S} changed: {changed}", bold=True, err=True)


class _Reading:
    """The files that a run reads, whether or not they exist."""

    def __init__(self, rules: Path, options: JobOptions) -> None:
        self.patterns: set[str] = set()
        self.stamps: Stamps = {}
        self.outputs_in = options.rule_file(rules).visit_files(self.note)

    def note(self, pattern: str) -> None:
        self.patterns.add(pattern)
        self.stamps = _stamps([pattern]) | self.stamps

    def accept(self, destination: Destination, report: Path | None) -> None:
        """What the run wrote itself is no change, even where it is also a source."""
        out, into = destination.folder, destination.into
        paths = [*(self.outputs_in(out) if isinstance(out, Path) else ()), report, into, into and f"{into}-wal"]
        written = _stamps(glob.escape(str(path)) for path in paths if path)
        self.stamps |= {path: stamp for path, stamp in _stamps(self.patterns).items() if path in written}

    def next_change(self) -> set[str]:
        """Waits until something differs and has stopped changing. Editors save by renaming, so it watches folders."""
        folders = {os.path.dirname(path) for path in self.stamps} or {os.curdir}
        while (now := _stamps(self.patterns)) == self.stamps:
            with suppress(OSError, RuntimeError):  # a folder has gone, or the system has no watches left
                next(watchfiles.watch(*folders, recursive=False, rust_timeout=LOOK_EVERY, yield_on_timeout=True))
            sleep(SETTLED_AFTER)
        before = self.stamps
        while now != before:
            sleep(SETTLED_AFTER)
            before, now = now, _stamps(self.patterns)
        return {path for path, _ in now.items() ^ self.stamps.items()}


def _stamps(patterns: Iterable[str]) -> Stamps:
    stamps = {}
    for pattern in patterns:
        with suppress(OSError, ValueError):
            for path in glob.glob(pattern, recursive=True):
                found = os.stat(path)
                stamps[os.path.realpath(path)] = found.st_mtime_ns, found.st_size, found.st_ino
    return stamps
