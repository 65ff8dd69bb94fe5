"""The queries for the steps of a plan."""

from __future__ import annotations

from collections.abc import Sequence

from lemmasql.analysis.logic import Relation
from lemmasql.plan.nodes import Assign
from lemmasql.spark.sql import aggregates
from lemmasql.spark.sql.dialect import DIALECT
from lemmasql.spark.sql.select import JoinedSelect
from lemmasql.spark.sql.values import cast, literal
from lemmasql.sql import text
from lemmasql.sql.catalog import Catalog, column_names, column_types
from lemmasql.sql.relations import empty_query, relation_query
from lemmasql.sql.select import union
from lemmasql.sql.sweeps import layer
from lemmasql.sql.timelines import uncovered_query
from lemmasql.syntax.tree import Aggregate, Var

FRESH = '"#fresh"'  # whether the last merge found or bettered the row
KNOWN = '"#known"'  # whether the relation had the row before this merge
GAINED = '"#gained"'  # the bits that the last merge set


def typed(relation: Relation, query: str) -> str:
    """The query's columns, with the relation's names and types."""
    names, types = column_names(relation.columns), column_types(relation.columns, DIALECT)
    casts = (f"CAST({name} AS {type}) AS {name}" for name, type in zip(names, types, strict=True))
    return f"{text.select(casts)}\nFROM {text.nested(query)} AS rows({', '.join(names)})"


def load_query(relation: Relation, source: str | None) -> str:
    """The relation's facts with the rows of the view `source`."""
    names = column_names(relation.columns)
    selects = [f"{text.select(names)} FROM {source}"] if source else []
    if relation.facts:
        types = [column.type for column in relation.columns]
        rows = (f"({', '.join(map(literal, row, types)) or 'true'})" for row in relation.facts)
        # Spark gives a list of one structure a column for each field, so the rows get one more value.
        listed = ",\n".join(f"{row[:-1]}, 0)" for row in rows)
        selects.append(f'{text.select(names)} FROM (VALUES {listed}) AS facts({", ".join(names)}, "#more")')
    rows_query = typed(relation, union(selects) or empty_query(relation, DIALECT))
    is_set = relation.repeats == "keep" or (relation.repeats == "refuse" and not relation.facts)
    return rows_query if is_set else f"SELECT DISTINCT * FROM {text.nested(rows_query)}"


def assign_query(step: Assign, catalog: Catalog) -> str:
    bodies = [(join.rule, JoinedSelect(join.rule.body, catalog, order=join.order)) for join in step.joins]
    return typed(step.relation, relation_query(step.relation, catalog, bodies))


def _slot(position: int) -> str:
    """Spark sees that the sides of a union are partitioned alike only if each gives its columns new names."""
    return f'"#{position}"'


def _side(relation: Relation, rows: str, is_known: bool = False) -> str:
    names, types = column_names(relation.columns), column_types(relation.columns, DIALECT)
    items = [f"CAST({name} AS {type}) AS {_slot(n)}" for n, (name, type) in enumerate(zip(names, types, strict=True))]
    items.append(f"{text.literal(is_known)} AS {KNOWN}")
    return f"{text.select(items)}\nFROM {text.nested(rows)} AS rows({', '.join(names)})"


def _combined(relation: Relation, position: int, condition: str = "true") -> str:
    """The aggregate of a column over the rows that meet the condition. A sum that overflows stops the job."""
    function, type = relation.folds[position], relation.columns[position].type
    value = f"CASE WHEN {condition} THEN {_slot(position)} END"
    if function == "sum" and type.kind in ("int", "decimal"):
        return cast(f"sum({cast(value, aggregates.widened(type))})", type)
    return aggregates.fold(Aggregate(function, (Var("", type),), type=type), [value])


def _by_keys(relation: Relation, sides: Sequence[str], more: Sequence[str] = ()) -> str:
    names = list(enumerate(column_names(relation.columns)))
    items = [f"{_combined(relation, n) if n in relation.folds else _slot(n)} AS {name}" for n, name in names]
    keys = [_slot(n) for n, _ in names if n not in relation.folds]
    return layer([*items, *more], union(sides), f"GROUP BY {', '.join(keys)}" if keys else "HAVING count(*) > 0")


def merge_query(relation: Relation, candidates: Sequence[str], known: str | None, is_in_place: bool) -> str:
    """All the rows of a recursive relation after a merge, with those of its next delta marked as `FRESH`.

    Unless the candidates already lie where the known rows of their keys do, they are grouped first. That takes them
    there, and the known rows need not move.
    """
    names = column_names(relation.columns)
    old = f"{text.select(names)} FROM {known}" if known else empty_query(relation, DIALECT)
    if relation.is_timeline:
        new = typed(relation, uncovered_query(relation, union(candidates), old, dialect=DIALECT))
        return union([layer(["*", f"false AS {FRESH}"], old), layer(["*", f"true AS {FRESH}"], new)])
    sides = [_side(relation, rows) for rows in candidates]
    sides = sides if is_in_place else [_side(relation, _by_keys(relation, sides))]
    sides += [_side(relation, old, is_known=True)] if known else []
    changes, gains = [f"NOT bool_or({KNOWN})"], []
    for position, function in relation.folds.items():
        now, before = _combined(relation, position), _combined(relation, position, KNOWN)
        changes.append(f"{now} IS DISTINCT FROM {before}")
        gains += [f"{now} & ~coalesce({before}, 0L) AS {GAINED}"] if function == "bit_or" else []
    return _by_keys(relation, sides, [f"{' OR '.join(changes)} AS {FRESH}", *gains])


def delta_items(relation: Relation) -> list[str]:
    names = enumerate(column_names(relation.columns))
    return [f"{GAINED} AS {name}" if relation.folds.get(n) == "bit_or" else name for n, name in names]
