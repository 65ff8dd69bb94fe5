"""Aggregates as SQL, the same in heads and in bodies."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from lemmasql.sql import text
from lemmasql.sql.functions.duckdb import unscaled
from lemmasql.sql.functions.souffle import wrap
from lemmasql.syntax.tree import Aggregate, Const
from lemmasql.syntax.types import MOST_DIGITS, Type, decimal


def fold(aggregate: Aggregate, values: Sequence[str]) -> str:
    """Nulls are skipped, and no result depends on the order of the rows."""
    function, type = aggregate.function, aggregate.type
    value, result = values[0] if values else "*", text.type_name(type)
    if function in ("sum", "avg") and any(arg.type.kind == "null" for arg in aggregate.args):
        value += "::BIGINT"  # a column of nothing but nulls is stored as text
    match function:
        case "count_distinct":
            return f"count(DISTINCT {value})"
        case "list":
            return f"coalesce(list({value} ORDER BY {value}) FILTER ({value} IS NOT NULL), [])::{result}"
        case "median" | "quantile_cont":
            places = aggregate.args[0].type.scale
            return f"(quantile_cont({unscaled(value, places)}, {fraction_of(aggregate)}) / 1e{places})"
        case "quantile" | "quantile_disc":
            return f"quantile_disc({value}, {fraction_of(aggregate)})"
        case "arg_min" | "arg_max":
            present = f"{value} IS NOT NULL AND {values[1]} IS NOT NULL"
            return f"{function}({value}, ({values[1]}, {value})) FILTER ({present})"
        case "avg" if aggregate.args[0].type.kind in ("int", "decimal"):
            return mean(f"sum({value})", f"count({value})", aggregate.args[0].type)
        case "avg":
            return f"avg({_in_order(value, aggregate.args[0].type)})::{result}"
        case "sum" if aggregate.args and type == _sum_type(aggregate.args[0].type):
            return f"coalesce(sum({value}), 0)"
        case "sum":
            return typed_sum(f"coalesce(sum({_in_order(value, type)}), 0)", type)
    return f"{function}({value})"


def fraction_of(quantile: Aggregate) -> str:
    fraction = quantile.args[-1]
    return text.literal(fraction.value) if isinstance(fraction, Const) and quantile.function != "median" else "0.5"


def pooled(aggregate: Aggregate) -> Aggregate:
    return replace(aggregate, function="sum", args=()) if aggregate.function == "count" else aggregate


def mean(total: str, count: str, type: Type) -> str:
    """Rounded once, so that the mean of equal values equals them. DuckDB's own `avg` varies with its plan."""
    return f"{unscaled(f'({total})', type.scale)} / {unscaled(f'nullif({count}, 0)', type.scale)}"


def _sum_type(term: Type) -> Type | None:
    """The type in which DuckDB sums a decimal."""
    return decimal(MOST_DIGITS, term.scale) if term.kind == "decimal" else None


def _in_order(value: str, type: Type) -> str:
    return f"{value} ORDER BY {value}" if type.kind in ("float", "float32", "float64") else value


def typed_sum(total: str, type: Type) -> str:
    """An `int` that overflows is null, which a fault check finds. Soufflé's numbers wrap around."""
    if type.kind in ("int32", "uint32", "int64", "uint64"):
        return wrap(total, type)
    return f"TRY_CAST({total} AS BIGINT)" if type.kind == "int" else f"{total}::{text.type_name(type)}"
