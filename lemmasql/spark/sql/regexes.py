"""Translates regular expressions from RE2's syntax, which the language has, to Java's, which Spark has.

The two read most patterns alike, and some differently without any error: Java's `$` also matches before a final line
break, and its `.` leaves out more than a line feed. So each piece is translated, and an unknown one is refused.

>>> print(translated(r"^a.\\d+$"))
\\Aa[^\\n]\\d+\\z
"""

from __future__ import annotations

import re

from lemmasql.analysis.signatures import Signature
from lemmasql.spark.sql.values import Inexact, constant_text, in_template
from lemmasql.sql.functions.templates import Template
from lemmasql.syntax.tree import Call

_ESCAPE = r"\\(?:[dDwWsSnrtf]|x[0-9a-fA-F]{2}|[ -/:-@\[-`{-~])"
_MEMBER = rf"{_ESCAPE}|[^\\\[\]]"
_REPEAT = r"(?:[*+?]|\{\d+(?:,\d*)?\})\??"
PIECE = re.compile(rf"{_ESCAPE}|\\[bBAz]|\[\^?(?:{_MEMBER})+\]|\(\?:|\((?!\?)|{_REPEAT}|[^\\\[({{]", re.DOTALL)
_WORD_EDGE = r"(?:(?<=\w)(?!\w)|(?<!\w)(?=\w))"
ANCHORS = {"^": r"\A", "$": r"\z", r"\A": r"\A", r"\z": r"\z", r"\b": _WORD_EDGE}
MEMBERS = {r"\s": r"[\t\n\f\r ]", r"\S": r"[^\t\n\f\r ]", "&": r"\&"}
# Of all other characters, only these two are an ASCII letter when case is ignored.
FOLDED = {"k": "\u212a", "s": "\u017f"}


def _refusal(pattern: str, why: str) -> Inexact:
    return Inexact(f"the pattern `{pattern[:60]}`, {why},", "write it in a plainer way, or run this on DuckDB")


def _pieces(pattern: str) -> list[str]:
    pieces = PIECE.findall(pattern)
    if "".join(pieces) != pattern or r"\B" in pieces or "[^]" in pieces:
        raise _refusal(pattern, "which Java may read differently")
    return pieces


def _matches_nothing(pieces: list[str]) -> bool:
    """Whether the pattern can match an empty text somewhere."""
    return bool(re.fullmatch("".join("(?:)" if piece in ANCHORS else _skeleton(piece) for piece in pieces), ""))


def _skeleton(piece: str) -> str:
    return piece if piece in ("(", "(?:", ")", "|") or re.fullmatch(_REPEAT, piece) else "x"


def _piece(piece: str, ignores_case: bool) -> str:
    if piece in ANCHORS or _skeleton(piece) != "x":
        return ANCHORS.get(piece, piece)
    if piece == ".":
        return r"[^\n]"
    java = re.sub(_MEMBER, lambda member: MEMBERS.get(member[0], member[0]), piece)
    if not ignores_case:
        return java
    is_negated = piece.startswith("[^") or piece in (r"\W", r"\D", r"\S")
    for letter, twin in FOLDED.items():
        if bool(re.fullmatch(piece, letter, re.IGNORECASE)) != is_negated:
            java = f"(?:(?!{twin}){java})" if is_negated else f"(?:{twin}|{java})"
    return java


def translated(pattern: str, ignores_case: bool = False, repeatedly: bool = False) -> str:
    """A pattern that is matched `repeatedly` must not match an empty text, after which the engines differ."""
    if pattern.startswith("(?i)"):
        pattern, ignores_case = pattern[4:], True
    pieces, opened = _pieces(pattern), []
    for position, piece in enumerate(pieces):
        if piece.startswith("("):
            opened.append(position)
        elif piece == ")" and opened:
            group, following = pieces[opened.pop() : position + 1], "".join(pieces[position + 1 : position + 2])
            if following.startswith(("*", "+", "{")) and _matches_nothing(group):
                raise _refusal(pattern, "which repeats a part that can be empty")
    if repeatedly and _matches_nothing(pieces):
        raise _refusal(pattern, "which can match an empty text")
    if ignores_case and (not pattern.isascii() or r"\x" in pattern):
        raise _refusal(pattern, "which ignores the case of letters beyond ASCII")
    return ("(?i)" if ignores_case else "") + "".join(_piece(piece, ignores_case) for piece in pieces)


def _pattern(call: Call, options: str = "", repeatedly: bool = False) -> str:
    if set(options) - set("gi"):
        raise Inexact(f'`{call.function}` with the options "{options}"', 'only "i" and "g" carry over')
    return translated(constant_text(call, 1, "pattern"), "i" in options, repeatedly)


def _matches(call: Call, _signature: Signature) -> str:
    pattern = _pattern(call, constant_text(call, 2, "set of options"))
    whole = rf"\A(?:{pattern})\z"
    return f"regexp_like({{0}}, {in_template(whole if call.function == 'regexp_full_match' else pattern)})"


def _extract(call: Call, _signature: Signature) -> str:
    group, is_all = int(constant_text(call, 2, "group") or 0), call.function == "regexp_extract_all"
    pattern = _pattern(call, repeatedly=is_all)
    if group > _pieces(constant_text(call, 1, "pattern").removeprefix("(?i)")).count("("):
        return "left({0}, 0)"
    return f"{call.function}({{0}}, {in_template(pattern)}, {group})"


def _replace(call: Call, _signature: Signature) -> str:
    """Spark replaces every match. To replace only the first, a group of ours keeps all that comes before it."""
    options, new = constant_text(call, 3, "set of options"), constant_text(call, 2, "replacement")
    pattern = _pattern(call, options, repeatedly="g" in options)
    groups = _pieces(constant_text(call, 1, "pattern").removeprefix("(?i)")).count("(")
    if not re.fullmatch(rf"(?:[^\\]|\\[\\0-{min(groups, 9)}])*", new):
        raise Inexact("this replacement", r"follow `\` only by another, or by the number of a group")
    before = "" if "g" in options else r"\A[\s\S]*?"

    def piece(found: re.Match[str]) -> str:
        """Java would take a digit after a group's number for part of it, so all other characters are escaped."""
        return f"${int(found[1]) + 2}" if found[1] else f"\\{found[0][-1]}"

    new = re.sub(r"\\(\d)|\\\\|[\d$]", piece, new)
    return f"regexp_replace({{0}}, {in_template(f'({before})({pattern})')}, {in_template('$1' + new)})"


REGEXES: dict[str, Template] = {
    "regexp_matches regexp_full_match": _matches,
    "regexp_extract regexp_extract_all": _extract,
    "regexp_replace": _replace,
}
