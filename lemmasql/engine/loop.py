"""Semi-naive evaluation over tables: slower to start than a CTE, but it spills, and plans each round anew."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor

from duckdb import DuckDBPyConnection as Connection

from lemmasql.analysis.logic import Relation
from lemmasql.analysis.strata import Stratum
from lemmasql.engine.database import count_of
from lemmasql.engine.endless import Limit
from lemmasql.sql import text
from lemmasql.sql.catalog import Catalog, column_types
from lemmasql.sql.recursion import RANK, delta_variants
from lemmasql.sql.relations import empty_query, rule_select
from lemmasql.sql.select import union
from lemmasql.syntax.tree import Rule

STEP = RANK
KNOWN = '"#known"'
# For each aggregate: what a delta holds of a candidate, whether that is news, and the value after merging it.
MERGES = {
    "min": ("least({new}, {old})", "least({new}, {old}) IS DISTINCT FROM {old}", "{new}"),
    "max": ("greatest({new}, {old})", "greatest({new}, {old}) IS DISTINCT FROM {old}", "{new}"),
    "sum": ("{new} + coalesce({old}, 0)", "{new} != 0", "{new}"),
    "bit_or": ("{new} & (~coalesce({old}, 0))", "({new} & (~{old})) != 0", "{old} | {new}"),
}


class Loop:
    """Relations take turns, each reading the latest delta of the others. A row's table keeps the step that found it,
    which is above the steps of its premises.
    """

    def __init__(self, connection: Connection, stratum: Stratum, catalog: Catalog, history: bool = False) -> None:
        self.connection, self.stratum, self.catalog = connection, stratum, catalog
        self.logged = [relation.name for relation in stratum.relations if history and _overwrites(relation)]
        self.step = 0
        self.templates: dict[int, list[str]] = {}
        self.merging: dict[str, Future[int]] = {}
        self.sizes = dict.fromkeys(stratum.names, 0)
        self.deltas = dict.fromkeys(stratum.names, 0)
        self.last_steps = dict.fromkeys(stratum.names, 0)

    def delta(self, name: str) -> str:
        return self.catalog.companion(name, "#delta")

    def history(self, name: str) -> str:
        """Every delta of an aggregated relation, superseded or not."""
        return self.catalog.companion(name, "#history")

    def new(self, name: str) -> str:
        return self.catalog.tables[name]

    def old(self, name: str) -> str:
        if _overwrites(self.catalog.relations[name]) or not self.deltas[name]:
            return self.new(name)
        return f"(FROM {self.new(name)} WHERE {STEP} < {self.last_steps[name]})"

    def run(self, limit: Limit | None = None, on_round: Callable[[int, int], None] = lambda *_: None) -> dict[str, int]:
        for relation in self.stratum.relations:
            columns = f"SELECT *, 0::BIGINT AS {STEP} FROM ({empty_query(relation)})"
            self.connection.execute(f"CREATE OR REPLACE TABLE {self.new(relation.name)} AS {columns}")
        for name in self.logged:
            self.connection.execute(f"CREATE OR REPLACE TABLE {self.history(name)} AS FROM {self.new(name)}")
        order, rounds, found = _in_order_of_flow(self.stratum), 0, 0
        with self.connection.cursor() as cursor, ThreadPoolExecutor(1) as merger:
            try:
                while rounds == 0 or any(self.deltas.values()):
                    for relation in order:
                        if self.advance(relation, first=rounds == 0):
                            self.merging[relation.name] = merger.submit(self.merge, relation, self.step, cursor)
                    rounds, found = rounds + 1, found + sum(self.deltas.values())
                    on_round(rounds, sum(self.sizes.values()))
                    if limit:
                        self.enforce(limit, rounds, found)
                self.wait_for(self.stratum.names)
            finally:
                cursor.interrupt()
        for name in self.stratum.names:
            self.connection.execute(f"DROP TABLE IF EXISTS {self.delta(name)}")
        return self.sizes

    def wait_for(self, names: Iterable[str]) -> None:
        """A delta is merged into its table on another thread, until a statement needs that table."""
        for name in names:
            if merging := self.merging.pop(name, None):
                self.sizes[name] += merging.result()

    def advance(self, relation: Relation, first: bool) -> int:
        name = relation.name
        candidates = self.candidates(relation, first) if first or any(map(self.deltas.get, relation.reads)) else ""
        self.deltas[name] = 0
        if candidates:
            self.wait_for([name])
            self.step += 1
            news = (self.improvements if _overwrites(relation) else self.additions)(relation, candidates)
            self.deltas[name] = count_of(self.connection, f"CREATE OR REPLACE TABLE {self.delta(name)} AS {news}")
        if self.deltas[name]:
            self.last_steps[name] = self.step
        return self.deltas[name]

    def candidates(self, relation: Relation, first: bool) -> str:
        if relation.regroups:
            return self.regrouped(relation)
        selects = []
        for rule in relation.rules:
            variants = list(delta_variants(rule, self.stratum, self.delta, self.old, self.new))
            read = [name for name, _ in variants]
            if any(map(self.deltas.get, read)) and all(map(self.last_steps.get, read)):
                self.wait_for(read if len(read) > 1 else [])
                selects += [self.select(rule, reads) for name, reads in variants if self.deltas[name]]
            if first and not variants:
                selects.append(rule_select(rule, self.catalog))
        return union(selects)

    def regrouped(self, relation: Relation) -> str:
        from lemmasql.sql.timelines import regrouped_query

        self.wait_for(relation.reads)
        return regrouped_query(
            relation, self.catalog, lambda it: self.delta(it) if self.deltas[it] else self.new(it), self.new
        )

    def select(self, rule: Rule, reads: dict[int, str]) -> str:
        """Written once, as only the tables that it reads change from round to round. No query holds a NUL."""
        if id(rule) not in self.templates:
            self.templates[id(rule)] = rule_select(rule, self.catalog, {n: f"\0{n}\0" for n in reads}).split("\0")
        return "".join(reads[int(part)] if n % 2 else part for n, part in enumerate(self.templates[id(rule)]))

    def same_key(self, relation: Relation) -> str:
        names = self.catalog.columns(relation.name)
        operators = {n: "IS NOT DISTINCT FROM" if relation.columns[n].type.nullable else "=" for n in relation.keys}
        return " AND ".join(f"new.{names[n]} {operator} old.{names[n]}" for n, operator in operators.items()) or "true"

    def additions(self, relation: Relation, candidates: str) -> str:
        if relation.is_timeline:
            from lemmasql.sql.timelines import news_query

            return news_query(relation, candidates, self.new(relation.name))
        if relation.repeats == "keep":  # it unpacks bits, and a delta has only the new ones
            return candidates
        known = f"ANTI JOIN {self.new(relation.name)} AS old ON {self.same_key(relation)}"
        return f"FROM (SELECT DISTINCT * FROM {text.nested(candidates)}) AS new {known}"

    def merged(self, relation: Relation, part: int) -> dict[str, str]:
        names = self.catalog.columns(relation.name)
        return {
            names[n]: MERGES[function][part].format(new=f"new.{names[n]}", old=f"old.{names[n]}")
            for n, function in relation.folds.items()
        }

    def improvements(self, relation: Relation, candidates: str) -> str:
        names = self.catalog.columns(relation.name)
        best = (
            f"{relation.folds[n]}({name}) AS {name}" if n in relation.folds else name for n, name in enumerate(names)
        )
        values, grouping = self.merged(relation, 0), "GROUP BY ALL" if relation.keys else "HAVING count(*) > 0"
        columns = zip(names, column_types(relation.columns), strict=True)
        items = (f"({values.get(name, f'new.{name}')})::{type} AS {name}" for name, type in columns)
        return (
            f"SELECT {', '.join(items)}, old.{STEP} AS {KNOWN}\n"
            f"FROM (SELECT {', '.join(best)} FROM {text.nested(candidates)} {grouping}) AS new\n"
            f"LEFT JOIN {self.new(relation.name)} AS old ON {self.same_key(relation)}\n"
            f"WHERE old.{STEP} IS NULL OR {' OR '.join(self.merged(relation, 1).values())}"
        )

    def merge(self, relation: Relation, step: int, cursor: Connection) -> int:
        name, columns = relation.name, ", ".join(self.catalog.columns(relation.name))
        insert = f"INSERT INTO {self.new(name)} SELECT {columns}, {step} FROM {self.delta(name)}"
        if name in self.logged:
            cursor.execute(insert.replace(self.new(name), self.history(name), 1))
        if _overwrites(relation):
            changes = ", ".join(f"{column} = {value}" for column, value in self.merged(relation, 2).items())
            update = f"UPDATE {self.new(name)} AS old SET {changes} FROM {self.delta(name)} AS new"
            cursor.execute(f"{update} WHERE new.{KNOWN} IS NOT NULL AND {self.same_key(relation)}")
            insert += f" WHERE {KNOWN} IS NULL"
        return count_of(cursor, insert)

    def enforce(self, limit: Limit, rounds: int, found: int) -> None:
        if rounds > limit.rounds:
            raise limit.passed("rounds")
        if found > limit.rows:
            raise limit.passed("new rows")
        for name, condition in limit.long_texts(self.stratum, self.catalog.columns):
            if self.deltas[name] and count_of(
                self.connection, f"SELECT count(*) FROM {self.delta(name)} WHERE {condition}"
            ):
                raise limit.passed("bytes in one text")


def _overwrites(relation: Relation) -> bool:
    return bool(relation.folds) and not relation.is_timeline


def _in_order_of_flow(stratum: Stratum) -> list[Relation]:
    """Each relation after those that it reads, as far as the cycles allow, so that one round carries news far."""
    unseen = {relation.name: relation for relation in stratum.relations}
    order, path = [], [unseen.pop(stratum.names[0])]
    while path:
        if read := next((name for name in path[-1].reads if name in unseen), None):
            path.append(unseen.pop(read))
        else:
            order.append(path.pop())
    return order
