"""What each name in a program stands for.

Definitions are read off the words, so that one still counts while its statement has an error. A use is settled by the
tree where that has it, which tells a relation from a function or a text, and one component's relation from another's.
Elsewhere it is settled by the words around it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from lemmasql.editing.words import WORD_OPERATORS, Word, Words
from lemmasql.errors import Span
from lemmasql.syntax.names import written
from lemmasql.syntax.tree import Atom, Call, Const, Program
from lemmasql.syntax.walk import walk

Kind: TypeAlias = Literal[
    "relation", "column", "parameter", "function", "type", "component", "instance", "macro", "variable"
]

# The name after one of these, at the start of a statement, is a definition.
DEFINERS: dict[str, dict[str, Kind]] = {
    "lemmasql": {"input": "relation", "param": "parameter", "function": "function", "type": "type"},
    "souffle": {
        ".decl": "relation",
        ".functor": "function",
        **dict.fromkeys((".type", ".number_type", ".symbol_type"), "type"),
        ".comp": "component",
        ".init": "instance",
        "#define": "macro",
    },
}
LISTS_RELATIONS = {"output", ".input", ".output", ".printsize", ".limitsize", ".override", ".decl"}
NAMES_TYPES = {*DEFINERS["lemmasql"], ".decl", ".functor", ".type", ".comp", ".init"}
SOUFFLE_WORDS = {*WORD_OPERATORS, "count", "nil", "true", "false"}


@dataclass(eq=False)
class Symbol:
    """A column that takes its name from a variable or a file has no `declarations`."""

    kind: Kind
    name: str
    declarations: list[Word] = field(default_factory=list)
    heads: list[Word] = field(default_factory=list)
    columns: dict[str, Symbol] = field(default_factory=dict)
    owner: Symbol | None = None  # of a column

    @property
    def definitions(self) -> list[Word]:
        return self.declarations or self.heads


class Symbols:
    def __init__(self, program: Program, files: Iterable[Words]) -> None:
        self.dialect, self.files = program.dialect, {words.document.name: words for words in files}
        self.by_name: dict[tuple[Kind, str], list[Symbol]] = defaultdict(list)
        self.relations: dict[str, Symbol] = {}  # by their full names, which start with those of their instances
        self._settled: dict[Word, list[Symbol]] = {}
        self._scoped: dict[tuple[Kind, str, str], Symbol] = {}
        for words in self.files.values():
            for word in words.all:
                if word.first is word and (kind := DEFINERS[self.dialect].get("".join(word.text.split()))):
                    self._declare(kind, word)
        self._name_relations(program)
        self._settle_uses(program)
        for words in self.files.values():
            for word in words.all:
                if word.bracket is None and not word.in_body and word.first and word.precedes("(", ":-", ".", "["):
                    self._note_head(word)
            for word in words.named.get("output", ()) if self.dialect == "lemmasql" else ():
                self._declare_output_columns(word)

    def _symbol(self, kind: Kind, name: str, component: Word | None = None) -> Symbol:
        if (key := (kind, component.text if component and kind == "relation" else "", name)) not in self._scoped:
            self._scoped[key] = Symbol(kind, name)
            self.by_name[kind, name].append(self._scoped[key])
        return self._scoped[key]

    def _declare(self, kind: Kind, keyword: Word) -> None:
        word, declared = keyword.after, list[Symbol]()
        while word and word.is_name and word.first is keyword:
            declared.append(symbol := self._symbol(kind, word.name, word.component))
            symbol.declarations.append(word)
            self._settled[word] = [symbol]
            if kind == "relation" and not word.component:
                self.relations[word.name] = symbol
            if not (kind == "relation" and word.precedes(",") and word.after):
                break
            word = word.after.after
        if kind == "relation" and declared and word:  # those of `.decl a, b(x: number)` share their columns
            for symbol in declared[:-1]:
                symbol.columns = declared[-1].columns
            self._declare_columns(declared[-1], word)

    def _declare_columns(self, relation: Symbol, name: Word) -> None:
        for word in name.arguments():
            column = self.column(relation, word.name)
            column.declarations.append(word)
            self._settled[word] = [column]

    def _declare_output_columns(self, keyword: Word) -> None:
        for word in keyword.statement() if keyword.first is keyword else ():
            if word.bracket is None and word.text in self.relations:
                self._declare_columns(self.relations[word.text], word)

    def column(self, relation: Symbol, name: str) -> Symbol:
        return relation.columns.setdefault(name, Symbol("column", name, owner=relation))

    def _name_relations(self, program: Program) -> None:
        """Only the tree knows the full name that each instance gives to the relations of its component."""
        for declaration in program.declarations:
            if (word := self._word_at(declaration.span, declaration.name)) and word in self._settled:
                self.relations[written(declaration.name)] = self._settled[word][0]
            elif word is None and written(declaration.name) not in self.relations:
                self._declare_by_macro(written(declaration.name), declaration.span)
        if self.dialect == "lemmasql":
            self.relations |= {
                rule.head.relation: self._symbol("relation", rule.head.relation) for rule in program.rules
            }

    def _settle_uses(self, program: Program) -> None:
        bodies = (constraint.body for constraint in program.constraints)
        for node in walk((*program.rules, *bodies, *(function.body for function in program.functions))):
            if isinstance(node, Atom) and (relation := self.relations.get(written(node.relation))):
                if word := self._word_at(node.span, node.relation):
                    settled = self._settled.setdefault(word, [])
                    settled += [] if relation in settled else [relation]
            elif self.dialect == "lemmasql" and isinstance(node, (Call, Const)):
                # A function, or a text without quotes, may be spelt like a relation.
                name = node.function if isinstance(node, Call) else node.value
                if isinstance(name, str) and name in self.relations and (word := self._word_at(node.span, name)):
                    self._settled[word] = self.by_name.get(("function", name), []) if isinstance(node, Call) else []

    def _declare_by_macro(self, name: str, span: Span) -> None:
        """The place of what a macro makes is where the macro is used."""
        words = self.files.get(span.document.name)
        if (use := words and words.at(span.start)) and ("macro", use.name) in self.by_name:
            self.relations[name] = symbol = self._symbol("relation", name.rpartition(".")[2], use.component)
            symbol.declarations = symbol.declarations or [use]

    def _word_at(self, span: Span, name: str) -> Word | None:
        """The word that starts the span, if it is the name. A node that a macro or a rewrite made may have any span."""
        words = self.files.get(span.document.name)
        word = words.ending_before(span.start + 1) if words else None
        while word and word.text == "(":
            word = word.after
        return word if word and word.is_name and word.name == written(name).rpartition(".")[2] else None

    def _note_head(self, word: Word) -> None:
        """A head starts its statement, or follows the rule's label or, in Soufflé's dialect, another head."""
        is_labelled = self.dialect == "lemmasql" and word.follows(":") and word.keyword not in ("never", "warn")
        is_further = self.dialect == "souffle" and word.follows(",") and word.keyword[0] not in ".#"
        if not word.is_name or not (word.first is word or is_further or (is_labelled and word.keyword != "param")):
            return
        if self.dialect == "lemmasql" and word.text not in self.relations and not word.text[0].isupper():
            self.relations[word.text] = self._symbol("relation", word.text)  # all its rules have errors
        for relation in self.meanings(word):
            if relation.kind == "relation":
                relation.heads.append(word)
                is_first = self.dialect == "lemmasql" and relation.definitions == [word]
                for argument in (each for each in word.arguments() if is_first and each.precedes(":")):
                    self.column(relation, argument.name).declarations.append(argument)

    def __iter__(self) -> Iterator[Symbol]:
        return iter(self._scoped.values())

    def is_settled(self, word: Word) -> bool:
        return word in self._settled

    def meanings(self, word: Word) -> list[Symbol]:
        """There are several where a component is used in several ways, or where the words leave it open which."""
        if word in self._settled:
            return self._settled[word]
        if column := self._column_named(word):
            return [column]
        if not word.is_name:
            return []
        if macro := self.by_name.get(("macro", word.name)):
            return macro
        for kind in self._possible_kinds(word):
            if found := self.by_name.get((kind, word.name)):
                return self._in_reach(word, found) if kind == "relation" else found
        return []

    def _possible_kinds(self, word: Word) -> tuple[Kind, ...]:
        is_native = self.dialect == "lemmasql"
        if word.text[0] == "$":
            return ("parameter",)
        if word.follows("@"):
            return ("function",)
        if _is_case(word):
            return ()
        if word.precedes("(") and not word.follows("$") and word.keyword not in ("input", "type"):
            return ("relation", "function") if is_native else ("relation",)
        if word.bracket is None and (word.keyword in LISTS_RELATIONS or word.first is word):
            return () if word.precedes(":") else ("relation",)
        if not is_native and (word.follows(*LISTS_RELATIONS) or self._is_passed_as_relation(word)):  # in a macro
            return ("relation",)
        if word.keyword in (".comp", ".init"):
            return ("component", "type")
        if word.follows("as") or _is_cast_type(word) or (word.keyword in NAMES_TYPES and not word.precedes(":")):
            return ("type",)
        stands_alone = word.follows(":-", ",", ";", "not", "!") and word.precedes(",", ";", ".")
        return ("relation",) if is_native and stands_alone and word.bracket is None else ()

    def _is_passed_as_relation(self, word: Word) -> bool:
        """Whether it is a whole argument of a macro, whose body has that parameter where a relation stands."""
        is_whole = word.follows("(", ",") and word.precedes(",", ")")
        macros = self.by_name.get(("macro", word.callee.name), ()) if is_whole and word.callee else ()
        for name in (name for macro in macros for name in macro.declarations):
            parameters = {each.text for each in name.arguments() if each.position == word.position}
            uses = (each for each in name.statement() if each.text in parameters)
            if any(each.precedes("(") or each.follows(*LISTS_RELATIONS) for each in uses):
                return True
        return False

    def _in_reach(self, word: Word, relations: list[Symbol]) -> list[Symbol]:
        if word.component and (own := self._scoped.get(("relation", word.component.text, word.text))):
            return [own]
        # In a component, a bare name may be inherited. Anywhere else it is a full name.
        known = self.relations.get(word.text)
        return [known] if known and (not word.component or "." in word.text) else relations

    def _column_named(self, word: Word) -> Symbol | None:
        owners = self.meanings(name) if (name := relation_of_column(word)) else []
        return next((owner.columns[word.name] for owner in owners if word.name in owner.columns), None)

    def is_variable(self, word: Word) -> bool:
        if not word.is_name or word.text == "_" or word.precedes("(") or self.meanings(word):
            return False
        if self.dialect == "lemmasql":
            is_column = word.precedes(":") and word.callee is not None
            is_declared = word.keyword in ("input", "output", "type") or (is_column and word.keyword != "function")
            return (word.text[0].isupper() or word.text[0] == "_") and not is_declared
        is_other = word.follows("$", "@") or _is_cast_type(word) or word.text in SOUFFLE_WORDS
        return word.keyword[0] != "." and not is_other

    def same_variable(self, word: Word) -> list[Word]:
        return [each for each in word.statement() if each.text == word.text and self.is_variable(each)]

    def uses(self, symbol: Symbol) -> list[Word]:
        """Every word that may stand for the symbol, its definitions included."""
        named = (word for words in self.files.values() for word in words.named.get(symbol.name, ()))
        return [word for word in named if symbol in self.meanings(word)]


def relation_of_column(word: Word) -> Word | None:
    """If the word stands where a column is named, the name of its relation."""
    if word.precedes(":"):  # a named argument
        return word.callee if word.follows("(", ",") else None
    return word.first.after if word.first and _is_in_key(word) else None


def _is_in_key(word: Word) -> bool:
    """Whether a declaration lists it after `key`, `during` or `choice-domain`."""
    if word.keyword == "input":
        return word.bracket is not None and word.bracket.follows("key", "during")
    return word.keyword == ".decl" and (word.bracket or word).follows("choice-domain", ",")


def _is_case(word: Word) -> bool:
    """Whether it names one of the cases of a type that is being defined."""
    if word.keyword == ".type":
        return word.precedes("{")
    return word.keyword == "type" and word.bracket is None and (word.follows("|") or word.precedes("|", "("))


def _is_cast_type(word: Word) -> bool:
    """Whether it is the `T` of Soufflé's `as(x, T)`."""
    return word.follows(",") and word.precedes(")") and word.bracket is not None and word.bracket.follows("as")
