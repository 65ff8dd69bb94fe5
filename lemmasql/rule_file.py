"""The Python interface to rules that run without a store."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from lemmasql.analysis.analyse import declared_parameters
from lemmasql.analysis.goals import with_goal
from lemmasql.arguments import (
    checked_database,
    checked_name,
    checked_options,
    checked_rules,
    checked_settings,
    checked_source,
)
from lemmasql.engine.database import worded
from lemmasql.engine.executor import Executor, Progress
from lemmasql.engine.options import DEFAULT_RECURSION_LIMIT, Options
from lemmasql.engine.profile import Profiler
from lemmasql.errors import NOWHERE, Diagnostic, Document, Error, Span
from lemmasql.explain.explainer import Explainer
from lemmasql.job import Job
from lemmasql.outputs import Output, Outputs
from lemmasql.sources import parse_value
from lemmasql.sources.paths import SUFFIXES, literal, source_patterns
from lemmasql.syntax import types
from lemmasql.syntax.databases import reading_from
from lemmasql.syntax.files import DISK, Files
from lemmasql.syntax.intervals import instant, now
from lemmasql.syntax.parse import parse
from lemmasql.syntax.passwords import hide_passwords
from lemmasql.syntax.souffle.flags import with_flags
from lemmasql.syntax.tree import Column, Program, Value

if TYPE_CHECKING:
    from lemmasql.databases.publishing import Publication
    from lemmasql.explain.evidence.base import Evidence
    from lemmasql.explain.graph import Graph
    from lemmasql.run_figures import Figures
    from lemmasql.sql.script.outline import Portable


class Request(NamedTuple):
    """All that another engine needs in order to run a rule file."""

    program: Program
    facts: Path | None
    settings: Mapping[str, Value]
    options: Options
    progress: Progress
    warn: Callable[[Iterable[Diagnostic]], None]


class RuleFile(Explainer):
    """Rules, as a text or a `Path`, with all that they need to run. Each call reads their sources anew.

    Inputs that name no source are files in the folder `facts`, or tables of `database`. `settings` are values for
    parameters, and `spelt` the same as a person would type them. `includes`, `macros`, `legacy`, `word_size` and
    `functors` are for Soufflé's dialect. `on_progress` is told what is being done, and `on_warning` gets each warning
    as it is added to `warnings`.
    """

    def __init__(
        self,
        rules: str | Path,
        *,
        facts: str | os.PathLike[str] | None = None,
        database: str | os.PathLike[str] | None = None,
        settings: Mapping[str, Value] = {},
        spelt: Mapping[str, str] = {},
        includes: Sequence[Path] = (),
        macros: Sequence[str] = (),
        legacy: bool = False,
        word_size: int = 32,
        functors: str | os.PathLike[str] | None = None,
        threads: int | None = None,
        memory_limit: str | None = None,
        recursion_limit: int = DEFAULT_RECURSION_LIMIT,
        forced: Mapping[str, bool] = {},
        on_progress: Progress = lambda _: None,
        on_warning: Callable[[Diagnostic], None] = lambda _: None,
    ) -> None:
        self.rules, self.facts = checked_rules(rules), None if facts is None else Path(facts)
        self.database, self.includes = checked_source(database, facts), includes
        self.macros = with_flags(macros, legacy, word_size)
        self.functors = None if functors is None else Path(functors)
        self._options = checked_options(threads, memory_limit, recursion_limit, forced)
        self.warnings: list[Diagnostic] = []
        self._given, self._spelt = checked_settings(settings), spelt
        self._on_progress, self._on_warning = on_progress, on_warning

    @cached_property
    def _program(self) -> Program:
        return reading_from(self.database, parse(self.rules, self.includes, self.macros))

    @property
    def text(self) -> str:
        return DISK.read(self.rules).text if isinstance(self.rules, Path) else hide_passwords(self.rules)

    @property
    def dialect(self) -> str:
        return self._program.dialect

    @property
    def settings(self) -> dict[str, Value]:
        """The values of the parameters that were set, each in its parameter's type."""
        declared = {name: parameter.type for name, parameter in declared_parameters(self._program).items()}
        spelt = {name: parse_value(value, declared.get(name, types.TEXT)) for name, value in self._spelt.items()}
        return self._given | spelt

    def _job(self, goal: str | None = None, as_of: date | None = None) -> Job:
        program = self._program if goal is None else with_goal(self._program, goal)
        moment = None if as_of is None else instant(as_of)
        job = Job(program, self.facts, self.settings, self._options, self._on_progress, moment, functors=self.functors)
        self._warn(job.logic.warnings)
        return job

    def _warn(self, warnings: Iterable[Diagnostic]) -> None:
        for warning in warnings:
            self.warnings.append(warning)
            self._on_warning(warning)

    def _request(self) -> Request:
        return Request(self._program, self.facts, self.settings, self._options, self._on_progress, self._warn)

    def check(self) -> dict[str, tuple[Column, ...]]:
        """Raises every error in the rules without evaluating them, or gives the columns of each relation."""
        with (job := self._job()).snapshots:
            return {name: relation.columns for name, relation in job.logic.relations.items() if not relation.hidden}

    def run(self, *, as_of: date | None = None, streamed: bool = False) -> Run:
        """Evaluates the outputs. `streamed` promises that each is read only once, which can save storing it."""
        job = self._job(as_of=as_of)
        self._warn(_unfilled_inputs(job))
        return Run(job, job.evaluate(streamed), self.rules.resolve() if isinstance(self.rules, Path) else None)

    def query(self, goal: str, *, as_of: date | None = None, history: bool = False, streamed: bool = False) -> Output:
        """The answers to a rule body: at one instant, now by default, or with `history` over all time."""
        job = self._job(goal, None if history else as_of or now())
        run = Run(job, job.evaluate(streamed))
        self._warn(run.warnings)
        return run.listed[0]

    def script(
        self, *, tables: bool = False, schema: str | None = None, stage: Path | None = None, transaction: bool = False
    ) -> str:
        """The SQL script that makes the rules' relations on plain DuckDB, as views or as `tables`.

        `stage` is a folder for copies of the sources that DuckDB cannot read. A script for DuckDB's shell, which goes
        on after an error, needs to be one `transaction`.
        """
        from lemmasql.sql.script.script import MOST_IN_A_VIEW, fits_in_views, write_script

        program = self._portable(stage)
        if not tables and not fits_in_views(program):
            message = f"a view of over {MOST_IN_A_VIEW} steps is too slow to plan, so the script makes tables"
            self._warn([Diagnostic("tables", message, help="run it again when the data changes", severity="warning")])
            tables = True
        return write_script(program, tables, checked_name(schema, "schema") if schema else "", transaction)

    def select(self, relation: str, *, stage: Path | None = None) -> str:
        """The one SELECT that gives a relation on plain DuckDB."""
        from lemmasql.sql.script.script import write_select

        return write_select(self._portable(stage), checked_name(relation, "relation"))

    def write_dbt(self, folder: str | os.PathLike[str], *, stage: Path | None = None) -> list[Path]:
        """Writes models, sources and tests into a dbt project, which is made if need be. Gives the files written."""
        from lemmasql.dbt_folder import write_project

        return write_project(self._portable(stage), Path(folder))

    def _portable(self, stage: Path | None) -> Portable:
        from lemmasql.script_inputs import make_portable

        def open_job(program: Program) -> Job:
            job = Job(program, self.facts, self.settings, self._options, self._on_progress, live_today=True)
            self._warn(job.logic.warnings)
            return job

        name = self.rules.stem if isinstance(self.rules, Path) else ""
        return make_portable(self._program, name, open_job, self.facts is not None, stage)

    def explain(self, *, analyze: bool = False, sql: bool = True) -> str:
        """The strata, the optimiser's choices and the plan. With `analyze`, it evaluates and times them too."""
        from lemmasql.engine.describe import describe_plan, describe_profile

        job = self._job()
        if not analyze:
            return describe_plan(job.logic, job.forecast(), sql)
        workspace = job.evaluate(observe=(profiler := Profiler()).observe).workspace
        plan = describe_plan(job.logic, workspace.planner.procedure, sql, workspace)
        return f"{plan}\n\n{describe_profile(job.logic, workspace, profiler)}"

    def graph(self) -> Graph:
        """What each relation reads. It can be drawn with its methods `text`, `dot` and `mermaid`."""
        from lemmasql.explain.graph import dependencies

        with (job := self._job()).snapshots:
            return dependencies(self._program, job.analysed)

    @contextmanager
    def _evidence(self, doing: str, as_of: date | None, known_at: object) -> Iterator[Evidence]:
        """There are no commits, so `known_at` changes nothing."""
        from lemmasql.explain.evidence.rule_file import RuleFileEvidence

        job = self._job()
        with job.snapshots, worded(doing):
            yield (evidence := RuleFileEvidence(job, self._program, as_of))
        self._warn(evidence.warnings)

    def visit_files(self, visit: Callable[[str], None]) -> Callable[[Path], list[Path]]:
        """Visits a glob pattern for each file that a run would read, there or not, even if the rules have errors.

        Gives a function for the files that a run might write to a folder.
        """
        program = Program()
        with suppress(Error):
            program = reading_from(self.database, parse(self.rules, self.includes, self.macros, _Visited(visit)))
        for pattern in source_patterns(program.declarations, self.facts):
            visit(pattern)
        if self.functors:
            visit(literal(self.functors))
        names = [output.name for output in program.outputs] or [rule.head.relation for rule in program.rules]
        return lambda folder: [folder / f"{name}.{suffix}" for name in names for suffix in SUFFIXES]


