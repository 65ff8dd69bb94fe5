"""Facts as they are written, for a program that wants to look at them before it adds or retracts them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from lemmasql.store.facts import parse_facts
from lemmasql.syntax.intervals import show_interval
from lemmasql.syntax.show import show_fact, show_value
from lemmasql.syntax.tree import Value


class Fact(NamedTuple):
    """`columns` is empty unless the fact names its columns. `valid` is its interval, where None is an open end."""

    relation: str
    values: tuple[Value, ...]
    columns: tuple[str, ...] = ()
    valid: tuple[datetime | None, datetime | None] | None = None

    @staticmethod
    def written(value: Value) -> str:
        """One value, as a fact would have it."""
        return show_value(value)

    def in_order(self, columns: Sequence[str]) -> Fact:
        """The same fact with its values in the order of these columns, if it names each of them."""
        if not self.columns or sorted(self.columns) != sorted(columns):
            return self
        return self._replace(values=tuple(self.values[self.columns.index(name)] for name in columns), columns=())

    def __str__(self) -> str:
        """As in a rule file, without the full stop."""
        named = ", ".join(map("{}: {}".format, self.columns, map(show_value, self.values)))
        atom = f"{self.relation}({named})" if self.columns else show_fact(self.relation, self.values)
        return f"{atom} {show_interval(*self.valid)}" if self.valid else atom


def read_facts(text: str, relations: Iterable[str] = ()) -> list[Fact]:
    """Parses what `add` and `retract` take. A name that only Soufflé's dialect allows must be one of the `relations`.

    >>> [str(fact) for fact in read_facts('owns("ada", car). up(host: db) [2026-03-01, ...)')]
    ['owns(ada, car)', 'up(host: db) [2026-03-01, ...)']
    """
    facts = []
    for (relation, has_interval), rows in parse_facts(text, relations).items():
        for row in rows:
            values: tuple[Any, ...] = tuple(row.values()) if isinstance(row, dict) else row
            width = len(values) - 2 if has_interval else len(values)
            columns = tuple(row)[:width] if isinstance(row, dict) else ()
            facts.append(Fact(relation, values[:width], columns, values[width:] or None))
    return facts
