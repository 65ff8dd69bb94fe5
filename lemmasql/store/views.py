"""The views through which plain DuckDB reads a store."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence, Set

from lemmasql.engine.maintenance.tables import SIGN
from lemmasql.sql import text
from lemmasql.sql.instants import instant_macro, readable_columns, readable_items
from lemmasql.sql.select import union
from lemmasql.store.definition import Columns
from lemmasql.store.layout import Shape
from lemmasql.store.ledger import Ledger
from lemmasql.store.schema import (
    BATCH,
    BATCHES,
    COMMIT,
    COMMITS,
    DATABASE,
    FEED,
    ROW,
    RULES,
    STATE,
    in_file,
    slots,
    table_in,
)
from lemmasql.syntax.intervals import is_temporal
from lemmasql.syntax.names import is_hidden, written
from lemmasql.syntax.show import RESERVED
from lemmasql.syntax.types import Type

CHANGE = f"CASE WHEN {SIGN} > 0 THEN 'gained' ELSE 'lost' END"


def fact_text(relation: str, columns: Columns, values: Sequence[str]) -> str:
    """The SQL for a row as the rule language writes it."""
    if is_temporal(columns):
        fact, (start, end) = fact_text(relation, columns[:-2], values[:-2]), values[-2:]
        interval = f"concat(' [', {_end_text(start)}, ', ', {_end_text(end)}, ')')"
        return f"concat({fact}, CASE WHEN isfinite({start}) OR isfinite({end}) THEN {interval} END)"
    if not columns:
        return text.string(relation)
    shown = ", ', ', ".join(_value_text(value, it.type) for value, it in zip(values, columns, strict=True))
    return f"concat({text.string(relation + '(')}, {shown}, ')')"


def _end_text(end: str) -> str:
    return f"CASE WHEN isinf({end}) THEN '...' ELSE regexp_replace({end}::VARCHAR, '( 00:00)?:00$', '') END"


def _value_text(value: str, type: Type) -> str:
    shown = f"{value}::VARCHAR"
    if type.kind == "text":
        reserved = ", ".join(map(text.string, sorted(RESERVED)))
        is_word = f"regexp_full_match({value}, '[a-z]\\w*') AND {value} NOT IN ({reserved})"
        shown = f"CASE WHEN {is_word} THEN {value} ELSE to_json({value})::VARCHAR END"
    elif type.kind == "bound":
        shown = f"CASE WHEN isfinite({value}) THEN {shown} END"
    elif type.kind == "decimal" and type.scale:  # a value reads the same however many digits its column has
        shown = f"rtrim(rtrim({shown}, '0'), '.')"
    elif type.element:
        shown = f"to_json({value})::VARCHAR"
    return f"coalesce({shown}, 'null')"


def view_names(shapes: Mapping[str, Shape]) -> dict[str, str]:
    visible = [name for name in shapes if not is_hidden(name)]
    return dict(zip(visible, text.unique(visible), strict=True))


def removals(shapes: Mapping[str, Shape]) -> str:
    names = view_names(shapes)
    macros = (f"DROP MACRO TABLE IF EXISTS {macro};" for macro in _macros(shapes, names).values())
    return "".join([*macros, *(f"DROP VIEW IF EXISTS {DATABASE}.main.{text.name(view)};" for view in names.values())])


def _macros(shapes: Mapping[str, Shape], views: Mapping[str, str]) -> dict[str, str]:
    temporal = (name for name in views if is_temporal(shapes[name].columns))
    return {name: f"{DATABASE}.main.{text.name(views[name] + '_at')}" for name in temporal}


def statements(shapes: Mapping[str, Shape], ledgers: Iterable[Ledger], derived: Set[str]) -> str:
    """`ledgers` are all that there have been, and `derived` the relations that the user's rules add to."""
    names = view_names(shapes)
    queries = {
        f"main.{text.name(view)}": (
            f"SELECT {', '.join(readable_items(shapes[name].columns))} FROM {in_file(table_in(STATE, name))}"
        )
        for name, view in names.items()
    }
    catalog = {
        "relations": _relations(shapes, names, derived),
        "rules": f"FROM {in_file(RULES)}",
        "commits": f"SELECT id AS commit, time, summary, changes FROM {in_file(COMMITS)}",
        "changes": _changes({name: shapes[name].columns for name in names}),
        "ledger": _ledger(ledgers),
    }
    queries |= {f"lemmasql.{name}": query for name, query in catalog.items()}
    views = (f"CREATE OR REPLACE VIEW {DATABASE}.{view} AS {query};" for view, query in queries.items())
    macros = (
        instant_macro(it, text.name(names[name]), shapes[name].columns) for name, it in _macros(shapes, names).items()
    )
    # A macro names its view as a reader of the file sees it.
    return "\n".join([*views, f"SET search_path = '{DATABASE}.main';", *macros, "RESET search_path;"])


def _typed(selects: Sequence[str], **columns: str) -> str:
    """The union has these columns even if it has no selects."""
    return union(
        [
            f"SELECT {', '.join(f'NULL::{type} AS {text.name(name)}' for name, type in columns.items())} WHERE false",
            *selects,
        ]
    )


def _relations(shapes: Mapping[str, Shape], views: Mapping[str, str], derived: Set[str]) -> str:
    def row(name: str) -> str:
        kind = "base" if name not in derived else "both" if shapes[name].has_ledger else "derived"
        columns = ", ".join(f"{column.name}: {column.type}" for column in readable_columns(shapes[name].columns))
        size = f"(SELECT count(*) FROM {in_file(table_in(STATE, name))})"
        return f"SELECT {', '.join(map(text.string, (name, views[name], kind, columns)))}, {size}"

    return _typed(
        list(map(row, views)), name="VARCHAR", view="VARCHAR", kind="VARCHAR", columns="VARCHAR", rows="BIGINT"
    )


def _changes(relations: Mapping[str, Columns]) -> str:
    """A relation that was built or dropped whole has one entry, with no fact."""
    whole = (
        "SELECT id, entry.relation, "
        "CASE WHEN entry.gained = 0 AND entry.lost > 0 THEN 'dropped' ELSE 'built' END, NULL "
        f"FROM (SELECT id, unnest(changes) AS entry FROM {in_file(COMMITS)}) WHERE NOT entry.itemised"
    )
    itemised = (
        f"SELECT {COMMIT}, {text.string(name)}, {CHANGE}, {fact_text(name, columns, slots(columns))} "
        f"FROM {in_file(table_in(FEED, name))}"
        for name, columns in relations.items()
    )
    return _typed([whole, *itemised], commit="BIGINT", relation="VARCHAR", change="VARCHAR", fact="VARCHAR")


def _ledger(ledgers: Iterable[Ledger]) -> str:
    """Each entry is shown from the ledger that it was made in, as a later one has only those that fit its types."""
    rows, copied = [], dict[str, str]()
    for it in sorted(ledgers):
        fact, table = fact_text(written(it.relation), it.columns, slots(it.columns)), in_file(it.table)
        rows.append(f"SELECT {BATCH}, {fact}, {ROW} FROM {table}{copied.get(it.relation, '')}")
        copied[it.relation] = f" WHERE {BATCH} > (SELECT coalesce(max({BATCH}), 0) FROM {table})"
    entries = _typed(rows, batch="BIGINT", fact="VARCHAR", row_number="BIGINT")
    return (
        "SELECT commit, action, relation, fact, kind, source, row_number, confidence "
        f"FROM ({entries}) JOIN {in_file(BATCHES)} ON id = batch"
    )
