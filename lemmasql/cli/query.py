"""The `query` command."""

from __future__ import annotations

import click

from lemmasql.cli.asking import Asking, asking_options
from lemmasql.cli.options import HISTORY
from lemmasql.cli.outputs import print_rows
from lemmasql.cli.stores import FORMAT, print_result


@click.command()
@click.argument("goal")
@HISTORY
@FORMAT
@asking_options
def query(goal: str, history: bool, format: str | None, asking: Asking) -> None:
    """Answer GOAL, a rule body, with one column for each variable. The answer is for now, unless told otherwise."""
    rules, as_of, known_at, store, options = asking
    if history and as_of:
        raise click.UsageError("--history covers all time, and --as-of one instant: give one of the two")
    if not rules:
        with store.open(engine=options.engine) as db:
            result = db.query(goal, as_of=as_of, known_at=known_at, history=history, spelt=dict(options.settings))
        print_result(result, format)
        return
    with options.working_on(rules) as file:
        answers = file.query(goal, as_of=as_of, history=history, streamed=bool(format))
    print_rows(answers, format)
