"""Files as bytes and as text, and clean copies of those that DuckDB cannot read as they are."""

from __future__ import annotations

import glob
import gzip
import os
import re
from codecs import getincrementaldecoder
from collections.abc import Iterable, Iterator, Sequence
from io import TextIOWrapper
from pathlib import Path
from typing import IO, NamedTuple, TextIO, cast

from lemmasql.sources.scan import Request, shown
from lemmasql.sql import text as sql

HEAD_BYTES = 1 << 15
BLOCK_BYTES = 1 << 18
USUAL_ROW = 1 << 21
LONGEST_ROW = 1 << 24
UTF8 = "utf-8-sig"


class File(NamedTuple):
    """`head` is how its content starts, once unzipped. `original` is false for a copy of our own."""

    path: Path
    head: bytes
    zipped: bool = False
    original: bool = True
    tidied: bool = False  # its line ends are all alike, and it has no footer

    @property
    def literal(self) -> str:
        return sql.string(glob.escape(str(self.path)))

    @property
    def arguments(self) -> str:
        return self.arguments_at(self.literal)

    def arguments_at(self, literal: str) -> str:
        """The first arguments of a DuckDB reader, which keep it from guessing anything from the path."""
        misnamed = self.zipped != (self.path.suffix == ".gz") or self.path.suffix == ".zst"
        compression = f", compression='{'gzip' if self.zipped else 'none'}'" if misnamed else ""
        return f"{literal}{compression}, hive_partitioning=false"

    def binary(self) -> IO[bytes]:
        return cast(IO[bytes], gzip.open(self.path)) if self.zipped else self.path.open("rb")

    def text(self, encoding: str = UTF8, newline: str | None = "") -> TextIO:
        return TextIOWrapper(self.binary(), encoding, newline=newline)

    def blocks(self) -> Iterator[bytes]:
        """Each ends where a line does, so that a search within lines misses nothing."""
        with self.binary() as stream:
            while block := stream.read(BLOCK_BYTES) + stream.readline(BLOCK_BYTES):
                yield block

    def tail(self) -> bytes:
        with self.binary() as stream:
            stream.seek(max(0, stream.seek(0, os.SEEK_END) - HEAD_BYTES))
            return stream.read()

    def holds_any(self, characters: bytes) -> bool:
        return any(character in block for block in self.blocks() for character in characters)

    def head_text(self) -> str | None:
        """The head as text, or None if it is not UTF-8."""
        try:
            text = getincrementaldecoder(UTF8)().decode(self.head, final=len(self.head) < HEAD_BYTES)
        except UnicodeDecodeError:
            return None
        return None if text.count("\0") * 4 > len(text) else text


def open_file(request: Request, path: Path) -> File:
    if path.is_fifo() or path.is_char_device():  # it can be read only once
        return copied(request, File(path, b""))
    with path.open("rb") as stream:
        file = File(path, stream.read(HEAD_BYTES))
    if not file.head.startswith(b"\x1f\x8b"):
        return file
    file = file._replace(zipped=True)
    for _ in file.blocks():  # DuckDB takes a truncated archive for a short file
        pass
    with file.binary() as unzipped:
        return file._replace(head=unzipped.read(HEAD_BYTES))


def copied(request: Request, file: File) -> File:
    path = request.workspace.new_file()
    with path.open("wb") as copy:
        copy.writelines(file.blocks())
    return open_file(request, path)._replace(original=False)


def without_end_mark(request: Request, file: File) -> File:
    """Programs from the days of DOS end a text file with the byte 0x1A."""
    if not (mark := re.search(rb"\x1a[\x1a\s]*\Z", file.tail())):
        return file
    path = copied(request, file).path
    os.truncate(path, path.stat().st_size - len(mark[0]))
    return open_file(request, path)._replace(original=False)


def as_utf8(request: Request, file: File, thorough: bool = False) -> File:
    """The file, or a copy in UTF-8. Unless `thorough`, a file whose head is UTF-8 is taken to be so throughout."""
    if not file.original and not thorough:
        return file
    encoding = request.options.get("encoding") if file.original else None
    if not encoding and file.head_text() is not None and not thorough:
        return file
    encoding = encoding or _encoding(request, file)
    if encoding == UTF8:
        return file
    path = request.workspace.new_file()
    try:
        with file.text(encoding) as source, path.open("w", encoding="utf-8", newline="") as copy:
            copy.writelines(iter(lambda: source.read(BLOCK_BYTES), ""))
    except (LookupError, ValueError):
        help = 'name its encoding, as in `with (encoding: "windows-1250")`, or save it as UTF-8'
        raise request.fault("bad-encoding", f"{request.label} is not text in `{encoding}`", help) from None
    return open_file(request, path)._replace(original=False)


def _encoding(request: Request, file: File) -> str:
    from lemmasql.decoding import SURE, doubtful_word, likely_encoding

    is_wide = b"\0" in file.head and file.head_text() is None
    with file.binary() as stream:
        sample = file.head if is_wide else b"".join(line for line in stream if not line.isascii())
    if not is_wide and _is_utf8(sample):
        return UTF8
    if (guess := likely_encoding(sample)) in SURE:
        if not is_wide and (doubt := doubtful_word(sample)):
            message = f"{request.label} is not UTF-8, and was read as Windows-1252, in which it has {shown(doubt[0])}"
            help = f'if that is right, add `with (encoding: "cp1252")`; "{doubt[1]}" would give {shown(doubt[2])}'
            request.warn("guessed-encoding", message, help)
        return guess
    with file.binary() as stream:
        line = next((number for number, line in enumerate(stream, 1) if not _is_utf8(line)), 1)
    likely = f', which looks like "{guess}"' if guess else ""
    help = f'save it as UTF-8, or name its encoding{likely}; Western Windows text takes `with (encoding: "cp1252")`'
    raise request.fault("bad-encoding", f"{request.label}, line {line} is not UTF-8 text", help)


def _is_utf8(data: bytes) -> bool:
    return data.decode("utf-8", "ignore").encode() == data


def quoted_line(cells: Iterable[str | None]) -> str:
    return ",".join(["" if cell is None else '"' + cell.replace('"', '""') + '"' for cell in cells])


def clean_copy(
    request: Request, lines: Iterable[str], names: Sequence[str], dialect: str = "delim=',', quote='\"', escape='\"'"
) -> str:
    """Write the lines, and return the SQL that reads them."""
    path, longest, spans_lines = request.workspace.new_file(), USUAL_ROW, False
    with path.open("wb") as copy:
        for line in lines:
            longest = max(longest, copy.write(line.encode() + b"\n") + 1)
            spans_lines = spans_lines or "\n" in line or "\r" in line
    if spans_lines:  # a thread that starts in the middle of the file may take a line inside quotes for a row
        dialect += ", parallel=false"
    if longest > LONGEST_ROW:
        raise request.fault("long-row", f"{request.label} has a row of more than {LONGEST_ROW >> 20} MB")
    return (
        f"read_csv({File(path, b'').arguments}, header=false, {dialect}, new_line='\\n', allow_quoted_nulls=false, "
        f"max_line_size={longest}, {text_columns(names)})"
    )


def numbered_names(width: int) -> list[str]:
    return [f"column_{number}" for number in range(1, width + 1)]


def text_columns(names: Sequence[str]) -> str:
    """The options that keep read_csv from guessing."""
    return "auto_detect=false, columns={" + ", ".join(f"{sql.string(name)}: 'VARCHAR'" for name in names) + "}"
