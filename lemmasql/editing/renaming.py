"""Finds all the uses of a name, and the edits that change it."""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from lemmasql.editing.comparison import first_difference, reordered_ties
from lemmasql.editing.descriptions import spelt
from lemmasql.editing.examination import Examination
from lemmasql.editing.symbols import Symbol, Symbols
from lemmasql.editing.words import Word
from lemmasql.errors import Diagnostic, RuleError, Span
from lemmasql.syntax.names import written
from lemmasql.syntax.tree import Declaration

MOST_PROGRAMS = 30


class Edit(NamedTuple):
    span: Span
    text: str


def refusal(message: str, remedy: str) -> RuleError:
    return RuleError(Diagnostic("rename", message, help=remedy))


def _line(span: Span) -> str:
    return f"{Path(span.document.name).name}:{span.line}"


@dataclass
class Uses:
    """The `words` of one name, and the symbols that it is in each of the `programs`. A variable has no symbols."""

    words: list[Word] = field(default_factory=list)
    programs: dict[Examination, list[Symbol]] = field(default_factory=dict)

    @property
    def symbols(self) -> list[Symbol]:
        return [symbol for symbols in self.programs.values() for symbol in symbols]

    def place(self, word: Word) -> Span:
        """Just the name, without the `$` of a parameter or the instances before a dot."""
        return word.span if word.text[0] == '"' else Span(word.document, word.end - len(word.name), word.end)

    def is_declaration(self, word: Word) -> bool:
        return any(word in symbol.declarations for symbol in self.symbols)

    def check_renamable(self) -> None:
        name = self.words[0].name
        if len(self.programs) > MOST_PROGRAMS:
            raise refusal(f"over {MOST_PROGRAMS} programs use `{name}`", "name the ones that matter with `--main`")
        for program, symbols in self.programs.items():
            used = {rule.origin.span.document.name for rule in program.program.rules if rule.origin.library}
            if library := next((word for word in self.words if word.document.name in used), None):
                stem = Path(library.document.name).stem
                raise refusal(f"the library `{stem}` has the name `{name}`", "copy it to a relation of your own")
            for symbol in symbols:
                if not symbol.definitions:
                    remedy = "name the columns in an `input` or `output` line first"
                    raise refusal(f"`{name}` takes its name from a variable or a file", remedy)
                if symbol.definitions[0].name != name:
                    raise refusal(f"a macro declares `{name}`", "rename it by hand")
                if symbol.kind == "instance":
                    raise refusal(f"`{name}` is a part of other names", "rename it by hand")
            for word in (word for symbol in symbols for word in program.symbols.uses(symbol)):
                if not set(program.symbols.meanings(word)) <= set(symbols):
                    raise refusal(f"it is not clear which `{name}` is meant at {_line(word.span)}", "rename it by hand")

    def note(self) -> str:
        """A name may also be that of a file, of a column in one, or of something that a run is given."""
        for program, symbols in self.programs.items():
            for symbol in symbols:
                if symbol.kind == "parameter":
                    return f"Whatever sets `{symbol.name}`, such as `--set`, has to use the new name too."
                if symbol.kind == "function" and program.program.dialect == "souffle":
                    return f"The code that supplies the functor `{symbol.name}` has to be renamed too."
            inputs = {written(each.name): each for each in program.program.declarations if each.is_input}
            outputs = {output.options.get("name") or written(output.name) for output in program.logic.outputs}
            for name, relation in program.symbols.relations.items():
                columns = {symbol.name for symbol in symbols if symbol.owner is relation}
                if name in inputs and program.program.dialect == "lemmasql" and columns & _headings(inputs[name]):
                    return f"The column of the data for `{name}` has to be renamed too."
                if relation in symbols and name in inputs and _is_found_by_name(inputs[name]):
                    return f"The file or table that fills `{name}` has to be renamed too."
                if relation in symbols and name in outputs and program.program.outputs:
                    return f"The output `{name}` will be written under its new name."
        return ""


def _headings(declaration: Declaration) -> set[str]:
    return {column.name for column in declaration.columns or () if not column.numbered}


def _is_found_by_name(declaration: Declaration) -> bool:
    unnamed = (each.kind == "facts" and not each.options.keys() & {"filename", "name"} for each in declaration.sources)
    return not declaration.sources or any(unnamed)


def uses_across(word: Word, program: Examination, programs_with: Callable[[Path], Iterable[Examination]]) -> Uses:
    """A file may be part of several programs, which then all have to agree on the name. So from each use we go on to
    the other programs that have its file, and to what it means in them.
    """
    if program.symbols.is_variable(word):
        return Uses(program.symbols.same_variable(word), {program: []})
    found: dict[tuple[str, int], Word] = {}
    uses, sharing = Uses(), dict[str, list[Examination]]()
    pending = [(program, symbol) for symbol in program.symbols.meanings(word)[:1]]
    while pending and len(uses.programs) <= MOST_PROGRAMS:
        program, symbol = pending.pop()
        if symbol in uses.programs.setdefault(program, []):
            continue
        uses.programs[program].append(symbol)
        for use in program.symbols.uses(symbol):
            if (place := (use.document.name, use.start)) in found:
                continue
            found[place], file = use, use.document.name
            if file not in sharing:
                others = (other for other in programs_with(Path(file)) if other.main != program.main)
                sharing[file] = [program, *islice(others, MOST_PROGRAMS)]
            for other in sharing[file]:
                twin = other.symbols.files[file].at(use.start) if file in other.symbols.files else None
                meanings = other.symbols.meanings(twin) if twin else []
                if twin and (other.symbols.is_settled(twin) or len(meanings) == 1):
                    pending += [(other, meaning) for meaning in meanings]
    uses.words = [found[place] for place in sorted(found)]
    return uses


