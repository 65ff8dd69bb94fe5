"""Evidence from a rule file: just what the question needs is evaluated, with ranks."""

from __future__ import annotations

import glob
from collections.abc import Mapping
from dataclasses import replace

from lemmasql import sources
from lemmasql.analysis.logic import Relation
from lemmasql.engine.maintenance.recompute import evaluate
from lemmasql.engine.maintenance.tables import Scratch, temporary_name
from lemmasql.errors import Diagnostic
from lemmasql.explain.evidence import Evidence, for_ranking
from lemmasql.explain.rules import ProofRules
from lemmasql.job import Job
from lemmasql.sql import text
from lemmasql.sql.catalog import column_names
from lemmasql.sql.relations import base_query
from lemmasql.sql.select import union
from lemmasql.syntax.tree import Declaration, Program

NO_COMMIT = "NULL::BIGINT, NULL::TIMESTAMP, NULL::DOUBLE"


class Unstored(Evidence):
    def __init__(self, job: Job, program: Program) -> None:
        super().__init__(job.connection, program, ProofRules(job.logic))
        self.job = job
        self.warnings: list[Diagnostic] = []

    def tables(self, names: set[str]) -> Mapping[str, str]:
        logic = for_ranking(self.job.logic, names)
        done = evaluate(logic, self.job.inputs(logic), Scratch(self.connection, ""), self.job.options, ranked=True)
        self.warnings = done.warnings
        return done.catalog.tables

    def claims(self, base: Relation, among: str) -> str:
        names = ", ".join(column_names(base.columns))
        selects = [f"SELECT *, 'rules', '', NULL::BIGINT FROM ({base_query(replace(base, repeats='merge'), None)})"]
        table, parts, first = *(self._files(base.input) if base.input else ("", ())), 0
        for label, size in (part for part in parts if part[1]):
            rows = f'(SELECT *, rowid + 1 - {first} AS "#row" FROM {table}) AS rows({names})'
            cited = f"{names}, 'file', {text.string(label)}, min(\"#row\")"
            selects.append(f'SELECT {cited} FROM {rows} WHERE "#row" BETWEEN 1 AND {size} GROUP BY ALL')
            first += size
        return f"SELECT *, {NO_COMMIT} FROM ({union(selects)})"

    def _files(self, declaration: Declaration) -> tuple[str, tuple[tuple[str, int], ...]]:
        """The loaded rows, and how many each file gave. Several files are read again to count theirs."""
        table, loaded = self.job.load(declaration)
        match declaration.sources:
            case (source,) if source.kind == "file" and glob.escape(source.location) == source.location:
                return table, ((source.location, loaded.rows),)
        table = temporary_name()
        return table, sources.load(self.connection, declaration, table, self.job.facts, counted=True).parts
