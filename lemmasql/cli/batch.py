"""Commands on a rule file."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from lemmasql.cli.destinations import OUT, Destination, announce, check_into, into_options
from lemmasql.cli.options import AS_OF, FILE, JobOptions, job_options
from lemmasql.cli.outputs import check_destination, files_folder, print_others, write_files
from lemmasql.cli.stores import WAIT, StoreOptions, reading, summarise
from lemmasql.cli.terminal import print_diagnostics, progress_line
from lemmasql.errors import counted

if TYPE_CHECKING:
    from lemmasql import Database
    from lemmasql.cli.report import Report

FORMATS = ["csv", "tsv", "parquet", "jsonl", "json", "xlsx"]


@click.command()
@click.argument("rules", type=FILE)
@OUT
@click.option("--format", type=click.Choice(FORMATS), help="Format of the files, or of the one output without -D.")
@into_options
@click.option("--db", type=FILE, help="Keep everything in this store, and apply only what has changed.")
@click.option("--allow-empty", is_flag=True, help="With --db, accept that a source which had rows now has none.")
@AS_OF
@click.option("--watch", is_flag=True, help="Run again whenever the rules or their data are saved.")
@click.option("--report", type=FILE, help="Write the rows, changes and time of each relation here, as JSON.")
@click.option(
    "--spark", metavar="ADDRESS", is_eager=True, help="Run on Spark: local[2], spark://HOST:7077 or sc://HOST."
)
@click.option("--checkpoints", metavar="DIR", help="With --spark, keep finished strata here, and resume from them.")
@WAIT
@job_options
def run(
    rules: Path,
    out: Path | str | None,
    format: str | None,
    into: str | None,
    schema: str | None,
    db: Path | None,
    allow_empty: bool,
    as_of: datetime | None,
    watch: bool,
    report: Path | None,
    spark: str | None,
    checkpoints: str | None,
    wait: float,
    options: JobOptions,
) -> None:
    """Evaluate RULES, and show or write their outputs."""
    destination = Destination(out, format, into, schema)
    if spark is not None:
        from lemmasql.cli.spark import run_on_spark

        if into or db or watch or report or options.jobs:
            raise click.UsageError("--into, --db, --watch, --report and --jobs are for runs on DuckDB, not --spark")
        run_on_spark(rules, spark, checkpoints, destination, as_of, options)
        return
    if checkpoints is not None:
        raise click.UsageError("--checkpoints is for --spark: add --spark ADDRESS")
    check_into(into, schema)

    def once(notes: Report | None = None) -> None:
        if db:
            _run_in_store(rules, destination, as_of, StoreOptions(db, wait), allow_empty, options, notes)
        else:
            _run_alone(rules, destination, as_of, wait, options, notes)

    action: Callable[[], None] = once
    if report:
        from lemmasql.cli.report import reported

        action = partial(reported, once, report, rules)
    if watch:
        from lemmasql.cli.watching import keep_running

        action = partial(keep_running, action, rules, destination, report, options)
    action()


def _run_alone(
    rules: Path,
    destination: Destination,
    as_of: datetime | None,
    wait: float,
    options: JobOptions,
    report: Report | None,
) -> None:
    out, format, into, schema = destination
    with options.working_on(rules) as file:
        check_destination(out, format, file.dialect)
        outputs = file.run(as_of=as_of, streamed=bool(out or format or into) or file.dialect == "souffle")
        if report:
            report.add_run(outputs, file.warnings)
        if not destination.is_only_published:
            write_files(outputs, out, format)
        publication = outputs.publish(into, schema=schema, wait=wait) if into else None
    options.warn(*outputs.warnings)
    if publication:
        announce(publication, options, report)
    if not destination.is_only_published:
        print_others(outputs, out, format)


def _run_in_store(
    rules: Path,
    destination: Destination,
    as_of: datetime | None,
    store: StoreOptions,
    allow_empty: bool,
    options: JobOptions,
    report: Report | None,
) -> None:
    out, format, into, schema = destination
    file = options.rule_file(rules)
    check_destination(out, format, file.dialect)
    with store.open(writes=True, create=True, engine=options.engine) as db:
        with progress_line() as progress:
            progress("updating the store")
            commit = db.set_rules(rules, allow_empty=allow_empty, **reading(file))
        options.warn(*commit.warnings)
        summarise(commit)
        if report:
            report.add_commit(db, commit)
        if not destination.is_only_published:
            _export(db, file.dialect, destination, as_of)
        if into:
            with progress_line() as progress:
                progress("publishing")
                publication = db.publish(into, schema=schema, as_of=as_of)
            announce(publication, options, report)


def _export(db: Database, dialect: str, destination: Destination, as_of: datetime | None) -> None:
    """Files on this machine are written only if they are out of date."""
    out, format = destination.folder, destination.format
    if isinstance(folder := files_folder(out, dialect), Path):
        print_diagnostics(*db.write_outputs(folder, format, as_of=as_of).warnings)
    if not isinstance(folder, Path) or dialect == "souffle":
        with db.exporting(as_of) as outputs:
            if isinstance(folder, str):
                write_files(outputs, out, format)
            print_others(outputs, out, format)


@click.command()
@click.argument("rules", type=FILE)
@click.option("--spark", is_flag=True, help="Also report what Spark cannot do exactly.")
@job_options
def check(rules: Path, spark: bool, options: JobOptions) -> None:
    """Report every error in RULES, without evaluating them."""
    with options.working_on(rules) as file:
        if spark:
            from lemmasql.spark import check as check_for_spark

        relations = check_for_spark(file) if spark else file.check()
    click.echo(f"{rules}: no errors in {counted(len(relations), 'relation')}", err=True)


@click.command()
@click.argument("rules", type=FILE)
@click.option("--analyze", is_flag=True, help="Evaluate too, and give the time and rows of each rule.")
@click.option("--sql/--no-sql", default=None, help="Show each stratum's SQL. [default: unless --analyze]")
@job_options
def explain(rules: Path, analyze: bool, sql: bool | None, options: JobOptions) -> None:
    """Show the strata of RULES, how each will run, and why."""
    with options.working_on(rules) as file:
        report = file.explain(analyze=analyze, sql=not analyze if sql is None else sql)
    click.echo(report)