def edits_for(uses: Uses, name: str) -> list[Edit]:
    first, program = uses.words[0], next(iter(uses.programs))
    kind, is_native = uses.symbols[0].kind if uses.symbols else "variable", program.program.dialect == "lemmasql"
    name = name.strip().removeprefix("$") if kind == "parameter" else name.strip()
    if kind == "column" and is_native:
        name = name[1:-1] if re.fullmatch(r'".+"', name) else name
    elif not re.fullmatch(r"[^\W\d]\w*" if is_native else r"[A-Za-z_?][A-Za-z0-9_?]*", name) or name == "_":
        raise refusal(f"`{name}` is no name", "use letters, digits and `_`")
    elif is_native and (name[0].isupper() or name[0] == "_") != (kind == "variable"):
        wanted = "a capital" if kind == "variable" else "a lowercase letter"
        raise refusal(f"`{name}` cannot name a {kind}", f"start it with {wanted}")
    if name != first.name and _is_taken(name, uses):
        raise refusal(f"the name `{name}` is taken", "choose another")
    return [Edit(uses.place(word), spelt(name) if kind == "column" and is_native else name) for word in uses.words]


def _is_taken(name: str, uses: Uses) -> bool:
    """Two things under one name need not be an error: they may just become one."""
    if not uses.symbols:
        return any(word.text == name for word in uses.words[0].statement())
    return any(_clashes(name, symbol, program.symbols) for program, own in uses.programs.items() for symbol in own)


def _clashes(name: str, symbol: Symbol, symbols: Symbols) -> bool:
    if symbol.owner:
        return name in symbol.owner.columns
    words = [word for file in symbols.files.values() for word in file.named.get(name, ())]
    if symbol.kind == "macro":
        return bool(words)
    if symbol.kind in ("relation", "function") and any(word.precedes("(") and not word.follows("$") for word in words):
        return True  # even a built-in function, whose calls would change their meaning
    is_built_in = (symbol.kind, name) == ("parameter", "today")
    return is_built_in or any(other.name == name and other.kind in (symbol.kind, "macro") for other in symbols)


def check_one_name_each(changed: Collection[Path], others: Iterable[Path]) -> None:
    """Through a link, a file would be edited twice, or would change under a program or an editor that we leave out."""
    names: dict[tuple[int, int], Path] = {}
    for path in (*changed, *others):
        with suppress(OSError):  # it has not been saved yet
            status = os.stat(path)
            first = names.setdefault((status.st_dev, status.st_ino), path) if status.st_ino else path
            if first != path and first in changed:
                raise refusal(f"{first} and {path} are the same file", "include and open it under one name")


def check_unchanged(before: Examination, after: Examination) -> None:
    """Raises a refusal if a rename has given the program an error, or another meaning."""
    remedy = "choose another name, or rename it by hand"
    old, new = (Counter(map(_identity, program.diagnostics)) for program in (before, after))
    for problem in after.diagnostics:
        if problem.severity == "error" and new[_identity(problem)] > old[_identity(problem)]:
            raise refusal(f"this would cause an error at {_line(problem.span)}: {problem.message}", remedy)
    if (span := first_difference(before.analysis, after.analysis)) is not None:
        place = _line(span) if span.document.name else before.main.name
        raise refusal(f"this would change what the rules mean at {place}", remedy)
    if (span := reordered_ties(before.logic, after.logic)) is not None:
        message = f"this would change how ties are settled at {_line(span)}, which goes by the names of the variables"
        raise refusal(message, "add the variables that should settle them to the sort keys")


def _identity(problem: Diagnostic) -> tuple[str, str, int]:
    """What stays the same of an error when a name in it changes."""
    return problem.code, problem.span.document.name, problem.span.line


def note_on_columns(before: Examination, after: Examination) -> str:
    """The column of an output may take its name from a variable."""
    for output in before.logic.outputs if before.program.dialect == "lemmasql" else ():
        if (old := before.logic.relations.get(output.name)) and (new := after.logic.relations.get(output.name)):
            for was, now in zip(old.columns, new.columns, strict=False):
                if was.name != now.name:
                    return f"The column `{was.name}` of the output `{output.name}` will be called `{now.name}`."
    return ""


def edited(edits: Iterable[Edit]) -> dict[Path, str]:
    """The texts that result. The edits of each file are in order."""
    pieces: dict[Path, list[str]] = defaultdict(list)
    rests: dict[Path, Span] = {}
    for (document, start, end), text in edits:
        path = Path(document.name)
        pieces[path] += [document.text[rests[path].start if path in rests else 0 : start], text]
        rests[path] = Span(document, end, len(document.text))
    return {path: "".join(own) + rests[path].text for path, own in pieces.items()}
