"""`run --report`: what a run did, as JSON for whatever schedules it."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING

import click

from lemmasql.atomic import write_text
from lemmasql.errors import NOWHERE, DataError, Diagnostic, Error

if TYPE_CHECKING:
    from lemmasql import Commit, Database, Run


@dataclass
class Figures:
    """None is unknown: with no store there is no earlier run, and only inputs and outputs are sure to be whole."""

    rows: int | None = None
    gained: int | None = None
    lost: int | None = None
    seconds: float = 0


@dataclass
class Report:
    commit: int | None = None
    changed: bool | None = None
    relations: dict[str, Figures] = field(default_factory=dict)
    published: dict[str, dict[str, int]] | None = None
    warnings: list[Diagnostic] = field(default_factory=list)

    def add_run(self, run: Run, warnings: Iterable[Diagnostic]) -> None:
        self.relations = {name: Figures(rows, seconds=seconds) for name, (rows, seconds) in run.figures().items()}
        self.warnings += [*warnings, *run.warnings]

    def add_commit(self, db: Database, commit: Commit) -> None:
        self.commit, self.changed = commit.id, commit.is_new
        self.warnings += commit.warnings
        sizes = dict.fromkeys(commit.changes, 0) | dict(db.sql("SELECT name, rows FROM lemmasql.relations").rows())
        for name, rows in sizes.items():
            gained, lost, *_ = commit.changes.get(name, (0, 0))
            self.relations[name] = Figures(rows, gained, lost, commit.seconds.get(name, 0))


def reported(run: Callable[[Report], None], path: Path, rules: Path) -> None:
    """A run that fails, or is killed, must not leave the last run's success behind."""
    report, started, clock = Report(), datetime.now(UTC), perf_counter()

    def save(status: str, errors: Iterable[Diagnostic] = ()) -> None:
        figures = {name: replace(own, seconds=round(own.seconds, 6)) for name, own in sorted(report.relations.items())}
        content = {
            "status": status,
            "rules": str(rules),
            "started": started.isoformat(timespec="milliseconds"),
            "seconds": round(perf_counter() - clock, 6),
            "commit": report.commit,
            "changed": report.changed,
            "relations": {name: asdict(own) for name, own in figures.items()},
            **({} if report.published is None else {"published": report.published}),
            "warnings": list(map(_described, report.warnings)),
            "errors": list(map(_described, errors)),
        }
        _write(path, json.dumps(content, indent=2) + "\n")

    _refuse_another_file(path)
    save("running")
    try:
        run(report)
    except BaseException as error:
        with suppress(Error):
            save("failed", _problems(error))
        raise
    save("ok")


def _problems(error: BaseException) -> Iterable[Diagnostic]:
    match error:
        case Error():
            return error.diagnostics
        case click.UsageError():
            return [Diagnostic("usage", error.message)]
        case KeyboardInterrupt():
            return [Diagnostic("interrupted", "the run was interrupted")]
    return [Diagnostic("internal", f"{type(error).__name__}: {error}")]


def _described(problem: Diagnostic) -> dict[str, object]:
    place = None if problem.span is NOWHERE else problem.span.place
    return {
        "code": problem.code,
        "message": problem.message,
        "place": place,
        "notes": problem.notes,
        "help": problem.help,
    }


def _refuse_another_file(path: Path) -> None:
    """Leaving out the report's name would otherwise put it over the next argument, such as the rules or the data."""
    with suppress(OSError):
        if not path.exists():
            return
        if path.is_file():
            with path.open("rb") as file:
                if b"".join(file.read(64).split())[:10] in (b"", b'{"status":'):
                    return
        raise DataError(
            Diagnostic("file", f"{path} exists, and is not a report", help="name another file, or remove it")
        )


def _write(path: Path, text: str) -> None:
    """Whoever polls the file never sees half of it."""
    try:
        write_text(path, text)
    except OSError as error:
        raise DataError(Diagnostic("file", f"cannot write {path}: {error.strerror}", help="check the path")) from None
