"""Files as bytes and as text."""

from __future__ import annotations

import glob
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple, TextIO, cast

from lemmasql.sources.scan import Request
from lemmasql.sql import text as sql

HEAD_BYTES = 1 << 15
BLOCK_BYTES = 1 << 18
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
        """How a DuckDB reader is told of this file, so that it reads nothing into its name."""
        misnamed = self.zipped != (self.path.suffix == ".gz") or self.path.suffix == ".zst"
        compression = f", compression='{'gzip' if self.zipped else 'none'}'" if misnamed else ""
        return f"{self.literal}{compression}, hive_partitioning=false"

    def binary(self) -> IO[bytes]:
        if not self.zipped:
            return self.path.open("rb")
        import gzip

        return cast(IO[bytes], gzip.open(self.path))

    def text(self, encoding: str = UTF8, newline: str | None = "") -> TextIO:
        from io import TextIOWrapper

        return TextIOWrapper(self.binary(), encoding, newline=newline)

    def blocks(self) -> Iterator[bytes]:
        with self.binary() as stream:
            while block := stream.read(BLOCK_BYTES):
                yield block

    def holds_any(self, characters: bytes) -> bool:
        return any(character in block for block in self.blocks() for character in characters)

    def head_text(self) -> str | None:
        """None unless it is UTF-8."""
        from codecs import getincrementaldecoder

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


def as_utf8(request: Request, file: File, thorough: bool = False) -> File:
    """The file, or a copy in UTF-8. Unless `thorough`, a head in UTF-8 speaks for the rest."""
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
    from lemmasql.decoding import SURE, likely_encoding

    is_wide = b"\0" in file.head and file.head_text() is None
    with file.binary() as stream:
        sample = file.head if is_wide else b"".join(line for line in stream if not line.isascii())
    if not is_wide and _is_utf8(sample):
        return UTF8
    if (guess := likely_encoding(sample)) in SURE:
        return guess
    with file.binary() as stream:
        line = next((number for number, line in enumerate(stream, 1) if not _is_utf8(line)), 1)
    likely = f', which looks like "{guess}"' if guess else ""
    help = f'save it as UTF-8, or name its encoding{likely}; Western Windows text takes `with (encoding: "cp1252")`'
    raise request.fault("bad-encoding", f"{request.label}, line {line} is not UTF-8 text", help)


def _is_utf8(data: bytes) -> bool:
    return data.decode("utf-8", "ignore").encode() == data
