"""The functions on JSON in a text.

DuckDB reads a fraction through a float, which loses digits. So each number is first made a text with a mark that no
document has, and the marks are taken out of the result.
"""

from __future__ import annotations

from lemmasql.analysis.json_functions import DOCUMENT, PATH
from lemmasql.analysis.signatures import Signature
from lemmasql.sql.functions.templates import Template
from lemmasql.syntax.tree import Call

MARK = "chr(64976)"  # U+FDD0, which Unicode keeps for a program's own use
# The added 0 is a last match, without which the search would go on inside the final text.
NUMBER = r"""'((?:"(?:[^"\\]|\\.)*"|[^"\d-]|-[IiNn])*)(-?\d[-+.\deE]*)'"""
MARKED = rf"""left(regexp_replace({{0}} || ' 0', {NUMBER}, '\1"' || {MARK} || '\2"', 'g'), -5)"""
# A path without `*`. DuckDB takes one that does not start with `$` for a key or a JSON pointer.
ONE_PLACE = r"""'(?s)\$(\."([^"\\]|\\.)+"|\.[^.["*][^.[]*|\[(#?-)?\d{{1,9}}\])*|[^$].*'"""


def _unmarked(json: str) -> str:
    return rf"""replace(regexp_replace({json}, '"\x{{{{FDD0}}}}([^"]*)"', '\1', 'g'), {MARK}, '')"""


def _extract(call: Call, signature: Signature) -> str:
    found = f"{call.function}({MARKED}, {{1}})"
    if signature.result.element:
        return f"list_transform({found}, lambda found: {_unmarked('found::VARCHAR')})"
    return _unmarked(f"{found}::VARCHAR")


JSON: dict[str, Template] = {
    "json_extract json_extract_string": _extract,
    "json_valid json_exists json_keys": "@({all})",
    "json_type": "replace(json_type({all}), 'UBIGINT', 'BIGINT')",
    "json_array_length": "json_array_length({all})::BIGINT",
    "to_json": "to_json({0})::VARCHAR",
    DOCUMENT: "CASE WHEN json_valid({0}) THEN {0} END",
    PATH: f"CASE WHEN regexp_full_match({{0}}, {ONE_PLACE}) THEN {{0}} END",
}
