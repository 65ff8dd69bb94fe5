"""What differs between engines in the SQL of a term. This is DuckDB's way, and another engine overrides it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

from lemmasql.sql import aggregates, text
from lemmasql.sql.functions.duckdb import DUCKDB
from lemmasql.sql.functions.templates import Templates
from lemmasql.syntax.tree import Aggregate, Call, Const, Term
from lemmasql.syntax.types import Type

if TYPE_CHECKING:
    from lemmasql.sql.macros import Macros
    from lemmasql.sql.sweeps import Fold


class Sweeps(Protocol):
    """The queries over time that a timeline is built from. `sql.sweeps` has DuckDB's, and explains them."""

    def merged(self, rows: str, keys: Sequence[str], macros: Macros | None = None, /) -> str: ...

    def split(self, rows: str, keys: Sequence[str], /) -> str: ...

    def superseding(self, rows: str, keys: Sequence[str], values: Sequence[str], macros: Macros | None, /) -> str: ...

    def uncovered(self, rows: str, keys: Sequence[str], known: str, covers: Sequence[str], disjoint: bool) -> str: ...

    def folded(
        self, rows: str, keys: Sequence[str], folds: Mapping[str, Fold], always: bool, macros: Macros | None, /
    ) -> str: ...


class Dialect:
    templates: Templates = DUCKDB

    @property
    def sweeps(self) -> Sweeps:
        from lemmasql.sql import sweeps  # Most programs never need them, and start sooner without.

        return sweeps

    def type_name(self, type: Type) -> str:
        return text.type_name(type)

    def constant(self, constant: Const) -> str:
        return text.typed_literal(constant.value, constant.type)

    def plain_constant(self, constant: Const) -> str:
        """A constant in a place where its type in SQL does not matter."""
        return text.literal(constant.value)

    def filled(self, template: str, args: Sequence[str]) -> str:
        bare = list(map(text.bare, args))
        return template.format(*args, bare=bare, all=", ".join(bare))

    def attempt(self, sql: str) -> str:
        """Null where the expression would raise."""
        return f"TRY({text.bare(sql)})"

    def in_range(self, value: str, values: Call, sql: Callable[[Term], str]) -> str:
        """Whether the value is among those that the call generates."""
        return f"({value} IN (FROM {sql(values)}))"

    def fold(self, aggregate: Aggregate, values: Sequence[str]) -> str:
        return aggregates.fold(aggregate, values)

    def sort_key(self, value: str, type: Type) -> str:
        """What to sort by, so that values come in the language's order."""
        return value


DEFAULT = Dialect()
