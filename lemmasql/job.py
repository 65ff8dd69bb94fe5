"""A batch job: rules, their inputs read once, and a scratch database to evaluate them in."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from datetime import datetime
from functools import cached_property
from itertools import count
from pathlib import Path
from time import perf_counter

from duckdb import DuckDBPyConnection as Connection

from lemmasql import sources
from lemmasql.analysis.analyse import analyse
from lemmasql.analysis.logic import Logic
from lemmasql.compiler import Purpose, compile_logic, optimise
from lemmasql.engine.database import count_of, open_scratch, worded
from lemmasql.engine.executor import Executor, Progress
from lemmasql.engine.functors import PythonFunctors
from lemmasql.engine.options import Options
from lemmasql.engine.profile import Observer, unobserved
from lemmasql.engine.statistics import Input, Measured
from lemmasql.plan.forecast import forecast
from lemmasql.plan.nodes import Procedure
from lemmasql.rewrite.tidy import drop_idle_checks
from lemmasql.sql import text
from lemmasql.sql.functions.probes import refuse_malformed_patterns
from lemmasql.syntax.tree import Declaration, Program, Value

MOST_CURSORS = 8  # Part of each file's work is Python's, which threads cannot share.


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
        self._numbers = count()  # for the names of their tables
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

    @cached_property
    def cursors(self) -> int:
        """How many files to read or write at once. Under a memory limit, each may need all of it."""
        if self.options.memory_limit:
            return 1
        return min(count_of(self.connection, "SELECT current_setting('threads')"), MOST_CURSORS)

    def load(self, declaration: Declaration, may_merge: bool = False) -> tuple[str, sources.Loaded]:
        if declaration.name not in self.loaded:
            self.progress(f"reading `{declaration.name}`")
            self._reader(declaration, may_merge)(self.connection)
        return self.loaded[declaration.name]

    def _reader(self, declaration: Declaration, may_merge: bool) -> Callable[[Connection], None]:
        table = text.name(f"#input{next(self._numbers)}")

        def read(cursor: Connection) -> None:
            started = perf_counter()
            with worded(f"reading `{declaration.name}`", declaration.span):
                loaded = sources.load(cursor, declaration, table, self.facts, True, self.snapshots, may_merge=may_merge)
            self.loaded[declaration.name], self.seconds[declaration.name] = (table, loaded), perf_counter() - started

        return read

    def inputs(self, logic: Logic, as_sets: bool = False) -> dict[str, Input]:
        """Reads the inputs that the goals need. With `as_sets`, nobody will ask where in its source a row stood."""
        needed = logic.needed_for(logic.goals) if self.options.forced.get("prune", True) else logic.relations
        wanted = {
            name: (relation.input, as_sets and relation.repeats == "merge")
            for name, relation in logic.relations.items()
            if relation.input and name in needed
        }
        small = {
            declaration.name: self._reader(declaration, may_merge)
            for declaration, may_merge in wanted.values()
            if declaration.name not in self.loaded and sources.has_small_fact_files(declaration, self.facts)
        }
        if len(small) > 1:
            self.progress(f"reading {len(small)} inputs")
            sources.side_by_side(self.connection, list(small.values()), self.cursors)
        loaded = {name: self.load(declaration, may_merge) for name, (declaration, may_merge) in wanted.items()}
        return {name: Input(table, rows.rows) for name, (table, rows) in loaded.items() if rows.rows}

    def plan(self) -> Procedure:
        logic = drop_idle_checks(self.logic)
        with self.snapshots:
            statistics = Measured(self.connection, logic, self.inputs(logic, as_sets=True))
        with worded("planning"):
            return optimise(logic, statistics, self.options.forced)

    def forecast(self) -> Procedure:
        """The steps that a run would take, as far as the inputs tell. One that nothing fills yet disables no rule."""
        logic, forced = (
            drop_idle_checks(self.logic),
            {**({"empty": False} if self.unfilled() else {}), **self.options.forced},
        )
        with self.snapshots:
            statistics = Measured(self.connection, logic, self.inputs(logic, as_sets=True))
        with worded("planning"):
            return forecast(optimise(logic, statistics, forced), statistics, forced)

    def unfilled(self) -> list[Declaration]:
        """The inputs that have no source and no facts."""
        inputs = (relation.input for relation in self.analysed.relations.values() if not relation.facts)
        return [declaration for declaration in inputs if declaration and not (self.facts or declaration.sources)]

    def evaluate(self, streamed: bool = False, observe: Observer = unobserved) -> Executor:
        self.functors.register(self.connection)
        procedure, inputs = self.plan(), self.inputs(drop_idle_checks(self.logic))
        self.connection.execute("SET preserve_insertion_order = false")
        executor = Executor(self.connection, procedure, inputs, self.options, "", streamed, observe)
        with self.functors.explaining():
            executor.run(self.progress)
        # Tables are written faster in order, but a view in order would be held in memory.
        if not executor.views.intersection(executor.planner.held.decoders):
            self.connection.execute("SET preserve_insertion_order = true")
        return executor
