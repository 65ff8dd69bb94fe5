"""What tables a store has now. With this, a store can be read without analysing its rules."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import duckdb

from lemmasql.errors import Diagnostic, RuleError, did_you_mean
from lemmasql.store.definition import Columns, Definition, decode_columns
from lemmasql.store.ledger import Ledger
from lemmasql.store.schema import DEFINITIONS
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
    """The version, with a digest of the package's code.

    So a corrected build derives a store's tables again, whether or not its version was raised.
    """
    from importlib.metadata import version

    package, digest = Path(__file__).parent.parent, sha256(duckdb.__version__.encode())
    for file in sorted(package.rglob("*.py")):
        digest.update(file.read_bytes())
    return f"{version('lemmasql')}+{digest.hexdigest()[:12]}"


@dataclass(frozen=True, eq=False)
class Layout:
    """`release` names the lemmasql that made the tables. No other can rely on the hidden tables, or on any ranks."""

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
            raise RuleError(*(found._replace(notes=(*found.notes, note)) for found in error.diagnostics)) from None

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
        from_storage(name): Ledger(from_storage(relation), number, decode_columns(columns))
        for name, (relation, number, columns) in json.loads(text).items()
    }


def all_ledgers(connection: duckdb.DuckDBPyConnection) -> list[Ledger]:
    """Every ledger that a commit has had, with those of one relation from the oldest to the newest."""
    found = connection.execute(f"SELECT ledgers FROM {DEFINITIONS} GROUP BY ALL ORDER BY max(commit)").fetchall()
    by_table = {ledger.table: ledger for (encoded,) in found for ledger in decode_ledgers(encoded).values()}
    return sorted(by_table.values())


def columns_in(relations: Mapping[str, Columns], name: str) -> Columns:
    if not isinstance(name, str) or name not in relations:
        remedy = did_you_mean(str(name), relations, f"declare it in the rules: `input {name}(...).`")
        raise RuleError(Diagnostic("unknown-relation", f"there is no relation `{name}`", help=remedy))
    return relations[name]
