"""Commands on a rule file."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from lemmasql.analysis.logic import Relation
from lemmasql.cli.options import AS_OF, FILE, FOLDER, JobOptions, job_options
from lemmasql.cli.outputs import Rows, check_destination, deliver_as_souffle, print_relations, write_relations
from lemmasql.cli.stores import WAIT, StoreOptions
from lemmasql.engine.executor import Executor
from lemmasql.errors import Diagnostic, counted
from lemmasql.sources.paths import source_patterns

if TYPE_CHECKING:
    from lemmasql.cli.report import Report

FORMATS = ["csv", "tsv", "parquet", "jsonl", "json", "xlsx"]


def outputs_of(evaluation: Executor) -> list[Rows]:
    logic = evaluation.procedure.logic
    return [
        Rows(
            options.get("name", name),
            evaluation.query(name),
            logic.relations[name].columns,
            evaluation.sizes[name],
            options,
            evaluation.factored(name),
        )
        for name, _, options, _ in logic.outputs
    ]


@click.command()
@click.argument("rules", type=FILE)
@click.option("-D", "--out", "--output-dir", type=FOLDER, help="Write each output to DIR/NAME.csv.", metavar="DIR")
@click.option("--format", type=click.Choice(FORMATS), help="Format of the files, or of the one output without -D.")
@click.option("--db", type=FILE, help="Keep everything in this store, and apply only what has changed.")
@click.option("--allow-empty", is_flag=True, help="With --db, accept that a source which had rows now has none.")
@AS_OF
@click.option("--watch", is_flag=True, help="Run again whenever the rules or their data are saved.")
@click.option("--report", type=FILE, help="Write the rows, changes and time of each relation here, as JSON.")
@WAIT
@job_options
def run(
    rules: Path,
    out: Path | None,
    format: str | None,
    db: Path | None,
    allow_empty: bool,
    as_of: datetime | None,
    watch: bool,
    report: Path | None,
    wait: float,
    options: JobOptions,
) -> None:
    """Evaluate RULES, and show or write their outputs."""

    def once(notes: Report | None = None) -> None:
        if db:
            from lemmasql.cli.stored_run import run_in_store

            run_in_store(rules, out, format, as_of, StoreOptions(db, wait), allow_empty, options, notes)
        else:
            run_alone(rules, out, format, as_of, options, notes)

    action: Callable[[], None] = once
    if report:
        from lemmasql.cli.report import reported

        action = partial(reported, once, report, rules)
    if watch:
        from lemmasql.cli.watching import keep_running

        action = partial(keep_running, action, rules, out, report, options)
    action()


def unfilled_inputs(relations: Iterable[Relation], facts: Path | None) -> Iterator[Diagnostic]:
    """Without a store, nothing can add rows to an input later."""
    for relation in relations:
        if relation.input and not (facts or relation.input.sources or relation.facts):
            message = f"nothing fills the input `{relation.input.name}`, so it is empty"
            remedy = 'add `from "FILE"`, pass `--facts DIR`, or keep its rows in a store with `--db FILE`'
            yield Diagnostic("empty-input", message, relation.input.span, remedy, severity="warning")


def run_alone(
    rules: Path,
    out: Path | None,
    format: str | None,
    as_of: datetime | None,
    options: JobOptions,
    report: Report | None,
) -> None:
    with options.job(rules, as_of=as_of) as job:
        is_souffle = job.logic.dialect == "souffle"
        check_destination(out, format, is_souffle)
        options.warn(*unfilled_inputs(job.analysed.relations.values(), options.facts))
        evaluation = job.evaluate(streamed=bool(out or format) or is_souffle)
        if report:
            report.add_job(job, evaluation)
        job.progress("writing the outputs")
        if is_souffle:
            deliver_as_souffle(job.connection, outputs_of(evaluation), out or Path(), format)
        elif out:
            inputs = (relation.input for relation in job.analysed.relations.values() if relation.input)
            write_relations(job.connection, outputs_of(evaluation), out, format, source_patterns(inputs, options.facts))
    options.warn(*evaluation.warnings)
    if not out and not is_souffle:
        print_relations(job.connection, outputs_of(evaluation), format)


@click.command()
@click.argument("rules", type=FILE)
@job_options
def check(rules: Path, options: JobOptions) -> None:
    """Report every error in RULES, without evaluating them."""
    with options.job(rules) as job:
        relations = [relation for relation in job.logic.relations.values() if not relation.hidden]
    click.echo(f"{rules}: no errors in {counted(len(relations), 'relation')}", err=True)


@click.command()
@click.argument("rules", type=FILE)
@click.option("--tables", is_flag=True, help="Store each relation in a table instead of defining a view.")
@click.option("--stage", type=FOLDER, metavar="DIR", help="Copy sources that plain DuckDB cannot read to Parquet here.")
@job_options
def compile(rules: Path, tables: bool, stage: Path | None, options: JobOptions) -> None:
    """Print RULES as a SQL script that plain DuckDB runs."""
    with options.job(rules) as job:
        script = job.script(tables, stage)
    click.echo(script, nl=False)


@click.command()
@click.argument("rules", type=FILE)
@click.option("--analyze", is_flag=True, help="Evaluate too, and give the time and rows of each rule.")
@click.option("--sql/--no-sql", default=None, help="Show each stratum's SQL. [default: unless --analyze]")
@job_options
def explain(rules: Path, analyze: bool, sql: bool | None, options: JobOptions) -> None:
    """Show the strata of RULES, how each will run, and why."""
    from lemmasql.cli.plans import describe_plan, describe_profile

    with options.job(rules) as job:
        evaluation = job.evaluate(keep_all=True) if analyze else None
        plan = evaluation.procedure if evaluation else job.plan()
        report = [describe_plan(job.logic, plan, not analyze if sql is None else sql, evaluation)]
        report += [describe_profile(job.logic, evaluation)] if evaluation else []
    click.echo("\n\n".join(report))
