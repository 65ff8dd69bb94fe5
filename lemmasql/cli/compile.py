"""The command that turns a rule file into SQL."""

from __future__ import annotations

from pathlib import Path

import click

from lemmasql.cli.options import FILE, FOLDER, JobOptions, job_options
from lemmasql.errors import counted


@click.command()
@click.argument("rules", type=FILE)
@click.option("--tables", is_flag=True, help="Store each relation in a table instead of defining a view.")
@click.option("--schema", metavar="NAME", help="Make them in this schema.")
@click.option("--relation", metavar="NAME", help="Print only the one SELECT that gives this relation.")
@click.option("--dbt", type=FOLDER, metavar="DIR", help="Write models, sources and tests to this dbt project instead.")
@click.option("--stage", type=FOLDER, metavar="DIR", help="Copy sources that plain DuckDB cannot read to Parquet here.")
@click.option("--no-transaction", is_flag=True, help="Leave out BEGIN and COMMIT, to run inside your own.")
@job_options
def compile(
    rules: Path,
    tables: bool,
    schema: str | None,
    relation: str | None,
    dbt: Path | None,
    stage: Path | None,
    no_transaction: bool,
    options: JobOptions,
) -> None:
    """Print RULES as SQL that plain DuckDB runs."""
    if relation and (tables or schema or dbt):
        raise click.UsageError("--relation prints one query, so it goes with none of --tables, --schema and --dbt")
    if dbt and (tables or schema):
        raise click.UsageError("--dbt leaves it to dbt_project.yml and the profile to choose tables and a schema")
    with options.working_on(rules) as file:
        if dbt:
            output = f"wrote {counted(len(file.write_dbt(dbt, stage=stage)), 'file')} to {dbt}\n"
        elif relation is not None:
            output = file.select(relation, stage=stage)
        else:
            output = file.script(tables=tables, schema=schema, stage=stage, transaction=not no_transaction)
    click.echo(output, nl=False, err=bool(dbt))
