"""Runs a rule file on Spark, with the meaning that it has on DuckDB. docs/spark.md is the manual."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Mapping
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from lemmasql.compiler import refuse_batch_features
from lemmasql.engine.options import DEFAULT_RECURSION_LIMIT
from lemmasql.errors import DataWarning, raise_any
from lemmasql.rule_file import RuleFile
from lemmasql.spark.connecting import connected
from lemmasql.spark.job import run_job
from lemmasql.spark.outputs import head, save_tables, write_parquet
from lemmasql.spark.places import local_path, location_of
from lemmasql.spark.refusals import refused_rules, refused_sources
from lemmasql.syntax.intervals import instant
from lemmasql.syntax.tree import Column, Value

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

__all__ = ["check", "connected", "head", "local_path", "run", "save_tables", "write_parquet"]


def run(
    session: SparkSession,
    rules: str | Path | RuleFile,
    inputs: Mapping[str, DataFrame] = {},
    *,
    settings: Mapping[str, Value] = {},
    as_of: date | None = None,
    checkpoints: str | os.PathLike[str] | None = None,
    recursion_limit: int = DEFAULT_RECURSION_LIMIT,
    on_progress: Callable[[str], None] | None = None,
) -> dict[str, DataFrame]:
    """Evaluates the rules, and gives a DataFrame for each output, by name.

    A frame in `inputs` takes the place of that input's sources. `checkpoints` is a folder that the whole cluster can
    write, from which a job that was stopped goes on. A `RuleFile` brings its own settings, limit and callbacks.
    """
    if not isinstance(rules, RuleFile):
        rules = RuleFile(
            rules,
            settings=settings,
            recursion_limit=recursion_limit,
            on_progress=on_progress or (lambda _: None),
            on_warning=lambda warning: warnings.warn(DataWarning(warning), stacklevel=6),
        )
    elif settings or on_progress or recursion_limit != DEFAULT_RECURSION_LIMIT:
        raise TypeError("with a RuleFile, give `settings`, `recursion_limit` and `on_progress` to the RuleFile")
    folder = None if checkpoints is None else location_of(os.fspath(checkpoints))
    return run_job(session, rules._request(), inputs, folder, None if as_of is None else instant(as_of))


def check(rules: str | Path | RuleFile) -> dict[str, tuple[Column, ...]]:
    """As `RuleFile.check`, and also raises for all that Spark cannot do exactly. It needs no Spark."""
    rules = rules if isinstance(rules, RuleFile) else RuleFile(rules)
    problems = list(refused_sources(rules._request().program.declarations))
    with (job := rules._job()).snapshots:
        refuse_batch_features(job.analysed)
        raise_any([*problems, *refused_rules(job.analysed)])
        return {name: relation.columns for name, relation in job.logic.relations.items() if not relation.hidden}
