"""What tables a store has now. With this, a store can be read without analysing its rules."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from hashlib import sha256
from pathlib import Path

import duckdb

from lemmasql.errors import Diagnostic, RuleError, did_you_mean
from lemmasql.store import days
from lemmasql.store.compiled import Shape, StoredProgram, compile_definition
from lemmasql.store.definition import Columns, Definition, decode_columns, to_json
from lemmasql.store.ledger import Ledger
from lemmasql.store.rulesets import merge
from lemmasql.store.schema import DEFINITIONS
from lemmasql.syntax.names import from_storage, is_hidden
from lemmasql.syntax.tree import Program

DEFINES = re.compile(r"\b(function|type)\s+\w+\s*[(=%#]")


@cache
def this_release() -> str:
    """A digest of the code, so that a corrected build derives the tables again even if its version is the same."""
    digest = sha256(duckdb.__version__.encode())
    for file in sorted(Path(__file__).parent.parent.rglob("*.py")):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:16]


@dataclass(frozen=True, eq=False)
class Layout:
    """`release` names the lemmasql that made the tables. No other can rely on the hidden tables, or on any levels."""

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
        return to_json([self.source, self.shapes, encode_ledgers(self.ledgers), self.release])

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
    def compiled(self) -> StoredProgram:
        try:
            return compile_definition(self.source)
        except RuleError as error:
            note = "an earlier lemmasql took these rules into the store: correct them and set them again"
            raise RuleError(*(found._replace(notes=(*found.notes, note)) for found in error.diagnostics)) from None

    @cached_property
    def vocabulary(self) -> Program:
        """The functions and variants that a goal may use. Rules that seem to define none are not even parsed."""
        sets = self.definition.sets
        with suppress(RuleError):  # The tables of rules that this release refuses can still be asked about.
            if any(DEFINES.search(text) for rules in sets.values() for _, text in rules.files):
                whole = merge(sets)
                return Program(functions=whole.functions, variants=whole.variants)
        return Program()

    @cached_property
    def is_current(self) -> bool:
        """If not, the user's relations can be read, but all tables are made anew before any is maintained."""
        return self.release in (None, this_release()) and self.shapes == self.compiled.shapes

    @cached_property
    def visible(self) -> dict[str, Columns]:
        return {name: shape.columns for name, shape in self.shapes.items() if not is_hidden(name)}


EMPTY = Layout("none", Definition().encode())


def recorded_layout(connection: duckdb.DuckDBPyConnection, known: str = "true") -> Layout:
    """The definition and ledgers of the last commit for which `known` holds, with no tables."""
    query = f"SELECT definition, ledgers FROM {DEFINITIONS} WHERE {known} ORDER BY commit DESC LIMIT 1"
    for source, ledgers in connection.execute(query).fetchall():
        return Layout("", days.upgraded(source, connection, known), {}, decode_ledgers(ledgers))
    return EMPTY


def checked_layout(connection: duckdb.DuckDBPyConnection, rows: list[tuple[str, str]]) -> Layout:
    """The layout in the stored `rows`, which only save analysing the rules. If they are wrong, it is derived again."""
    recorded = recorded_layout(connection)
    with suppress(ValueError, TypeError, LookupError, AttributeError):
        [stored] = (Layout.decode(*row) for row in rows)
        stored = replace(stored, source=days.upgraded(stored.source, connection))
        if (stored.definition.encode(), stored.ledgers) == (recorded.definition.encode(), recorded.ledgers):
            return stored
    if recorded is EMPTY:
        return EMPTY
    return replace(recorded, token="derived", shapes=recorded.compiled.shapes, release="unknown")


def encode_ledgers(ledgers: Mapping[str, Ledger]) -> str:
    return to_json(dict(sorted(ledgers.items())))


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
