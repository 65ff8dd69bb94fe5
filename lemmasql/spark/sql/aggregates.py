"""Aggregates in Spark's SQL, with the meaning that `sql.aggregates` gives them."""

from __future__ import annotations

from collections.abc import Sequence

from lemmasql.spark.sql.numbers import unscaled, wrap
from lemmasql.spark.sql.structures import total_of
from lemmasql.spark.sql.values import cast, in_order, let, needs_sort_key, sort_key, try_cast
from lemmasql.sql.aggregates import fraction_of
from lemmasql.syntax.tree import Aggregate
from lemmasql.syntax.types import FLOAT, MOST_DIGITS, DecimalType, Type


def widened(type: Type) -> Type:
    """The type in which exact numbers are summed."""
    return DecimalType(MOST_DIGITS, type.scale)


def narrowed(total: str, type: Type) -> str:
    """An `int` that overflows is null, which a fault check finds. Soufflé's numbers wrap around."""
    return wrap(total, type) if type.kind in ("int32", "int64") else try_cast(total, type)


def mean(total: str, count: str, type: Type) -> str:
    """`type` is that of the terms."""
    return f"try_divide({unscaled(total, type.scale)}, {unscaled(count, type.scale)})"


def fold(aggregate: Aggregate, values: Sequence[str]) -> str:
    function, type = aggregate.function, aggregate.type
    value, given = values[0] if values else "*", aggregate.args[0].type if aggregate.args else type
    ascending = in_order(f"collect_list({value})", given)
    match function:
        case "count_distinct":
            return f"count(DISTINCT {value})"
        case "list":
            return ascending
        case "median" | "quantile_cont":
            return f"({_interpolated(aggregate, unscaled(value, given.scale))} / 1e{given.scale}D)"
        case "quantile" | "quantile_disc":
            return f"get({ascending}, greatest(ceil(count({value}) * {fraction_of(aggregate)}), 1)::INT - 1)"
        case "arg_min" | "arg_max":
            key = f"struct({sort_key(values[1], aggregate.args[1].type)} AS by, {sort_key(value, given)} AS value)"
            return f"{function[4:]}_by({value}, {key}) FILTER (WHERE {value} IS NOT NULL AND {values[1]} IS NOT NULL)"
        case "min" | "max" if needs_sort_key(given):
            return f"{function}_by({value}, {sort_key(value, given)})"
        case "avg" if given.kind == "float":
            return f"try_divide({total_of(ascending, FLOAT)}, count({value}))"
        case "avg":
            return mean(f"sum({cast(value, widened(given))})", f"count({value})", given)
        case "sum" if type.kind == "float":
            return total_of(ascending, FLOAT)
        case "sum" if aggregate.args:
            return narrowed(f"coalesce(sum({cast(value, widened(type))}), 0)", type)
        case "sum":  # It pools counts, which cannot overflow.
            return cast(f"coalesce(sum({value}), 0)", type)
    return f"{function}({value})"


def _interpolated(quantile: Aggregate, value: str) -> str:
    low, high = (f"get(_sorted, {end}(_place)::INT)" for end in ("floor", "ceil"))
    share = "(_place - floor(_place))"
    between = f"if({share} = 0, {low}, {low} * (1D - {share}) + {high} * {share})"
    place = f"(size(_sorted) - 1) * {cast(fraction_of(quantile), FLOAT)}"
    return let("_sorted", f"sort_array(collect_list({value}))", let("_place", place, between))
