"""What analysis knows of a function: its types, whether it can fail, and which way its result moves."""

from __future__ import annotations

from typing import NamedTuple

from lemmasql.syntax.types import Type

# The causes of faults, as the user reads them.
OVERFLOW = "overflow"
SUM_OVERFLOW = "overflow of a sum"
BY_ZERO = "division by zero"
UNDEFINED = "an undefined result"
BAD_TIME = "a date or time out of range"
BAD_PATTERN = "a malformed pattern"
BAD_JSON = "malformed JSON"
BAD_PATH = "a malformed JSON path"
BAD_VERSION = "versions in no known order"
UNCONVERTIBLE = "a failed conversion"
OPEN_END = "an open end where a time is needed"
REVERSED = "an interval that ends before it starts"
TWO_STARTS = "one key with two values from the same instant"
LOST_DIGITS = "a loss of digits"
LONGEST_MADE = 100_000  # texts are made outside the memory limit, thousands at a time
LONG_TEXT = f"a text of more than {LONGEST_MADE:,} characters"

ARITHMETIC_TRENDS = {"+": "++", "-": "+-", "*": "**"}


class Signature(NamedTuple):
    """One overload of a function. Its SQL is in `sql.functions`.

    `fault` is the cause to report, if the function can fail. It then gives null, and `analysis.faults` finds out.

    `trend` has a sign for each argument: `+` if the result never falls as that grows, `-` if it never rises, `*` if
    that depends on the sign of the other argument, and `?` otherwise. `analysis.monotony` relies on it.
    """

    parameters: tuple[Type, ...]
    result: Type
    fault: str = ""
    trend: str = ""
    strict: bool = True  # unless it fails, the result is null exactly when an argument is
    generates: bool = False  # its list may be too long to build, so the elements come one by one
    variadic: bool = False  # the last parameter repeats
