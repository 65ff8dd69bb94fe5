"""The functions on text."""

from __future__ import annotations

from lemmasql.analysis.signatures import LONGEST_MADE, Signature
from lemmasql.spark.sql.values import in_template, let
from lemmasql.sql.functions.templates import Template
from lemmasql.syntax.tree import Call

FARTHEST = 2**32  # DuckDB takes a position or length from here on for an overflow.
BACKSLASH = "chr(92)"
SPACES = r"\p{Zs}+"
# DuckDB maps each character to one other. For these, Spark would give several.
SINGLE_CASES = {
    "upper": {"ß": "ẞ", "ᾳ": "ᾼ", "ῃ": "ῌ", "ῳ": "ῼ"}
    | {chr(start + n): chr(start + n + 8) for start in (0x1F80, 0x1F90, 0x1FA0) for n in range(8)},
    "lower": {"İ": "i"},
}


def characters(value: str) -> str:
    return f"regexp_extract_all({value}, '(?s).', 0)"


def _in_case(function: str, value: str) -> str:
    singles = SINGLE_CASES[function]
    mapped = f"translate({value}, '{''.join(singles)}', '{''.join(singles.values())}')"
    each = f"transform({characters(mapped)}, _c -> if(length({function}(_c)) = 1, {function}(_c), _c))"
    return f"if(length({value}) = octet_length({value}), {function}({value}), array_join({each}, ''))"


def _like(value: str, pattern: str) -> str:
    """The language's patterns have no escape character."""
    return f"({value} LIKE replace({pattern}, {BACKSLASH}, repeat({BACKSLASH}, 2)))"


def _part(start: str, end: str) -> str:
    """The characters of the first argument between two places, which count from 0 and may lie outside it."""
    first, last = (f"least(greatest({place}, 0L), length({{0}}))::INT" for place in (start, end))
    return f"substring(left({{0}}, {last}), {first} + 1)"


def _if_near(result: str, *positions: str) -> str:
    near = (f"{position} >= {-FARTHEST}L AND {position} < {FARTHEST}L" for position in positions)
    return f"CASE WHEN {' AND '.join(near)} THEN {result} END"


def _substring(call: Call, _signature: Signature) -> str:
    """A negative start counts from the end, and a negative length reaches back from the start."""
    start = "if({1} < 0, length({0}) + {1}, {1} - 1)"
    length = "{2}" if call.args[2:] else f"{FARTHEST - 1}L"
    return _if_near(_part(f"{start} + least({length}, 0L)", f"{start} + greatest({length}, 0L)"), "{1}", length)


def _count_within_limit(length: str) -> str:
    return f"(CASE WHEN {length} <= {LONGEST_MADE} THEN least(greatest({{1}}, 0L), {LONGEST_MADE}L) END)::INT"


_QUOTED = f"regexp_replace({{1}}, '[^A-Za-z0-9]', {in_template(chr(92) * 2 + '$0')})"
_PIECES = f"if({{1}} = '', {characters('{0}')}, split({{0}}, {_QUOTED}))"
_PIECE = f"coalesce(try_element_at({_PIECES}, try_cast(nullif({{2}}, 0) AS INT)), '')"
TEXTS: dict[str, Template] = {
    "lower upper": lambda call, _: _in_case(call.function, "{0}"),
    "trim: text": f"regexp_replace({{0}}, {in_template(f'^{SPACES}|{SPACES}' + chr(92) + 'z')}, '')",
    "ltrim: text": f"regexp_replace({{0}}, {in_template(f'^{SPACES}')}, '')",
    "rtrim: text": f"regexp_replace({{0}}, {in_template(SPACES + chr(92) + 'z')}, '')",
    "trim: text, text": "trim(BOTH {1} FROM {0})",
    "ltrim: text, text": "trim(LEADING {1} FROM {0})",
    "rtrim: text, text": "trim(TRAILING {1} FROM {0})",
    "md5": "md5({0})",
    "sha256": "sha2({0}, 256)",
    "length: text": "length({0})::BIGINT",
    "starts_with": "startswith({0}, {1})",
    "ends_with": "endswith({0}, {1})",
    "contains: text, text": "contains({0}, {1})",
    "like": _like("{0}", "{1}"),
    "ilike": _like(_in_case("lower", "{0}"), _in_case("lower", "{1}")),
    "strpos": "instr({0}, {1})::BIGINT",
    "levenshtein": "levenshtein({0}, {1})::BIGINT",
    "left": f"CASE WHEN {{1}} < {FARTHEST}L THEN {_part('0', 'if({1} < 0, length({0}) + {1}, {1})')} END",
    "right": "CASE WHEN {1} IS NOT NULL THEN "
    + let("_n", f"greatest({{1}}, {-FARTHEST}L)", _part("if(_n < 0, -_n, length({0}) - _n)", "length({0})"))
    + " END",
    "substring substr": _substring,
    "repeat": f"repeat({{0}}, {_count_within_limit('length({0})::DOUBLE * {1}')})",
    "replace": "replace({all})",
    "lpad rpad": (
        f"CASE WHEN {{2}} != '' OR {{1}} <= length({{0}}) THEN @({{0}}, {_count_within_limit('{1}')}, {{2}}) END"
    ),
    "string_split": _PIECES,
    "split_part": f"CASE WHEN {{0}} IS NOT NULL AND {{1}} IS NOT NULL AND {{2}} IS NOT NULL THEN {_PIECE} END",
}
SOUFFLE_TEXTS: dict[str, Template] = {
    "add: text, text": "concat({all})",
    "cat": "concat_ws('', {all})",
    "to_string: text": "{0}",
    "strlen": "octet_length({0})",
    "strlen64": "octet_length({0})::BIGINT",
    "contains": "contains({1}, {0})",
    "not_contains": "(NOT contains({1}, {0}))",
}
