"""A rule set with all that it needs to be read again: the text of each file, its parameters and its folders."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from lemmasql.arguments import checked_rules
from lemmasql.errors import NOWHERE, Diagnostic, Document, RuleError, Span
from lemmasql.syntax.databases import reading_from
from lemmasql.syntax.files import DISK, Files, package_folder, relative_path
from lemmasql.syntax.parse import parse
from lemmasql.syntax.passwords import hide_passwords
from lemmasql.syntax.tree import Program, Value

LIBRARY = "library:"
MAIN = "main"
SET_NAME = re.compile(r"\w[\w .:-]{0,199}")


class RuleSet(NamedTuple):
    """`files` has the text of the file `root` and of those it includes, by their paths from `folder`."""

    folder: str
    root: str
    files: tuple[tuple[str, str], ...]
    includes: tuple[str, ...] = ()
    macros: tuple[str, ...] = ()
    facts: str | None = None
    settings: tuple[tuple[str, Value], ...] = ()
    reads_sources: bool = True
    database: str | None = None  # for the inputs that name no source

    @property
    def text(self) -> str:
        return dict(self.files)[self.root]

    @property
    def reads_today(self) -> bool:
        return any("$today" in text for _, text in self.files)

    @property
    def program(self) -> Program:
        return reading_from(self.database, _parsed(self._replace(facts=None, settings=(), database=None)))


def read_rules(
    rules: str | Path, name: str, trusted: bool, includes: Sequence[Path] = (), macros: Sequence[str] = ()
) -> RuleSet:
    rules = checked_rules(rules)
    if not isinstance(name, str) or not SET_NAME.fullmatch(name):
        raise RuleError(Diagnostic("bad-name", f"{name!r} cannot name a rule set", help="use letters, digits, _ and -"))
    if isinstance(rules, Path):
        folder, root, text = rules.absolute().parent, rules.name, DISK.read(rules, NOWHERE).text
    else:
        folder, root, text = Path.cwd(), "<rules>" if name == MAIN else f"<{name}>", hide_passwords(rules, trusted)
    shelf = _Shelf(str(folder), {root: text}, trusted)
    found = RuleSet(str(folder), root, (), tuple(str(include.absolute()) for include in includes), tuple(macros))
    program = _parse(found, shelf)
    if not trusted:
        _refuse_sources(program)
    return found._replace(files=tuple(shelf.texts.items()))


def parse_alone(text: str, name: str, typed: bool = False, foreign_names: Collection[str] = ()) -> Program:
    """A text that may name no file."""
    return _parse(RuleSet("", name, ()), _Shelf("", {name: text}, trusted=False), typed, foreign_names)


@lru_cache(maxsize=64)
def _parsed(rules: RuleSet) -> Program:
    return _parse(rules, _Shelf(rules.folder, dict(rules.files), None))


def _parse(rules: RuleSet, shelf: Files, typed: bool = False, foreign_names: Collection[str] = ()) -> Program:
    includes = list(map(Path, rules.includes))
    return parse(Path(rules.folder, rules.root), includes, rules.macros, shelf, typed, foreign_names)


class _Shelf(Files):
    """Keeps the text of each file that it reads.

    If not `trusted`, it reads only libraries from the disk. If `trusted` is None, it reads only the texts that it has.
    """

    def __init__(self, folder: str, texts: dict[str, str], trusted: bool | None) -> None:
        self.folder, self.texts, self.trusted = folder, texts, trusted
        self.used: dict[str, str] = {}

    def key(self, path: Path) -> str:
        """Libraries go by a name that is the same wherever lemmasql is installed."""
        own = relative_path(path, self.folder or ".")
        whole, libraries = Path(os.path.abspath(path)), package_folder("lemmasql.rules")
        is_library = whole.parent.parent == libraries and whole.parent.name == whole.stem and whole.suffix == ".dl"
        return LIBRARY + whole.name if is_library and own not in self.texts else own

    def exists(self, path: Path) -> bool:
        if self.trusted is None:
            return self.key(path) in self.texts
        return not self.trusted or DISK.exists(path)

    def read(self, path: Path, named_at: Span = NOWHERE) -> Document:
        if (key := self.key(path)) not in self.texts:
            if not self.trusted and not key.startswith(LIBRARY):
                raise RuleError(Diagnostic("untrusted", "no file can be included here", named_at, "paste its text in"))
            self.texts[key] = DISK.read(path, named_at).text
        self.used[key] = self.texts[key]
        return Document(key, self.texts[key])


def _refuse_sources(program: Program) -> None:
    """A bare `.input` names no file, and reads none unless the caller gives a folder."""
    for declaration in program.declarations:
        for source in declaration.sources:
            if source.kind != "facts" or source.options:
                remedy = f"declare the columns of `{declaration.name}`, and add its facts"
                raise RuleError(Diagnostic("untrusted", "these rules can read no file or SQL", source.span, remedy))


def in_step_with(newest: RuleSet, rules: RuleSet) -> RuleSet:
    """The sets form one program, so a file or a parameter that two of them have is as it was given last."""
    values, texts = dict(newest.settings), {_place(newest, key): text for key, text in newest.files}
    rules = rules._replace(settings=tuple((name, values.get(name, value)) for name, value in rules.settings))
    if all(texts.get(_place(rules, key), text) == text for key, text in rules.files):
        return rules
    own = {
        place if place.startswith(LIBRARY) else relative_path(place, rules.folder): text
        for place, text in texts.items()
    }
    shelf = _Shelf(rules.folder, dict(rules.files) | own, None)
    _parse(rules, shelf)
    return rules._replace(files=tuple(shelf.used.items()))


def merge(sets: Mapping[str, RuleSet]) -> Program:
    """A file that several sets include counts once."""
    whole, seen = Program(), set[str]()
    for position, (name, rules) in enumerate(sets.items()):
        places = {key: _place(rules, key) for key, _ in rules.files}
        program = _without({key for key, place in places.items() if place in seen}, rules.program)
        seen.update(places.values())
        if position and program.dialect != whole.dialect:
            message = f"the rule set `{name}` is not in the dialect of the others"
            raise RuleError(Diagnostic("dialect", message, help="keep one dialect in a store"))
        parts = {
            field: getattr(whole, field) + part for field, part in program._asdict().items() if type(part) is tuple
        }
        whole = program._replace(**parts)
    return whole


def _place(rules: RuleSet, key: str) -> str:
    return key if key.startswith(LIBRARY) else os.path.normpath(Path(rules.folder, key))


def _without(documents: set[str], program: Program) -> Program:
    if not documents:
        return program
    return program._replace(
        rules=tuple(rule for rule in program.rules if rule.origin.span.document.name not in documents),
        constraints=tuple(check for check in program.constraints if check.origin.span.document.name not in documents),
        declarations=tuple(line for line in program.declarations if line.span.document.name not in documents),
        parameters=tuple(line for line in program.parameters if line.span.document.name not in documents),
        functions=tuple(line for line in program.functions if line.span.document.name not in documents),
        outputs=tuple(line for line in program.outputs if line.span.document.name not in documents),
    )
