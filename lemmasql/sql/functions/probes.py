"""Asks DuckDB whether the constant patterns and formats of a program are well formed, before anything runs."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from lemmasql.analysis.json_functions import RESULTS as JSON_READERS
from lemmasql.analysis.logic import Logic
from lemmasql.analysis.patterns import patterns_in
from lemmasql.errors import Diagnostic, raise_any
from lemmasql.sql import text
from lemmasql.syntax.tree import Call, Const
from lemmasql.syntax.walk import walk

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

NOON = "TIMESTAMP '2000-01-01 12:00'"
# By function and position: an expression that DuckDB refuses if the argument is malformed.
PROBES = {
    ("regexp_matches", 2): "regexp_matches('', '', {})",
    ("regexp_full_match", 2): "regexp_matches('', '', {})",
    ("regexp_extract", 2): "regexp_extract('', '', {})",
    ("regexp_replace", 3): "regexp_replace('', '', '', {})",
    ("array_to_string", 1): "array_to_string([''], {})",
    ("strftime", 1): f"strftime({NOON}, {{}})",
    # DuckDB takes the zone `BST` for Bangladesh's, and stops at one that it does not know, so `%Z` is refused.
    ("strptime", 1): "try_strptime('', replace({}, '%Z', '%?'))",
    ("date_trunc", 0): f"date_trunc({{}}, {NOON})",
    ("date_part", 0): f"date_part({{}}, {NOON})",
    ("date_diff", 0): f"date_diff({{}}, {NOON}, {NOON})",
}
PROBES["try_strptime", 1] = PROBES["strptime", 1]
PROBES |= {(name, 1): "json_exists('[]', {})" for name in JSON_READERS}
REGULAR_EXPRESSION = "regexp_matches('', {})"  # every other pattern is one


def refuse_malformed_patterns(logic: Logic) -> None:
    raise_any(list(malformed_patterns(logic)))


def malformed_patterns(logic: Logic) -> Iterator[Diagnostic]:
    nodes = walk(tuple(rule.body for relation in logic.relations.values() for rule in relation.rules))
    for call in (node for node in nodes if isinstance(node, Call)):
        for pattern, arg in patterns_in(call.function, call.args):
            probe = PROBES.get((call.function, pattern.position), REGULAR_EXPRESSION)
            if isinstance(arg, Const) and arg.value is not None and not _accepts(probe.format(text.literal(arg.value))):
                message = f"this is not a valid {pattern.noun} for `{call.function}`"
                yield Diagnostic("pattern", message, arg.span, pattern.remedy)


@cache
def _connection() -> DuckDBPyConnection:
    import duckdb

    return duckdb.connect(config={"threads": 1})


@lru_cache
def _accepts(expression: str) -> bool:
    import duckdb

    try:
        with _connection().cursor() as cursor:
            cursor.execute(f"SELECT {expression}").fetchall()
    except duckdb.Error:
        return False
    return True
