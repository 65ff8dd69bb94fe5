"""Write the rows of queries to files, all or none."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from duckdb import DuckDBPyConnection as Connection

from lemmasql.sql import text as sql
from lemmasql.syntax.tree import Column


class Export(NamedTuple):
    query: str
    columns: tuple[Column, ...]
    path: Path
    format: str
    options: Mapping[str, str] = {}


def write(connection: Connection, files: Sequence[Export]) -> None:
    for export in files:
        export.path.parent.mkdir(parents=True, exist_ok=True)
        names = [sql.name(name) for name in sql.unique(column.name for column in export.columns)]
        query = f"FROM ({export.query}) AS t({', '.join(names)})" if names else f"SELECT '()' FROM ({export.query})"
        options = {
            "csv": "FORMAT csv",
            "tsv": "FORMAT csv, DELIMITER '\t'",
            "parquet": "FORMAT parquet",
            "jsonl": "FORMAT json",
            "json": "FORMAT json, ARRAY true",
            "souffle": f"FORMAT csv, HEADER {export.options.get('headers', 'false')}, QUOTE '', ESCAPE '', DELIMITER {sql.string(export.options.get('delimiter', chr(9)))}",
        }[export.format]
        connection.execute(f"COPY ({query}) TO {sql.string(str(export.path))} ({options})")


def render(connection: Connection, export: Export, stream: BinaryIO) -> None:
    from tempfile import TemporaryDirectory

    with TemporaryDirectory() as folder:
        write(connection, [export._replace(path=Path(folder, "rows"))])
        stream.write(Path(folder, "rows").read_bytes())
