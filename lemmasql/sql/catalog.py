"""What relations and their columns are called in SQL."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from copy import copy
from functools import lru_cache
from itertools import count

from lemmasql.analysis.logic import Relation
from lemmasql.plan.nodes import Version
from lemmasql.sql import text
from lemmasql.sql.dialect import DEFAULT, Dialect
from lemmasql.sql.macros import Macros
from lemmasql.syntax.names import is_hidden
from lemmasql.syntax.tree import Column


def column_names(columns: Iterable[Column]) -> list[str]:
    return list(_unique_names(tuple([column.name for column in columns])))


@lru_cache(maxsize=4096)
def _unique_names(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(map(text.name, text.unique(names))) or (text.PLACEHOLDER,)


def column_types(columns: Iterable[Column], dialect: Dialect = DEFAULT) -> list[str]:
    return [dialect.type_name(column.type) for column in columns] or ["BOOLEAN"]


class Catalog:
    """Each relation is a table or view in `schema`, unless `tables` says where else to read it.

    SQL that people will read has its own `names` for the relations, and may call `macros`. It is `terse`: a query of
    one table names its columns without that table, so nothing can be joined to it later.
    """

    def __init__(
        self,
        relations: Mapping[str, Relation],
        schema: str = "",
        tables: Mapping[str, str] = {},
        *,
        names: Mapping[str, str] = {},
        macros: Macros | None = None,
        terse: bool = False,
        dialect: Dialect = DEFAULT,
    ) -> None:
        self.relations, self.schema, self.macros, self.terse = relations, schema, macros, terse
        self.dialect, self._taken = dialect, set[str]()
        in_order = sorted(relations, key=is_hidden)
        self.names = dict(names or zip(in_order, text.unique(in_order), strict=True))
        self.tables = {name: self.companion(name, "") for name in self.names} | dict(tables)

    def add(self, relation: str) -> None:
        """Names a relation that has joined `relations` since."""
        if relation not in self.names:
            self._taken = self._taken or {name.lower() for name in self.names.values()}
            names = (f"{relation}_{number}" if number > 1 else relation for number in count(1))
            self.names[relation] = name = next(name for name in names if name.lower() not in self._taken)
            self.tables[relation] = self.companion(relation, "")
            self._taken.add(name.lower())

    def companion(self, relation: str, suffix: str) -> str:
        """The name of a working table that goes with the relation."""
        return (f"{self.schema}." if self.schema else "") + text.name(self.names[relation] + suffix)

    def version(self, relation: str, version: Version) -> str:
        """What a loop calls a version of the relation. The old rows are a CTE, so their name has no schema."""
        if version is Version.OLD:
            return text.name(f"{self.names[relation]}#old")
        return self.companion(relation, "#delta") if version is Version.DELTA else self.tables[relation]

    def columns(self, relation: str) -> list[str]:
        return column_names(self.relations[relation].columns)

    def reading(self, tables: Mapping[str, str]) -> Catalog:
        """The same, with some relations read from other tables or subqueries that have their columns."""
        changed = copy(self)
        changed.tables = self.tables | dict(tables)
        return changed
