"""`run --db`: a batch job that keeps its results, and applies only what has changed."""

from __future__ import annotations

from datetime import datetime
from pathlib import Path

from lemmasql.cli.options import JobOptions
from lemmasql.cli.outputs import Rows, check_destination, deliver_as_souffle, print_relations, write_relations
from lemmasql.cli.report import Report
from lemmasql.cli.stores import StoreOptions, reading, summarise
from lemmasql.cli.terminal import progress_line
from lemmasql.sources.paths import source_patterns


def run_in_store(
    rules: Path,
    out: Path | None,
    format: str | None,
    as_of: datetime | None,
    store: StoreOptions,
    allow_empty: bool,
    options: JobOptions,
    report: Report | None,
) -> None:
    program = options.parse(rules)
    is_souffle = program.dialect == "souffle"
    check_destination(out, format, is_souffle)
    with store.open(writes=True, create=True, engine=options.engine) as db:
        with progress_line() as progress:
            progress("updating the store")
            commit = db.set_rules(rules, allow_empty=allow_empty, **reading(options, program))
        options.warn(*commit.warnings)
        summarise(commit)
        if report:
            report.add_commit(db, commit)
        outputs = [Rows(*output) for output in db.outputs(as_of)]
        with db.cursor() as cursor:
            if is_souffle:
                deliver_as_souffle(cursor, outputs, out or Path(), format)
            elif out:
                write_relations(cursor, outputs, out, format, source_patterns(program.declarations, options.facts))
            else:
                print_relations(cursor, outputs, format)
