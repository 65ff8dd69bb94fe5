"""The aliases of a scope, their conflicts, and names that may be aliases."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence

from duckdb import DuckDBPyConnection as Cursor

from lemmasql.memory.models import Aliases, Scope
from lemmasql.memory.words import words
from lemmasql.sql import text as sql

MOST_NAMES = 5000  # the latest, among which candidates are sought
MOST_CANDIDATES = 20


def applied_aliases(cursor: Cursor, scope: Scope) -> dict[str, str]:
    query = f"SELECT local, canonical FROM alias_in WHERE scope = {sql.string(scope.label)} ORDER BY ALL"
    return dict(cursor.execute(query).fetchall())


def aliases_in(cursor: Cursor, scope: Scope) -> Aliases:
    within, applied = f"WHERE scope = {sql.string(scope.label)}", applied_aliases(cursor, scope)
    conflicts = cursor.execute(f"SELECT name FROM alias_conflict_in {within} ORDER BY ALL").fetchall()
    recent = f"SELECT unnest([subject, object]) AS name, turn FROM observed {within}"
    query = f"SELECT name FROM ({recent}) GROUP BY name ORDER BY max(turn) DESC, name LIMIT {MOST_NAMES}"
    names = [name for (name,) in cursor.execute(query).fetchall() if name not in applied and not name[0].isdigit()]
    return Aliases(applied=applied, conflicts=[name for (name,) in conflicts], candidates=_candidates(names))


def _candidates(names: Sequence[str]) -> list[tuple[str, str]]:
    """Pairs in which the words of one name are among those of the other."""
    parts = {name: frozenset(words(re.sub("[-_]", " ", name.casefold()))) for name in names}
    holders = defaultdict[str, list[str]](list)
    for name, own in parts.items():
        for word in own:
            holders[word].append(name)
    pairs = (
        (name, other)
        for name, own in parts.items()
        for other in min((holders[word] for word in own), key=len, default=[])[:MOST_CANDIDATES]
        if own < parts[other] or (own == parts[other] and name < other)
    )
    return sorted(pairs)[:MOST_CANDIDATES]
