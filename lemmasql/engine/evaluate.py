"""Materialises the strata of a plan in order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from time import perf_counter

from duckdb import DuckDBPyConnection as Connection

from lemmasql.analysis.logic import Relation
from lemmasql.engine.checks import refuse_repeats, report
from lemmasql.engine.database import OutOfMemory, count_of, worded
from lemmasql.engine.endless import Limit, inventing_rule
from lemmasql.engine.fixpoint import Fixpoint
from lemmasql.engine.loop import Loop
from lemmasql.engine.options import Options
from lemmasql.engine.plan import Plan, Step
from lemmasql.engine.statistics import Input
from lemmasql.errors import Diagnostic, counted
from lemmasql.sql.catalog import Catalog, column_names
from lemmasql.sql.relations import base_query, derived_query
from lemmasql.syntax.walk import atoms, written

Progress = Callable[[str], None]
STREAM_FROM = 50_000  # rows
MOST_STACKED = 4


class Evaluation:
    """Leaves each output in `schema`, and drops what nothing reads any more unless `keep_all`.

    With `streamed`, the caller reads each output once, so a large one that only unpacks others stays a view.
    """

    def __init__(
        self,
        connection: Connection,
        plan: Plan,
        inputs: Mapping[str, Input],
        options: Options,
        schema: str = "",
        streamed: bool = False,
        keep_all: bool = False,
    ) -> None:
        self.connection, self.plan, self.inputs, self.options = connection, plan, inputs, options
        self.streamed, self.keep_all = streamed, keep_all
        self.catalog = Catalog(plan.logic.relations, schema)
        self.sizes: dict[str, int] = {}  # for a view, the rows that it reads
        self.seconds: dict[str, float] = {}  # by the first relation of each stratum
        self.views: set[str] = set()
        self.warnings: list[Diagnostic] = []
        rules = (rule for relation in plan.logic.relations.values() for rule in relation.rules)
        self.uses = Counter(atom.relation for rule in rules for atom in atoms(rule.body))
        self.uses.update(
            [*(output.name for output in plan.logic.outputs), *(check.relation for check in plan.logic.checks)]
        )
        self.outputs = {output.name for output in plan.logic.outputs}
        self.read_in_rounds = {name for step in plan.steps if step.stratum.is_recursive for name in step.stratum.reads}

    def run(self, progress: Progress = lambda _: None) -> Evaluation:
        readers = Counter([*self.plan.logic.goals, *(name for step in self.plan.steps for name in step.stratum.reads)])
        checks = {check.relation: check for check in self.plan.logic.checks}
        for number, step in enumerate(self.plan.steps, 1):
            relation, started = step.stratum.relations[0], perf_counter()
            doing = f"computing `{written(relation.name)}`"
            progress(f"{doing} ({number} of {len(self.plan.steps)})")
            with worded(doing, relation.span):
                self.sizes |= self.step(step, doing, progress)
                self.seconds[relation.name] = perf_counter() - started
                if (check := checks.get(relation.name)) and self.sizes[relation.name]:
                    declared = self.plan.source.relations[relation.name]
                    self.warnings += filter(None, [report(self.connection, check, declared, self.query(relation.name))])
                if relation.name not in self.views and not self.keep_all:
                    self.release(step.stratum.reads, readers)
        return self

    def query(self, name: str) -> str:
        """A subquery with just the relation's columns."""
        return f"(SELECT {', '.join(self.catalog.columns(name))} FROM {self.catalog.tables[name]})"

    def step(self, step: Step, doing: str, progress: Progress) -> dict[str, int]:
        relation = step.stratum.relations[0]
        if step.strategy == "base":
            return {relation.name: self.base(relation)}
        if step.strategy == "query":
            query = derived_query(relation, self.catalog)
            read = max((self.sizes[name] for name in relation.reads), default=0)
            return {
                relation.name: self.view(relation, query, read)
                if self.streams(relation, read)
                else self.table(relation, query)
            }
        rule = inventing_rule(step.stratum)
        limit = rule and Limit(rule, self.options.recursion_limit, sum(map(self.sizes.__getitem__, step.stratum.reads)))
        if step.strategy == "cte":
            with suppress(OutOfMemory):
                return Fixpoint(self.connection, step, self.catalog, limit).run()
        loop = Loop(self.connection, step.stratum, self.catalog)
        return loop.run(limit, lambda rounds, rows: progress(f"{doing}: round {rounds:,}, {counted(rows, 'row')}"))

    def base(self, relation: Relation) -> int:
        source = self.inputs.get(relation.name)
        query = base_query(relation, source and source.table)
        if source and relation.repeats == "refuse":
            refuse_repeats(
                self.connection, relation, f"{source.table} AS rows({', '.join(column_names(relation.columns))})"
            )
        if source and relation.repeats != "merge" and not relation.facts:
            return self.view(relation, query, source.rows)
        return self.table(relation, query)

    def streams(self, relation: Relation, read: int) -> bool:
        """Whether its one reader had better compute it, which saves storing it in between."""
        only_passes_on = relation.repeats == "keep" and not relation.folds and not relation.is_ranked
        read_once = self.uses[relation.name] == 1 and relation.name not in self.read_in_rounds
        may_wait = self.streamed if relation.name in self.outputs else relation.name not in self.plan.logic.goals
        return only_passes_on and read_once and may_wait and read >= STREAM_FROM and self.depth(relation) < MOST_STACKED

    def depth(self, relation: Relation) -> int:
        stacked = (self.catalog.relations[name] for name in relation.reads if name in self.views)
        return 1 + max(map(self.depth, stacked), default=0)

    def table(self, relation: Relation, query: str) -> int:
        return count_of(self.connection, f"CREATE OR REPLACE TABLE {self.catalog.tables[relation.name]} AS\n{query}")

    def view(self, relation: Relation, query: str, read: int) -> int:
        self.connection.execute(f"CREATE OR REPLACE VIEW {self.catalog.tables[relation.name]} AS\n{query}")
        self.views.add(relation.name)
        return read

    def release(self, names: Iterable[str], readers: Counter[str]) -> None:
        for name in names:
            readers[name] -= 1
            if not readers[name] and name in self.views:
                self.release(self.catalog.relations[name].reads, readers)
            elif not readers[name] and self.sizes[name] >= STREAM_FROM:
                self.connection.execute(f"DROP TABLE {self.catalog.tables[name]}")
