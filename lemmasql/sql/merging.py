"""A round's merge: of the rows that the joins gave, keep what is new, and what betters a known value.

A batch loop and a store's maintenance both merge this way. A recursive CTE leaves it to `UNION` and `USING KEY`.
"""

from __future__ import annotations

from collections.abc import Iterable

from lemmasql.analysis.logic import Relation
from lemmasql.sql import text
from lemmasql.sql.catalog import column_names, column_types
from lemmasql.syntax.intervals import without_time

LEVEL = '"#level"'  # A recursive row's level is above those of the premises of one of its derivations.
KNOWN = '"#known"'  # In a delta of better values, this is null for a key that had no value before.
# For each aggregate: the value that the delta gets, the test of whether that is news, and the value that is stored.
BETTERING = {
    "min": ("least({new}, {old})", "least({new}, {old}) IS DISTINCT FROM {old}", "{new}"),
    "max": ("greatest({new}, {old})", "greatest({new}, {old}) IS DISTINCT FROM {old}", "{new}"),
    "sum": ("{new} + coalesce({old}, 0)", "{new} != 0", "{new}"),
    "bit_or": ("{new} & (~coalesce({old}, 0))", "({new} & (~{old})) != 0", "{old} | {new}"),
}


def equals(is_nullable: bool) -> str:
    """Rows with the same nulls are the same row, but DuckDB can skip more of a table under `=`."""
    return "IS NOT DISTINCT FROM" if is_nullable else "="


def same_row(
    relation: Relation, left: str, right: str, positions: Iterable[int] | None = None, any_null: bool = False
) -> str:
    """The condition that two rows agree at the positions, or in all. With `any_null`, any column may hold a null."""
    names, columns = column_names(relation.columns), relation.columns
    chosen = range(len(columns)) if positions is None else positions
    tests = (f"{left}.{names[n]} {equals(columns[n].type.nullable or any_null)} {right}.{names[n]}" for n in chosen)
    return " AND ".join(tests) or "true"


def overwrites(relation: Relation) -> bool:
    """Whether a later value for a key takes the place of an earlier one. A timeline only ever gains rows."""
    return bool(relation.folds) and not relation.is_timeline


def gathered(relation: Relation, candidates: str, levelled: bool = False) -> str:
    """Each row once, or under an aggregate each key once. `levelled` candidates bring their levels with them."""
    if relation.is_timeline:
        return candidates
    folds, rows = relation.folds, text.nested(candidates)
    if not folds and not levelled:  # A relation that keeps repeats only unpacks the bits of a delta, which are new.
        return candidates if relation.repeats == "keep" else f"SELECT DISTINCT * FROM {rows}"
    names = column_names(relation.columns)
    items = [f"{folds[n]}({name}) AS {name}" if n in folds else name for n, name in enumerate(names)]
    if levelled:  # One derivation will do for a row, but the values of several aggregates may each need their own.
        items.append(f"{'max' if folds else 'min'}({LEVEL}) AS {LEVEL}")
    grouping = "HAVING count(*) > 0" if folds and not relation.keys else "GROUP BY ALL"
    return f"SELECT {', '.join(items)} FROM {rows} {grouping}"


def news(relation: Relation, found: str, known: str, levelled: bool = False, any_null: bool = False) -> str:
    """The next delta: what the table `found`, which is `gathered`, adds to the table `known`.

    In the `levelled` form, which stores use, a better value does not replace the one before it but joins it.
    """
    if relation.is_timeline:
        return _new_time(relation, found, known, levelled, any_null)
    if relation.folds and not levelled:
        return _better_values(relation, found, known)
    if relation.repeats == "keep" and not levelled:
        return f"FROM {found}"
    if not relation.folds:
        return f"FROM {found} AS new ANTI JOIN {known} AS old ON {same_row(relation, 'new', 'old', None, any_null)}"
    rivals = f"FROM {found} UNION ALL SELECT {', '.join(column_names(relation.columns))}, {LEVEL} + 1 FROM known"
    return (
        f"WITH known AS MATERIALIZED {known}\nFROM ({gathered(relation, rivals, levelled)}) AS new\n"
        f"ANTI JOIN known ON {same_row(relation, 'new', 'known', None, any_null)}"
    )


def _new_time(relation: Relation, found: str, known: str, levelled: bool, any_null: bool) -> str:
    from lemmasql.sql.timelines import uncovered_query

    uncovered = uncovered_query(relation, f"FROM {found}", f"FROM {known}")
    if not levelled:
        return uncovered
    values = range(len(without_time(relation.columns)))
    items = [*(column_names(relation.columns)[n] for n in values), f"max({LEVEL}) AS {LEVEL}"]
    return (
        f"SELECT new.*, levels.{LEVEL} FROM ({uncovered}) AS new\n"
        f"JOIN (SELECT {', '.join(items)} FROM {found} GROUP BY ALL) AS levels\n"
        f"ON {same_row(relation, 'new', 'levels', values, any_null)}"
    )


def _bettering(relation: Relation, part: int) -> dict[str, str]:
    names = column_names(relation.columns)
    return {
        names[n]: BETTERING[function][part].format(new=f"new.{names[n]}", old=f"old.{names[n]}")
        for n, function in relation.folds.items()
    }


def _better_values(relation: Relation, found: str, known: str) -> str:
    values, columns = _bettering(relation, 0), column_names(relation.columns)
    pairs = zip(columns, column_types(relation.columns), strict=True)
    items = (f"({values.get(name, f'new.{name}')})::{type} AS {name}" for name, type in pairs)
    return (
        f"SELECT {', '.join(items)}, old.{LEVEL} AS {KNOWN}\nFROM {found} AS new\n"
        f"LEFT JOIN {known} AS old ON {same_row(relation, 'new', 'old', relation.keys)}\n"
        f"WHERE old.{LEVEL} IS NULL OR {' OR '.join(_bettering(relation, 1).values())}"
    )


def appending(relation: Relation, table: str, delta: str, level: int) -> str:
    return f"INSERT INTO {table} SELECT {', '.join(column_names(relation.columns))}, {level} FROM {delta}"


def applying(relation: Relation, table: str, delta: str, level: int) -> str:
    """Statements that put a delta into its table. The last gives the number of rows that the table gained."""
    insert = appending(relation, table, delta, level)
    if not overwrites(relation):
        return insert
    changes = ", ".join(f"{column} = {value}" for column, value in _bettering(relation, 2).items())
    same = same_row(relation, "new", "old", relation.keys)
    return (
        f"UPDATE {table} AS old SET {changes} FROM {delta} AS new WHERE new.{KNOWN} IS NOT NULL AND {same};\n"
        f"{insert} WHERE {KNOWN} IS NULL"
    )
