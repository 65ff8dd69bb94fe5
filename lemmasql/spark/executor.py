"""Carries out a plan on Spark, step by step."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from lemmasql.analysis.internal_functions import closed
from lemmasql.analysis.logic import Relation
from lemmasql.engine.checks import MOST_EXAMPLES, repeated_row, verdict
from lemmasql.engine.limits import Limit
from lemmasql.errors import Diagnostic, counted
from lemmasql.plan.nodes import Assign, Computation, Fixpoint, Load, Procedure, Verify
from lemmasql.rewrite.context import range_size
from lemmasql.spark.checkpoints import Checkpoints, Snapshots, digest
from lemmasql.spark.inputs import Input
from lemmasql.spark.outputs import fetched
from lemmasql.spark.rounds import Rounds
from lemmasql.spark.session import Session, Stored, worded
from lemmasql.spark.sql.dialect import DIALECT
from lemmasql.spark.sql.select import JoinedSelect
from lemmasql.spark.sql.steps import assign_query, load_query
from lemmasql.spark.sql.values import backquoted, sort_key
from lemmasql.sql import text
from lemmasql.sql.catalog import Catalog, column_names
from lemmasql.sql.expressions import Expressions
from lemmasql.sql.relations import empty_query, relation_query
from lemmasql.syntax.tree import Column, Var
from lemmasql.syntax.walk import atoms

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Progress = Callable[[str], None]
# A rule can make many rows of few, so only the smallest inputs are left to one core.
SINGLE_UP_TO = 20_000
BITS_IN_A_WORD = 64


class Executor:
    def __init__(
        self,
        session: Session,
        procedure: Procedure,
        inputs: Mapping[str, Input],
        checkpoints: Checkpoints,
        recursion_limit: int,
    ) -> None:
        self.session, self.procedure, self.inputs = session, procedure, inputs
        self.checkpoints, self.recursion_limit = checkpoints, recursion_limit
        self.catalog = Catalog(procedure.logic.relations, dialect=DIALECT)
        self.tables: dict[str, Stored] = {}
        self.warnings: list[Diagnostic] = []
        self._keys: dict[str, str] = {}  # the key of the checkpoint of each relation's stratum
        self._notes: dict[str, dict[str, Any]] = {}  # by key, for the strata that an earlier run finished

    def run(self, progress: Progress) -> Executor:
        with worded("looking for checkpoints"):
            steps = self._steps_to_take()
        reads = [() if self._key(step) in self._notes else step.stratum.reads for step in steps]
        readers = Counter([*self.procedure.logic.goals, *(name for names in reads for name in names)])
        checks = {verify.check.relation: verify for verify in self.procedure.verifications}
        for number, (step, names) in enumerate(zip(steps, reads, strict=True), 1):
            relation = step.stratum.relations[0]
            doing = f"{'restoring' if self._key(step) in self._notes else 'computing'} `{relation.owner}`"
            progress(f"{doing} ({number} of {len(steps)})")
            with worded(doing, relation.span):
                self._take(step, doing, progress)
                if relation.name in checks:
                    self._verify(checks[relation.name])
                readers.subtract(names)
                for name in (name for name in (*names, *step.stratum.names) if not readers[name]):
                    self.session.free(self.tables.pop(name))
        return self

    def frame(self, name: str) -> DataFrame:
        """An output, which outlives the run. Where there are checkpoints, it outlives every executor too."""
        if note := self.checkpoints.note(self._keys[name]):
            return self.checkpoints.frames(self._keys[name], note)[name]
        self.session.keep(table := self.tables[name])
        return table.frame.select(*(backquoted(own) for own in table.frame.columns[: len(self.catalog.columns(name))]))

    def _key(self, step: Computation) -> str:
        return self._keys.get(step.stratum.names[0], "")

    def _steps_to_take(self) -> list[Computation]:
        """What only saved strata read need not be computed again."""
        for step in self.procedure.computations:
            self._keys |= dict.fromkeys(step.stratum.names, self._digest(step) if self.checkpoints.folder else "")
        needed, steps = set(self.procedure.logic.goals), []
        for step in reversed(self.procedure.computations):
            if needed.intersection(step.stratum.names):
                steps.append(step)
                if note := self.checkpoints.note(self._key(step)):
                    self._notes[self._key(step)] = note
                else:
                    needed.update(step.stratum.reads)
        return steps[::-1]

    def _digest(self, step: Computation) -> str:
        if isinstance(step, Load):
            source = self.inputs.get(step.relation.name)
            return digest(step.relation.name, load_query(step.relation, "source"), source and source.digest)
        queries = [
            relation_query(
                relation, self.catalog, [(rule, JoinedSelect(rule.body, self.catalog)) for rule in relation.rules]
            )
            for relation in step.stratum.relations
        ]
        columns = [empty_query(relation, DIALECT) for relation in step.stratum.relations]
        return digest(step.stratum.names, queries, columns, [self._keys[name] for name in step.stratum.reads])

    def _take(self, step: Computation, doing: str, progress: Progress) -> None:
        if note := self._notes.get(key := self._key(step)):
            self.tables |= self.checkpoints.restore(key, note)
            return
        match step:
            case Load(relation):
                self.tables[relation.name] = self._load(relation)
            case Assign(relation):
                self.tables[relation.name] = self._assign(step)
            case Fixpoint():
                self.tables |= self._fixpoint(step, doing, progress)
        if not isinstance(step, Load) or step.relation.name in self.procedure.logic.goals:
            self.checkpoints.save(key, {name: self._query(name) for name in step.stratum.names}, self.tables)

    def _query(self, name: str, hint: str = "") -> str:
        return f"SELECT {hint}{', '.join(self.catalog.columns(name))} FROM {self.tables[name].view}"

    def _store(self, query: str, rows: int, factors: int = 1) -> Stored:
        """`rows` is the size of what the query reads."""
        is_single = rows <= SINGLE_UP_TO
        partitions = 1 if is_single else 2 * max(self.session.cores, self.session.partitions_for(rows))
        self.session.plan_for(rows, partitions, is_adaptive=not is_single)
        return self.session.counted(self.session.store(query, is_single, factors))

    def _load(self, relation: Relation) -> Stored:
        if not (source := self.inputs.get(relation.name)):
            return self._store(load_query(relation, None), len(relation.facts))
        if relation.repeats == "refuse":
            names = ", ".join(column_names(relation.columns))
            repeats = f"(SELECT {names} FROM {source.table.view} GROUP BY {names} HAVING count(*) > 1)"
            for row in self._first_rows(repeats, relation.columns, 1):
                raise repeated_row(relation, row, "declare a column that tells them apart")
        if relation.repeats != "merge" and not relation.facts:
            return source.table
        table = self._store(load_query(relation, source.table.view), source.table.rows + len(relation.facts))
        self.session.free(source.table)
        return table

    def _assign(self, step: Assign) -> Stored:
        bodies = [join.rule.body for join in step.joins]
        rows = sum(self.tables[name].rows * self._rows_in_a_row(name) for name in step.relation.reads)
        rows += sum(range_size(join.rule) for join in step.joins)
        hint = "/*+ COALESCE(1) */ " if rows <= SINGLE_UP_TO else ""
        catalog = self.catalog.reading({name: f"({self._query(name, hint)})" for name in step.relation.reads})
        factors = max((sum(self.tables[atom.relation].factors for atom in atoms(body)) for body in bodies), default=1)
        return self._store(assign_query(step, catalog), rows, factors)

    def _rows_in_a_row(self, name: str) -> int:
        return BITS_IN_A_WORD if "bit_or" in self.catalog.relations[name].folds.values() else 1

    def _fixpoint(self, step: Fixpoint, doing: str, progress: Progress) -> dict[str, Stored]:
        input_rows = sum(self.tables[name].rows for name in step.stratum.reads)
        limit = Limit(step.inventing, self.recursion_limit, input_rows, True) if step.inventing else None
        tables = Rounds(self.session, step, self.catalog, self.tables).run(
            limit,
            Snapshots(self.checkpoints, self._key(step)),
            lambda rounds, rows: progress(f"{doing}: round {rounds:,}, {counted(rows, 'row')}"),
        )
        relations = step.stratum.relations
        return {own.name: tables.get(own.name) or self._store(empty_query(own, DIALECT), 0) for own in relations}

    def _verify(self, step: Verify) -> None:
        if total := self.tables[step.check.relation].rows:
            found = self._first_rows(self.tables[step.check.relation].view, step.columns, MOST_EXAMPLES)
            self.warnings.append(verdict(step, found, total))

    def _first_rows(self, table: str, columns: tuple[Column, ...], limit: int) -> list[tuple[Any, ...]]:
        """Examples for a message, as DuckDB would give them. These few are all the rows that we ever fetch."""
        items, order = [], []
        for column, name in zip(columns, column_names(columns), strict=False):
            call = closed(Var("value", column.type))
            items.append(Expressions({Var("value"): name}, DIALECT).term(call) if call else name)
            order.append(f"{sort_key(items[-1], column.type)} NULLS LAST")
        query = f"{text.select(items)} FROM {table} ORDER BY {', '.join(order) or 1} LIMIT {limit}"
        return [row[: len(columns)] for row in fetched(self.session.spark.sql(query))]
