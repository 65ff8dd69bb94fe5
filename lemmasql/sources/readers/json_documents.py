"""JSON as Python values that keep every digit, and those values as text again."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from itertools import islice
from json.encoder import encode_basestring
from typing import Any, NamedTuple, Self

from lemmasql.errors import DataError
from lemmasql.sources.readers.files import BLOCK_BYTES, File
from lemmasql.sources.scan import Request, shown

LARGEST_DOCUMENT = 1 << 30
DEEPEST = 100
SPACE = re.compile(r"[ \t\r\n]*")


class Number(float):
    """A number that is not whole. A filter compares it as a float, and a column reads the `text` in the file."""

    __slots__ = ("text",)
    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number


class Document(NamedTuple):
    """`line` is where it starts, or 0 if the file holds nothing else."""

    value: Any
    line: int = 0


class RepeatedKeyError(Exception):
    pass


def as_text(value: Any) -> str | None:
    """A string as it is, and anything else as JSON."""
    return value if value is None or type(value) is str else _as_json(value)


def _as_json(value: Any, depth: int = 0) -> str:
    kind = type(value)
    if kind is str:
        return encode_basestring(value)
    if kind is int:
        return str(value)
    if depth > DEEPEST:
        raise RecursionError
    if kind is list:
        return "[" + ",".join([_as_json(item, depth + 1) for item in value]) + "]"
    if kind is dict:
        return "{" + ",".join([f"{encode_basestring(k)}:{_as_json(v, depth + 1)}" for k, v in value.items()]) + "}"
    return value.text if isinstance(value, Number) else json.dumps(value)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Python would keep the last value of a repeated key, and so lose the others."""
    members = dict(pairs)
    if len(members) < len(pairs):
        for key, value in pairs:
            if _as_json(value) != _as_json(members[key]):
                raise RepeatedKeyError(key)
    return members


DECODER = json.JSONDecoder(parse_float=Number, parse_constant=Number, object_pairs_hook=_object)


def too_deep(request: Request) -> DataError:
    return request.fault("limit", f"{request.label} is nested more than {DEEPEST} levels deep", "flatten it first")


class Documents:
    """The documents of a file, which can be gone through more than once. JSON Lines are held one at a time."""

    def __init__(self, request: Request, file: File) -> None:
        self.request, self.file = request, file
        self._held: list[Document] | None = None

    def __iter__(self) -> Iterator[Document]:
        if self._held is not None:
            return iter(self._held)
        with self.file.text(newline=None) as stream:
            lines = filter(str.strip, iter(lambda: stream.readline(LARGEST_DOCUMENT + 1), ""))
            first = next(lines, "")
            if _is_whole(first, followed=any(lines)):
                return self._by_line()
            stream.seek(0)
            blocks = islice(iter(lambda: stream.read(BLOCK_BYTES), ""), LARGEST_DOCUMENT // BLOCK_BYTES + 1)
            found = self._parsed("".join(blocks), 1)
        self._held = found if len(found) != 1 else [Document(found[0].value)]
        return iter(self._held)

    def _by_line(self) -> Iterator[Document]:
        with self.file.text(newline=None) as stream:
            for number, line in enumerate(iter(lambda: stream.readline(LARGEST_DOCUMENT + 1), ""), 1):
                yield from self._parsed(line, number)

    def _parsed(self, text: str, first_line: int) -> list[Document]:
        request, found, line, counted_to, end = self.request, [], first_line, 0, 0
        if len(text) > LARGEST_DOCUMENT:
            message = f"{request.label} has a document of more than {LARGEST_DOCUMENT >> 30} GB"
            raise request.fault("limit", message, "save it as JSON Lines, with one document on each line")
        while (start := _after_space(text, end)) < len(text):
            line, counted_to = line + text.count("\n", counted_to, start), start
            try:
                value, end = DECODER.raw_decode(text, start)
            except json.JSONDecodeError as fault:
                raise not_json(request, fault, first_line) from None
            except RepeatedKeyError as fault:
                message = f"{request.label} has an object with two values for the key {shown(fault.args[0])}"
                help = f"remove one, in the document that starts on line {line}"
                raise request.fault("bad-row", message, help) from None
            except ValueError:  # Python refuses to read an integer of thousands of digits
                message = f"{request.label} has a number with thousands of digits"
                raise request.fault("limit", message, "put it in quotes, and read it as text") from None
            found.append(Document(value, line))
        return found


def _after_space(text: str, start: int) -> int:
    return space.end() if (space := SPACE.match(text, start)) else start


def _is_whole(line: str, followed: bool) -> bool:
    """Whether the first line is a document by itself, and others follow it."""
    try:
        return followed and json.loads(line) is not None
    except ValueError:
        return False


def not_json(request: Request, fault: json.JSONDecodeError, first_line: int) -> DataError:
    before = fault.doc[: fault.pos] if fault.pos < len(fault.doc) else fault.doc.rstrip()
    place = f"line {first_line + before.count(chr(10))}, character {len(before) - before.rfind(chr(10))}"
    help = "JSON has double quotes, no comments, and no comma before a closing bracket"
    cause = fault.msg.lower().removesuffix(" at").removesuffix(" starting")
    return request.fault("bad-row", f"{request.label}, {place} is not JSON: {cause}", help)
