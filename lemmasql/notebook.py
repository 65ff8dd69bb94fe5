"""`%%lemmasql` and `%lemmasql`, for IPython and Jupyter."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from html import escape
from typing import Any

from IPython.core.error import UsageError

from lemmasql.api import Database, connect
from lemmasql.display import declared
from lemmasql.engine.database import open_scratch
from lemmasql.engine.options import Options
from lemmasql.errors import DataError, Diagnostic, Error
from lemmasql.results import Result
from lemmasql.sources import load_frame, rereadable
from lemmasql.sql import text as sql
from lemmasql.store.rulesets import MAIN
from lemmasql.syntax.parse import parse
from lemmasql.syntax.tree import Column, Declaration
from lemmasql.syntax.types import TEXT


class Outputs(dict[str, Result]):
    """The outputs of a cell, by name."""

    def _repr_html_(self) -> str:
        return "".join(f"<h4>{escape(name)}</h4>{result._repr_html_()}" for name, result in self.items())


def register(shell: Any) -> None:
    db = connect()

    def lemmasql(line: str, cell: str | None = None) -> Outputs | Result | Database:
        """Datalog on one store in memory, which all cells share.

        %%lemmasql [NAME]   sets the rules of this name, and shows their outputs.
                            An input with no `from` takes its rows from the Python variable of its name.
        %lemmasql GOAL      answers a goal
        %lemmasql           gives the store itself
        """
        try:
            if cell is not None:
                return run_cell(db, line.strip() or MAIN, cell, shell.user_ns)
            return db.query(line) if line.strip() else db
        except Error as error:  # a traceback would bury the message
            raise UsageError(str(error)) from None

    lemmasql._ipython_magic_no_var_expand = True  # type: ignore[attr-defined]  # `$x` and `{ }` are ours
    shell.register_magic_function(lemmasql, "line_cell")


def run_cell(db: Database, name: str, rules: str, variables: dict[str, object]) -> Outputs:
    """A cell that fails changes nothing."""
    program, label = parse(rules), f"variables of {name}"
    inputs = [declaration for declaration in program.declarations if declaration.is_input and not declaration.sources]
    for declaration in (declaration for declaration in inputs if isinstance(variables.get(declaration.name), Iterator)):
        variables[declaration.name] = rereadable(variables[declaration.name])  # or the next run would find it empty
    frames = {declaration.name: variables[declaration.name] for declaration in inputs if declaration.name in variables}
    for declaration in reversed(inputs):  # a store needs the columns before the rows
        if declaration.columns is None and declaration.span.document.name == "<rules>":
            if declaration.name not in frames:
                raise DataError(_unfilled(declaration)._replace(severity="error"))
            columns, frames[declaration.name] = _typed(declaration.name, frames[declaration.name])
            end = declaration.span.end
            rules = f"{rules[:end]}({', '.join(map(declared, columns))}){rules[end:]}"
    has_run = db.rules() and db.sql("FROM lemmasql.ledger WHERE source = ? LIMIT 1", [label])
    with db.transaction() as commit:
        if has_run:
            db.retract(source=label)
        db.set_rules(rules, name)
        for relation, frame in frames.items():
            db.insert(relation, frame, source=label)
    unfilled = [
        _unfilled(declaration)
        for declaration in inputs
        if declaration.name not in frames and not db.relation(declaration.name)
    ]
    for warning in [*commit.warnings, *unfilled]:
        print(warning, file=sys.stderr)
    derived = (rule.head.relation for rule in program.rules if rule.body and not rule.origin.library)
    shown = [output.name for output in program.outputs] or dict.fromkeys(derived)
    return Outputs((relation, db.relation(relation)) for relation in shown)


def _typed(name: str, frame: object) -> tuple[list[Column], object]:
    """A list has no declaration, and so is text, as other nested values are."""
    with open_scratch(Options()) as scratch:
        found = load_frame(scratch, frame, name, None, "frame").columns
        columns = [
            column._replace(type=TEXT.or_null(column.type.nullable)) if column.type.element else column
            for column in found
        ]
        casts = (
            f"{sql.name(column.name)}::{sql.type_name(column.type)} AS {sql.name(column.name)}" for column in columns
        )
        return columns, scratch.sql(f"SELECT {', '.join(casts)} FROM frame").to_arrow_table()


def _unfilled(declaration: Declaration) -> Diagnostic:
    message = f"there is no Python variable `{declaration.name}` to fill this input"
    return Diagnostic(
        "empty-input", message, declaration.span, "assign one, and run the cell again", severity="warning"
    )
