"""What the SQL that reads an input needs to know of the place where it will run."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from lemmasql.sql import text
from lemmasql.sql.macros import Macros
from lemmasql.syntax.tree import Column

TableName = tuple[str, ...]  # A table's own name comes last, after any database and schema.


@dataclass
class Site:
    """`folder` is the working folder of the DuckDB that will run the SQL. `home` is the schema for a bare table."""

    macros: Macros = field(default_factory=lambda: Macros(inline=True))
    folder: Path = Path()
    home: str = ""

    def path(self, path: str | Path) -> str:
        try:
            return Path(os.path.relpath(path, self.folder)).as_posix()
        except ValueError:  # Windows has no relative path to another drive.
            return str(path)

    def table(self, name: TableName) -> str:
        """What follows FROM to read a table that is there already."""
        return ".".join(map(text.name, (self.home, *name) if self.home and len(name) == 1 else name))

    def file(self, label: str, reader: str) -> str:
        """What follows FROM to read a file, given the call that reads it."""
        return reader


class Input(NamedTuple):
    """`query` writes the SQL for an input's rows, which have these `columns`. It reads the existing `tables`."""

    columns: tuple[Column, ...]
    query: Callable[[Site], str]
    tables: tuple[TableName, ...] = ()
