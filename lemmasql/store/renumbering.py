"""Keeps a row that was retracted by hand retracted, when an edit to its file gives it another number.

The number in a `row` column is part of the fact, so the retraction has to move with it. Equal rows are told apart by
their order: if the second of three was retracted, the second stays retracted.
"""

from __future__ import annotations

from lemmasql.errors import DataError, Diagnostic
from lemmasql.sql.select import union
from lemmasql.store.inputs import Contents
from lemmasql.store.ledger import Ledger, Source
from lemmasql.store.schema import ROW, slots
from lemmasql.store.transaction import Transaction
from lemmasql.syntax.intervals import is_temporal, without_time
from lemmasql.syntax.show import show_fact

RENUMBERING = Source("caller", "renumbering")


def move_retractions(transaction: Transaction, ledger: Ledger, files: Contents) -> list[str]:
    """Runs before the files' new rows enter the ledger. Gives tables of the facts that it touched."""
    numbers = [slot for slot, column in zip(slots(ledger.columns), ledger.columns, strict=False) if column.numbered]
    if not numbers or not files:
        return []
    groups = _equal_rows(transaction, ledger, numbers, files)
    moves = []
    query = f"SELECT rowid, retracted, before, after, {ledger.slots} FROM {groups} WHERE after != before ORDER BY ALL"
    for group, retracted, before, after, *row in transaction.connection.execute(query).fetchall():
        targets = _targets(set(retracted), before, after)
        if is_temporal(ledger.columns):
            if before and targets != set(retracted) & set(before):
                raise _refusal(ledger, row, "`retract --source FILE`, run again, and then retract the row anew")
            continue
        if targets is None:
            remedy = "lift the retraction (`add` it and `retract` it with one `--source`), run, and retract anew"
            raise _refusal(ledger, row, remedy)
        moves += [f"({group}, {number}, {number in targets})" for number in sorted(targets ^ set(retracted))]
    if not moves:
        return []
    items = ", ".join("number" if slot in numbers else slot for slot in slots(ledger.columns))
    moved = f"{groups} AS groups JOIN (VALUES {', '.join(moves)}) AS moves(id, number, is_target) ON id = groups.rowid"
    transaction.append(ledger, "retract", RENUMBERING, f"SELECT {items}, NULL FROM {moved} WHERE is_target")
    # Only adding a fact by hand ends its retraction. Withdrawing it again leaves the fact to the files.
    transaction.append(ledger, "add", RENUMBERING, f"SELECT {items}, NULL FROM {moved} WHERE NOT is_target")
    transaction.append(ledger, "withdraw", RENUMBERING, f"SELECT {items}, NULL FROM {moved} WHERE NOT is_target")
    return [f"(SELECT {items} FROM {moved}) AS moved({ledger.names})"]


def _equal_rows(transaction: Transaction, ledger: Ledger, numbers: list[str], files: Contents) -> str:
    """A table with a row for each group of rows that differ only in their numbers, and of which some are retracted.

    It lists the numbers that are `retracted`, and those that the files gave the group `before` and give it `after`.
    """
    number, own = numbers[0], slots(ledger.columns)
    values = [slot for slot in slots(without_time(ledger.columns)) if slot not in numbers]
    is_retracted = (
        "max(id) FILTER (action IN ('retract', 'end')) > coalesce(max(id) FILTER (action = 'add'), 0)"
        if not is_temporal(ledger.columns)
        else "bool_or(action IN ('retract', 'end'))"
    )
    by_hand = ledger.entries(condition="kind = 'caller'")
    retracted = f"SELECT {ledger.slots} {by_hand} GROUP BY ALL HAVING {is_retracted}"
    items = ", ".join(slot if slot in values else f"min({slot}) AS {slot}" for slot in own)
    groups = transaction.tables.temporary(
        f"SELECT {items}, list({number}) AS retracted FROM ({retracted}) GROUP BY ALL HAVING count(*) > 0"
    )
    same = " AND ".join(f"rows.{slot} IS NOT DISTINCT FROM groups.{slot}" for slot in values) or "true"
    from_files = ledger.entries(condition="kind = 'file'")
    before = (
        f"SELECT {ledger.slots} FROM (SELECT * {from_files}) AS rows SEMI JOIN {groups.table} AS groups ON {same} "
        "GROUP BY ALL HAVING sum(if(action = 'add', 1, -1)) > 0"
    )
    after = f"FROM ({union([f'SELECT * FROM ({rows})' for rows in files.values()])}) AS rows({ledger.slots}, {ROW})"
    lists = (
        f"(SELECT list_sort(coalesce(list(rows.{number}), [])) FROM ({rows}) AS rows WHERE {same}) AS {name}"
        for name, rows in (("before", before), ("after", after))
    )
    return transaction.tables.temporary(f"SELECT *, {', '.join(lists)} FROM {groups.table} AS groups").table


def _targets(retracted: set[int], before: list[int], after: list[int]) -> set[int] | None:
    """The numbers that the retracted rows of a group have now, or None if that cannot be told."""
    if not after:  # the retractions wait for the rows to return
        return retracted
    if not before:
        return set(after[: len(retracted)])
    if len(after) < len(before) and after != before[: len(after)] and not retracted.isdisjoint(before):
        return set(after) if retracted.issuperset(before) else None
    return {new for old, new in zip(before, after, strict=False) if old in retracted}


def _refusal(ledger: Ledger, row: list[object], remedy: str) -> DataError:
    fact = show_fact(ledger.relation, row[: len(without_time(ledger.columns))])  # type: ignore[arg-type]
    message = f"{fact} was retracted by hand, and its retraction cannot follow the new numbers of its file's rows"
    return DataError(Diagnostic("renumbered-row", message, help=remedy))
