"""One program, read from its main file as an editor has it now."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime
from functools import cached_property
from pathlib import Path

from lemmasql.analysis.analyse import examine
from lemmasql.editing.includes import includes_in, located, normal, reached
from lemmasql.editing.inputs import InputColumns, Stamp, stamp_of
from lemmasql.editing.symbols import Symbols
from lemmasql.editing.words import words_of
from lemmasql.errors import NOWHERE, Diagnostic, Document, RuleError, Span, in_reading_order
from lemmasql.sql.functions.probes import malformed_patterns
from lemmasql.syntax.collector import collector_paused
from lemmasql.syntax.files import Files, read_text
from lemmasql.syntax.intervals import without_time
from lemmasql.syntax.parse import read_program
from lemmasql.syntax.tree import Declaration, Value

# A run sets the parameters that have no default. Any value of the right type lets their rules be checked.
STAND_INS: dict[str, Value] = {"int": 1, "float": 1.0, "decimal": 1, "text": "", "bool": True, "list": ()}
STAND_INS |= {"date": date(2000, 1, 1), "timestamp": datetime(2000, 1, 1)}
UNKNOWN_NAMES = {"unknown-relation", "unknown-parameter", "unknown-function"}
CYCLES = {"negation-cycle", "aggregate-cycle"}


class EditedFiles(Files):
    """The `texts` that an editor has open take the place of their files. `seen` has what each path gave, if anything.

    Passwords are not masked, as that would move all that follows them. These texts are never run or stored.
    """

    def __init__(self, texts: Mapping[Path, str]) -> None:
        self.texts = texts
        self.seen: dict[Path, str | None] = {}

    def exists(self, path: Path) -> bool:
        return self._has(normal(path))

    def _has(self, path: Path) -> bool:
        if not (found := path in self.texts or os.path.isfile(path)):
            self.seen[path] = None
        return found

    def read(self, path: Path, named_at: Span = NOWHERE) -> Document:
        if not self._has(path := normal(path)):
            raise RuleError(Diagnostic("file", f"there is no file {path}", named_at, "check the path"))
        if self.seen.get(path) is None:
            self.seen[path] = None
            self.seen[path] = self.texts[path] if path in self.texts else read_text(path, named_at)
        return Document(str(path), self.seen[path] or "")

    def text(self, path: Path) -> str | None:
        with suppress(RuleError):
            return self.read(path).text
        return None


class Examination:
    def __init__(
        self,
        main: Path,
        texts: Mapping[Path, str],
        folders: Sequence[Path],
        macros: Sequence[str],
        inputs: InputColumns,
    ) -> None:
        self.main, self._files, self._folders = main, EditedFiles(texts), folders
        self._stamps: list[tuple[Declaration, Stamp | None]] = []
        self._data_errors: list[Diagnostic] = []
        with collector_paused():
            program, self._parse_errors = read_program(main, folders, macros, self._files)
            self.parsed = [path for path, text in self._files.seen.items() if text is not None]
            declarations = tuple(self._with_columns(each, inputs) for each in program.declarations)
            self.program = program._replace(declarations=declarations)
            self._unset = {each.name: each.type.kind for each in program.parameters if each.default is None}
            settings = {name: STAND_INS[kind] for name, kind in self._unset.items() if kind in STAND_INS}
            self.analysis = examine(self.program, settings)
        self.logic = self.analysis.logic
        # Among these are the files that an `#if` leaves out. They are not checked, but their names count.
        self.paths = reached([main, *self.parsed], self._included)

    def _with_columns(self, declaration: Declaration, inputs: InputColumns) -> Declaration:
        if not declaration.is_input or not declaration.needs_data:
            return declaration
        stamp, columns, errors = inputs.read(declaration)
        self._stamps.append((declaration, stamp))
        self._data_errors += errors
        return declaration if columns is None else declaration.as_loaded(columns)

    def _included(self, path: Path) -> Iterator[Path]:
        for name, _, _ in includes_in(self._files.text(path) or ""):
            if found := located(name, path, self._folders, self._files.exists):
                yield found

    def is_current(self, texts: Mapping[Path, str]) -> bool:
        """Files are compared rather than watched, so that no edit is ever worked out from an outdated text."""
        now = EditedFiles(texts)
        is_same = all(now.text(path) == text for path, text in self._files.seen.items())
        return is_same and all(stamp_of(declaration) == stamp for declaration, stamp in self._stamps)

    @cached_property
    @collector_paused()
    def symbols(self) -> Symbols:
        documents = (Document(str(path), self._files.seen.get(path) or "") for path in self.paths)
        symbols = Symbols(self.program, [words_of(document, self.program.dialect) for document in documents])
        for name, relation in symbols.relations.items() if self.program.dialect == "lemmasql" else ():
            for column in without_time(self.logic.relations[name].columns) if name in self.logic.relations else ():
                symbols.column(relation, column.name)
        return symbols

    @cached_property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        found = [*self.analysis.diagnostics, *malformed_patterns(self.logic)]
        kept = [problem for problem in found if not self._is_about_stand_in(problem) and not self._follows(problem)]
        start = Span(Document(str(self.main), self._files.seen.get(self.main) or ""), 0, 0)
        everything = (*self._parse_errors, *self._unfinished(), *self._data_errors, *kept)
        return in_reading_order(each if each.span.document.name else each._replace(span=start) for each in everything)

    def _unfinished(self) -> Iterator[Diagnostic]:
        """After `#include`, a rule that is left open runs on into the next file, and the parser fails only there."""
        places = [error.span for error in self._parse_errors if error.code == "syntax"]
        for path in self.parsed if places and self.program.dialect == "souffle" else ():
            words = words_of(Document(str(path), self._files.seen[path] or ""), "souffle").all
            last = next((word for word in reversed(words) if not word.keyword.startswith("#")), None)
            if last and last.first and last.in_body and last.text != ".":
                start = last.first.start
                if not any(place.document.name == str(path) and place.end > start for place in places):
                    yield Diagnostic("syntax", "the file ends inside this rule", last.span, "end the rule with `.`")

    def _is_about_stand_in(self, problem: Diagnostic) -> bool:
        return problem.code in ("parameter", "pattern") and problem.span.text.removeprefix("$") in self._unset

    def _follows(self, problem: Diagnostic) -> bool:
        """Whether analysis may have found it only because the parser had to drop something."""
        if not self._parse_errors or problem.severity == "warning":
            return False
        if self.program.dialect == "souffle":  # its own stages have checked all else
            return problem.code not in CYCLES
        if problem.code not in UNKNOWN_NAMES:
            return False
        words = self.symbols.files.get(problem.span.document.name)
        word = words and words.at(problem.span.start)
        is_defined = bool(word and self.symbols.meanings(word))
        return is_defined or any(error.code in ("file", "unknown-library") for error in self._parse_errors)
