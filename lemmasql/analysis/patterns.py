"""The arguments that a function reads as a little language: regular expressions, formats and parts of dates.

Analysis only insists that they are constants. Whether one is well formed is for the engine to say.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from lemmasql.analysis.json_functions import RESULTS as JSON_READERS
from lemmasql.errors import Diagnostic, RuleError
from lemmasql.syntax.tree import Const, Term


class Pattern(NamedTuple):
    position: int
    noun: str
    remedy: str
    may_vary: bool = False


_EXPRESSION = Pattern(1, "regular expression", r"write `\(` for a literal `(`", may_vary=True)
_MATCHING = (_EXPRESSION, Pattern(2, "set of options", 'use "i" to ignore case'))
_PART = Pattern(0, "part of a date", "use year, quarter, month, week, day, hour, minute or second")
_FORMAT = 'write a format such as "%Y-%m-%d %H:%M:%S"'
PATTERNS: dict[str, tuple[Pattern, ...]] = {
    **dict.fromkeys(("regexp_matches", "regexp_full_match"), _MATCHING),
    **dict.fromkeys(("date_trunc", "date_part", "date_diff"), (_PART,)),
    "regexp_extract_all": (_EXPRESSION,),
    "regexp_extract": (_EXPRESSION, Pattern(2, "group number", "use 0 to 9")),
    "regexp_replace": (_EXPRESSION, Pattern(3, "set of options", 'use "g" to replace all, "i" to ignore case')),
    "array_to_string": (Pattern(1, "separator", 'write a text such as ", "'),),
    "strftime": (Pattern(1, "format", _FORMAT),),
    "strptime": (Pattern(1, "format", f"{_FORMAT}, with `%z` for an offset; the names of `%Z` are ambiguous"),),
}
PATTERNS["try_strptime"] = PATTERNS["strptime"]
PATTERNS |= dict.fromkeys(
    JSON_READERS, (Pattern(1, "JSON path", 'write one such as "$.parts[0].name"', may_vary=True),)
)


def patterns_in(function: str, args: Sequence[Term]) -> list[tuple[Pattern, Term]]:
    return [(pattern, args[pattern.position]) for pattern in PATTERNS.get(function, ()) if pattern.position < len(args)]


def refuse_varying_patterns(function: str, args: Sequence[Term]) -> None:
    for pattern, arg in patterns_in(function, args):
        if not pattern.may_vary and (not isinstance(arg, Const) or arg.value is None):
            message = f"the {pattern.noun} for `{function}` must be a constant or a parameter"
            raise RuleError(Diagnostic("pattern", message, arg.span, pattern.remedy))
