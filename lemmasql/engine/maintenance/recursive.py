"""Maintains a fixpoint by deleting and rederiving, with levels to keep the deletion small.

Counting a row's derivations does not work in recursion, because the rows of a cycle would keep each other alive.
Classic delete-and-rederive removes everything that a lost row helped to derive, and then puts most of it back. Levels
avoid both. Each row has a level, and at least one *founded* derivation: one whose recursive premises all have lower
levels. A chain of founded derivations cannot run in a circle, so it ends in rows from outside the recursion.

    live(X) :- root(X).                   root: a         link: a-b, a-c, b-c, c-b
    live(Y) :- live(X), link(X, Y).       live: a at level 1, b and c at level 2

Deleting `link(a, b)` goes like this:

1. The suspects are the rows that the lost row helped to derive: `live(b)`.
2. A suspect stays if it still has a founded derivation. The one through `live(c)` is not, since 2 is not below 2. So
   `live(b)` is deleted.
3. What a deleted row helped to derive is suspect next, but only if its level is higher. `live(c)` is not.
4. When no suspects are left, each deleted row is looked for again, now by any derivation. `live(b)` comes back
   through `live(c)`, at level 3.
5. Rows that came back, and rows that new premises give, spread in semi-naive rounds.

Had `root(a)` gone instead, steps 1 to 3 would delete all three rows, and step 4 would find none of them again.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from lemmasql.engine.maintenance.derivations import affected_keys, derivations, head_items
from lemmasql.engine.maintenance.tables import SIGN, Rows, Tables
from lemmasql.plan.nodes import Fixpoint
from lemmasql.plan.triggers import Trigger, key_positions, triggers
from lemmasql.sql import text
from lemmasql.sql.merging import LEVEL, gathered, news
from lemmasql.sql.select import Select, union
from lemmasql.syntax.tree import Rule

Queries = dict[str, list[str]]  # by relation


class Recursion:
    """What maintenance knows of a fixpoint before any change. `outer` triggers read relations of earlier steps."""

    def __init__(self, step: Fixpoint) -> None:
        self.stratum = step.stratum
        self.relations = {relation.name: relation for relation in self.stratum.relations}
        self.keys = {name: key_positions(relation) for name, relation in self.relations.items()}
        every = [trigger for relation in self.stratum.relations for trigger in triggers(relation)]
        self.inner = [trigger for trigger in every if trigger.relation in self.relations]
        self.outer = [trigger for trigger in every if trigger.relation not in self.relations]

    def fired(self, tables: Tables, effect: int) -> Iterator[tuple[Trigger, str]]:
        """The changes in earlier steps that may add solutions (1), take some away (-1), or do either (0)."""
        for trigger in self.outer:
            if (delta := tables.delta(trigger.relation)) and (rows := delta.rows(effect * trigger.sign)):
                yield trigger, rows


class Repair:
    """The work of one change on one fixpoint."""

    def __init__(self, recursion: Recursion, tables: Tables) -> None:
        self.recursion, self.tables, self.catalog, self.keys = recursion, tables, tables.catalog, recursion.keys
        self.deleted: dict[str, list[Rows]] = defaultdict(list)

    def rounds(self) -> Iterator[int]:
        """Before each round, yields the number of rows that it starts from. The caller may give up, and recompute."""
        yield from self._delete()
        candidates = self._first_candidates()
        while candidates:
            deltas = {name: self._merge(name, selects) for name, selects in candidates.items()}
            if candidates := self._candidates_from(deltas):
                yield sum(rows.size for rows in deltas.values())

    def _delete(self) -> Iterator[int]:
        hit: Queries = defaultdict(list)
        for trigger, change in self.recursion.fired(self.tables, -1):
            keys_hit = self._affected(trigger, change)
            hit[trigger.rule.head.relation].append(f"SELECT *, NULL::BIGINT AS {LEVEL} FROM ({keys_hit})")
        keys = self._lowest(hit)
        while keys:
            yield sum(rows.size for rows in keys.values())
            suspects = {name: rows for name in keys if (rows := self._suspects(name, keys[name]))}
            doomed = {name: rows for name in suspects if (rows := self.unfounded(name, suspects[name]))}
            keys = self._lowest(self._consequences(doomed))  # This goes first, as a derivation may use two doomed rows.
            for name, rows in doomed.items():
                self.remove(name, rows)
                self.deleted[name].append(rows)

    def _affected(self, trigger: Trigger, rows: str) -> str:
        return affected_keys(trigger, rows, self.keys[trigger.rule.head.relation], self.tables)

    def _lowest(self, hit: Queries) -> dict[str, Rows]:
        """Each key once, with the lowest level of a premise that it lost. A premise from an earlier step has none."""
        queries = {
            name: f"SELECT * EXCLUDE ({LEVEL}), min({LEVEL}) AS {LEVEL} FROM ({union(selects)}) GROUP BY ALL"
            for name, selects in hit.items()
        }
        return {name: rows for name, query in queries.items() if (rows := self.tables.temporary(query))}

    def _consequences(self, doomed: Mapping[str, Rows]) -> Queries:
        hit: Queries = defaultdict(list)
        for trigger, select in self._readers(doomed):
            name, level = trigger.rule.head.relation, f"{select.aliases[trigger.place or 0]}.{LEVEL}"
            hit[name].append(select.sql([*head_items(trigger.rule, select, self.keys[name]), level]))
        return hit

    def _readers(self, deltas: Mapping[str, Rows]) -> Iterator[tuple[Trigger, Select]]:
        for trigger in self.recursion.inner:
            if rows := deltas.get(trigger.relation):
                yield trigger, Select(trigger.rule.body, self.catalog, {trigger.place or 0: rows.table})

    def _suspects(self, name: str, keys: Rows) -> Rows:
        above = f"stored.{LEVEL} > coalesce(wanted.{LEVEL}, stored.{LEVEL} - 1)"
        return self.tables.temporary(f"{self.tables.among(name, keys.table, self.keys[name])} AND {above}")

    def founded(self, rule: Rule, suspects: Rows, positions: Sequence[int]) -> tuple[Select, str]:
        """The rule's founded derivations of the suspects, and the SQL for the suspect that each derives."""
        select, suspect = derivations(rule, suspects, positions, self.tables)
        return select.where(*(f"{level} < {suspect}.{LEVEL}" for level in self._premise_levels(rule, select))), suspect

    def unfounded(self, name: str, suspects: Rows) -> Rows:
        relation, supported = self.recursion.relations[name], []
        for rule in relation.rules:
            select, suspect = self.founded(rule, suspects, range(len(relation.columns)))
            supported.append(select.sql([f"{suspect}.{column} AS {column}" for column in self.catalog.columns(name)]))
        return self.tables.temporary(
            f"SELECT *, -1 AS {SIGN} FROM {suspects.table} AS suspect\n"
            f"ANTI JOIN ({union(supported)}) AS supported ON {self.tables.same(name, 'suspect', 'supported')}"
        )

    def remove(self, name: str, rows: Rows) -> None:
        self.tables.delete(name, rows)

    def _premise_levels(self, rule: Rule, select: Select) -> list[str]:
        return [f"{select.aliases[n]}.{LEVEL}" for n in self.recursion.stratum.recursive_positions(rule)]

    def _candidates(self, rule: Rule, select: Select) -> str:
        level = f"greatest({', '.join([*self._premise_levels(rule, select), '0::BIGINT'])}) + 1 AS {LEVEL}"
        return select.sql([*head_items(rule, select, range(len(rule.head.args))), level])

    def _candidates_from(self, deltas: Mapping[str, Rows]) -> Queries:
        candidates: Queries = defaultdict(list)
        for trigger, select in self._readers(deltas):
            candidates[trigger.rule.head.relation].append(self._candidates(trigger.rule, select))
        return candidates

    def _first_candidates(self) -> Queries:
        """What new premises give directly, and every derivation of the keys that were deleted or may have opened up."""
        again: Queries = defaultdict(list)
        for name, rounds in self.deleted.items():
            columns = ", ".join(self.catalog.columns(name)[n] for n in self.keys[name]) or f"true AS {text.PLACEHOLDER}"
            again[name] += [f"SELECT {columns} FROM {rows.table}" for rows in rounds]
        bodies = []
        for trigger, rows in self.recursion.fired(self.tables, 1):
            if trigger.place is None:
                again[trigger.rule.head.relation].append(self._affected(trigger, rows))
            else:
                bodies.append((trigger.rule, Select(trigger.rule.body, self.catalog, {trigger.place: rows})))
        keys = {name: self.tables.distinct(selects) for name, selects in again.items()}
        for name in filter(keys.get, keys):
            rules = self.recursion.relations[name].rules
            bodies += [(rule, derivations(rule, keys[name], self.keys[name], self.tables).select) for rule in rules]
        # A superseded value may be the best again, and nothing need have been derived from it yet.
        revived = {
            name: self.tables.temporary(self.tables.among(name, keys[name].table, self.keys[name]))
            for name in self.deleted
            if self.recursion.relations[name].folds and self.recursion.stratum.supersedes
        }
        candidates = self._candidates_from(revived)
        for rule, select in bodies:
            candidates[rule.head.relation].append(self._candidates(rule, select))
        return candidates

    def _merge(self, name: str, candidates: Sequence[str]) -> Rows:
        """Stores those of the candidates that are new, and gives them as the next delta."""
        relation, tables = self.recursion.relations[name], self.tables
        if not (found := tables.temporary(gathered(relation, union(candidates), levelled=True))):
            return found
        known = f"({tables.among(name, found.table, relation.keys)})"
        new = news(relation, found.table, known, levelled=True, any_null=tables.has_faults)
        delta = tables.temporary(f"SELECT *, 1 AS {SIGN} FROM ({new})")
        tables.insert(name, delta, levelled=True)
        return delta
