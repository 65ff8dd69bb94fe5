"""The `query` command."""

from __future__ import annotations

from datetime import datetime
from pathlib import Path

import click
from click.core import ParameterSource

from lemmasql.cli.batch import outputs_of
from lemmasql.cli.options import AS_OF, FILE, HISTORY, JobOptions, job_options
from lemmasql.cli.outputs import print_rows
from lemmasql.cli.stores import FORMAT, StoreOptions, moment, print_result, store_options
from lemmasql.syntax.intervals import now


@click.command()
@click.argument("goal")
@click.option("--rules", type=FILE, help="Answer from this rule file, in place of a store.")
@AS_OF
@HISTORY
@click.option("--known-at", type=moment, metavar="T|COMMIT", help="Answer as the store would have then.")
@FORMAT
@store_options
@job_options
def query(
    goal: str,
    rules: Path | None,
    as_of: datetime | None,
    history: bool,
    known_at: int | datetime | None,
    format: str | None,
    store: StoreOptions,
    options: JobOptions,
) -> None:
    """Answer GOAL, a rule body, with one column for each variable. The answer is for now, unless told otherwise."""
    if history and as_of:
        raise click.UsageError("--history covers all time, and --as-of one instant: give one of the two")
    if not rules:
        if options.facts or options.settings or options.includes or options.macros:
            raise click.UsageError("-F, --set, -I and -M go with --rules: a store has its own")
        with store.open(engine=options.engine) as db:
            result = db.query(goal, as_of=as_of, known_at=known_at, history=history)
        print_result(result, format)
        return
    if known_at is not None or click.get_current_context().get_parameter_source("db") == ParameterSource.COMMANDLINE:
        raise click.UsageError("--rules answers without a store: leave out --db and --known-at")
    with options.job(rules, goal, None if history else as_of or now()) as job:
        evaluation = job.evaluate(streamed=bool(format))
    options.warn(*evaluation.warnings)
    print_rows(job.connection, outputs_of(evaluation)[0], format)
