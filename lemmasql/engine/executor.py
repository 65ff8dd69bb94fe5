"""Carries out a whole plan on DuckDB: its strata side by side, then the checks and outputs that need their rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from duckdb import DuckDBPyConnection as Connection

from lemmasql.engine.checks import report
from lemmasql.engine.database import count_of, worded
from lemmasql.engine.options import Options
from lemmasql.engine.profile import Observer, unobserved
from lemmasql.engine.statistics import Input
from lemmasql.engine.workspace import Progress as Progress
from lemmasql.engine.workspace import Workspace
from lemmasql.errors import Diagnostic
from lemmasql.plan.nodes import Assign, Procedure, Verify
from lemmasql.plan.planner import plan_join
from lemmasql.rewrite.context import WORTHWHILE_ROWS
from lemmasql.rewrite.encode import DICTIONARY
from lemmasql.sql.factored import Factored, factor, repetition
from lemmasql.sql.relations import assign_query

STREAM_FROM = 400_000  # Fewer rows than this do not share out evenly among the cores that write them.
STREAM_TEXT_FROM = 50_000  # Copying decoded texts into a table costs more than that sharing gains.
FACTOR_FROM = 8  # How often the average word of a packed relation must recur for its text to be worth reusing.
MOST_SIDE_BY_SIDE = 4  # Python plans for one stratum at a time, so more would only wait.


class Executor:
    """Leaves each output in `schema`, in place of an earlier run's, and drops each large table that nothing reads.

    With `streamed`, the caller reads each output once, so a large one that only decodes others stays a view.
    """

    def __init__(
        self,
        connection: Connection,
        procedure: Procedure,
        inputs: Mapping[str, Input],
        options: Options,
        schema: str = "",
        streamed: bool = False,
        observe: Observer = unobserved,
    ) -> None:
        self.connection, self.procedure, self.options, self.streamed = connection, procedure, options, streamed
        self.workspace = Workspace(connection, procedure, inputs, options, schema, observe)
        self.planner, self.catalog, self.views = self.workspace.planner, self.workspace.catalog, self.workspace.views
        self.sizes: dict[str, int] = {}  # of the outputs
        self._steps = procedure.computations
        self._checks = {verify.check.relation: verify for verify in procedure.verifications}
        self._warnings: dict[int, Diagnostic] = {}
        self._readers = Counter(
            [*procedure.logic.goals, *(name for step in self._steps for name in step.stratum.reads)]
        )
        self._repetitive: set[str] = set()  # views of a packed relation that has few different words

    @property
    def warnings(self) -> list[Diagnostic]:
        return [warning for _, warning in sorted(self._warnings.items())]

    def run(self, progress: Progress = lambda _: None) -> Executor:
        self.workspace.progress = progress
        outputs = list({output.name: output for output in self.procedure.logic.outputs}.values())
        written = {output.name for output in self.procedure.logic.outputs if output.options.get("IO") != "printsize"}
        numbers = {name: number for number, step in enumerate(self._steps) for name in step.stratum.names}
        after = [{numbers[name] for name in step.stratum.reads} for step in self._steps]
        # An output becomes a view only when no step is left that could use it as a table.
        self.workspace.threads.run(after, self._solve, threads := self._threads())
        self.workspace.threads.run(
            [set()] * len(outputs), lambda n: self._deliver(outputs[n].name, outputs[n].name in written), threads
        )
        self.workspace.restore_histories()
        return self

    def query(self, name: str) -> str:
        """A subquery with just the relation's columns."""
        return f"(SELECT {', '.join(self.catalog.columns(name))} FROM {self.catalog.tables[name]})"

    def factored(self, name: str) -> Factored | None:
        """Another way to read an output, which is quicker to write as text."""
        return factor(name, self._repetitive, self.catalog) if name in self._repetitive else None

    def _threads(self) -> int:
        """Under a memory limit, each statement gets all of the memory."""
        is_small = sum(source.rows for source in self.workspace.inputs.values()) < WORTHWHILE_ROWS
        if self.options.memory_limit or not self.options.forced.get("threads", not is_small):
            return 1
        return min(count_of(self.connection, "SELECT current_setting('threads')"), MOST_SIDE_BY_SIDE)

    def _solve(self, number: int) -> None:
        step = self._steps[number]
        first = step.stratum.relations[0]
        self.workspace.progress(f"computing `{first.owner}` ({number + 1} of {len(self._steps)})")
        with worded(f"computing `{first.owner}`", first.span):
            self.planner.solve(step)
            if first.name in self._checks:
                self._verify(self._checks[first.name], number)
            self._readers.subtract(step.stratum.reads)
            self._release({name for name in step.stratum.reads if not self._readers[name]})
            self._release(self.planner.leftovers(step))

    def _verify(self, step: Verify, number: int) -> None:
        if self.planner.rows(name := step.check.relation):
            self.planner.need(name)
            with self.workspace.threads.waiting() as connection:
                warning = report(connection, step, self.query(name))
            self._warnings |= {number: warning} if warning else {}

    def _release(self, names: set[str]) -> None:
        """Drops the large tables that hold these relations, in any form."""
        space, held = self.workspace, self.planner.held
        for name in names:
            twins = [form.name for form in (held.coded.get(name), held.packed.get(name)) if form]
            copies = set(held.copies.get(name, {}).values())
            if not copies <= space.computed:  # Inputs are interned together, which another thread may be about to do.
                continue
            self._release({*twins, *copies})
            if name in space.computed and name not in space.views and space.rows(name) >= STREAM_FROM:
                space.drop(name)

    def _deliver(self, name: str, is_written: bool) -> None:
        relation = self.planner.relations[name]
        with worded(f"computing `{relation.owner}`", relation.span):
            self._spell_out(name, is_written)
            self.sizes[name] = self.workspace.rows(name)

    def _spell_out(self, name: str, is_written: bool) -> None:
        """A decoder only spells out rows on their way to a file, so storing it in between may gain nothing."""
        space, relation = self.workspace, self.planner.relations[name]
        if not self.streamed or name not in self.planner.held.decoders or space.has(name):
            self.planner.need(name)
            return
        source, *others = relation.reads
        self._spell_out(source, is_written)
        for other in others:
            self.planner.need(other)
        self.catalog.add(name)
        rows = self._count(step := Assign(relation, tuple(map(plan_join, relation.rules))))
        if name in self.planner.held.packed and is_written and rows >= STREAM_FROM:
            (different,) = space.ask(repetition(source, self.catalog))
            self._repetitive.update([name] if rows >= FACTOR_FROM * different else [])
        elif source in self._repetitive and len(relation.rules) == 1:
            self._repetitive.add(name)
        if (
            name in self._repetitive
            or not is_written
            or space.rows(source) >= (STREAM_TEXT_FROM if DICTIONARY in others else STREAM_FROM)
        ):
            space.make_view(step, rows)
        else:
            self.planner.need(name)

    def _count(self, decoder: Assign) -> int:
        name, held = decoder.relation.name, self.planner.held
        if name in held.coded or name in held.packed:
            return self.planner.rows(name)
        return int(self.workspace.ask(f"SELECT count(*) FROM ({assign_query(decoder, self.catalog)})")[0])
