"""Says what a derived fact rests on, when somebody tries to retract it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from lemmasql.engine.maintenance.tables import Rows, Tables
from lemmasql.engine.maintenance.triggers import key_positions, matching
from lemmasql.errors import DataError, Diagnostic
from lemmasql.store.transaction import Transaction
from lemmasql.syntax.show import show_fact
from lemmasql.syntax.tree import Rule
from lemmasql.syntax.walk import positive_atoms, written

MOST_SUPPORTS = 5


def refuse_derived(transaction: Transaction, name: str, given: str, held: Rows) -> None:
    """`held` has those of the given facts that are base facts."""
    relation, tables = transaction.compiled.analysed.relations[name], transaction.tables
    if not relation.rules:
        return
    transaction.propagate()
    listed = tables.listed(name)
    others = f" EXCEPT SELECT {listed} FROM {held.table} AS held({listed})" if held else ""
    if fact := tables.temporary(f"SELECT {listed} {tables.among(name, given)}{others} ORDER BY ALL LIMIT 1"):
        [row] = transaction.connection.execute(f"FROM {fact.table}").fetchall()
        supports = (
            it for rule in relation.rules for it in _supports(rule, fact.table, key_positions(relation), tables)
        )
        message = f"{show_fact(name, row[: len(relation.columns)])} is derived, so it cannot be retracted"
        remedy = "retract what it rests on, or change the rule"
        raise DataError(Diagnostic("derived-fact", message, help=remedy, notes=tuple(islice(supports, MOST_SUPPORTS))))


def _supports(rule: Rule, fact: str, keys: list[int], tables: Tables) -> Iterator[str]:
    atoms = [
        atom for atom in positive_atoms(rule.body) if atom.relation.removesuffix("#base") == written(atom.relation)
    ]
    select = matching(rule, fact, keys, tables.catalog)
    query = select.sql([select.term(arg) for atom in atoms for arg in atom.args] or ["true"], distinct=True)
    for row in tables.connection.execute(f"{query} ORDER BY ALL LIMIT {MOST_SUPPORTS}").fetchall():
        values = iter(row)
        premises = ", ".join(show_fact(written(atom.relation), islice(values, len(atom.args))) for atom in atoms)
        yield f"by {rule.origin}" + f", from {premises}" * bool(premises)
