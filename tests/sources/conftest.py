import re

import duckdb
import pytest

from lemmasql.errors import DataError
from lemmasql.sources import load, load_frame
from lemmasql.sql.macros import Macros
from lemmasql.sql.site import Site
from lemmasql.syntax.parse import parse
from lemmasql.syntax.tree import Column, Declaration, Source
from lemmasql.syntax.types import INT, named, with_digits


class Reader:
    """Loads inputs, and checks each time that the portable query gives the same table on plain DuckDB."""

    def __init__(self, folder):
        self.folder = folder
        self.connection = duckdb.connect(config={"python_enable_replacements": False})
        self.plain = duckdb.connect()
        self.plain.execute("SET TimeZone = 'Asia/Kolkata'")
        self.connection.execute("SET TimeZone = 'America/Lima'")

    @staticmethod
    def columns(declared):
        """From text such as "n: row, amount: decimal(6, 2)?"."""
        if declared is None:
            return None
        if re.search(r": (list\b|key\b|place\b|\{)", declared):
            return parse(f"input t({declared}).").declarations[0].columns
        return tuple(
            Column(name, INT, True)
            if kind == "row"
            else Column(name, with_digits(named(kind), int(p or 0), int(s or 0)).or_null(bool(mark)))
            for name, kind, p, s, mark in re.findall(r"(\w+): (\w+)(?:\((\d+), (\d+)\))?(\??)", declared)
        )

    def save(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def __call__(self, content, declared=None, name="data.csv", kind="file", **options):
        self.save(name, content)
        return self.source(name, declared, kind, **options)

    def source(self, location, declared=None, kind="file", database="", **options):
        source = Source(kind, location, self.folder, database, options)
        return self.declaration(Declaration("t", self.columns(declared), sources=(source,)), self.folder)

    def declaration(self, declaration, facts=None):
        self.connection.execute("DROP TABLE IF EXISTS temp.t")
        self.loaded = load(self.connection, declaration, "t", facts)
        rows = self._rows()
        if self.loaded.portable:
            portable, table = self.plain.sql(self.portable), self.connection.sql("FROM t")
            assert (portable.columns, portable.types) == (table.columns, table.types)
            assert repr(portable.fetchall()) == repr(rows)
        return rows

    @property
    def portable(self):
        """The query for the last input on `plain`, which has the macros that it calls."""
        query = self.loaded.portable(Site(macros := Macros()))
        for definition in macros.definitions:
            self.plain.execute(definition)
        return query

    def frame(self, data, declared=None):
        self.connection.execute("DROP TABLE IF EXISTS temp.t")
        self.loaded = load_frame(self.connection, data, "t", self.columns(declared), "t")
        return self._rows()

    def _rows(self):
        rows = self.connection.execute("FROM t").fetchall()
        assert self.loaded.rows == len(rows)
        return rows

    @property
    def types(self):
        return ", ".join(f"{column.name}: {column.type}" for column in self.loaded.columns)

    def error(self, *arguments, how=None, **options):
        with pytest.raises(DataError) as caught:
            (how or self)(*arguments, **options)
        return str(caught.value)


@pytest.fixture
def read(tmp_path):
    reader = Reader(tmp_path)
    with reader.connection, reader.plain:
        yield reader
