"""Our functions in Spark's SQL. One that has no entry here is refused.

Spark has nothing like `TRY`, so a template must give null, and never raise, where its function has a fault.
"""

from __future__ import annotations

from dataclasses import replace

from lemmasql.analysis.functions import ATTEMPTS
from lemmasql.analysis.signatures import Signature
from lemmasql.spark.sql.conversions import CONVERSIONS
from lemmasql.spark.sql.numbers import NUMBERS, SOUFFLE_NUMBERS
from lemmasql.spark.sql.regexes import REGEXES
from lemmasql.spark.sql.structures import STRUCTURES
from lemmasql.spark.sql.texts import SOUFFLE_TEXTS, TEXTS
from lemmasql.spark.sql.times import TIMES
from lemmasql.spark.sql.values import in_order, needs_sort_key, sort_key
from lemmasql.sql.functions.duckdb import DUCKDB
from lemmasql.sql.functions.templates import Template, table, template_of
from lemmasql.syntax.tree import Call

# DuckDB's templates for these are standard SQL.
STANDARD = "= != and or not is_null if coalesce nullif #inside #during #limit #start #end #value #latest #earliest"


def _comparison(call: Call, signature: Signature) -> str:
    left, right = (sort_key(side, signature.parameters[0]) for side in ("{0}", "{1}"))
    return f"({left} {call.function} {right})"


def _extreme(call: Call, signature: Signature) -> str:
    if not needs_sort_key(signature.result):
        return f"{call.function}({{all}})"
    return f"get({in_order('array_compact(array({all}))', signature.result, call.function == 'greatest')}, 0)"


def _attempt(call: Call, signature: Signature) -> str:
    return template_of(replace(call, function=call.function.removeprefix("try_")), signature, SPARK)


_OWN: dict[str, Template] = {
    "< <= > >=": _comparison,
    "least greatest": _extreme,
    " ".join(ATTEMPTS): _attempt,
}
SPARK = {
    **{(name, ""): DUCKDB[name, ""] for name in STANDARD.split()},
    **table(_OWN | NUMBERS | TEXTS | REGEXES | TIMES | CONVERSIONS | STRUCTURES),
    **table(SOUFFLE_NUMBERS | SOUFFLE_TEXTS, "souffle."),
}
