"""Soufflé's dialect: text -> statements -> typed clauses -> the same `Program` as the native dialect gives."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from lemmasql.errors import Document
from lemmasql.syntax.tree import Program


def parse_souffle(
    document: Document, path: Path | None, includes: Sequence[Path] = (), macros: Sequence[str] = ()
) -> Program:
    """`includes` are folders to search for included files, and each of `macros` is `NAME` or `NAME=VALUE`."""
    # Late, since native programs also load this package, for the functors' patterns.
    from lemmasql.syntax.souffle.components import instantiate
    from lemmasql.syntax.souffle.program import build_program
    from lemmasql.syntax.souffle.reader import read_statements
    from lemmasql.syntax.souffle.source import prepare

    text = prepare(document, path, includes, macros)
    return build_program(instantiate(read_statements(text, path, includes)))
