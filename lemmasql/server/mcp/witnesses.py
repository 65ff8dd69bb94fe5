"""Which agent observed each fact, so that one agent's retraction does not take away another's word."""

from __future__ import annotations

import secrets
from collections import defaultdict
from collections.abc import Sequence

from lemmasql import Database, Fact
from lemmasql.memory.storage.rule_sets import WITNESSES
from lemmasql.memory.words import digest

COLUMNS = ("fact", "source", "agent")
Witness = tuple[str, str, str]  # a row with those columns


class Witnesses:
    """An agent with no name gets a new one each time that its server starts.

    A row has a digest of its fact, so that erasing the fact leaves no copy of its words here.
    """

    def __init__(self, db: Database, name: str | None) -> None:
        self._db = db
        self.agent = name or f"agent-{secrets.token_hex(3)}"

    def statements(self, facts: Sequence[Fact]) -> list[str]:
        """Each fact in one spelling, whatever its interval and the order of its columns."""
        relations = self._db.relations()
        columns = {name: [column.name for column in listed if not column.valid] for name, listed in relations.items()}
        return [str(fact.in_order(columns.get(fact.relation, ()))._replace(valid=None)) for fact in facts]

    def record(self, statements: Sequence[str], source: str) -> None:
        rows = [dict(zip(COLUMNS, (digest(fact), source, self.agent), strict=True)) for fact in set(statements)]
        self._db.insert(WITNESSES, rows, create=True)

    def of_facts(self, statements: Sequence[str], source: str | None) -> dict[str, list[Witness]]:
        """The rows for each of these facts, from one source or from any."""
        by_digest = {digest(statement): statement for statement in statements}
        condition = "list_contains($1::VARCHAR[], fact) AND coalesce(source = $2::VARCHAR, true)"
        found = defaultdict[str, list[Witness]](list)
        for row in self._rows(condition, list(by_digest), source):
            found[by_digest[row[0]]].append(row)
        return found

    def of_source(self, source: str) -> list[Witness]:
        return self._rows("source = $1", source)

    def _rows(self, condition: str, *values: object) -> list[Witness]:
        if WITNESSES not in self._db.relations():
            return []
        return self._db.sql(f"FROM {WITNESSES} WHERE {condition}", list(values)).rows()

    def remove(self, rows: Sequence[Witness]) -> None:
        if rows:
            self._db.delete(WITNESSES, list(rows))
