"""The canonical text of a recursive record or of an algebraic data type, which is how one column holds such a value.

It is what Soufflé writes, as in `[1, [2, nil]]` or `$Add($Number(1), $Zero)`, but for one thing: within a symbol, the
characters that give a value its structure are escaped. Two values are then equal exactly when their texts are, so they
need no table of identifiers, and are the same in every run and every store.
"""

from __future__ import annotations

import re
from array import array
from collections.abc import Mapping, Sequence
from math import isinf
from typing import NamedTuple

NIL_TEXT = "nil"
SEPARATOR = ", "
ESCAPES = {character: f"%{ord(character):X}" for character in "%,[]()"}  # `%` must be the first to be replaced
FLOAT_FORMATS = {32: "%.9g", 64: "%.17g"}  # enough digits to tell any two floats apart
NUMBERS = {
    "number": r"[-+]?[0-9]+",
    "unsigned": r"\+?[0-9]+",
    "float": r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|inf|nan)",
}
LONGEST_NUMBER = 100
SHAPES_OPTION = "#shapes"  # the option of a source that has its `Shapes`, as JSON


def brackets(branch: str, arity: int) -> tuple[str, str]:
    """What stands before and after the fields. A record is a branch with no name."""
    if not branch:
        return "[", "]"
    return (f"${branch}(", ")") if arity else (f"${branch}", "")


def field_text(value: object, bits: int) -> str:
    """
    >>> field_text("f(x, y)", 32), field_text(0.5, 32)
    ('f%28x%2C y%29', '0.5')
    """
    if isinstance(value, float):
        return FLOAT_FORMATS[bits] % value
    return str(value).translate(str.maketrans(ESCAPES))


def rounded(value: float, bits: int) -> float:
    return array("f" if bits == 32 else "d", [value])[0]


def integer_range(primitive: str, bits: int) -> range:
    return range(2**bits) if primitive == "unsigned" else range(-(2 ** (bits - 1)), 2 ** (bits - 1))


class Shapes(NamedTuple):
    """For each type, the types of the fields of each branch. `columns` has a type for each column to be parsed."""

    columns: Sequence[str | None]
    types: Mapping[str, Mapping[str, Sequence[str]]]
    bits: int

    def canonical(self, cells: Sequence[str]) -> list[str]:
        """Raises a ValueError that says what is wrong with a cell.

        >>> Shapes(["List"], {"List": {"": ["number", "List"]}}, 32).canonical(["[ +1,[02 , nil]]"])
        ['[1, [2, nil]]']
        """
        return [
            cell if type is None else _Reader(cell, self).read(type)
            for cell, type in zip(cells, self.columns, strict=True)
        ]


class _Reader:
    """It keeps its own stack, since a list is as deep as it is long."""

    def __init__(self, text: str, shapes: Shapes) -> None:
        self.text, self.shapes, self.position = text, shapes, 0

    def read(self, type: str) -> str:
        parts: list[str] = []
        pending = [(type, "")]  # A type comes with the bracket that ends its parent, and punctuation with no type.
        while pending:
            type, mark = pending.pop()
            if not type:
                self.take(re.escape(mark.strip()), f"`{mark.strip()}`")
                parts.append(mark)
            elif type not in self.shapes.types:
                parts.append(field_text(self.primitive(type, mark), self.shapes.bits))
            elif (branch := self.branch(type)) is None:
                parts.append(NIL_TEXT)
            else:
                fields = self.shapes.types[type][branch]
                opening, closing = brackets(branch, len(fields))
                parts.append(opening)
                inner = [step for field in fields for step in (("", SEPARATOR), (field, closing))][1:]
                pending += [("", closing), *reversed(inner)]
        self.take(r"\Z", "the end of the value")
        return "".join(parts)

    def branch(self, type: str) -> str | None:
        branches = self.shapes.types[type]
        if "" in branches:
            return None if self.take(r"nil|\[", "`[` or `nil`") == NIL_TEXT else ""
        name = self.take(r"\$\s*[\w?.]+", f"a branch of `{type}`")[1:].strip()
        if name not in branches:
            raise ValueError(f"`{type}` has no branch `{name}`")
        self.take(r"\(" if branches[name] else r"(?:\(\s*\))?", "`(`")
        return name

    def primitive(self, type: str, closing: str) -> int | float | str:
        if type == "symbol":
            text = self.take(rf'"(?:[^"\\]|\\.)*+"|(?![\s"])[^,{re.escape(closing)}]*', "a symbol")
            return re.sub(r"(?s)\\(.)", r"\1", text[1:-1]) if text.startswith('"') else text
        text = self.take(NUMBERS[type], f"a value of type `{type}`")
        if type == "float":
            real = rounded(float(text), self.shapes.bits)
            if not isinf(real) or text.endswith("inf"):
                return real
        elif len(text) <= LONGEST_NUMBER and int(text) in integer_range(type, self.shapes.bits):
            return int(text)
        raise ValueError(f"{text[:LONGEST_NUMBER]} does not fit in the type `{type}`")

    def take(self, pattern: str, expected: str) -> str:
        found = re.compile(rf"(?s)\s*({pattern})").match(self.text, self.position)
        if not found:
            raise ValueError(f"expected {expected} at character {self.position + 1}")
        self.position = found.end()
        return found[1]
