"""`run --report`: what a run did, as JSON for whatever schedules it."""

from __future__ import annotations

import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING

import click

from lemmasql.engine.database import count_of, worded
from lemmasql.errors import NOWHERE, DataError, Diagnostic, Error
from lemmasql.sql.relations import base_query
from lemmasql.syntax.intervals import is_temporal
from lemmasql.syntax.names import written

if TYPE_CHECKING:
    from lemmasql.api import Database
    from lemmasql.engine.executor import Executor
    from lemmasql.job import Job
    from lemmasql.store.transaction import Commit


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
    warnings: list[Diagnostic] = field(default_factory=list)

    def add_job(self, job: Job, evaluation: Executor) -> None:
        seconds = defaultdict(float, job.seconds)
        for step in evaluation.procedure.computations:
            names = {written(name) for name in step.stratum.names}
            for name in names:
                seconds[name] += evaluation.seconds[step.stratum.names[0]] / len(names)
        queries = {written(output.name): evaluation.query(output.name) for output in job.logic.outputs}
        for name, relation in job.logic.relations.items():
            if relation.is_base and not is_temporal(relation.columns) and (name in job.loaded or not relation.input):
                table = job.loaded[name][0] if relation.input else None
                queries.setdefault(name, f"({base_query(replace(relation, repeats='merge'), table)})")
        with worded("counting rows"):
            rows = {name: count_of(job.connection, f"SELECT count(*) FROM {query}") for name, query in queries.items()}
        names = {name for name, relation in job.analysed.relations.items() if not relation.hidden}
        self.relations = {name: Figures(rows.get(name), seconds=seconds[name]) for name in names}
        self.warnings += [*job.logic.warnings, *evaluation.warnings]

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
        figures = {name: replace(it, seconds=round(it.seconds, 6)) for name, it in sorted(report.relations.items())}
        content = {
            "status": status,
            "rules": str(rules),
            "started": started.isoformat(timespec="milliseconds"),
            "seconds": round(perf_counter() - clock, 6),
            "commit": report.commit,
            "changed": report.changed,
            "relations": {name: asdict(it) for name, it in figures.items()},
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
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(text, encoding="utf-8")
        draft.replace(path)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise DataError(Diagnostic("file", f"cannot write {path}: {error.strerror}", help="check the path")) from None
