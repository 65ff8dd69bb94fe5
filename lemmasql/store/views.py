"""The views through which plain DuckDB reads a store."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from hashlib import sha256

from lemmasql.engine.maintenance.tables import SIGN
from lemmasql.sql import text
from lemmasql.sql.instants import instant_macro, readable_columns, readable_items
from lemmasql.sql.select import union
from lemmasql.store.compiled import Shape
from lemmasql.store.definition import Columns
from lemmasql.store.ledger import Ledger
from lemmasql.store.schema import (
    ARCHIVE,
    BATCH,
    BATCHES,
    COMMIT,
    COMMITS,
    DATABASE,
    FEED,
    META,
    ROW,
    RULES,
    STATE,
    in_file,
    slots,
    table_in,
)
from lemmasql.syntax.intervals import is_temporal, split_interval
from lemmasql.syntax.names import is_hidden, written
from lemmasql.syntax.show import RESERVED
from lemmasql.syntax.types import Type, is_structured

CHANGE = f"CASE WHEN {SIGN} > 0 THEN 'gained' ELSE 'lost' END"


def fact_text(relation: str, columns: Columns, values: Sequence[str]) -> str:
    """The SQL for a row as the rule language writes it."""
    if is_temporal(columns):
        own, start, end = split_interval(values)
        fact = fact_text(relation, split_interval(columns).values, own)
        interval = f"concat(' [', {_end_text(start)}, ', ', {_end_text(end)}, ')')"
        return f"concat({fact}, CASE WHEN isfinite({start}) OR isfinite({end}) THEN {interval} END)"
    if not columns:
        return text.string(relation)
    shown = ", ', ', ".join(_value_text(value, column.type) for value, column in zip(values, columns, strict=True))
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
    elif is_structured(type):
        shown = f"to_json({value})::VARCHAR"
    return f"coalesce({shown}, 'null')"


def view_names(shapes: Mapping[str, Shape]) -> dict[str, str]:
    visible = [name for name in shapes if not is_hidden(name)]
    return dict(zip(visible, text.unique(visible), strict=True))


def removals(shapes: Mapping[str, Shape], store_id: str) -> str:
    drops = []
    for name, view in view_names(shapes).items():
        if is_temporal(shapes[name].columns):
            drops.append(f"DROP MACRO TABLE IF EXISTS {DATABASE}.main.{text.name(view + '_at')};")
            drops.append(f"DROP VIEW IF EXISTS {META}.{_unique_name(view, store_id)};")
        drops.append(f"DROP VIEW IF EXISTS {DATABASE}.main.{text.name(view)};")
    return "".join(drops)


def _unique_name(view: str, store_id: str) -> str:
    return "at_" + sha256(f"{store_id} {view}".encode()).hexdigest()[:24]


def _instant_macro(view: str, query: str, columns: Columns, store_id: str) -> str:
    """The macro `NAME_at`, which must find this store's rows under whatever name the file is attached.

    DuckDB looks a macro's tables up in the caller's database, not in the macro's own. So the macro reads a view whose
    name no other store has, and learns where that is from the candidates that DuckDB offers for the bare name. Only a
    copy of the store has the same view, and with both attached the macro fails rather than guess.
    """
    name, schema = _unique_name(view, store_id), in_file(META)
    candidates = f"json_serialize_plan('FROM {name}') ->> 'candidates'"
    database = f"regexp_extract({candidates}, '^(?:(.*?)\\.)??lemmasql#meta\\.{name}', 1)"
    place = f"""concat('"' || replace(nullif({database}, ''), '"', '""') || '".', '{schema}.{name}')"""
    refusal = text.string(f"two copies of this store are attached: filter the view {view} instead of using {view}_at")
    check = f"CASE count(*) WHEN 1 THEN true ELSE error({refusal}) END"
    alone = f"(SELECT {check} FROM duckdb_views() WHERE view_name = '{name}')"
    macro = f"{DATABASE}.main.{text.name(view + '_at')}"
    rows = f"(FROM query_table({place}) WHERE {alone})"
    return f"CREATE OR REPLACE VIEW {META}.{name} AS {query};\n{instant_macro(macro, rows, columns)}"


def commenting(shapes: Mapping[str, Shape], comments: Mapping[str, str]) -> str:
    """Gives each view what the rules say of its relation."""
    views = {name: f"{DATABASE}.main.{text.name(view)}" for name, view in view_names(shapes).items()}
    return "\n".join(text.commenting("VIEW", view, comments[name]) for name, view in views.items() if name in comments)


def statements(shapes: Mapping[str, Shape], ledgers: Iterable[Ledger], derived: Set[str], store_id: str = "") -> str:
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
        _instant_macro(view, queries[f"main.{text.name(view)}"], shapes[name].columns, store_id)
        for name, view in names.items()
        if is_temporal(shapes[name].columns)
    )
    # DuckDB checks a macro as it is made, and must then see the store as a reader of the file does.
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
    archived = f"SELECT commit, relation, {CHANGE}, fact FROM {in_file(ARCHIVE)}"
    return _typed([whole, archived, *itemised], commit="BIGINT", relation="VARCHAR", change="VARCHAR", fact="VARCHAR")


def _ledger(ledgers: Iterable[Ledger]) -> str:
    """Each entry is shown from the ledger that it was made in, as a later one has only those that fit its types."""
    rows, earlier = [], defaultdict[str, list[str]](list)
    for ledger in sorted(ledgers):
        fact, table = fact_text(written(ledger.relation), ledger.columns, slots(ledger.columns)), in_file(ledger.table)
        last_copied = f"greatest({', '.join(['0', *earlier[ledger.relation]])})"
        rows.append(f"SELECT {BATCH}, {fact}, {ROW} FROM {table} WHERE {BATCH} > {last_copied}")
        earlier[ledger.relation].append(f"(SELECT max({BATCH}) FROM {table})")
    entries = _typed(rows, batch="BIGINT", fact="VARCHAR", row_number="BIGINT")
    return (
        "SELECT commit, action, relation, fact, kind, source, row_number, confidence "
        f"FROM ({entries}) JOIN {in_file(BATCHES)} ON id = batch"
    )