class Run(Outputs):
    """The outputs of one evaluation. Its `warnings` are those that came from the data."""

    def __init__(self, job: Job, executor: Executor, rules: Path | None = None) -> None:
        self._job, self._executor, self._rules = job, executor, rules
        listed = (
            Output(
                job.connection,
                options.get("name", name),
                executor.query(name),
                job.logic.relations[name].columns,
                executor.sizes[name],
                options,
                executor.factored(name),
                is_counted=True,
            )
            for name, _, options, _ in job.logic.outputs
        )
        inputs = [relation.input for relation in job.analysed.relations.values() if relation.input]
        super().__init__(listed, job.logic.dialect, list(source_patterns(inputs, job.facts)))
        self.warnings, self._cursors = executor.warnings, job.cursors

    def write(self, folder: str | Path, format: str | None = None) -> Sequence[Diagnostic]:
        self._job.progress("writing the outputs")
        return super().write(folder, format)

    def publish(self, into: str | os.PathLike[str], *, schema: str | None = None, wait: float = 30) -> Publication:
        """Makes each output a table of a database, all in one transaction. It waits `wait` seconds for a lock."""
        from lemmasql.databases.publishing import Publisher, Rows, Snapshot

        self._job.progress("publishing")
        rows = [Rows(output.name, output.table, [column.name for column in output.columns]) for output in self.listed]
        snapshot = Snapshot(self._job.connection, rows, f"rules {self._rules}" if self._rules else "")
        with closing(Publisher(checked_database(into), schema)) as publisher, worded("publishing"):
            return publisher.publish(nullcontext(snapshot), wait)

    def figures(self) -> dict[str, Figures]:
        """The rows and the time of each relation."""
        from lemmasql.run_figures import figures_of

        return figures_of(self._job, self._executor)


def _unfilled_inputs(job: Job) -> Iterator[Diagnostic]:
    """Without a store, nothing can add rows to an input later."""
    for declaration in job.unfilled():
        message = f"nothing fills the input `{declaration.name}`, so it is empty"
        remedy = 'add `from "FILE"`, pass `--facts DIR`, or keep its rows in a store with `--db FILE`'
        yield Diagnostic("empty-input", message, declaration.span, remedy, severity="warning")


class _Visited(Files):
    def __init__(self, visit: Callable[[str], None]) -> None:
        self.visit = visit

    def exists(self, path: Path) -> bool:
        self.visit(literal(path))
        return DISK.exists(path)

    def read(self, path: Path, named_at: Span = NOWHERE) -> Document:
        self.visit(literal(path))
        return DISK.read(path, named_at)
