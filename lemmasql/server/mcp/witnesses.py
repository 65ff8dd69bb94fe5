"""Which agent observed each fact, so that one agent's retraction does not take away another's word."""

from __future__ import annotations

import secrets
from collections import defaultdict
from collections.abc import Sequence

from lemmasql import Database, Fact
from lemmasql.memory.storage.rule_sets import WITNESSES

COLUMNS = ("fact", "source", "agent")
Witness = tuple[str, str, str]  # a row with those columns


class Witnesses:
    """An agent with no name gets a new one each time that its server starts."""

    def __init__(self, db: Database, name: str | None) -> None:
        self._db, self._is_named = db, bool(name)
        self.agent = name or f"agent-{secrets.token_hex(3)}"
        self._contested = set[str]()

    def spared(self, statement: str, agents: set[str]) -> set[str]:
        """Of the agents who observed a fact or a triple, those whose word this agent's retraction leaves.

        An agent with no name may retract what just one other observed alone, as that may be its own earlier session.
        """
        others = agents - {self.agent}
        if others and (self._is_named or len(agents) > 1):
            self._contested.add(statement)
        return others if statement in self._contested else set()

    def statements(self, facts: Sequence[Fact]) -> list[str]:
        """Each fact in one spelling, whatever its interval and the order of its columns."""
        relations = self._db.relations()
        columns = {name: [column.name for column in listed if not column.valid] for name, listed in relations.items()}
        return [str(fact.in_order(columns.get(fact.relation, ()))._replace(valid=None)) for fact in facts]

    def record(self, statements: Sequence[str], source: str) -> None:
        rows = [dict(zip(COLUMNS, (statement, source, self.agent), strict=True)) for statement in set(statements)]
        self._db.insert(WITNESSES, rows, create=True)

    def of(self, statements: Sequence[str] | None, source: str | None) -> dict[str, list[Witness]]:
        """The rows for each of these facts, or of all; from one source, or from any."""
        found = defaultdict[str, list[Witness]](list)
        if WITNESSES in self._db.relations():
            is_asked = "coalesce(list_contains($1::VARCHAR[], fact), true) AND coalesce(source = $2::VARCHAR, true)"
            for row in self._db.sql(f"FROM {WITNESSES} WHERE {is_asked}", [statements, source]):
                found[row[0]].append(row)
        return found

    def remove(self, rows: Sequence[Witness]) -> None:
        if rows:
            self._db.delete(WITNESSES, list(rows))
