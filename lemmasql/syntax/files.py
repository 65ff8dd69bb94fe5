"""Where rule files come from: the disk, an editor's unsaved texts, or a store's own copies."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path

from lemmasql.errors import NOWHERE, Diagnostic, Document, RuleError, Span
from lemmasql.syntax.passwords import hide_passwords


class Files:
    """Reads from the disk. Pass a subclass to the parser to read from elsewhere, or to learn what it reads."""

    def exists(self, path: Path) -> bool:
        return os.path.isfile(path)

    def read(self, path: Path, named_at: Span = NOWHERE) -> Document:
        try:
            text = _decoded(path.read_bytes())
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            message = f"line {line} of {path} is not UTF-8"
            raise RuleError(Diagnostic("encoding", message, named_at, "save the file as UTF-8")) from None
        except (OSError, ValueError) as error:
            message = f"cannot read {path}: {getattr(error, 'strerror', error)}"
            raise RuleError(Diagnostic("file", message, named_at, "check the path")) from None
        return _document(path, text)


DISK = Files()


class UnsavedFiles(Files):
    """Texts that an editor has not saved yet take the place of their files."""

    def __init__(self, texts: Mapping[Path, str]) -> None:
        self.texts = {os.path.abspath(path): text for path, text in texts.items()}

    def exists(self, path: Path) -> bool:
        return os.path.abspath(path) in self.texts or DISK.exists(path)

    def read(self, path: Path, named_at: Span = NOWHERE) -> Document:
        text = self.texts.get(os.path.abspath(path))
        return DISK.read(path, named_at) if text is None else _document(path, text)


def _document(path: Path, text: str) -> Document:
    return Document(str(path), hide_passwords(re.sub(r"\r\n?", "\n", text)))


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
