"""Regular expressions, formats and parts of dates: texts that a function reads as a little language of its own."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING, NamedTuple

from lemmasql.errors import Diagnostic, RuleError
from lemmasql.sql import text
from lemmasql.syntax.tree import Const, Term

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


class Pattern(NamedTuple):
    """The argument at `position`. `probe` is SQL that DuckDB refuses if the argument is malformed."""

    position: int
    noun: str
    probe: str
    remedy: str
    may_vary: bool = False


_EXPRESSION = Pattern(1, "regular expression", "regexp_matches('', {})", r"write `\(` for a literal `(`", True)
_FORMAT = Pattern(1, "format", "strftime(TIMESTAMP '2000-01-01', {})", 'write a format such as "%Y-%m-%d %H:%M:%S"')
# DuckDB takes the zone `BST` for Bangladesh's, and stops at one that it does not know.
_READ_FORMAT = _FORMAT._replace(
    probe="try_strptime('', replace({}, '%Z', '%?'))",
    remedy=f"{_FORMAT.remedy}, with `%z` for an offset; the names of `%Z` are ambiguous",
)
_PARTS = "use year, quarter, month, week, day, hour, minute or second"
_NOON = "TIMESTAMP '2000-01-01 12:00'"
_MATCHING = (_EXPRESSION, Pattern(2, "set of options", "regexp_matches('', '', {})", 'use "i" to ignore case'))
PATTERNS = {
    "regexp_matches": _MATCHING,
    "regexp_full_match": _MATCHING,
    "regexp_extract_all": (_EXPRESSION,),
    "regexp_extract": (_EXPRESSION, Pattern(2, "group number", "regexp_extract('', '', {})", "use 0 to 9")),
    "regexp_replace": (
        _EXPRESSION,
        Pattern(3, "set of options", "regexp_replace('', '', '', {})", 'use "g" to replace all, "i" to ignore case'),
    ),
    "array_to_string": (Pattern(1, "separator", "array_to_string([''], {})", 'write a text such as ", "'),),
    "strftime": (_FORMAT,),
    "strptime": (_READ_FORMAT,),
    "date_trunc": (Pattern(0, "part of a date", f"date_trunc({{}}, {_NOON})", _PARTS),),
    "date_part": (Pattern(0, "part of a date", f"date_part({{}}, {_NOON})", _PARTS),),
    "date_diff": (Pattern(0, "part of a date", f"date_diff({{}}, {_NOON}, {_NOON})", _PARTS),),
}


def patterns_in(function: str, args: Sequence[Term]) -> list[tuple[Pattern, Term]]:
    return [(pattern, args[pattern.position]) for pattern in PATTERNS.get(function, ()) if pattern.position < len(args)]


def check_patterns(function: str, args: Sequence[Term]) -> None:
    for pattern, arg in patterns_in(function, args):
        if isinstance(arg, Const) and arg.value is not None:
            if not _is_accepted(pattern.probe.format(text.literal(arg.value))):
                message = f"this is not a valid {pattern.noun} for `{function}`"
                raise RuleError(Diagnostic("pattern", message, arg.span, pattern.remedy))
        elif not pattern.may_vary:
            message = f"the {pattern.noun} for `{function}` must be a constant or a parameter"
            raise RuleError(Diagnostic("pattern", message, arg.span, pattern.remedy))


@cache
def _connection() -> DuckDBPyConnection:
    import duckdb

    return duckdb.connect(config={"threads": 1})


@lru_cache
def _is_accepted(expression: str) -> bool:
    import duckdb

    try:
        with _connection().cursor() as cursor:
            cursor.execute(f"SELECT {expression}").fetchall()
    except duckdb.Error:
        return False
    return True
