"""Materialises the strata of a plan in order."""

from __future__ import annotations

from collections import Counter, defaultdict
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
from lemmasql.sql import text
from lemmasql.sql.catalog import Catalog, column_names
from lemmasql.sql.factored import Factored, factor, repetition
from lemmasql.sql.recursion import RANK
from lemmasql.sql.relations import base_query, derived_query
from lemmasql.sql.select import Select, union
from lemmasql.syntax.names import written
from lemmasql.syntax.walk import atoms

Progress = Callable[[str], None]
STREAM_FROM = 400_000  # rows: fewer do not share out evenly among the cores that write them
FACTOR_FROM = 8  # uses of the average word


class Evaluation:
    """Leaves each output in `schema`, and drops what nothing reads any more unless `keep_all`.

    With `streamed`, the caller reads each output once, so a large one that only unpacks others stays a view.
    If the plan is ranked, recursive relations have a `RANK` column, and superseded values of a `min` or `max` stay.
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
        self.repetitive: set[str] = set()  # views of a packed relation that has few different words
        self.ranked: set[str] = set()
        self.histories: dict[str, str] = {}
        self.recursive = {name for step in plan.steps if step.stratum.is_recursive for name in step.stratum.names}
        self.readers: dict[str, list[str | None]] = defaultdict(list)  # one entry for each reading; None is the caller
        for name in [*(output.name for output in plan.logic.outputs), *(it.relation for it in plan.logic.checks)]:
            self.readers[name].append(None)
        for relation in plan.logic.relations.values():
            for atom in atoms(tuple(rule.body for rule in relation.rules)):
                self.readers[atom.relation].append(relation.name)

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
        for name, history in self.histories.items():
            self.replace_by(name, history)
        return self

    def query(self, name: str) -> str:
        """A subquery with just the relation's columns."""
        return f"(SELECT {', '.join(self.catalog.columns(name))} FROM {self.catalog.tables[name]})"

    def factored(self, name: str) -> Factored | None:
        """Another way to read an output, which is quicker to write as text."""
        return factor(name, self.repetitive, self.catalog) if name in self.repetitive else None

    def step(self, step: Step, doing: str, progress: Progress) -> dict[str, int]:
        relation = step.stratum.relations[0]
        if not step.stratum.is_recursive:
            return {relation.name: self.base(relation) if relation.is_base else self.derived(relation)}
        input_rows = sum(self.sizes[name] for name in step.stratum.reads)
        rule = inventing_rule(step.stratum)
        limit = Limit(rule, self.options.recursion_limit, input_rows) if rule else None
        ranked = self.plan.context.ranked
        self.ranked.update(step.stratum.names if ranked else ())
        if step.strategy == "cte":
            with suppress(OutOfMemory):
                return Fixpoint(self.connection, step, self.catalog, limit, ranked).run()
        loop = Loop(self.connection, step.stratum, self.catalog, history=ranked)
        sizes = loop.run(limit, lambda rounds, rows: progress(f"{doing}: round {rounds:,}, {counted(rows, 'row')}"))
        if ranked:
            self.rank_by_history(loop)
        return sizes

    def rank_by_history(self, loop: Loop) -> None:
        """Bits have the rank of the delta that brought them. Superseded values wait until nothing can misread them."""
        for name in loop.logged:
            if "bit_or" in self.catalog.relations[name].folds.values():
                self.replace_by(name, loop.history(name))
            else:
                self.histories[name] = loop.history(name)
        for relation in loop.stratum.relations:
            if relation.name in self.plan.context.decoders:
                self.table(relation, self.ranked_query(relation))

    def replace_by(self, name: str, table: str) -> None:
        self.connection.execute(f"DROP TABLE {self.catalog.tables[name]}")
        self.connection.execute(f"ALTER TABLE {table} RENAME TO {text.name(self.catalog.names[name])}")

    def ranked_query(self, decoder: Relation) -> str:
        selects = [(rule.head, Select(rule.body, self.catalog)) for rule in decoder.rules]
        names = self.catalog.columns(decoder.name)
        return union([it.sql([*it.items(head.args, names), f"{it.aliases[0]}.{RANK}"]) for head, it in selects])

    def derived(self, relation: Relation) -> int:
        query = derived_query(relation, self.catalog)
        if relation.name in self.plan.context.decoders and relation.reads[0] in self.ranked:
            query = self.ranked_query(relation)
            self.ranked.add(relation.name)
        read = max((self.sizes[name] for name in relation.reads), default=0)
        if not self.streams(relation):
            return self.table(relation, query)
        source = self.catalog.relations[relation.reads[0]]
        if "bit_or" in source.folds.values() and 64 * read >= STREAM_FROM:
            ((rows, different),) = self.connection.execute(repetition(source.name, self.catalog)).fetchall()
            if rows >= max(STREAM_FROM, FACTOR_FROM * different):
                self.repetitive.add(relation.name)
                return self.view(relation, query, rows)
        if source.name in self.repetitive and len(relation.rules) == 1:
            self.repetitive.add(relation.name)
        return self.view(relation, query, read) if read >= STREAM_FROM else self.table(relation, query)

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

    def streams(self, relation: Relation) -> bool:
        """Whether it only spells out rows on their way to a file, so that storing it in between gains nothing."""
        decoders, readers = self.plan.context.decoders, self.readers[relation.name]
        if not self.streamed or relation.name not in decoders or len(readers) != 1:
            return False
        return readers[0] is None or (readers[0] in decoders and readers[0] not in self.recursive)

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
