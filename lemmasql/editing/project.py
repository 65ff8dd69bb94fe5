"""The rule files that an editor has open, and the programs that they are part of."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from lemmasql.editing.completion import Call, Completion, call_around, completions
from lemmasql.editing.descriptions import Section, Summary, built_in_functions, outline, summarise, summarise_variable
from lemmasql.editing.examination import EditedFiles, Examination
from lemmasql.editing.fixes import correction
from lemmasql.editing.includes import include_at, includes_in, located, main_files, normal, reached, rule_files
from lemmasql.editing.inputs import InputColumns
from lemmasql.editing.renaming import (
    Edit,
    Uses,
    check_one_name_each,
    check_unchanged,
    edited,
    edits_for,
    note_on_columns,
    refusal,
    uses_across,
)
from lemmasql.editing.symbols import Symbol
from lemmasql.editing.words import Word
from lemmasql.errors import Diagnostic, Document, Span, in_reading_order
from lemmasql.syntax.files import with_plain_line_ends
from lemmasql.syntax.souffle.flags import with_flags

MOST_KEPT = 12  # examinations, besides one for each open file


class Fix(NamedTuple):
    problem: Diagnostic
    edit: Edit


class Project:
    """Answers an editor's questions about rule files in either dialect, saved or not, and whatever their errors.

    A file is examined as a part of its main file: one of `mains` that includes it or, failing that, one in `folders`
    that does. `includes`, `macros`, `legacy` and `word_size` are for Soufflé's dialect. A place is a path, and an
    offset into what `document` gives for it. Nothing is run, and no database or bucket is reached.
    """

    def __init__(
        self,
        folders: Iterable[str | Path] = (),
        *,
        mains: Iterable[str | Path] = (),
        includes: Sequence[Path] = (),
        macros: Sequence[str] = (),
        legacy: bool = False,
        word_size: int = 32,
    ) -> None:
        self.folders, self._mains = list(map(normal, folders)), list(map(normal, mains))
        self._includes, self._macros = list(map(normal, includes)), with_flags(macros, legacy, word_size)
        self._texts: Mapping[Path, str] = {}  # replaced rather than changed, so that another thread can go on with it
        self._inputs = InputColumns()
        self._examinations: dict[Path, Examination] = {}
        self._latest: dict[Path, Examination] = {}  # for each open file
        self._included: dict[Path, list[Path]] | None = None

    @staticmethod
    def path(path: str | Path) -> Path:
        """The spelling that answers have for a path."""
        return normal(path)

    def edit(self, path: str | Path, text: str) -> None:
        """Opens a file with this text, or changes the text."""
        path, text = normal(path), with_plain_line_ends(text.removeprefix("\ufeff"))
        old, self._texts = self._texts.get(path), {**self._texts, path: text}
        if old is None or [each[0] for each in includes_in(old)] != [each[0] for each in includes_in(text)]:
            self.rescan()

    def close(self, path: str | Path) -> None:
        path = normal(path)
        self._texts = {other: text for other, text in self._texts.items() if other != path}
        self._latest.pop(path, None)
        self.rescan()

    def rescan(self) -> None:
        """Call this when files on the disk may have come, gone or changed what they include."""
        self._included = None

    def document(self, path: str | Path) -> Document:
        """It has no byte order mark, and its lines end in `\\n` alone."""
        return Document(str(normal(path)), EditedFiles(self._texts).text(normal(path)) or "")

    def _parts(self) -> dict[Path, list[Path]]:
        """The files that each known file includes."""
        texts, included = self._texts, self._included
        if included is None:
            files, included = EditedFiles(texts), {}

            def parts(includer: Path) -> list[Path]:
                names = (name for name, _, _ in includes_in(files.text(includer) or ""))
                found = (located(name, includer, self._includes, files.exists) for name in names)
                return included.setdefault(includer, [part for part in found if part])

            # A file outside the folders may still have its main file beside it, or just above.
            strays = [each for each in texts if not any(map(each.is_relative_to, self.folders))]
            near = (file for each in strays for folder in each.parents[:2] for file in folder.glob("*.dl"))
            reached([*self._mains, *texts, *near, *(file for each in self.folders for file in rule_files(each))], parts)
            self._included = included if texts is self._texts else None
        return included

    def _main_files(self, path: Path) -> list[Path]:
        texts, included = self._texts, self._parts()
        chosen = [main for main in self._mains if path in reached([main], lambda each: included.get(each, ()))]
        return sorted(chosen or main_files(path, included), key=lambda main: main not in texts)

    def _examine(self, main: Path, texts: Mapping[Path, str]) -> Examination:
        return Examination(main, texts, self._includes, self._macros, self._inputs)

    def _program(self, main: Path) -> Examination:
        texts, known = self._texts, self._examinations.pop(main, None)
        self._examinations[main] = found = known if known and known.is_current(texts) else self._examine(main, texts)
        if len(self._examinations) > MOST_KEPT + len(texts):
            del self._examinations[next(iter(self._examinations))]
        return found

    def _examination(self, path: str | Path) -> Examination:
        found = self._program(self._main_files(path := normal(path))[0])
        found = found if path in found.paths else self._program(path)
        if path in self._texts:
            self._latest[path] = found
        return found

    def _word(self, path: str | Path, offset: int) -> tuple[Word | None, Examination]:
        examination = self._examination(path)
        return examination.symbols.files[str(normal(path))].at(offset), examination

    def diagnostics(self) -> dict[Path, list[Diagnostic]]:
        """The errors and warnings of every program that has a file open, by the file that they are in."""
        found: dict[Path, list[Diagnostic]] = {path: [] for path in self._texts}
        programs = dict.fromkeys(map(self._examination, list(found)))
        for problem in in_reading_order(problem for program in programs for problem in program.diagnostics):
            found.setdefault(Path(problem.span.document.name), []).append(problem)
        return found

    def describe(self, path: str | Path, offset: int) -> tuple[Span, Summary] | None:
        """The name at a place, and what is known of it."""
        word, examination = self._word(path, offset)
        if not word:
            return None
        for symbol in examination.symbols.meanings(word):
            return word.span, summarise(symbol, examination)
        if examination.symbols.is_variable(word):
            return word.span, summarise_variable(word, examination)
        function = built_in_functions(examination.program.dialect).get(word.text)
        return (word.span, function) if function and word.precedes("(", "{") else None

    def definitions(self, path: str | Path, offset: int, rules: bool = False) -> list[Span]:
        """Where a name is declared or, if it is not or with `rules`, its heads. An include leads to its file."""
        if name := include_at(Span(self.document(path), offset, offset)):
            found = located(name, normal(path), self._includes, EditedFiles(self._texts).exists)
            return [Span(self.document(found), 0, 0)] if found else []
        word, examination = self._word(path, offset)
        if word and examination.symbols.is_variable(word):
            uses = [use for use in examination.symbols.same_variable(word) if use.in_body]
            return [use.span for use in uses[:1] or [word]]
        symbols = examination.symbols.meanings(word) if word else []
        places = (symbol.heads if rules else symbol.definitions or _definitions_of(symbol.owner) for symbol in symbols)
        return [each.span for words in places for each in words]

    def _uses(self, path: str | Path, offset: int) -> Uses | None:
        word, examination = self._word(path, offset)
        # The search may meet more programs than are kept, and must see each of them as one and the same.
        program = cache(lambda main: examination if main == examination.main else self._program(main))
        uses = word and uses_across(word, examination, lambda file: map(program, self._main_files(file)))
        return uses if uses and uses.words else None

    def references(self, path: str | Path, offset: int, declarations: bool = True) -> list[Span]:
        """Every use of a name, in all the programs that share a file in which it stands."""
        uses = self._uses(path, offset)
        return (
            [uses.place(word) for word in uses.words if declarations or not uses.is_declaration(word)] if uses else []
        )

    def renamable(self, path: str | Path, offset: int) -> Span:
        """The name at a place. Raises a `RuleError` that says why, if it cannot be renamed."""
        word, uses = self._word(path, offset)[0], self._uses(path, offset)
        if not word or not uses:
            raise refusal("there is nothing here to rename", "put the cursor on a name that the program defines")
        uses.check_renamable()
        return uses.place(word)

    def rename(self, path: str | Path, offset: int, name: str) -> tuple[list[Edit], str]:
        """The edits that rename a name everywhere, and a note of what else then has to change, if anything.

        They are tried out first. Raises a `RuleError` if the name is taken, or a program would gain an error or
        change its meaning.
        """
        self.rescan()
        self.renamable(path, offset)
        uses = self._uses(path, offset)
        assert uses
        edits = edits_for(uses, name)
        changed = edited(edits)
        check_one_name_each(changed, {*self._texts, *(part for parts in self._parts().values() for part in parts)})
        texts, notes = {**self._texts, **changed}, [uses.note()]
        for before in uses.programs:
            after = self._examine(before.main, texts)
            check_unchanged(before, after)
            notes.append(note_on_columns(before, after))
        return edits, next(filter(None, notes), "")

    def outline(self, path: str | Path) -> list[Section]:
        return outline(str(normal(path)), self._examination(path))

    def _recent(self, path: str | Path) -> Examination:
        """Names change slowly, so help with typing does not wait for the latest keys to be examined."""
        return self._latest.get(normal(path)) or self._examination(path)

    def has_examined(self, path: str | Path) -> bool:
        """If so, `completions` and `call_around` are quick, and may run while another thread is in any other method."""
        return normal(path) in self._latest

    def completions(self, path: str | Path, offset: int) -> list[Completion]:
        return completions(self.document(path), offset, self._recent(path))

    def call_around(self, path: str | Path, offset: int) -> Call | None:
        return call_around(self.document(path), offset, self._recent(path))

    def fixes(self, path: str | Path, start: int, end: int) -> list[Fix]:
        """For each misspelt name in a part of a file, the edit that makes it the one that was likely meant."""
        examination, name = self._examination(path), str(normal(path))
        own = (problem for problem in examination.diagnostics if problem.span.document.name == name)
        here = (problem for problem in own if problem.span.start <= end and start <= problem.span.end)
        return [Fix(problem, edit) for problem in here if (edit := correction(problem, examination.symbols))]


def _definitions_of(symbol: Symbol | None) -> list[Word]:
    return symbol.definitions[:1] if symbol else []
