"""The `shell` command."""

from __future__ import annotations

import sys
from pathlib import Path

import click
from click.core import ParameterSource

from lemmasql.cli.options import FILE, JobOptions, job_options
from lemmasql.cli.stores import StoreOptions, reading, store_options


@click.command()
@click.option("--rules", type=FILE, help="Start from this rule file, and keep everything in memory.")
@store_options
@job_options
def shell(rules: Path | None, store: StoreOptions, options: JobOptions) -> None:
    """Add facts and rules, ask and retract, at a prompt or from a piped script. `--db :memory:` keeps nothing."""
    from lemmasql import connect
    from lemmasql.cli.shell.commands import Shell

    if rules and click.get_current_context().get_parameter_source("db") == ParameterSource.COMMANDLINE:
        raise click.UsageError("--rules works without a store: leave out --db, or `load` the file in the shell")
    in_memory = bool(rules) or str(store.db) == ":memory:"
    with connect(None if in_memory else store.db, wait=store.wait, **options.engine) as db:
        if rules:
            options.warn(*db.set_rules(rules, **reading(options.rule_file(rules))).warnings)
        session = Shell(db, options)
        if sys.stdin.isatty():
            from lemmasql.cli.shell.prompt import converse

            converse(session, "memory" if in_memory else str(store.db))
        elif not session.run_script(sys.stdin.buffer.read().decode("utf-8-sig", "surrogateescape")):
            click.get_current_context().exit(1)
