"""The signatures of the functions on JSON in a text.

A path that leads nowhere gives null, while a malformed document or path is a fault. Since a function that fails gives
null too, the two are kept apart: the arguments go through functions that only check them, and can fail.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from lemmasql.analysis.signatures import BAD_JSON, BAD_PATH, Signature
from lemmasql.syntax.tree import Call, Const, Term
from lemmasql.syntax.types import BOOL, INT, TEXT, list_of

DOCUMENT, PATH = "#json", "#json_path"
RESULTS = {
    **dict.fromkeys(("json_extract", "json_extract_string", "json_type"), TEXT),
    "json_exists": BOOL,
    "json_keys": list_of(TEXT),
    "json_array_length": INT,
}
JSON_FUNCTIONS = (*RESULTS, "to_json", DOCUMENT, PATH)


def json_signature(name: str, args: Sequence[Term]) -> Signature | None:
    if name not in RESULTS:
        faults = {DOCUMENT: BAD_JSON, PATH: BAD_PATH}
        own = args[0].type.required if name == "to_json" and args else TEXT
        return Signature((own,), TEXT, faults.get(name, ""))
    extracts = name.startswith("json_extract")
    if len(args) != 2 and (len(args) != 1 or extracts or name == "json_exists"):
        return None
    picks_several = isinstance(path := args[-1], Const) and len(args) == 2 and _has_wildcard(str(path.value))
    if picks_several:
        return Signature((TEXT, TEXT), list_of(TEXT)) if extracts else None
    return Signature((TEXT,) * len(args), RESULTS[name].or_null(), strict=False)


def _has_wildcard(path: str) -> bool:
    """`..` is one too: it stands for any depth."""
    unquoted = re.sub(r'"(?:[^"\\]|\\.)*"', "", path)
    return path.startswith("$") and ("*" in unquoted or ".." in unquoted)


def with_checked_arguments(name: str, args: Sequence[Term]) -> tuple[Term, ...]:
    """A constant path is checked before the rules run."""
    checked = list(args)
    for position, check in enumerate((DOCUMENT, PATH)[: len(args)] if name in RESULTS else ()):
        arg = args[position]
        if not (check == PATH and isinstance(arg, Const)) and not (isinstance(arg, Call) and arg.function == check):
            checked[position] = Call(check, (arg,), arg.type, arg.span)
    return tuple(checked)
