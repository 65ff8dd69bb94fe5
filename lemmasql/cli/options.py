"""The options that say how to read and evaluate a rule file."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from datetime import datetime
from functools import wraps
from pathlib import Path
from typing import Any
from warnings import simplefilter

import click

from lemmasql import DEFAULT_RECURSION_LIMIT, RuleFile
from lemmasql.cli.terminal import print_diagnostics, progress_line
from lemmasql.display import memory_bytes, read_time
from lemmasql.errors import DataWarning, Error


class LocalPath(click.Path):
    """An address would pass for a path, and its password would then be printed and become the name of a folder."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if isinstance(value, str) and "://" in value:
            self.fail("give a local path, not an address; a database goes in --in or --into", param, ctx)
        return super().convert(value, param, ctx)


FILE = LocalPath(dir_okay=False, path_type=Path)
FOLDER = LocalPath(file_okay=False, path_type=Path)
MOST_THREADS = 1024


@dataclass(frozen=True)
class JobOptions:
    facts: Path | None
    database: str | None
    settings: Sequence[tuple[str, str]]
    jobs: int | None
    memory_limit: str | None
    recursion_limit: int
    includes: Sequence[Path]
    macros: Sequence[str]
    legacy: bool
    word_size: int
    functors: Path | None
    no_warn: bool

    @property
    def engine(self) -> dict[str, Any]:
        """The arguments that `connect` and `RuleFile` share."""
        return {"threads": self.jobs, "memory_limit": self.memory_limit, "recursion_limit": self.recursion_limit}

    def rule_file(self, rules: str | Path, on_progress: Callable[[str], None] = lambda _: None) -> RuleFile:
        if self.facts and self.database:
            raise click.UsageError("--facts and --in both say where inputs are: give one")
        return RuleFile(
            rules,
            facts=self.facts,
            database=self.database,
            spelt=dict(self.settings),
            includes=self.includes,
            macros=[macro for macros in self.macros for macro in macros.split()],
            legacy=self.legacy,
            word_size=self.word_size,
            functors=self.functors,
            on_progress=on_progress,
            on_warning=self.warn,
            **self.engine,
        )

    @contextmanager
    def working_on(self, rules: Path) -> Iterator[RuleFile]:
        """Shows progress for as long as the block runs."""
        if self.no_warn:
            simplefilter("ignore", DataWarning)
        with progress_line() as progress:
            yield self.rule_file(rules, progress)

    def warn(self, *warnings: Any) -> None:
        if not self.no_warn:
            print_diagnostics(*warnings)


def _settings(_context: click.Context, _option: click.Parameter, given: Sequence[str]) -> list[tuple[str, str]]:
    if not all("=" in setting for setting in given):
        raise click.BadParameter("write NAME=VALUE")
    return [(name.strip().lstrip("$"), value) for name, _, value in (setting.partition("=") for setting in given)]


def named_database(_context: click.Context, _option: click.Parameter, given: str | None) -> str | None:
    """An empty one is most likely a variable that is not set."""
    if given == "":
        raise click.BadParameter("give a DuckDB file, a SQLite file or a postgresql:// address")
    return given


def _threads(_context: click.Context, option: click.Parameter, given: str) -> int | None:
    return None if given == "auto" else click.IntRange(0, MOST_THREADS)(given, option) or None


def _memory(_context: click.Context, _option: click.Parameter, given: str | None) -> str | None:
    try:
        return given if given is None or memory_bytes(given) else None
    except Error as error:
        raise click.BadParameter(error.diagnostics[0].help) from None


def valid_time(given: str) -> datetime:
    try:
        return read_time(given)
    except (ValueError, Error):
        raise click.BadParameter("give a time such as 2026-03-01, 2026-03-01T10:14+01:00 or now") from None


AS_OF = click.option("--as-of", type=valid_time, metavar="T", help="What holds at this instant.")
HISTORY = click.option("--history", is_flag=True, help="Answer for all time, with the interval of each row.")
SOUFFLE_OPTIONS = [
    click.option("-I", "--include-dir", "includes", multiple=True, type=FOLDER, help="Folder for Soufflé's #include."),
    click.option(
        "-M", "--macro", "macros", multiple=True, metavar="NAME=VALUE", help="Macro for Soufflé's preprocessor."
    ),
    click.option("--legacy", is_flag=True, help="Relax the check of Soufflé's subtypes."),
    click.option(
        "--word-size", type=click.Choice([32, 64]), default=32, help="Bits in Soufflé's numbers. [default: 32]"
    ),
]
JOB_OPTIONS = [
    click.option(
        "-F", "--facts", "--fact-dir", type=FOLDER, help="Folder with a file for each input that has no `from`."
    ),
    click.option(
        "--in", "database", metavar="DB", callback=named_database, help="Or a database with a table for each."
    ),
    click.option("--set", "settings", multiple=True, metavar="NAME=VALUE", callback=_settings, help="Set a parameter."),
    click.option("-j", "--jobs", default="auto", metavar="N", callback=_threads, help="Threads. [default: all cores]"),
    click.option(
        "--memory-limit", metavar="SIZE", callback=_memory, help="Spill to disk past this. [default: 80% of RAM]"
    ),
    click.option(
        "--recursion-limit",
        type=click.IntRange(1, 10**15),
        default=DEFAULT_RECURSION_LIMIT,
        metavar="N",
        help=f"Rounds allowed to a recursion that computes new values. [default: {DEFAULT_RECURSION_LIMIT}]",
    ),
    *SOUFFLE_OPTIONS,
    click.option("--functors", type=FILE, metavar="FILE.py", help="Python functions for Soufflé's `.functor`."),
    click.option("-w", "--no-warn", is_flag=True, help="Show no warnings."),
]


def job_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options to a command, which receives them together as `options`."""

    @wraps(command)
    def gathered(**given: Any) -> None:
        options = JobOptions(**{field.name: given.pop(field.name) for field in fields(JobOptions)})
        command(options=options, **given)

    decorated: Callable[..., None] = gathered
    for option in reversed(JOB_OPTIONS):
        decorated = option(decorated)
    return decorated


def souffle_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(SOUFFLE_OPTIONS):
        command = option(command)
    return command
