"""Cuts what was typed into statements. A clause ends at its full stop, and a command with its line."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

BLANK = re.compile(r"(?:\s|[%#][^\n]*)*")
TOKEN = re.compile(r'"""[\s\S]*?(?:"{3,}|\Z)|"(?:[^"\\\n]|\\.)*"|[“„][^“”"\n]*[”“"]|[%#][^\n]*|\.{2,}|\d\.\d|:-|\S|\n')
# A word that goes on as a clause would, as in `log(x).` or `why :- a.`, names a relation.
WORD = re.compile(r"(\?)-?|([a-z-]+)(?![\w-])(?![ \t]*[(:])")
WHOLE_LINE = {"sql", "load", "source", "as-of", "known-at", "drop"}  # what follows these is not in the rule language


class Statement(NamedTuple):
    """A clause has no `command`. A query has the command `?`."""

    command: str
    text: str
    line: int
    is_complete: bool = True


def split(script: str, commands: Collection[str]) -> list[Statement]:
    statements, position, line, counted = [], 0, 1, 0
    while (position := _past_blank(script, position)) < len(script):
        line, counted = line + script.count("\n", counted, position), position
        word = WORD.match(script, position)
        command = (word[1] or word[2]) if word and (word[1] or word[2]) in commands else ""
        start = word.end() if word and command else position
        if command in WHOLE_LINE:
            end = position = (script + "\n").index("\n", start)
            is_complete = True
        else:
            end, position, is_complete = _extent(script, start, command)
        is_question = not command and script[end - 1] == "?"
        text = script[start : end - is_question].strip()
        statements.append(Statement("?" if is_question else command, text, line, is_complete))
    return statements


def _past_blank(script: str, position: int) -> int:
    blank = BLANK.match(script, position)
    return blank.end() if blank else position


def _extent(script: str, start: int, command: str) -> tuple[int, int, bool]:
    """Where the text ends, where the next statement may start, and whether it ended before the script did."""
    level, last, end = 0, "", start
    for token in TOKEN.finditer(script, start):
        text = token[0]
        if text == "\n" and command and level <= 0 and last not in (",", ";"):
            return end, token.end(), True
        if text == "\n" or text[0] in "%#":
            continue
        level += (text in "([{") - (text in ")]}")
        last, end = text, token.end()
        if text == "." and command != "retract":
            return end - bool(command), end, True
        if text == "?" and not command and level <= 0 and not re.match(r"\s*=", script[end : end + 80]):
            return end, end, True
    return end, len(script), bool(command) and level <= 0 and last not in (",", ";")
