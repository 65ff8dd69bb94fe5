"""The outputs of a run or a store. They stay in DuckDB until they are counted, read or written."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from duckdb import DuckDBPyConnection as Connection

from lemmasql import sources
from lemmasql.engine.database import count_of, worded
from lemmasql.errors import DataError, Diagnostic
from lemmasql.results import Result
from lemmasql.sources.paths import is_in_s3, matching
from lemmasql.sql import text
from lemmasql.sql.factored import Factored
from lemmasql.syntax.tree import Column

MOST_SORTED = 50_000  # A file with more rows than this is written in no particular order.


class Output(NamedTuple):
    """`table` is a subquery for `connection`. Unless it `is_counted`, a large `size` is an estimate.

    `options` are those of Soufflé's `.output`.
    """

    connection: Connection
    name: str
    table: str
    columns: tuple[Column, ...]
    size: int
    options: Mapping[str, str] = {}
    factored: Factored | None = None
    is_counted: bool = False

    def result(self) -> Result:
        """All its rows in order, as a snapshot."""
        with worded(f"reading `{self.name}`"):
            rows = self.connection.sql(f"FROM {self.table} ORDER BY ALL")
            return Result(rows, [column.name for column in self.columns])

    def count_rows(self) -> int:
        if self.is_counted:
            return self.size
        with worded(f"counting `{self.name}`"):
            return count_of(self.connection, f"SELECT count(*) FROM {self.table}")

    def head(self, limit: int | None) -> list[tuple[Any, ...]]:
        """Its first rows in order. Unlike `result`, this does not wait for pyarrow to be imported."""
        # Python would get a month as 30 days.
        cells = [f"#{n}::VARCHAR" if own.type.kind == "months" else f"#{n}" for n, own in enumerate(self.columns, 1)]
        rows = f"FROM {self.table} ORDER BY ALL" + ("" if limit is None else f" LIMIT {int(limit)}")
        with worded(f"reading `{self.name}`"):
            return self.connection.execute(f"SELECT {', '.join(cells) or '*'} FROM ({rows})").fetchall()

    def render(self, format: str, stream: BinaryIO) -> Sequence[Diagnostic]:
        """Writes it to the stream in a text format, and gives the warnings."""
        with worded(f"writing `{self.name}`"):
            return sources.render(self.connection, self._export(Path(), format), stream)

    def _export(self, path: Path, format: str) -> sources.Export:
        query = f"FROM {self.table}" + (" ORDER BY ALL" if self.size < MOST_SORTED else "")
        return sources.Export(query, self.columns, path, format, self.options, self.factored)


class Outputs(dict[str, Output]):
    """The outputs by name. `listed` has them in order, and one that Soufflé's dialect names twice is there twice.

    `read` has patterns for the files that the rules read, which no output may replace.
    """

    def __init__(self, listed: Iterable[Output], dialect: str, read: Iterable[str] = ()) -> None:
        self.listed, self.dialect, self._read = list(listed), dialect, read
        self.warnings: list[Diagnostic] = []
        self._cursors = 1  # how many files may be written at once
        super().__init__((output.name, output) for output in self.listed)

    def write(self, folder: str | Path, format: str | None = None) -> Sequence[Diagnostic]:
        """Writes a file for each output, all or none, and gives the warnings. The default format is the dialect's.

        The folder may be in S3, as in "s3://bucket/out".
        """
        if isinstance(folder, str) and is_in_s3(folder):
            from lemmasql.databases.s3 import uploading

            with uploading(folder, list(filter(is_in_s3, self._read))) as local:
                return Outputs(self.listed, self.dialect).write(local, format)
        by_file = self.write_exports(list(self.exports(Path(folder), format).values()))
        return [warning for warnings in by_file.values() for warning in warnings]

    def exports(self, folder: Path, format: str | None) -> dict[int, sources.Export]:
        """What `write` would put in each file, by the position of its output in `listed`."""
        return (self._souffle_exports if self.dialect == "souffle" else self._exports)(folder, format)

    def write_exports(self, exports: Sequence[sources.Export]) -> dict[Path, list[Diagnostic]]:
        """Gives the warnings of each file."""
        with worded("writing the outputs"):
            return sources.write(self.listed[0].connection, exports, self._cursors) if exports else {}

    def _exports(self, folder: Path, format: str | None) -> dict[int, sources.Export]:
        names = text.unique(output.name for output in self.listed)  # Some file systems ignore case, as SQL does.
        paths = [folder / f"{name}.{format or 'csv'}" for name in names]
        kept = {path.resolve() for pattern in self._read for path in matching(pattern)}
        for path in (path for path in paths if path.resolve() in kept):
            message = f"the rules read {path}, so an output cannot replace it"
            raise DataError(Diagnostic("unwritable-output", message, help="write to another folder, as in `-D out`"))
        return {n: output._export(paths[n], format or "csv") for n, output in enumerate(self.listed)}

    def _souffle_exports(self, folder: Path, format: str | None) -> dict[int, sources.Export]:
        exports = {}
        for n, output in enumerate(self.listed):
            if output.options.get("IO", "file") != "file":
                continue
            suffix = format or ("csv.gz" if "compress" in output.options else "csv")
            path = folder / output.options.get("filename", f"{output.name}.{suffix}")
            exports[n] = (output._replace(options={}) if format else output)._export(path, format or "souffle")
        return exports
