"""The functions on lists in DuckDB's SQL."""

from __future__ import annotations

from lemmasql.analysis.faults import can_fail
from lemmasql.analysis.list_functions import ELEMENT
from lemmasql.analysis.signatures import Signature
from lemmasql.sql.functions.templates import Template
from lemmasql.sql.text import type_name
from lemmasql.syntax.structures import INDEX, WITH_REST
from lemmasql.syntax.tree import Call, Const

FARTHEST = 2**32  # past the end of any list; DuckDB's arithmetic on a position near 2^63 overflows


def strictly(call: Call, sql: str) -> str:
    """Null if an argument is. DuckDB would take a null list for an empty one, or put a null into the list."""
    present = [f"{{{n}}} IS NOT NULL" for n, arg in enumerate(call.args) if arg.type.nullable or can_fail(arg)]
    return f"CASE WHEN {' AND '.join(present)} THEN {sql} END" if present else sql


def _same(call: Call, _signature: Signature) -> str:
    return strictly(call, f"{call.function}({{all}})")


def _with_rest(call: Call, _signature: Signature) -> str:
    *first, rest = (f"{{{n}}}" for n in range(len(call.args)))
    return strictly(call, f"list_concat([{', '.join(first)}], {rest})")


def _position(call: Call, n: int) -> str:
    if isinstance(given := call.args[n], Const) and isinstance(given.value, int):
        return str(max(-FARTHEST, min(given.value, FARTHEST)))
    return f"if(abs({{{n}}}::HUGEINT) > {FARTHEST}, sign({{{n}}})::BIGINT * {FARTHEST}, {{{n}}})"


def _element(call: Call, signature: Signature) -> str:
    """DuckDB gives an element of `[]` no type at all, and a script's checks need one."""
    cast = f"::{type_name(signature.result)}" if signature.result.kind == "null" else ""
    return f"{call.function}({{0}}){cast}"


def _sum(call: Call, signature: Signature) -> str:
    return strictly(call, f"coalesce(list_sum({{0}}), 0)::{type_name(signature.result)}")


LISTS: dict[str, Template] = {
    "len list_count": "@({0})",
    "list_first list_last list_min list_max": _element,
    "list_append list_prepend list_concat list_contains list_has_any list_has_all list_reverse": _same,
    "array_pop_front array_pop_back flatten": _same,
    "contains": lambda call, own: _same(call, own) if own.parameters[0].element else "contains({all})",
    "list_position": "CASE WHEN {1} IS NOT NULL THEN list_position({0}, {1})::BIGINT END",
    "list_sort": "list_sort({0}, 'ASC', 'NULLS LAST')",
    "list_reverse_sort": "list_sort({0}, 'DESC', 'NULLS LAST')",
    "list_unique": "list_unique({0})::BIGINT",
    # DuckDB leaves the order of these open, and equal lists must give equal results.
    "list_distinct list_intersect": lambda call, _: strictly(call, f"list_sort({call.function}({{all}}), 'ASC')"),
    f"list_extract {INDEX} {ELEMENT}": lambda call, _: f"list_extract({{0}}, {_position(call, 1)})",
    "list_slice": lambda call, _: f"list_slice({{0}}, {_position(call, 1)}, {_position(call, 2)})",
    "list_sum": _sum,
    WITH_REST: _with_rest,
}
