"""The options that say where outputs go: to a folder, to S3, or into a database."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click

from lemmasql.cli.options import FOLDER, JobOptions, named_database
from lemmasql.errors import counted

if TYPE_CHECKING:
    from lemmasql import Publication
    from lemmasql.cli.report import Report


class Destination(NamedTuple):
    """With no folder and no database, outputs go to the terminal."""

    folder: Path | str | None
    format: str | None
    into: str | None
    schema: str | None

    @property
    def is_only_published(self) -> bool:
        return bool(self.into) and not (self.folder or self.format)


def _folder(context: click.Context, option: click.Parameter, given: str | None) -> object:
    """An address stays a text, since a `Path` would lose one of its slashes."""
    if given is None or given.lower().startswith("s3://") or (context.params.get("spark") and ":/" in given):
        return given
    return FOLDER.convert(given, option, context)


OUT = click.option(
    "-D", "--out", "--output-dir", callback=_folder, metavar="DIR", help="Write each output to DIR/NAME.csv, or to S3."
)
INTO = click.option("--into", metavar="DB", callback=named_database, help="Publish each output as a table here.")
SCHEMA = click.option("--schema", metavar="NAME", help="With --into or --spark, the schema for the tables.")


def into_options(command: Callable[..., None]) -> Callable[..., None]:
    return INTO(SCHEMA(command))


def check_into(into: str | None, schema: str | None) -> None:
    if schema is not None and into is None:
        raise click.UsageError("--schema is for --into: add --into DB")
    if schema == "":  # most likely a variable that is not set
        raise click.UsageError("--schema is empty: name a schema, or leave the option out")


def announce(publication: Publication, options: JobOptions, report: Report | None) -> None:
    options.warn(*publication.warnings)
    click.echo(f"published {counted(len(publication.tables), 'table')} to {publication.database}", err=True)
    for table, sent in publication.tables.items():
        if sent.whole:
            click.echo(f"  {table}: {counted(sent.inserted, 'row')}", err=True)
        elif sent.inserted or sent.deleted:
            click.echo(f"  {table}: {sent.inserted:,} inserted, {sent.deleted:,} deleted", err=True)
    if report:
        report.published = {table: sent._asdict() for table, sent in publication.tables.items()}
        report.warnings += publication.warnings
