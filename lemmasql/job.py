"""A batch job: rules, their inputs read once, and a scratch database to evaluate them in."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from time import perf_counter

from lemmasql import sources
from lemmasql.analysis.analyse import analyse
from lemmasql.analysis.logic import Logic
from lemmasql.compiler import Purpose, compile_logic, optimise
from lemmasql.engine.database import open_scratch, worded
from lemmasql.engine.executor import Executor, Progress
from lemmasql.engine.functors import PythonFunctors
from lemmasql.engine.options import Options
from lemmasql.engine.statistics import Input, Measured
from lemmasql.plan.nodes import Procedure
from lemmasql.rewrite.tidy import drop_idle_checks
from lemmasql.sql import text
from lemmasql.sql.functions.probes import refuse_malformed_patterns
from lemmasql.syntax.tree import Declaration, Program, Value


class Job:
    """Making one analyses the program. It reads just those inputs whose types depend on their data.

    `analysed` has the rules of one instant. `logic` gives whole timelines, or the outputs `as_of` an instant.
    """

    def __init__(
        self,
        program: Program,
        facts: Path | None = None,
        settings: Mapping[str, Value] = {},
        options: Options = Options(),
        progress: Progress = lambda _: None,
        as_of: datetime | None = None,
        live_today: bool = False,
        functors: Path | None = None,
    ) -> None:
        self.facts, self.options, self.progress = facts, options, progress
        self.functors = PythonFunctors(program.functors, functors)
        self.connection = open_scratch(options)
        self.loaded: dict[str, tuple[str, sources.Loaded]] = {}
        self.seconds: dict[str, float] = {}  # spent reading each input
        self.snapshots = sources.Snapshots()  # to be closed once the inputs are read
        try:
            declarations = tuple(map(self.typed, program.declarations))
            self.analysed = analyse(program._replace(declarations=declarations), settings, live_today)
            refuse_malformed_patterns(self.analysed)
            self.logic = compile_logic(self.analysed, Purpose.RUN, as_of).logic
        except BaseException:
            self.snapshots.close()
            raise

    def typed(self, declaration: Declaration) -> Declaration:
        if not declaration.is_input or not declaration.needs_data or declaration.loaded:
            return declaration
        return declaration.as_loaded(self.load(declaration)[1].columns)

    def load(self, declaration: Declaration) -> tuple[str, sources.Loaded]:
        if declaration.name not in self.loaded:
            doing, table = f"reading `{declaration.name}`", text.name(f"#input{len(self.loaded)}")
            self.progress(doing)
            started = perf_counter()
            with worded(doing, declaration.span):
                self.loaded[declaration.name] = (
                    table,
                    sources.load(self.connection, declaration, table, self.facts, True, self.snapshots),
                )
            self.seconds[declaration.name] = perf_counter() - started
        return self.loaded[declaration.name]

    def inputs(self, logic: Logic) -> dict[str, Input]:
        """Reads the inputs that the goals need."""
        needed = logic.needed_for(logic.goals) if self.options.forced.get("prune", True) else logic.relations
        relations = (relation for relation in logic.relations.values() if relation.name in needed)
        loaded = {relation.name: self.load(relation.input) for relation in relations if relation.input}
        return {name: Input(table, rows.rows) for name, (table, rows) in loaded.items() if rows.rows}

    def plan(self) -> Procedure:
        logic = drop_idle_checks(self.logic)
        with self.snapshots:
            statistics = Measured(self.connection, logic, self.inputs(logic))
        with worded("planning"):
            return optimise(logic, statistics, self.options.forced)

    def evaluate(self, streamed: bool = False, keep_all: bool = False) -> Executor:
        self.functors.register(self.connection)
        procedure, inputs = self.plan(), self.inputs(drop_idle_checks(self.logic))
        self.connection.execute("SET preserve_insertion_order = false")
        executor = Executor(self.connection, procedure, inputs, self.options, "", streamed, keep_all)
        with self.functors.explaining():
            executor.run(self.progress)
        # Tables are written faster in order, but a view in order would be held in memory.
        if not executor.views.intersection(procedure.decoders):
            self.connection.execute("SET preserve_insertion_order = true")
        return executor
