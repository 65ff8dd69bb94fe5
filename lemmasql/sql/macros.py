"""Pieces of SQL that a script defines once and calls by name. Where nothing can be defined, they are spelt out."""

from __future__ import annotations

import re
import zlib
from collections.abc import Callable, Mapping
from typing import NamedTuple

from lemmasql.sql import text

PREFIX = "lemmasql_"
LONGEST_SPELT_OUT = 300  # A function whose SQL has more characters would hide the rule that calls it.


class Macro(NamedTuple):
    """`body` takes the SQL for each argument, and gives an expression or a query. `purpose` becomes its comment.

    A macro that gives rows has `tables`: its first parameters, if any, which name the CTEs that it reads.
    """

    name: str
    parameters: tuple[str, ...]
    body: Callable[..., str]
    purpose: str
    tables: tuple[str, ...] | None = None


def function_macro(function: str, template: str, arity: int) -> Macro:
    """A function's SQL depends on its types and constants, so the name has a digest that tells the forms apart."""

    def body(*arguments: str) -> str:
        return template.format(*arguments, bare=arguments, all=", ".join(arguments))

    word = re.sub(r"\W+", "_", function).strip("_")
    parameters = tuple(f"{PREFIX}{position + 1}" for position in range(arity))
    return Macro(f"{word}_{zlib.crc32(template.encode()):08x}", parameters, body, f"The rules' function `{word}`.")


class Macros:
    """Writes the calls of one script, and remembers which macros it must define. `inline` ones need no definition."""

    def __init__(self, schema: str = "", inline: bool = False) -> None:
        self.schema, self.inline = schema, inline
        self._definitions: dict[str, str] = {}

    def value(self, macro: Macro, *arguments: str) -> str:
        """An expression or, for a macro that gives rows and reads no CTE, what can follow FROM."""
        return macro.body(*arguments) if self.inline else self._call(macro, *arguments)

    def rows(self, macro: Macro, queries: Mapping[str, str], *arguments: str) -> str:
        """`queries` has a query for each of the macro's tables. SQL passes no subquery, so each becomes a CTE."""
        tables = macro.tables or ()
        ctes = ",\n".join(f"{table} AS {text.enclosed(queries[table])}" for table in tables)
        if self.inline:
            return f"WITH {ctes}\nFROM {text.nested(macro.body(*tables, *arguments))}"
        return f"WITH {ctes}\nFROM {text.wrapped(self._call(macro, *map(text.string, tables), *arguments))}"

    @property
    def definitions(self) -> list[str]:
        """The statements for the macros that were called, each after those that it calls."""
        return list(self._definitions.values())

    def _call(self, macro: Macro, *arguments: str) -> str:
        name = (f"{self.schema}." if self.schema else "") + PREFIX + macro.name
        if name not in self._definitions:
            tables = macro.tables or ()
            body = macro.body(*(f"query_table({table})" for table in tables), *macro.parameters)
            body = f"\n{text.indented(text.wrapped(body))}" if macro.tables is None else f" TABLE\n{body}"
            head = f"CREATE OR REPLACE MACRO {name}({', '.join((*tables, *macro.parameters))}) AS"
            self._definitions[name] = f"{text.comment(macro.purpose)}\n{head}{body};"
        return f"{name}({', '.join(arguments)})"
