"""How many rows each relation had in a run, and how long it took."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from lemmasql.engine.database import count_of, worded
from lemmasql.engine.executor import Executor
from lemmasql.job import Job
from lemmasql.sql.relations import base_query
from lemmasql.syntax.intervals import is_temporal
from lemmasql.syntax.names import written


class Figures(NamedTuple):
    """`rows` is None for a relation that is neither an input nor an output, as it may not have been computed whole."""

    rows: int | None
    seconds: float


def figures_of(job: Job, executor: Executor) -> dict[str, Figures]:
    seconds = defaultdict(float, job.seconds)
    for done in executor.workspace.done:
        owners = {relation.owner for relation in done.step.stratum.relations}
        for name in owners:
            seconds[name] += done.seconds / len(owners)
    queries = {written(output.name): executor.query(output.name) for output in job.logic.outputs}
    for name, relation in job.logic.relations.items():
        if relation.is_base and not is_temporal(relation.columns) and (name in job.loaded or not relation.input):
            table = job.loaded[name][0] if relation.input else None
            queries.setdefault(name, f"({base_query(replace(relation, repeats='merge'), table)})")
    with worded("counting rows"):
        rows = {name: count_of(job.connection, f"SELECT count(*) FROM {query}") for name, query in queries.items()}
    visible = (name for name, relation in job.analysed.relations.items() if not relation.hidden)
    return {name: Figures(rows.get(name), seconds[name]) for name in visible}
