"""`lemmasql run --spark`."""

from __future__ import annotations

import glob
import logging
import re
import warnings
from datetime import datetime
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

import click

from lemmasql import DataError, RuleFile, spark
from lemmasql.cli.destinations import Destination
from lemmasql.cli.options import JobOptions
from lemmasql.cli.terminal import format_table
from lemmasql.display import memory_bytes
from lemmasql.errors import Diagnostic, counted

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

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
            if to.schema and not address.startswith("sc://"):
                _refuse_passing_catalog(session, to.schema)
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


def _refuse_passing_catalog(session: SparkSession, schema: str) -> None:
    """Unless it is set up otherwise, Spark keeps its catalog in the memory of this process."""
    catalog = schema.partition(".")[0] if "." in schema else session.conf.get("spark.sql.defaultCatalog")
    is_built_in = not session.conf.get(f"spark.sql.catalog.{catalog}", None)
    if is_built_in and session.conf.get("spark.sql.catalogImplementation") == "in-memory":
        message = "this Spark has no lasting catalog, so the tables would be gone when the command ends"
        remedy = "write Parquet with `-D DIR`, use a Spark Connect server, or set up a catalog in spark-defaults.conf"
        raise DataError(Diagnostic("unwritable-output", message, help=remedy))


def _refuse_to_replace_inputs(file: RuleFile, folder: Path | str) -> None:
    patterns: list[str] = []
    local = spark.local_path(str(folder))
    written = [path for path in file.visit_files(patterns.append)(local or Path(folder)) if path.suffix == ".parquet"]
    if local:
        patterns = [re.sub(r".*/file:/+", "/", pattern) for pattern in patterns]  # An address was taken for a path.
        read = [Path(match).resolve() for pattern in patterns for match in glob.iglob(pattern, recursive=True)]
        replaced = [path for path in written if any(own.is_relative_to(path.resolve()) for own in read)]
    else:  # Only Spark can list an address, so we go by how it is spelt.
        spelt = [str(Path(pattern)) for pattern in patterns]
        replaced = [path for path in written if any(_may_match(str(path), pattern) for pattern in spelt)]
    if replaced:
        message = f"the rules read {replaced[0].name}, so an output cannot replace it"
        raise DataError(Diagnostic("unwritable-output", message, help="write to another folder, as in `-D out`"))


def _may_match(address: str, pattern: str) -> bool:
    """Whether the pattern can match the address or a file under it. A folder's name may stand before the pattern."""
    parts = address.split("/")
    _, scheme, rest = pattern.partition(parts[0])
    wanted = (scheme + rest).split("/")
    return len(wanted) >= len(parts) and all(map(fnmatchcase, parts, wanted))
