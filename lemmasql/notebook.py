"""`%%lemmasql` and `%lemmasql`, for IPython and Jupyter."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from html import escape
from typing import Any

from IPython.core.error import UsageError

from lemmasql.api import Database, connect
from lemmasql.display import declared
from lemmasql.engine.database import open_scratch
from lemmasql.engine.options import Options
from lemmasql.errors import Diagnostic, Error
from lemmasql.results import Result
from lemmasql.sources import load_frame
from lemmasql.store.rulesets import MAIN
from lemmasql.syntax.parse import parse
from lemmasql.syntax.tree import Declaration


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


def run_cell(db: Database, name: str, rules: str, variables: Mapping[str, object]) -> Outputs:
    """A cell that fails changes nothing."""
    program, label = parse(rules), f"variables of {name}"
    inputs = [it for it in program.declarations if it.is_input and not it.sources]
    frames = {it.name: variables[it.name] for it in inputs if it.name in variables}
    has_run = db.rules() and db.sql("FROM lemmasql.ledger WHERE source = ? LIMIT 1", [label])
    with open_scratch(Options()) as scratch, db.transaction() as commit:
        for it in reversed(inputs):  # a store needs the columns before the rows
            if it.columns is None and it.name in frames and it.span.document.name == "<rules>":
                loaded = load_frame(scratch, frames[it.name], it.name, None, table := f"frame_{it.span.start}")
                frames[it.name] = scratch.table(table).to_arrow_table()  # a stream can be read only once
                rules = f"{rules[: it.span.end]}({', '.join(map(declared, loaded.columns))}){rules[it.span.end :]}"
        if has_run:
            db.retract(source=label)
        db.set_rules(rules, name)
        for relation, frame in frames.items():
            db.insert(relation, frame, source=label)
    unfilled = [_unfilled(it) for it in inputs if it.name not in frames and not db.relation(it.name)]
    for warning in [*commit.warnings, *unfilled]:
        print(warning, file=sys.stderr)
    derived = (rule.head.relation for rule in program.rules if rule.body and not rule.origin.library)
    return Outputs((it, db.relation(it)) for it in [it.name for it in program.outputs] or dict.fromkeys(derived))


def _unfilled(declaration: Declaration) -> Diagnostic:
    message = f"there is no Python variable `{declaration.name}`, so this input is empty"
    return Diagnostic(
        "empty-input", message, declaration.span, "assign one, and run the cell again", severity="warning"
    )
