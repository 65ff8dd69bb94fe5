"""A batch job on Spark: its inputs, its plan, and another attempt if an executor is lost."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from typing import TYPE_CHECKING

from lemmasql.analysis.analyse import analyse
from lemmasql.analysis.logic import Logic
from lemmasql.compiler import Purpose, compile_logic, optimise, refuse_batch_features
from lemmasql.errors import DataError, Diagnostic, did_you_mean, raise_any
from lemmasql.plan.forecast import forecast
from lemmasql.rewrite.tidy import drop_idle_checks
from lemmasql.rule_file import Request
from lemmasql.spark.checkpoints import Checkpoints
from lemmasql.spark.executor import Executor
from lemmasql.spark.inputs import Input, Measured, Reader
from lemmasql.spark.refusals import refused_rules, refused_sources
from lemmasql.spark.session import SETTINGS, RowsLost, Session, worded
from lemmasql.sql import text
from lemmasql.sql.functions.probes import refuse_malformed_patterns
from lemmasql.syntax.tree import Declaration

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

ATTEMPTS = 4
# These choices make rows narrower or joins shorter at the price of more steps, and here every step is a job.
DECLINED = dict.fromkeys(("intern", "narrow", "cyclic", "halve", "prejoin", "order", "loop", "scan"), False)


def _compiled(analysed: Logic, as_of: datetime | None) -> Logic:
    refuse_batch_features(analysed)
    refuse_malformed_patterns(analysed)
    logic = compile_logic(analysed, Purpose.RUN, as_of).logic
    raise_any(refused_rules(analysed))
    return drop_idle_checks(logic)


def run_job(
    spark: SparkSession, request: Request, given: Mapping[str, object], folder: str | None, as_of: datetime | None
) -> dict[str, DataFrame]:
    """A lost executor takes rows with it. The next attempt reads the inputs again, and goes on from the checkpoints."""
    declarations = [declaration for declaration in request.program.declarations if declaration.is_input]
    for name in set(given) - (known := {declaration.name for declaration in declarations}):
        remedy = did_you_mean(name, known, f"declare it, as in `input {name}.`")
        raise DataError(Diagnostic("unknown-relation", f"the rules have no input `{name}`", help=remedy))
    replaced = (own._replace(sources=()) if own.name in given else own for own in declarations)
    raise_any(list(refused_sources(replaced)))
    if not any(declaration.needs_data for declaration in declarations):
        _compiled(analyse(request.program, request.settings), as_of)  # This spares the cluster rules with errors.
    for _ in range(ATTEMPTS - 1):
        try:
            return _attempt(spark, request, given, folder, as_of)
        except RowsLost:
            request.progress("an executor was lost, so the job goes back to its last checkpoint")
    return _attempt(spark, request, given, folder, as_of)


def _attempt(
    spark: SparkSession, request: Request, given: Mapping[str, object], folder: str | None, as_of: datetime | None
) -> dict[str, DataFrame]:
    program, options = request.program, request.options
    with Session(spark) as session:
        reader = Reader(session, given, request.facts, with_digests=folder is not None)
        with worded("setting up the session"):
            session.configure(SETTINGS)
        loaded: dict[str, Input] = {}

        def load(declaration: Declaration) -> Input:
            if declaration.name not in loaded:
                request.progress(doing := f"reading `{declaration.name}`")
                with worded(doing, declaration.span):
                    loaded[declaration.name] = reader.read(declaration)
            return loaded[declaration.name]

        declarations = (
            own.as_loaded(load(own).columns) if own.is_input and own.needs_data and not own.loaded else own
            for own in program.declarations
        )
        analysed = analyse(program._replace(declarations=tuple(declarations)), request.settings)
        logic = _compiled(analysed, as_of)
        needed = logic.needed_for(logic.goals)
        wanted = {name: own.input for name, own in logic.relations.items() if name in needed and own.input}
        inputs = {name: load(declaration) for name, declaration in wanted.items() if reader.fills(declaration)}
        unfilled = (own for name, own in wanted.items() if name not in inputs and not logic.relations[name].facts)
        warnings = [*logic.warnings, *map(_unfilled, unfilled)]
        with worded("planning"):
            statistics, forced = Measured(logic, inputs), {**options.forced, **DECLINED}
            procedure = forecast(optimise(logic, statistics, forced), statistics, forced)
        executor = Executor(session, procedure, inputs, Checkpoints(session, folder), options.recursion_limit)
        executor.run(request.progress)
        request.warn([*warnings, *executor.warnings])
        with worded("handing over the outputs"):
            return {
                output.options.get("name", output.name): executor.frame(output.name).toDF(
                    *_headings(logic, output.name)
                )
                for output in logic.outputs
            }


def _headings(logic: Logic, name: str) -> list[str]:
    return text.unique(column.name for column in logic.relations[name].columns) or [text.PLACEHOLDER]


def _unfilled(declaration: Declaration) -> Diagnostic:
    message = f"nothing fills the input `{declaration.name}`, so it is empty"
    remedy = 'add `from "FILE"` or `from table "NAME"`, or pass a DataFrame in `inputs`'
    return Diagnostic("empty-input", message, declaration.span, remedy, severity="warning")
