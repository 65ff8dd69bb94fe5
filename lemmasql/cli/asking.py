"""The options of the commands that answer from a store or from a rule file."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from functools import wraps
from pathlib import Path
from typing import Any, NamedTuple

import click
from click.core import ParameterSource

from lemmasql.cli.options import AS_OF, FILE, JobOptions, job_options
from lemmasql.cli.stores import StoreOptions, moment, store_options


class Asking(NamedTuple):
    rules: Path | None
    as_of: datetime | None
    known_at: int | datetime | None
    store: StoreOptions
    options: JobOptions


def asking_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options to a command, which receives them together as `asking`."""

    @click.option("--rules", type=FILE, help="Answer from this rule file, in place of a store.")
    @click.option("--known-at", type=moment, metavar="T|COMMIT", help="Answer as the store would have then.")
    @AS_OF
    @store_options
    @job_options
    @wraps(command)
    def gathered(**given: Any) -> None:
        asking = Asking(*map(given.pop, Asking._fields))
        options = asking.options
        names_store = click.get_current_context().get_parameter_source("db") == ParameterSource.COMMANDLINE
        if asking.rules and (names_store or asking.known_at is not None):
            raise click.UsageError("--rules answers without a store: leave out --db and --known-at")
        if not asking.rules and (options.facts or options.database or options.includes or options.macros):
            raise click.UsageError("-F, -I and -M go with --rules: a store has its own")
        if not asking.rules and options.settings and click.get_current_context().command.name != "query":
            raise click.UsageError("--set goes with --rules here: on a store, only `query` takes it")
        if not asking.rules and (options.legacy or options.word_size != 32 or options.functors):
            raise click.UsageError("--legacy, --word-size and --functors go with --rules")
        command(asking=asking, **given)

    return gathered
