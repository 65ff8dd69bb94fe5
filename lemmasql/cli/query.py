"""The `query` command."""

from __future__ import annotations

from pathlib import Path

import click

from lemmasql.cli.batch import outputs_of
from lemmasql.cli.options import FILE, JobOptions, job_options
from lemmasql.cli.outputs import print_rows


@click.command()
@click.argument("goal")
@click.option("--rules", type=FILE, required=True, help="Answer from this rule file.")
@click.option("--format", type=click.Choice(["csv", "tsv", "json", "jsonl"]), help="Instead of a table.")
@job_options
def query(goal: str, rules: Path, format: str | None, options: JobOptions) -> None:
    """Answer GOAL, a rule body, with one column for each variable."""
    with options.job(rules, goal) as job:
        evaluation = job.evaluate(streamed=bool(format))
    options.warn(*evaluation.warnings)
    print_rows(job.connection, outputs_of(evaluation)[0], format)
