"""Evaluates the condition of an `#if` by C's rules. pcpp's own evaluator divides and compares as Python does."""

from __future__ import annotations

import re
from collections.abc import Sequence
from operator import add, and_, eq, ge, gt, le, lshift, lt, mul, ne, or_, rshift, sub, xor
from typing import NamedTuple

LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %")  # from the loosest to the tightest
PRECEDENCE = {sign: level for level, signs in enumerate(LEVELS) for sign in signs.split()}
TESTS = {"==": eq, "!=": ne, "<": lt, "<=": le, ">": gt, ">=": ge}
ARITHMETIC = {"|": or_, "^": xor, "&": and_, "<<": lshift, ">>": rshift, "+": add, "-": sub, "*": mul}
INTEGER = re.compile(r"(?i)(0x[0-9a-f]+|0[0-7]*|[1-9][0-9]{0,30})(u?l{0,2}|l{1,2}u)")
WORD = 2**64


class Number(NamedTuple):
    """An integer of 64 bits. C has no result for a division by zero or an overflow, and `value` is then None."""

    value: int | None
    is_unsigned: bool = False


def holds(tokens: Sequence[str]) -> bool:
    """Raises `ValueError` with the cause if the condition is malformed or has no value.

    >>> holds("- 7 % 2 == - 1".split()), holds("- 1 < 0u".split()), holds("1 || 1 / 0".split())
    (True, False, True)
    """
    pending = ["", *reversed(tokens)]
    value = _expression(pending, "").value
    if value is None:
        raise ValueError("it divides by zero, or overflows")
    return value != 0


def _expression(pending: list[str], closer: str | None) -> Number:
    """Takes an expression off the end of `pending`, and then the token that must close it, if one is given."""
    result = _binary(pending, 0)
    if pending[-1] == "?":
        pending.pop()
        yes, no = _expression(pending, ":"), _expression(pending, None)
        chosen = None if result.value is None else (yes if result.value else no).value
        result = _number(chosen, yes.is_unsigned or no.is_unsigned)
    if closer is not None and (found := pending.pop()) != closer:
        raise _unexpected(found)
    return result


def _binary(pending: list[str], loosest: int) -> Number:
    left = _operand(pending)
    while PRECEDENCE.get(pending[-1], -1) >= loosest:
        sign = pending.pop()
        left = _apply(sign, left, _binary(pending, PRECEDENCE[sign] + 1))
    return left


def _operand(pending: list[str]) -> Number:
    token = pending.pop()
    if prefix := {"+": ("+", 0), "-": ("-", 0), "~": ("^", -1), "!": ("==", 0)}.get(token):
        return _apply(prefix[0], Number(prefix[1]), _operand(pending))
    if token == "(":
        return _expression(pending, ")")
    if token.isidentifier():  # it is no macro, since those have been expanded
        return Number(0)
    if token.startswith("'") and len(character := token[1:-1].encode().decode("unicode_escape")) == 1:
        return Number(ord(character))
    if (found := INTEGER.fullmatch(token)) and (value := int(re.sub(r"^0(?=\d)", "0o", found[1]), 0)) < WORD:
        return Number(value, "u" in found[2].lower() or value >= WORD // 2)
    raise _unexpected(token)


def _apply(sign: str, left: Number, right: Number) -> Number:
    is_shift = sign in ("<<", ">>")
    is_unsigned = left.is_unsigned or (right.is_unsigned and not is_shift)
    first, second = _number(left.value, is_unsigned).value, _number(right.value, is_unsigned).value
    if sign in ("&&", "||"):  # once the left side decides, the right one may fail
        deciding = first if first is None or bool(first) == (sign == "||") else second
        return Number(None if deciding is None else int(deciding != 0))
    if first is None or second is None or (sign in "/%" and not second) or (is_shift and second not in range(64)):
        return Number(None, is_unsigned and sign not in TESTS)
    if sign in TESTS:
        return Number(int(TESTS[sign](first, second)))
    if sign in "/%":
        quotient = first // second if (first < 0) == (second < 0) else -(-first // second)  # C rounds towards zero
        return _number(quotient if sign == "/" else first - second * quotient, is_unsigned)
    value = ARITHMETIC[sign](first, second)
    return _number((value + WORD // 2) % WORD - WORD // 2 if is_shift else value, is_unsigned)


def _number(value: int | None, is_unsigned: bool) -> Number:
    if value is not None and is_unsigned:
        return Number(value % WORD, True)
    return Number(value if value is not None and -WORD // 2 <= value < WORD // 2 else None, is_unsigned)


def _unexpected(token: str) -> ValueError:
    return ValueError(f"unexpected `{token[:40]}`" if token else "it ends too early")
