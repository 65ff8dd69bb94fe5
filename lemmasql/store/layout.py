"""What tables a store has now. With this, a store can be read without analysing its rules."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from hashlib import sha256
from typing import TYPE_CHECKING, NamedTuple

from lemmasql.errors import Diagnostic, RuleError, did_you_mean
from lemmasql.store.definition import Columns, Definition, decode_columns
from lemmasql.store.ledger import Ledger
from lemmasql.syntax.names import from_storage, is_hidden

if TYPE_CHECKING:
    from lemmasql.store.compiled import Compiled


class Shape(NamedTuple):
    """`fingerprint` stands for the rules that the rows, and their ranks, came from. Sources can give it rows directly
    if it `has_ledger`.
    """

    columns: Columns
    fingerprint: str
    is_ranked: bool
    has_ledger: bool


@cache
def this_release() -> str:
    from importlib.metadata import version

    return version("lemmasql")


@dataclass(frozen=True, eq=False)
class Layout:
    """`release` is that of the lemmasql which made the tables. The hidden ones, and all ranks, are its own affair."""

    token: str
    source: str  # the definition, encoded
    shapes: Mapping[str, Shape] = field(default_factory=dict)
    ledgers: Mapping[str, Ledger] = field(default_factory=dict)
    release: str | None = None

    @staticmethod
    def of(source: str, shapes: Mapping[str, Shape], ledgers: Mapping[str, Ledger]) -> Layout:
        layout = Layout("", source, shapes, ledgers, this_release())
        return replace(layout, token=sha256(layout.encode().encode()).hexdigest()[:24])

    def encode(self) -> str:
        return json.dumps([self.source, self.shapes, encode_ledgers(self.ledgers), self.release])

    @staticmethod
    def decode(token: str, text: str) -> Layout:
        source, shapes, ledgers, release = json.loads(text)
        shapes = {
            from_storage(name): Shape(decode_columns(columns), *rest) for name, (columns, *rest) in shapes.items()
        }
        return Layout(token if token.isalnum() else "", source, shapes, decode_ledgers(ledgers), release)

    @cached_property
    def definition(self) -> Definition:
        return Definition.decode(self.source)

    @cached_property
    def compiled(self) -> Compiled:
        from lemmasql.store.compiled import compile_definition

        try:
            return compile_definition(self.source)
        except RuleError as error:
            note = "an earlier lemmasql took these rules into the store: correct them and set them again"
            raise RuleError(*(it._replace(notes=(*it.notes, note)) for it in error.diagnostics)) from None

    @cached_property
    def is_current(self) -> bool:
        """If not, the user's relations can be read, but all tables are made anew before any is maintained."""
        return self.release in (None, this_release()) and self.shapes == self.compiled.shapes

    @cached_property
    def visible(self) -> dict[str, Columns]:
        return {name: shape.columns for name, shape in self.shapes.items() if not is_hidden(name)}


EMPTY = Layout("none", Definition().encode())


def encode_ledgers(ledgers: Mapping[str, Ledger]) -> str:
    return json.dumps(dict(sorted(ledgers.items())))


def decode_ledgers(text: str) -> dict[str, Ledger]:
    return {
        from_storage(name): Ledger(from_storage(its), n, decode_columns(columns))
        for name, (its, n, columns) in json.loads(text).items()
    }


def columns_in(relations: Mapping[str, Columns], name: str) -> Columns:
    if not isinstance(name, str) or name not in relations:
        remedy = did_you_mean(str(name), relations, f"declare it in the rules: `input {name}(...).`")
        raise RuleError(Diagnostic("unknown-relation", f"there is no relation `{name}`", help=remedy))
    return relations[name]
