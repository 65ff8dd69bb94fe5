"""Evaluating a program in each of the ways that a user can."""

import os
import re
import subprocess
import sys

import duckdb
import pytest

from lemmasql.engine.options import Options
from lemmasql.errors import Error
from lemmasql.job import Job
from lemmasql.rule_file import RuleFile
from lemmasql.sql import text
from lemmasql.sql.catalog import Catalog
from lemmasql.sql.relations import empty_query
from lemmasql.syntax.names import is_hidden
from lemmasql.syntax.parse import parse


def seeds(default):
    """The seeds of a property test. LEMMASQL_SEEDS=500:900 picks others."""
    return range(*map(int, os.environ.get("LEMMASQL_SEEDS", str(default)).split(":")))


def run(rules, forced=None, **job):
    """The rows of each output of a text or file of rules. `job` may give `facts` and `settings`."""
    job = Job(parse(rules), options=Options(threads=1, forced=forced or {}), **job)
    evaluation = job.evaluate()
    return {out.name: rows_of(job, evaluation.query(out.name), out.name) for out in job.logic.outputs}


def run_script(rules, tables=False, **job):
    """The same, from the compiled script on a DuckDB that knows nothing of us. An input with no source is empty."""
    script = RuleFile(rules, threads=1, **job).script(tables=tables)
    job = Job(parse(rules), options=Options(threads=1), **job)
    with duckdb.connect(config={"threads": 1}) as plain:
        inputs = [relation for relation in job.logic.relations.values() if relation.input and not job.facts]
        unfilled = [relation for relation in inputs if not relation.input.sources]
        for relation in (relation for relation in unfilled if not relation.facts):
            plain.execute(f"CREATE TABLE {text.name(relation.owner)} AS {empty_query(relation)}")
        plain.execute(script).fetchall()
        views = Catalog(job.logic.relations).tables
        views |= {out.name: re.sub(r"\W+", "_", out.name) for out in job.logic.outputs if is_hidden(out.name)}
        views |= {relation.owner: text.name(f"{relation.owner}_checked") for relation in unfilled}
        return {out.name: rows_of(job, views[out.name], out.name, plain) for out in job.logic.outputs}


def rows_of(job, table, name, connection=None):
    connection = connection or job.connection
    width = len(job.logic.relations[name].columns)
    rows = [frozen(row[:width] if width == 0 else row) for row in connection.execute(f"FROM {table}").fetchall()]
    assert len(rows) == len(set(rows)), f"{name} repeats a row"
    return set(rows)


def frozen(value):
    value = tuple(value.items()) if isinstance(value, dict) else value
    return tuple(map(frozen, value)) if isinstance(value, list | tuple) else value


def refusal(rules, **job):
    """The error that running the rules ends in."""
    with pytest.raises(Error) as caught:
        run(rules, **job)
    return caught.value


def command(*args, cwd=None):
    """Runs `lemmasql` in a process of its own."""
    line = [sys.executable, "-m", "lemmasql", *map(str, args)]
    return subprocess.run(line, cwd=cwd, capture_output=True, encoding="utf-8", check=False)


def save(result, path):
    """Writes a result in the format that the file's ending names."""
    if path.suffix == ".parquet":
        duckdb.from_arrow(result.arrow()).write_parquet(str(path))
    else:
        with path.open("wb") as stream:
            result.render(path.suffix[1:], stream)
