"""The values of literal tokens."""

from __future__ import annotations

import math
import re
from datetime import UTC, date, datetime
from decimal import Decimal
from textwrap import dedent

from lemmasql.errors import Diagnostic, RuleError, Span
from lemmasql.syntax.tree import Value
from lemmasql.syntax.types import MOST_DIGITS

LONG_TEXT = r'"""[\s\S]*?"{3,}'  # as the grammar has it
ESCAPES = {"n": "\n", "t": "\t", "r": "\r", '"': '"', "\\": "\\"}
WORDS: dict[str, Value] = {"TRUE": True, "FALSE": False, "NULL": None}


def unquote(token: str) -> str:
    """Other backslashes stay, so that a regular expression needs no doubling.

    >>> unquote(r'"\\d+\\t"')
    '\\\\d+\\t'
    """
    if token.startswith('"""'):
        return _long_text(token[3:-3])
    return re.sub(r"\\(?:u((?![dD][89a-fA-F])[0-9a-fA-F]{4})|(.))", _unescaped, token[1:-1])


def _long_text(text: str) -> str:
    """It has no escapes. If it starts on a line of its own, the line ends and indentation around it are only layout."""
    text = text.replace("\r\n", "\n")
    first, has_lines, rest = text.partition("\n")
    return dedent(re.sub(r"\n[ \t]*\Z", "", rest)) if has_lines and not first.strip() else text


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 16)) if escape[1] else ESCAPES.get(escape[2], escape[0])


def quote(text: str) -> str:
    """The inverse of `unquote`, with every control character spelt out."""
    letters = {character: letter for letter, character in ESCAPES.items()}
    escaped = re.sub(
        r'["\\\0-\x1f\x7f-\x9f]', lambda found: "\\" + letters.get(found[0], f"u{ord(found[0]):04x}"), text
    )
    return f'"{escaped}"'


def constant_value(terminal: str, text: str, span: Span) -> Value:
    match terminal:
        case "STRING":
            return unquote(text)
        case "NUMBER":
            return _number(text, span)
        case "INSTANT":
            return _instant(text, span)
        case "LOOSE_DATE":
            remedy = "write a date as in 2026-03-01, or put spaces around the operators"
            raise RuleError(Diagnostic("date", f"`{text}` looks like a date, but is arithmetic", span, remedy))
    return WORDS[terminal]


def _number(text: str, span: Span) -> int | float | Decimal:
    if text[:2] in ("0x", "0X"):
        if (whole := int(text, 16)) < 10**MOST_DIGITS:
            return whole
    elif "e" in text.lower():
        if math.isfinite(value := float(text)):
            return value
    elif sum(map(str.isdigit, text)) <= MOST_DIGITS:
        return Decimal(text) if "." in text else int(text)
    remedy = f"an exact number has up to {MOST_DIGITS} digits, and a float such as `1.5e40` is below 1e308"
    raise RuleError(Diagnostic("number", "this number is too long", span, remedy))


def _instant(text: str, span: Span) -> date | datetime:
    try:
        if len(text) == len("yyyy-mm-dd"):
            return date.fromisoformat(text)
        instant = datetime.fromisoformat(text)
        return instant.astimezone(UTC).replace(tzinfo=None) if instant.tzinfo else instant
    except (ValueError, OverflowError) as error:
        remedy = "write year-month-day, as in 2026-03-01 or 2026-03-01 10:14"
        raise RuleError(Diagnostic("date", f"there is no such time: {error}", span, remedy)) from None
