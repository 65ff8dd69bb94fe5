"""The `init` command."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

import click

from lemmasql import propose_rules
from lemmasql.cli.options import FILE
from lemmasql.cli.terminal import progress_line
from lemmasql.errors import DataError, Diagnostic, counted


@click.command()
@click.argument("data", nargs=-1, required=True, type=click.Path(readable=False))
@click.option("-o", "--out", type=FILE, default="rules.dl", help="The file to write, or `-`. [default: rules.dl]")
@click.option("--with", "given", multiple=True, metavar="OPTION=VALUE", help="How to read it: --with dates=day-first.")
def init(data: Sequence[str], out: Path, given: Sequence[str]) -> None:
    """Write a first rule file, which declares DATA.

    DATA may be files, folders, quoted patterns, workbooks and DuckDB files.
    """
    if not all(re.match(r"[a-z]+=", option) for option in given):
        raise click.BadParameter("write OPTION=VALUE, as in dates=day-first", param_hint="--with")
    options = dict(option.split("=", 1) for option in given)
    if str(out) != "-" and os.path.lexists(out):
        remedy = "name another with -o, or print the declarations with `-o -`"
        raise DataError(Diagnostic("file", f"{out} exists already", help=remedy))
    if not out.parent.is_dir():
        raise DataError(Diagnostic("file", f"there is no folder {out.parent}", help="make it first"))
    with progress_line() as progress:
        text, inputs = propose_rules(data, out.parent, options, progress)
    if str(out) == "-":
        click.echo(text, nl=False)
        return
    try:
        with out.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise DataError(Diagnostic("file", f"cannot write {out}: {error.strerror}", help="check the path")) from None
    click.echo(f"wrote {out}, with {counted(len(inputs), 'input')}; try `lemmasql run {out}`", err=True)
