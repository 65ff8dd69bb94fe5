"""`lemmasql run --spark`."""

from __future__ import annotations

import glob
import logging
import warnings
from datetime import datetime
from pathlib import Path

import click

from lemmasql import DataError, RuleFile, spark
from lemmasql.cli.destinations import Destination
from lemmasql.cli.options import JobOptions
from lemmasql.cli.terminal import format_table
from lemmasql.display import memory_bytes
from lemmasql.errors import Diagnostic, counted

MOST_SHOWN = 20  # rows of each output


def run_on_spark(
    rules: Path, address: str, checkpoints: str | None, to: Destination, as_of: datetime | None, options: JobOptions
) -> None:
    if to.format not in (None, "parquet"):
        raise click.UsageError("--spark writes Parquet: leave --format out")
    if to.format and not to.folder:
        raise click.UsageError("--format parquet writes files: add -D DIR")
    if "" in (address, checkpoints, to.schema):  # most likely a variable that is not set
        raise click.UsageError("--spark, --checkpoints and --schema each need a value that is not empty")
    # We word Spark's errors ourselves, and its notes on other libraries' versions are not the user's concern.
    warnings.filterwarnings("ignore", module="pyspark")
    logging.disable(logging.ERROR)
    memory = memory_bytes(options.memory_limit) if options.memory_limit else None
    with options.working_on(rules) as file:
        if to.folder:
            _refuse_to_replace_inputs(file, to.folder)
        with spark.connected(address, memory) as session:
            frames = spark.run(session, file, as_of=as_of, checkpoints=checkpoints)
            if to.folder:
                spark.write_parquet(frames, to.folder)
            if to.schema:
                spark.save_tables(frames, to.schema)
            shown = (
                {} if to.folder or to.schema else {name: spark.head(own, MOST_SHOWN) for name, own in frames.items()}
            )
    for name, (total, columns, rows) in shown.items():
        click.echo(f"{click.style(name, bold=True)}: {counted(total, 'row')}\n{format_table(columns, rows)}")
        if total > len(rows):
            click.echo(f"... and {counted(total - len(rows), 'more row')}; -D DIR writes all", err=True)


def _refuse_to_replace_inputs(file: RuleFile, folder: Path | str) -> None:
    patterns: list[str] = []
    written = [path for path in file.visit_files(patterns.append)(Path(folder)) if path.suffix == ".parquet"]
    if isinstance(folder, str):  # Only Spark can list an address, so we go by how it is spelt.
        replaced = [path for path in written if any(str(path) in str(Path(pattern)) for pattern in patterns)]
    else:
        read = [Path(match).resolve() for pattern in patterns for match in glob.iglob(pattern, recursive=True)]
        replaced = [path for path in written if any(own.is_relative_to(path.resolve()) for own in read)]
    if replaced:
        message = f"the rules read {replaced[0].name}, so an output cannot replace it"
        raise DataError(Diagnostic("unwritable-output", message, help="write to another folder, as in `-D out`"))
