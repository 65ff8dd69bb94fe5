"""Maintains a fixpoint by deleting and rederiving, with levels to keep the deletion small.

Counting a row's derivations does not work in recursion, because the rows of a cycle would keep each other alive.
Classic delete-and-rederive removes everything that a lost row helped to derive, and then puts most of it back. Levels
avoid both. Each row has a level, and at least one *founded* derivation: one whose recursive premises all have lower
levels. A chain of founded derivations cannot run in a circle, so it ends in rows from outside the recursion.

    live(X) :- root(X).                   root: a         link: a-b, a-c, b-c, c-b
    live(Y) :- live(X), link(X, Y).       live: a at level 1, b and c at level 2

Deleting `link(a, b)` goes like this:

1. The suspects are the rows that the lost row helped to derive: `live(b)`.
2. A suspect that still has a founded derivation stays as it is. The one through `live(c)` is not, since 2 is not
   below 2. So `live(b)` is raised to level 3, where that one is founded. With no derivation at all it would be deleted.
3. What a raised or deleted row helped to found is suspect next. `live(c)` is not, as its level was never above that
   of `live(b)`.
4. Rows that new premises give spread in semi-naive rounds.

Had `root(a)` gone instead, `live(b)` and `live(c)` would raise each other without end. So a row is raised only once in
a change, and the next time it is deleted. It may have been needed after all, so before step 4 each such row is looked
for again, by any derivation from the rows that are left.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from lemmasql.engine.maintenance.derivations import Bodies, affected_keys, derivations, head_items, select_from
from lemmasql.engine.maintenance.tables import LEVELLED, SIGN, SIGNED, Delta, Rows, Tables
from lemmasql.plan.nodes import Fixpoint
from lemmasql.plan.triggers import Trigger, key_positions, triggers
from lemmasql.sql import text
from lemmasql.sql.merging import LEVEL, gathered, news
from lemmasql.sql.select import Select, union
from lemmasql.syntax.tree import Atom, Rule

Queries = dict[str, list[str]]  # by relation
RAISED, NEEDED = '"#raised"', '"#needed"'
NO_LEVEL, TOP_LEVEL = "NULL::BIGINT", str(2**63 - 1)
ANY_LEVEL = ("-1", TOP_LEVEL)
MOST_RAISES = 1


class Recursion:
    """What maintenance knows of a fixpoint before any change. `outer` triggers read relations of earlier steps."""

    def __init__(self, step: Fixpoint) -> None:
        self.stratum = step.stratum
        self.relations = {relation.name: relation for relation in self.stratum.relations}
        self.keys = {name: key_positions(relation) for name, relation in self.relations.items()}
        every = [trigger for relation in self.stratum.relations for trigger in triggers(relation)]
        self.inner = [trigger for trigger in every if trigger.relation in self.relations]
        self.outer = [trigger for trigger in every if trigger.relation not in self.relations]
        self.bodies = Bodies(self.stratum.rules)

    def fired(self, tables: Tables, effect: int) -> Iterator[tuple[Trigger, str]]:
        """The changes in earlier steps that may add solutions (1), take some away (-1), or do either (0)."""
        for trigger in self.outer:
            if (delta := tables.delta(trigger.relation)) and (rows := delta.rows(effect * trigger.sign)):
                yield trigger, rows


class Repair:
    """The work of one change on one fixpoint.

    Between two rounds, `frontier` has the rows that were just added or, while `is_deleting`, the next suspects.
    """

    def __init__(self, recursion: Recursion, tables: Tables) -> None:
        self.recursion, self.tables, self.catalog, self.keys = recursion, tables, tables.catalog, recursion.keys
        self.frontier: dict[str, Rows] = {}
        self.is_deleting, self.is_simple = True, False
        self.doubted: dict[str, Rows] = {}  # the keys to look for again
        self.raised: dict[str, Rows] = {}
        self.suspected = self.deleted = 0  # rows

    def rounds(self) -> Iterator[int]:
        """Before each round, yields the number of rows that it starts from. The caller may give up, and recompute."""
        changed = sum(delta.size for name in self.recursion.stratum.reads if (delta := self.tables.delta(name)))
        self._expect(changed)
        hit: Queries = defaultdict(list)
        for trigger, change in self.recursion.fired(self.tables, -1):
            keys = self._affected(trigger, change)
            hit[trigger.rule.head.relation].append(f"SELECT *, {', '.join(ANY_LEVEL)} FROM ({keys})")
        self.frontier = self._suspects(hit)
        while self.frontier:
            yield self._expect(sum(rows.size for rows in self.frontier.values()))
            self._delete()
        self.is_deleting = False
        self._expect(changed + sum(rows.size for rows in self.doubted.values()))
        self._add(self._first_candidates())
        while self.frontier:
            yield self._expect(sum(rows.size for rows in self.frontier.values()))
            self._add(self._candidates_from(self.frontier))

    def _expect(self, rows: int) -> int:
        self.is_simple = self.recursion.bodies.are_simple(rows, self.tables)
        return rows

    def _fill(self, name: str, query: str, extras: Mapping[str, str], by_key: bool = False) -> Rows:
        return self.tables.fill(name, query, extras, self.keys[name] if by_key else None, self.is_simple)

    def _affected(self, trigger: Trigger, rows: str) -> str:
        return affected_keys(trigger, rows, self.keys[trigger.rule.head.relation], self.tables)

    def premise_levels(self, rule: Rule, select: Select) -> list[str]:
        return [f"{select.aliases[n]}.{LEVEL}" for n in self.recursion.stratum.recursive_positions(rule)]

    def _key_names(self, name: str) -> list[str]:
        return [self.catalog.columns(name)[n] for n in self.keys[name]] or [text.PLACEHOLDER]

    def key_values(self, name: str) -> str:
        """A select list for the keys of the relation's rows."""
        return ", ".join(self._key_names(name)) if self.keys[name] else "true"

    # Deleting

    def _delete(self) -> None:
        verdicts = {name: self.unfounded(name, suspects) for name, suspects in self.frontier.items()}
        self.suspected += sum(rows.size for rows in self.frontier.values())
        self.tables.release(*self.frontier.values())
        # The consequences are found first, as a derivation may use two rows that are about to go.
        hit = self._hit_keys(self._consequences(verdicts))
        for name, rows in verdicts.items():
            if rows:
                self.remove(name, rows)
        self.frontier = self._among_stored(hit)
        for name, rows in verdicts.items():
            if self.frontier:
                self.tables.condense(name)
            if all(part.table != rows.table for part in self.tables.deltas.get(name, ())):
                self.tables.release(rows)

    def _consequences(self, verdicts: Mapping[str, Rows]) -> Queries:
        hit: Queries = defaultdict(list)
        for trigger in self.recursion.inner:
            if rows := verdicts.get(trigger.relation):
                rule, start = trigger.rule, trigger.place or 0
                select = select_from(rule.body, start, rows.table, self.tables)
                keys = head_items(rule, select, self.keys[rule.head.relation])
                hit[rule.head.relation].append(select.sql([*keys, *self.levels_at_risk(select.aliases[start])]))
        return hit

    def levels_at_risk(self, premise: str) -> Sequence[str]:
        """The SQL for the old and the new level of an unfounded row. If it is deleted, the new one is above all."""
        return f"{premise}.{LEVEL}", f"coalesce({premise}.{RAISED}, {TOP_LEVEL})"

    def _suspects(self, hit: Queries) -> dict[str, Rows]:
        return self._among_stored(self._hit_keys(hit))

    def _hit_keys(self, hit: Queries) -> dict[str, Rows]:
        """Each select gives keys, with the old and the new level of a premise. Only a level between them is at risk."""
        found = {}
        for name, selects in hit.items():
            keys = ", ".join(self._key_names(name))
            rows = f"({union(selects)}) AS hit({keys}, {LEVEL}, {RAISED})"
            query = f"SELECT {keys}, min({LEVEL}), max({RAISED}) FROM {rows} GROUP BY ALL"
            found[name] = self._fill(name, query, LEVELLED | {RAISED: "BIGINT"}, by_key=True)
        return found

    def _among_stored(self, hit: Mapping[str, Rows]) -> dict[str, Rows]:
        at_risk = f"stored.{LEVEL} > wanted.{LEVEL} AND stored.{LEVEL} <= wanted.{RAISED}"
        suspects = {
            name: self._fill(name, f"{self.tables.among(name, keys.table, self.keys[name])} AND {at_risk}", LEVELLED)
            for name, keys in hit.items()
            if keys
        }
        self.tables.release(*hit.values(), *(rows for rows in suspects.values() if not rows))
        return {name: rows for name, rows in suspects.items() if rows}

    def unfounded(self, name: str, suspects: Rows) -> Rows:
        """Each has the lowest level at which it would be founded as `NEEDED`, and as `RAISED` if it may go there."""
        relation, listed = self.recursion.relations[name], self.tables.listed(name)
        parts = [f"SELECT {listed}, {LEVEL}, {NO_LEVEL}, 0 FROM {suspects.table}"]
        for rule in relation.rules:
            select, suspect = derivations(rule, suspects, range(len(relation.columns)), self.tables)
            select = select.where(*self._rests_on_others(rule, select, suspect))
            needed = f"greatest({', '.join([*self.premise_levels(rule, select), '-1'])}) + 1"
            parts.append(
                select.sql([*(f"{suspect}.{own}" for own in self.catalog.columns(name)), NO_LEVEL, needed, "0"])
            )
        if name in self.raised:
            parts.append(f"SELECT {listed}, {NO_LEVEL}, {NO_LEVEL}, 1 FROM {self.raised[name].table}")
        raised = f"if(sum({RAISED}) < {MOST_RAISES}, min({NEEDED}), NULL)"
        query = (
            f"SELECT {listed}, max({LEVEL}), min({NEEDED}), {raised}, -1\n"
            f"FROM ({union(parts)}) AS parts({listed}, {LEVEL}, {NEEDED}, {RAISED})\n"
            f"GROUP BY {listed} HAVING max({LEVEL}) < coalesce(min({NEEDED}), {TOP_LEVEL})"
        )
        return self._fill(name, query, LEVELLED | {NEEDED: "BIGINT", RAISED: "BIGINT"} | SIGNED)

    def _rests_on_others(self, rule: Rule, select: Select, suspect: str) -> Iterator[str]:
        """Tests that the suspect is not its own premise. That is common in reflexive rules, and can found nothing."""
        for position, atom in enumerate(rule.body):
            if isinstance(atom, Atom) and atom.relation == rule.head.relation:
                yield f"({self.tables.same(atom.relation, select.aliases[position], suspect)}) IS NOT TRUE"

    def remove(self, name: str, rows: Rows) -> None:
        """Raises or deletes each of the unfounded rows."""
        tables = self.tables
        counts = f"SELECT count({RAISED}), count({NEEDED}) FROM {rows.table}"
        [(raised, derivable)] = tables.workbench.run(counts, is_simple=True)
        deleted = Rows(f"(FROM {rows.table} WHERE {RAISED} IS NULL)" if raised else rows.table, rows.size - raised)
        self.deleted += deleted.size
        if self.recursion.relations[name].folds:  # A worse value, which was never stored, may be the best now.
            self.doubt(name, deleted)
        else:
            doubted = f"(FROM {rows.table} WHERE {RAISED} IS NULL AND {NEEDED} IS NOT NULL)"
            self.doubt(name, Rows(doubted, derivable - raised))
        if not raised:
            tables.delete(name, deleted)
            return
        raising = f"WHEN MATCHED THEN UPDATE SET {LEVEL} = given.{RAISED}"
        tables.alter(name, rows, f"WHEN MATCHED AND given.{RAISED} IS NULL THEN DELETE {raising}")
        self._note(self.raised, name, f"SELECT {tables.listed(name)} FROM {rows.table} WHERE {RAISED} IS NOT NULL")
        if deleted:
            lost = tables.fill(name, f"SELECT {tables.listed(name)}, -1 FROM {deleted.table}", SIGNED, is_simple=True)
            tables.record(name, Delta(lost.table, 0, lost.size))

    def doubt(self, name: str, rows: Rows) -> None:
        """Has the keys of these rows looked for again, once the deleting is over."""
        if rows:
            self._note(self.doubted, name, f"SELECT {self.key_values(name)} FROM {rows.table}", self.keys[name])

    def _note(self, notes: dict[str, Rows], name: str, query: str, positions: Sequence[int] | None = None) -> None:
        if name not in notes:
            notes[name] = self.tables.fill(name, query, positions=positions, is_simple=True)
            return
        [(added,)] = self.tables.workbench.run(f"INSERT INTO {notes[name].table} {query}", is_simple=True)
        notes[name] = Rows(notes[name].table, notes[name].size + added)

    # Adding

    def _candidates(self, rule: Rule, select: Select) -> str:
        level = f"greatest({', '.join([*self.premise_levels(rule, select), '0::BIGINT'])}) + 1 AS {LEVEL}"
        return select.sql([*head_items(rule, select, range(len(rule.head.args))), level])

    def _candidates_through(self, trigger: Trigger, rows: str) -> str:
        """The select for what follows from these rows, as the premises at the trigger's place."""

        def write() -> str:
            start = trigger.place or 0
            return self._candidates(trigger.rule, select_from(trigger.rule.body, start, rows, self.tables))

        return self.tables.remembered(self.is_simple, ("candidates", id(trigger), rows), write)

    def _candidates_from(self, deltas: Mapping[str, Rows]) -> Queries:
        candidates: Queries = defaultdict(list)
        for trigger in self.recursion.inner:
            if rows := deltas.get(trigger.relation):
                candidates[trigger.rule.head.relation].append(self._candidates_through(trigger, rows.table))
        return candidates

    def _first_candidates(self) -> Queries:
        """What new premises give directly, and every derivation of the keys that are in doubt or may have opened up."""
        again: Queries = defaultdict(list, {name: [f"FROM {keys.table}"] for name, keys in self.doubted.items()})
        candidates: Queries = defaultdict(list)
        for trigger, rows in self.recursion.fired(self.tables, 1):
            if trigger.place is None:
                again[trigger.rule.head.relation].append(self._affected(trigger, rows))
            else:
                candidates[trigger.rule.head.relation].append(self._candidates_through(trigger, rows))
        keys = {
            name: self._fill(name, f"SELECT DISTINCT * FROM ({union(selects)})", {}, by_key=True)
            for name, selects in again.items()
        }
        for name in filter(keys.get, keys):
            for rule in self.recursion.relations[name].rules:
                select = derivations(rule, keys[name], self.keys[name], self.tables).select
                candidates[name].append(self._candidates(rule, select))
        # A superseded value may be the best again, and nothing need have been derived from it yet.
        revived = {
            name: self._fill(name, self.tables.among(name, keys[name].table, self.keys[name]), LEVELLED)
            for name in self.doubted
            if self.recursion.relations[name].folds and self.recursion.stratum.supersedes
        }
        for name, selects in self._candidates_from(revived).items():
            candidates[name] += selects
        return candidates

    def _add(self, candidates: Queries) -> None:
        """Stores those of the candidates that are new, and makes them the frontier."""
        added = {name: self.new_rows(name, selects) for name, selects in candidates.items()}
        self.tables.release(*(rows for rows in added.values() if not rows))
        earlier, self.frontier = self.frontier, {name: rows for name, rows in added.items() if rows}
        for name in earlier if self.frontier else ():
            self.tables.condense(name)
        for name, rows in self.frontier.items():
            self.tables.insert(name, rows, levelled=True)

    def new_rows(self, name: str, candidates: Sequence[str]) -> Rows:
        relation, tables = self.recursion.relations[name], self.tables
        query = gathered(relation, union(candidates), levelled=True)
        if tables.is_small(name) and not relation.folds:
            return self._fill(name, f"SELECT *, 1 AS {SIGN} {tables.missing(name, f'({query})')}", LEVELLED | SIGNED)
        if not (found := self._fill(name, query, LEVELLED)):
            return found
        known = f"({tables.among(name, found.table, relation.keys)})"
        new = news(relation, found.table, known, levelled=True, any_null=tables.has_faults)
        rows = self._fill(name, f"SELECT *, 1 AS {SIGN} FROM ({new})", LEVELLED | SIGNED)
        tables.release(found)
        return rows
