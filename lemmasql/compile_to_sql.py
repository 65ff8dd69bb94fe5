"""`lemmasql.compile`: rules as SQL for plain DuckDB."""

from __future__ import annotations

from os import PathLike
from pathlib import Path

from lemmasql.errors import Diagnostic, Error
from lemmasql.rule_file import RuleFile
from lemmasql.syntax.tree import Value


def compile(
    rules: str | Path,
    *,
    facts: str | PathLike[str] | None = None,
    tables: bool = False,
    schema: str | None = None,
    relation: str | None = None,
    **settings: Value,
) -> str:
    """The script that makes the rules' relations or, with `relation`, the one SELECT that gives that one.

    `settings` are parameters. `RuleFile` has more options, and writes dbt projects.
    """
    file = RuleFile(rules, facts=facts, settings=settings)
    if relation is None:
        return file.script(tables=tables, schema=schema)
    if tables or schema:
        message = "`relation` gives a query, which makes no table and is in no schema"
        raise Error(Diagnostic("usage", message, help="leave out `tables` and `schema`"))
    return file.select(relation)
