"""Where rule files come from: the disk, an editor's unsaved texts, or a store's own copies."""

from __future__ import annotations

import os
from importlib import import_module
from pathlib import Path

from lemmasql.errors import NOWHERE, Diagnostic, Document, RuleError, Span
from lemmasql.syntax.passwords import hide_passwords


class Files:
    """Reads from the disk. Pass a subclass to the parser to read from elsewhere, or to learn what it reads."""

    def exists(self, path: Path) -> bool:
        return os.path.isfile(path)

    def read(self, path: Path, named_at: Span = NOWHERE) -> Document:
        return Document(str(path), hide_passwords(read_text(path, named_at)))


DISK = Files()


def read_text(path: Path, named_at: Span = NOWHERE) -> str:
    try:
        return with_plain_line_ends(_decoded(path.read_bytes()))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        message = f"line {line} of {path} is not UTF-8"
        raise RuleError(Diagnostic("encoding", message, named_at, "save the file as UTF-8")) from None
    except (OSError, ValueError) as error:
        message = f"cannot read {path}: {getattr(error, 'strerror', error)}"
        raise RuleError(Diagnostic("file", message, named_at, "check the path")) from None


def with_plain_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _decoded(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        from lemmasql.decoding import SURE, likely_encoding

        if (encoding := likely_encoding(data)) in SURE:
            return data.decode(encoding)
        raise


def relative_path(path: str | Path, start: str | Path = ".") -> str:
    """The path from `start`. On Windows there is none to another drive, and the path is then absolute."""
    try:
        return os.path.relpath(path, start)
    except ValueError:
        return os.path.abspath(path)


def package_folder(name: str) -> Path:
    return Path(import_module(name).__path__[0])
