"""The `lemmasql` command. Each subcommand parses, calls the library and prints."""

from __future__ import annotations

import atexit
import gc
import os
import signal
import sys
import warnings
from contextlib import suppress
from importlib import import_module
from io import TextIOWrapper
from typing import Any

import click

from lemmasql.errors import DataWarning, Error

# Modules are imported only for the command that runs, which keeps start-up short.
COMMANDS = {
    "init": "init",
    "run": "batch",
    "check": "batch",
    "test": "testing",
    "compile": "compile",
    "explain": "batch",
    "query": "query",
    **dict.fromkeys(("add", "retract", "what-if", "rules"), "edits"),
    **dict.fromkeys(("why", "why-not", "graph"), "why"),
    "shell": "shell",
    "explore": "explore",
    "lsp": "lsp",
    **dict.fromkeys(("changes", "log", "sources", "overrides", "sql"), "inspection"),
    **dict.fromkeys(("health", "rebuild", "backup", "restore", "compact"), "upkeep"),
    "memory": "memory",
    **dict.fromkeys(("serve", "mcp"), "servers"),
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"lemmasql.cli.{COMMANDS[name]}"), name.replace("-", "_"))
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings(action="default", category=DataWarning):
                warnings.showwarning = lambda warning, *_: click.echo(f"{warning}\n", err=True)
                return super().invoke(ctx)
        except Error as error:
            from lemmasql.cli.terminal import print_diagnostics

            print_diagnostics(error)
            ctx.exit(1)
        except KeyboardInterrupt:
            click.echo("interrupted", err=True)
            ctx.exit(128 + signal.SIGINT)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="lemmasql")
def lemmasql() -> None:
    """Datalog on DuckDB: derive facts from rules and data."""


def main() -> None:
    # Importing and compiling make many objects, and nearly all of them stay. A batch job need hardly look for garbage.
    is_batch = any(COMMANDS.get(name) in ("batch", "compile") for name in sys.argv[1:2])
    gc.set_threshold(2_000_000 if is_batch else 100_000)
    _use_utf8()
    try:
        lemmasql()
    except SystemExit as done:
        leave(done.code)


def _use_utf8() -> None:
    """Pipes and files get UTF-8, whatever the system's code page. A terminal escapes what it cannot show."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")


def leave(status: Any) -> None:
    """Exit without freeing each table in turn, which takes as long as a small job."""
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):  # the stream is broken, or closed
            stream.flush()
    os._exit(status if isinstance(status, int) else int(status is not None))
