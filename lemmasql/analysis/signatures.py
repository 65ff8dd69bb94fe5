"""What the compiler knows of a function: its types, its SQL, and whether it can fail."""

from __future__ import annotations

from typing import NamedTuple

from lemmasql.syntax.types import Type


class Signature(NamedTuple):
    """One overload of a function. `sql` is a template over `{0}`, `{1}`, ..., or `{all}` if the last parameter repeats.

    The result is null exactly when an argument is, unless the function is not `strict`. One that can fail gives
    the cause in `fault`; its SQL then raises or gives NULL, and the compiler does the rest. `trend` has a sign for
    each argument: `+` if the result never falls as it grows, `-` if it never rises, `*` if that depends on the sign
    of the other argument, and `?` otherwise. Recursion through `min` and `max` relies on it.

    The SQL of one that `generates` is a table of the list's elements, since a list is built outside the memory limit.
    """

    parameters: tuple[Type, ...]
    result: Type
    sql: str
    fault: str = ""
    trend: str = ""
    strict: bool = True
    generates: bool = False

    @property
    def variadic(self) -> bool:
        return "{all}" in self.sql
