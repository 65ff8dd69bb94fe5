"""Runs a fixpoint in which some relations take, or keep, only some of the rows that their rules derive.

These are Soufflé's `choice-domain`, subsumption and `.limitsize`. What they give depends on the round in which a row
arrives, so they act on each delta before anything else reads it.

    parent(b, a) :- parent(a, _), edge(a, b).        choice-domain b;  edge: (1, 2) (1, 3) (2, 3) (2, 4) (3, 4)

    round   new rows                   taken
    0       (1, 1)                     (1, 1)
    1       (2, 1) (3, 1)              both
    2       (3, 2) (4, 2) (4, 3)       (4, 2), since 3 has its parent already, and (4, 2) sorts before (4, 3)

Under subsumption, the delta first loses the rows that another row dominates, and then the table loses those that the
delta dominates. What has followed from a deleted row stays, as in Soufflé. A deleted row never comes back, so that even
an order with cycles comes to an end.
"""

from __future__ import annotations

from collections.abc import Sequence

from lemmasql.analysis.faults import can_fail
from lemmasql.analysis.logic import Relation
from lemmasql.engine.database import count_of
from lemmasql.engine.loop import Loop
from lemmasql.plan.nodes import Merge
from lemmasql.sql import text
from lemmasql.sql.merging import appending, same_row
from lemmasql.sql.relations import head_query
from lemmasql.sql.select import Select, union
from lemmasql.syntax.tree import Atom, Bind, Rule
from lemmasql.syntax.walk import atoms


class SelectiveLoop(Loop):
    def _find_delta(self, merge: Merge, is_first: bool) -> int:
        relation, name = merge.relation, merge.relation.name
        # A row that has been chosen must still reach its relation once a limit has stopped the other rules.
        takes_choices = any(each.keys and each.relation in relation.reads for each in self.step.selections)
        is_stopped = self._is_full() and not takes_choices
        size = super()._find_delta(merge._replace(variants=()) if is_stopped else merge, is_first)
        if size and any(
            isinstance(part, Bind) and can_fail(part.term) for rule in relation.rules for part in rule.body
        ):
            # The check for faults reads the final rows. It would miss a null whose premise has been deleted since.
            nulls = " OR ".join(f"{column} IS NULL" for column in self.catalog.columns(name))
            size -= count_of(self.connection, f"DELETE FROM {self._delta(name)} WHERE {nulls}")
        for selection in self.step.selections:
            if selection.relation == name and selection.keys and size:
                size = self._choose(relation, selection.keys)
            if selection.relation == name and selection.dominated:
                size = self._subsume(relation, self.catalog.relations[selection.dominated], size)
        self.delta_sizes[name] = size
        return size

    def _is_full(self) -> bool:
        limits = {each.relation: each.limit for each in self.step.selections if each.limit is not None}
        self._wait_for(limits)
        return any(self.sizes[name] >= limit for name, limit in limits.items())

    def _delete(self, relation: Relation, table: str, rows: str, positions: Sequence[int] | None = None) -> int:
        """Deletes from the table what agrees with one of the rows."""
        same = same_row(relation, "own", "other", positions)
        other = f"{rows} AS other({', '.join(self.catalog.columns(relation.name))})"
        return count_of(self.connection, f"DELETE FROM {table} AS own WHERE EXISTS (FROM {other} WHERE {same})")

    def _choose(self, relation: Relation, keys: Sequence[Sequence[int]]) -> int:
        """Tries the rows in order, and takes each whose keys are free. The first column is a row's priority.

        A row that comes first under all its keys is certain to be taken, so each pass takes all of those at once. With
        several keys, sorted order could need a pass for each row, whereas the order of a hash needs only a few.
        """
        name, columns = relation.name, self.catalog.columns(relation.name)
        delta, waiting = self._delta(name), self.catalog.companion(name, "#waiting")
        order = [columns[0], *([f"md5(row({', '.join(columns)})::VARCHAR)"] if keys[1:] else []), *columns[1:]]
        groups = (", ".join(columns[position] for position in key) or "true" for key in keys)
        firsts = [f"row_number() OVER (PARTITION BY {group} ORDER BY {', '.join(order)}) = 1" for group in groups]
        table = self.catalog.tables[name]
        clashes = (same_row(relation, "new", "old", key) for key in keys)
        free = " AND ".join(f"NOT EXISTS (FROM {table} AS old WHERE {clash})" for clash in clashes)
        left = count_of(self.connection, f"CREATE OR REPLACE TABLE {waiting} AS FROM {delta} AS new WHERE {free}")
        self.connection.execute(f"DELETE FROM {delta}")
        size = 0
        while left:
            size += count_of(self.connection, f"INSERT INTO {delta} FROM {waiting} QUALIFY {' AND '.join(firsts)}")
            left -= sum(self._delete(relation, waiting, delta, key) for key in keys) if keys[1:] else left
        self.connection.execute(f"DROP TABLE {waiting}")
        return size

    def _subsume(self, relation: Relation, dominated: Relation, size: int) -> int:
        """The table of `dominated` keeps the rows that have been deleted."""
        name, own = relation.name, set(self.stratum.names)
        # A condition that reads the recursion can come true of two old rows.
        is_open = any(sum(atom.relation in own for atom in atoms(rule.body)) > 2 for rule in dominated.rules)
        if not size and not is_open:
            return 0
        self._wait_for(own)
        table, delta, deleted = self.catalog.tables[name], self._delta(name), self.catalog.tables[dominated.name]
        both = table
        if size:
            both = f"(SELECT {', '.join(self.catalog.columns(name))} FROM {table} UNION ALL FROM {delta})"
            size -= self._delete(relation, delta, deleted)
            size -= self._delete(relation, delta, self._dominated(name, dominated, delta, both, both))
        if size or is_open:
            rows = self._dominated(name, dominated, table, both if is_open else delta, both)
            if count_of(self.connection, appending(dominated, deleted, rows, self.level)):
                self.sizes[name] -= self._delete(relation, table, deleted)
        return size

    def _dominated(self, name: str, dominated: Relation, worse: str, better: str, others: str) -> str:
        """The rows of the table `worse` that a row of `better` dominates. Any further atom of `name` reads `others`."""

        def query(rule: Rule) -> str:
            own = [n for n, part in enumerate(rule.body) if isinstance(part, Atom) and part.relation == name]
            reads = dict.fromkeys(own, others) | {own[0]: worse, own[1]: better}
            return head_query(rule, Select(rule.body, self.catalog, reads), distinct=True)

        return text.nested(union(list(map(query, dominated.rules))))
