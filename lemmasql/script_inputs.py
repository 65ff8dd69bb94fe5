"""Gathers what compiled SQL is made from: the plan, and for each input the SQL that reads it on plain DuckDB."""

from __future__ import annotations

import glob
import re
from collections.abc import Callable
from pathlib import Path

from lemmasql import sources
from lemmasql.analysis.comments import comments_of
from lemmasql.compiler import Purpose, compile_logic
from lemmasql.errors import DataError, Diagnostic
from lemmasql.job import Job
from lemmasql.sources.existing import existing_input, reads_existing
from lemmasql.sql import text
from lemmasql.sql.script.outline import Portable
from lemmasql.sql.site import Input, Site
from lemmasql.syntax.tree import Declaration, Program


def make_portable(
    program: Program, name: str, open_job: Callable[[Program], Job], has_facts_folder: bool, stage: Path | None
) -> Portable:
    """`stage` is a folder for Parquet copies of the sources that plain DuckDB cannot read."""
    existing = {own.name: existing_input(own) for own in program.declarations if reads_existing(own, has_facts_folder)}
    declarations = (
        own.as_loaded(existing[own.name].columns) if own.name in existing else own for own in program.declarations
    )
    job = open_job(program._replace(declarations=tuple(declarations)))
    procedure = compile_logic(job.analysed, Purpose.SCRIPT).procedure
    declared = {key: relation.input for key, relation in procedure.logic.relations.items() if relation.input}
    inputs = {key: existing.get(own.name) or _read_input(job, own, stage) for key, own in declared.items()}
    return Portable(_identifier(name), procedure, inputs, comments_of(job.analysed))


def _identifier(file_name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", file_name.lower()).strip("_0123456789") or "rules"


def _read_input(job: Job, declaration: Declaration, stage: Path | None) -> Input:
    table, loaded = job.load(declaration)
    if loaded.portable:
        return Input(loaded.columns, loaded.portable)
    if not stage:
        message = f"plain DuckDB cannot read the source of `{declaration.name}` as it stands"
        remedy = "pass `--stage DIR` to copy it to Parquet"
        raise DataError(Diagnostic("not-portable", message, declaration.span, remedy))
    path = stage / f"{text.unique(job.loaded)[list(job.loaded).index(declaration.name)]}.parquet"
    sources.write(job.connection, [sources.Export(f"FROM {table}", loaded.columns, path.absolute(), "parquet")])

    def query(site: Site) -> str:
        reader = f"read_parquet({text.string(glob.escape(site.path(path)))}, hive_partitioning = false)"
        return f"FROM {site.file(path.name, reader)}"

    return Input(loaded.columns, query)
