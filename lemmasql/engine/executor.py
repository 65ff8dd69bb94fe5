"""Carries out a plan on DuckDB, step by step."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from time import perf_counter

from duckdb import DuckDBPyConnection as Connection

from lemmasql.analysis.logic import Relation
from lemmasql.engine.checks import refuse_repeats, report
from lemmasql.engine.crowds import uncrowded_query
from lemmasql.engine.cte import CteRun
from lemmasql.engine.database import OutOfMemory, count_of, worded
from lemmasql.engine.limits import Limit
from lemmasql.engine.loop import Loop
from lemmasql.engine.options import Options
from lemmasql.engine.selection import SelectiveLoop
from lemmasql.engine.statistics import Input
from lemmasql.errors import Diagnostic, counted
from lemmasql.plan.nodes import Assign, Computation, Fixpoint, Load, Procedure, Strategy, Verify
from lemmasql.sql import text
from lemmasql.sql.catalog import Catalog, column_names
from lemmasql.sql.factored import Factored, factor, repetition
from lemmasql.sql.merging import LEVEL
from lemmasql.sql.relations import base_query
from lemmasql.sql.select import Select, union
from lemmasql.syntax.walk import atoms

Progress = Callable[[str], None]
STREAM_FROM = 400_000  # Fewer rows than this do not share out evenly among the cores that write them.
FACTOR_FROM = 8  # How often the average word of a packed relation must recur for its text to be worth reusing.


class Executor:
    """Leaves each output in `schema`, and drops what nothing reads any more, unless it is to `keep_all`.

    With `streamed`, the caller reads each output once, so a large one that only decodes others stays a view.
    After a levelled plan, recursive relations have a `LEVEL` column, and keep the values that were superseded.
    """

    def __init__(
        self,
        connection: Connection,
        procedure: Procedure,
        inputs: Mapping[str, Input],
        options: Options,
        schema: str = "",
        streamed: bool = False,
        keep_all: bool = False,
    ) -> None:
        self.connection, self.procedure, self.inputs, self.options = connection, procedure, inputs, options
        self.streamed, self.keep_all, logic = streamed, keep_all, procedure.logic
        self.catalog = Catalog(logic.relations, schema)
        self.sizes: dict[str, int] = {}  # For a view, this has the number of rows that it reads.
        self.seconds: dict[str, float] = {}  # by the first relation of each step
        self.views: set[str] = set()
        self.warnings: list[Diagnostic] = []
        self._repetitive: set[str] = set()  # views of a packed relation that has few different words
        self._levelled: set[str] = set()
        self._histories: dict[str, str] = {}
        self._recursive = {
            name for step in procedure.steps if isinstance(step, Fixpoint) for name in step.stratum.names
        }
        self._readers: dict[str, list[str | None]] = defaultdict(list)  # one entry for each reading; None is the caller
        for name in [*(output.name for output in logic.outputs), *(check.relation for check in logic.checks)]:
            self._readers[name].append(None)
        for relation in logic.relations.values():
            for atom in atoms(tuple(rule.body for rule in relation.rules)):
                self._readers[atom.relation].append(relation.name)

    def run(self, progress: Progress = lambda _: None) -> Executor:
        steps, verifications = self.procedure.computations, self.procedure.verifications
        readers = Counter([*self.procedure.logic.goals, *(name for step in steps for name in step.stratum.reads)])
        checks = {verify.check.relation: verify for verify in verifications}
        for number, step in enumerate(steps, 1):
            relation, started = step.stratum.relations[0], perf_counter()
            doing = f"computing `{relation.owner}`"
            progress(f"{doing} ({number} of {len(steps)})")
            with worded(doing, relation.span):
                self.sizes |= self._compute(step, doing, progress)
                self.seconds[relation.name] = perf_counter() - started
                if relation.name in checks:
                    self._verify(checks[relation.name])
                if relation.name not in self.views and not self.keep_all:
                    self._release(step.stratum.reads, readers)
        for name, history in self._histories.items():
            self._replace_by(name, history)
        return self

    def query(self, name: str) -> str:
        """A subquery with just the relation's columns."""
        return f"(SELECT {', '.join(self.catalog.columns(name))} FROM {self.catalog.tables[name]})"

    def factored(self, name: str) -> Factored | None:
        """Another way to read an output, which is quicker to write as text."""
        return factor(name, self._repetitive, self.catalog) if name in self._repetitive else None

    def _compute(self, step: Computation, doing: str, progress: Progress) -> dict[str, int]:
        match step:
            case Load(relation):
                return {relation.name: self._load(relation)}
            case Assign(relation):
                return {relation.name: self._assign(step)}
            case Fixpoint():
                return self._fixpoint(step, doing, progress)

    def _verify(self, step: Verify) -> None:
        if self.sizes[name := step.check.relation] and (warning := report(self.connection, step, self.query(name))):
            self.warnings.append(warning)

    def _load(self, relation: Relation) -> int:
        source = self.inputs.get(relation.name)
        query = base_query(relation, source and source.table)
        if source and relation.repeats == "refuse":
            rows = f"{source.table} AS rows({', '.join(column_names(relation.columns))})"
            refuse_repeats(self.connection, relation, rows)
        if source and relation.repeats != "merge" and not relation.facts:
            return self._view(relation, query, source.rows)
        return self._table(relation, query)

    def _assign(self, step: Assign) -> int:
        relation, query = step.relation, uncrowded_query(step, self.catalog, self.connection, self.sizes.__getitem__)
        if relation.name in self.procedure.decoders and relation.reads[0] in self._levelled:
            query = self._decoded_with_levels(relation)
            self._levelled.add(relation.name)
        if not self._streams(relation):
            return self._table(relation, query)
        read, source = max(self.sizes[name] for name in relation.reads), self.catalog.relations[relation.reads[0]]
        if "bit_or" in source.folds.values() and 64 * read >= STREAM_FROM:
            ((rows, different),) = self.connection.execute(repetition(source.name, self.catalog)).fetchall()
            if rows >= max(STREAM_FROM, FACTOR_FROM * different):
                self._repetitive.add(relation.name)
                return self._view(relation, query, rows)
        if source.name in self._repetitive and len(relation.rules) == 1:
            self._repetitive.add(relation.name)
        return self._view(relation, query, read) if read >= STREAM_FROM else self._table(relation, query)

    def _fixpoint(self, step: Fixpoint, doing: str, progress: Progress) -> dict[str, int]:
        """A CTE that does not fit in memory, even in parts, falls back on the loop, whose tables can spill."""
        input_rows, levelled = sum(self.sizes[name] for name in step.stratum.reads), self.procedure.levelled
        limit = Limit(step.inventing, self.options.recursion_limit, input_rows) if step.inventing else None
        if limit and step.selections:
            limit = limit.for_selections(step.selections)
        self._levelled.update(step.stratum.names if levelled else ())
        if step.strategy is Strategy.CTE:
            with suppress(OutOfMemory):
                return CteRun(self.connection, step, self.catalog, limit, levelled).run()
        loop = (SelectiveLoop if step.selections else Loop)(self.connection, step, self.catalog, keeps_history=levelled)
        sizes = loop.run(limit, lambda rounds, rows: progress(f"{doing}: round {rounds:,}, {counted(rows, 'row')}"))
        if levelled:
            self._take_levels_from_history(loop)
        return sizes

    def _take_levels_from_history(self, loop: Loop) -> None:
        """A table that is overwritten knows only the level at which each key first came, but its history knows all.

        The history of bits can stand in for them at once. That of a `min` or `max` has superseded values too, so it
        takes the table's place only after every later step has read the final values.
        """
        for name, history in loop.histories.items():
            if "bit_or" in self.catalog.relations[name].folds.values():
                self._replace_by(name, history)
            else:
                self._histories[name] = history
        for relation in loop.stratum.relations:
            if relation.name in self.procedure.decoders:
                self._table(relation, self._decoded_with_levels(relation))

    def _decoded_with_levels(self, decoder: Relation) -> str:
        names, selects = self.catalog.columns(decoder.name), []
        for rule in decoder.rules:
            select = Select(rule.body, self.catalog)
            selects.append(select.sql([*select.items(rule.head.args, names), f"{select.aliases[0]}.{LEVEL}"]))
        return union(selects)

    def _streams(self, relation: Relation) -> bool:
        """Whether it only spells out rows on their way to a file, so that storing it in between gains nothing."""
        decoders, readers = self.procedure.decoders, self._readers[relation.name]
        if not self.streamed or relation.name not in decoders or len(readers) != 1:
            return False
        return readers[0] is None or (readers[0] in decoders and readers[0] not in self._recursive)

    def _table(self, relation: Relation, query: str) -> int:
        return count_of(self.connection, f"CREATE OR REPLACE TABLE {self.catalog.tables[relation.name]} AS\n{query}")

    def _view(self, relation: Relation, query: str, read: int) -> int:
        self.connection.execute(f"CREATE OR REPLACE VIEW {self.catalog.tables[relation.name]} AS\n{query}")
        self.views.add(relation.name)
        return read

    def _replace_by(self, name: str, table: str) -> None:
        self.connection.execute(f"DROP TABLE {self.catalog.tables[name]}")
        self.connection.execute(f"ALTER TABLE {table} RENAME TO {text.name(self.catalog.names[name])}")

    def _release(self, names: Iterable[str], readers: Counter[str]) -> None:
        """Drops each large table whose last reader has run. A view reads its tables only when it is read itself."""
        for name in names:
            readers[name] -= 1
            if not readers[name] and name in self.views:
                self._release(self.catalog.relations[name].reads, readers)
            elif not readers[name] and self.sizes[name] >= STREAM_FROM:
                self.connection.execute(f"DROP TABLE {self.catalog.tables[name]}")
