"""The queries for the steps of a plan that do not recurse, and for the joins of any step."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence

from lemmasql.analysis.logic import Relation
from lemmasql.plan.nodes import Assign, Join, Table
from lemmasql.sql import text
from lemmasql.sql.aggregates import pooled
from lemmasql.sql.catalog import Catalog, column_names, column_types
from lemmasql.sql.dialect import DEFAULT, Dialect
from lemmasql.sql.select import Select, aliased, union
from lemmasql.syntax.tree import Aggregate, Row, Rule
from lemmasql.syntax.walk import contributed

MOST_VALUES = 500  # DuckDB parses more rows than this far faster as JSON.
Tables = Callable[[Table], str]  # gives the SQL for a version of a recursive relation


def empty_query(relation: Relation, dialect: Dialect = DEFAULT) -> str:
    columns = zip(column_types(relation.columns, dialect), column_names(relation.columns), strict=True)
    return f"{text.select(f'NULL::{type} AS {name}' for type, name in columns)} WHERE false"


def base_query(relation: Relation, source: str | None) -> str:
    """The relation's facts with the rows of `source`, a table or subquery with the columns in the same order."""
    names = column_names(relation.columns)
    casts = [f"{name}::{type} AS {name}" for name, type in zip(names, column_types(relation.columns), strict=True)]
    sources = [*([source] if source else []), *([listed_rows(relation.facts)] if relation.facts else [])]
    select = text.select(casts, distinct=sources == [source] and relation.repeats == "merge")
    selects = [f"{select}\nFROM {rows} AS rows({', '.join(names)})" for rows in sources]
    return union(selects, distinct=relation.repeats != "keep") or empty_query(relation)


def listed_rows(rows: Sequence[Row]) -> str:
    """A subquery with the rows, whose columns have yet to be named and cast."""
    if len(rows) <= MOST_VALUES:
        cells = ([text.bare(text.literal(value)) for value in row or [True]] for row in rows)
        listed = [text.wrapped(f"({', '.join(row)})") for row in cells]
        space = " " if len(", ".join(listed)) <= text.SHORT_ITEM else "\n"
        return text.enclosed(f"VALUES{space}" + f",{space}".join(listed))
    columns = ([None if value is None else text.plain(value) for value in column] for column in zip(*rows, strict=True))
    lists = (f"unnest(from_json({text.string(json.dumps(column))}, '[\"VARCHAR\"]'))" for column in columns)
    return text.nested(text.select(lists))


def repeated_rows(table: str) -> str:
    return f"SELECT * FROM {table} GROUP BY ALL HAVING count(*) > 1"


def join_select(join: Join, catalog: Catalog, tables: Tables | None = None) -> Select:
    reads = {position: tables(table) for position, table in join.reads if tables}
    return Select(join.rule.body, catalog, reads, order=join.order)


def head_query(rule: Rule, select: Select, distinct: bool = False) -> str:
    """A row for each solution, in which an aggregated column has the value that the solution contributes."""
    return select.sql(
        select.items(map(contributed, rule.head.args), select.catalog.columns(rule.head.relation)), distinct
    )


def candidates_query(relation: Relation, joins: Sequence[Join], catalog: Catalog, tables: Tables) -> str:
    """The rows that the joins put forward for a merge."""
    if relation.regroups:
        from lemmasql.sql.timelines import regrouped_query

        return regrouped_query(relation, catalog, tables)
    return union([head_query(join.rule, join_select(join, catalog, tables)) for join in joins])


def assign_query(step: Assign, catalog: Catalog) -> str:
    return relation_query(step.relation, catalog, [(join.rule, join_select(join, catalog)) for join in step.joins])


def relation_query(relation: Relation, catalog: Catalog, bodies: Sequence[tuple[Rule, Select]]) -> str:
    """All the rows of a relation that does not recurse, from the select of each of its rules."""
    if relation.folds:
        return folded_query(relation, catalog, bodies)
    merges = relation.repeats == "merge"
    selects = [head_query(rule, select, distinct=merges and len(bodies) == 1) for rule, select in bodies]
    return union(selects, merges) or empty_query(relation, catalog.dialect)


def folded_query(relation: Relation, catalog: Catalog, bodies: Sequence[tuple[Rule, Select]]) -> str:
    """Pools the solutions of the bodies, and aggregates each group."""
    if relation.is_timeline:
        from lemmasql.sql.timelines import timeline_query

        return timeline_query(relation, bodies, catalog.macros, catalog.dialect)
    names = catalog.columns(relation.name)
    folds = {n: term for rule in relation.rules for n, term in enumerate(rule.head.args) if isinstance(term, Aggregate)}
    if len(relation.rules) == len(bodies) == 1:
        ((rule, select),) = bodies
        query = select.sql(select.items(rule.head.args, names))
    else:
        # The second argument of an aggregate has a name of ours, which a column of the user's must not have.
        has_pairs = any(len(aggregate.args) > 1 for aggregate in folds.values())
        slots = [f"value{n}" for n in range(len(names))] if has_pairs else names
        rows = [select.sql(select.contributions(rule.head.args, slots)) for rule, select in bodies]
        fold = catalog.dialect.fold
        items = [fold(pooled(folds[n]), [slot, f"by{n}"]) if n in folds else slot for n, slot in enumerate(slots)]
        query = f"{text.select(map(aliased, items, names))}\nFROM {text.nested(union(rows))}"
    if relation.keys:
        return f"{query}\nGROUP BY {', '.join(str(position + 1) for position in relation.keys)}"
    return query if relation.always_has_a_row else f"{query}\nHAVING count(*) > 0"
