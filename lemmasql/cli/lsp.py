"""`lemmasql lsp`: the language server."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path

import click

import lemmasql
from lemmasql.cli.options import LocalPath, souffle_options
from lemmasql.cli.servers import needing_extra


@click.command()
@click.option(
    "--main",
    "mains",
    multiple=True,
    type=LocalPath(exists=True, dir_okay=False, path_type=Path),
    help="Check the files that this one includes as parts of it. [default: found in the workspace]",
)
@souffle_options
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)  # some editors add it
def lsp(mains: Sequence[Path], includes: Sequence[Path], macros: Sequence[str], legacy: bool, word_size: int) -> None:
    """Serve an editor by the Language Server Protocol, on standard input and output."""
    with needing_extra("lsp"):
        from lemmasql.server.lsp.server import Server

    if sys.stdin.isatty():
        click.echo("waiting for an editor on standard input; set yours up to start this command", err=True)
    macros = [macro for given in macros for macro in given.split()]
    project = lemmasql.Project(mains=mains, includes=includes, macros=macros, legacy=legacy, word_size=word_size)
    Server(project).start_io()
