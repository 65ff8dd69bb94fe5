"""Evidence from a rule file: just what the question needs is evaluated, with levels."""

from __future__ import annotations

import glob
from collections.abc import Mapping
from dataclasses import replace
from datetime import date, datetime
from functools import cached_property

from lemmasql import sources
from lemmasql.analysis.logic import Logic, Relation
from lemmasql.compiler import Purpose, compile_logic
from lemmasql.engine.database import count_of
from lemmasql.engine.executor import Executor
from lemmasql.engine.maintenance.recompute import evaluate
from lemmasql.engine.maintenance.tables import Scratch, temporary_name
from lemmasql.engine.statistics import Input
from lemmasql.errors import Diagnostic
from lemmasql.explain.evidence.base import Evidence, with_outputs
from lemmasql.explain.evidence.rules import ProofRules
from lemmasql.job import Job
from lemmasql.sql import text
from lemmasql.sql.catalog import column_names
from lemmasql.sql.relations import base_query
from lemmasql.sql.row_ids import ROW_ID, with_row_ids
from lemmasql.sql.select import union
from lemmasql.syntax.tree import Declaration, Program

NO_COMMIT = "NULL::BIGINT, NULL::TIMESTAMP, NULL::DOUBLE"


class RuleFileEvidence(Evidence):
    def __init__(self, job: Job, program: Program, as_of: date | None = None) -> None:
        super().__init__(job.connection, program, as_of)
        self.job, self.compiled = job, compile_logic(job.analysed, Purpose.PROOF, self.moment)
        self.warnings: list[Diagnostic] = []
        self._timelines: dict[str, str] = {}
        self._reread: dict[str, tuple[str, sources.Loaded]] = {}

    @cached_property
    def rules(self) -> ProofRules:
        return ProofRules(self.compiled, self.moment)

    def at(self, moment: datetime) -> Evidence:
        other = RuleFileEvidence(self.job, self.program, moment)
        other._timelines = self._timelines
        return other

    def tables(self, names: set[str]) -> Mapping[str, str]:
        logic, filled = with_outputs(self.compiled.logic, names), self.rules.filled
        read = logic.with_relations(replace(logic.relations[name], input=None) for name in filled)
        inputs = {}
        for name in logic.needed_for(logic.goals) & filled.keys():
            table = self.timeline(filled[name])
            inputs[name] = Input(table, count_of(self.connection, f"SELECT count(*) FROM {table}"))
        done = self._evaluated(logic, self.job.inputs(read) | inputs, levelled=True)
        self.warnings = done.warnings
        return done.catalog.tables

    def timeline(self, name: str) -> str:
        if name not in self._timelines:
            logic = with_outputs(compile_logic(self.job.analysed, Purpose.GOAL).logic, [name])
            self._timelines[name] = self._evaluated(logic, self.job.inputs(logic)).query(name)
        return self._timelines[name]

    def _evaluated(self, logic: Logic, inputs: Mapping[str, Input], levelled: bool = False) -> Executor:
        self.connection.execute(f"CREATE SCHEMA {(schema := temporary_name())}")
        return evaluate(logic, inputs, Scratch(self.connection, schema), self.job.options, levelled)

    def sources_of(self, base: Relation, among: str) -> str:
        base = self.job.analysed.relations[base.name]
        names = ", ".join(columns := column_names(base.columns))
        selects = [f"SELECT *, 'rules', '', NULL::BIGINT, -1 FROM ({base_query(replace(base, repeats='merge'), None)})"]
        (table, loaded), first = self._files(base.input) if base.input else ("", sources.Loaded((), 0)), 0
        for part, (label, size) in enumerate(loaded.parts):
            rows = f'(SELECT *, {ROW_ID} + 1 - {first} AS "#row" FROM {with_row_ids(table, columns)})'
            cited = f"{names}, 'file', {text.string(label)}, min(\"#row\"), {part}"
            selects.append(f'SELECT {cited} FROM {rows} WHERE "#row" BETWEEN 1 AND {size} GROUP BY ALL')
            first += size
        found = f'({union(selects)}) AS found({names}, "#kind", "#source", "#row", "#part")'
        place = "NULL::VARCHAR"
        if loaded.places:
            found += f' LEFT JOIN {loaded.places} AS places ON places.part = "#part" AND places.number = "#row"'
            place = "places.place"
        return f'SELECT found.* EXCLUDE ("#part"), {NO_COMMIT}, {place} FROM {found}'

    def _files(self, declaration: Declaration) -> tuple[str, sources.Loaded]:
        """The loaded rows, and how many each file gave. Unless one flat file is named, they are read again."""
        table, loaded = self.job.load(declaration)
        match declaration.sources:
            case (source,) if source.kind == "file" and glob.escape(source.location) == source.location:
                if not loaded.is_nested:
                    return table, loaded._replace(parts=((source.location, loaded.rows),))
        if declaration.name not in self._reread:
            table, places = temporary_name(), temporary_name()
            loaded = sources.load(self.connection, declaration, table, self.job.facts, places=places)
            self._reread[declaration.name] = table, loaded
        return self._reread[declaration.name]
