"""Transaction time: the rules of a commit on the facts of that commit."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING

from lemmasql.engine.database import count_of
from lemmasql.engine.maintenance.recompute import evaluate
from lemmasql.engine.maintenance.tables import temporary_name
from lemmasql.engine.statistics import Input
from lemmasql.sql import text
from lemmasql.store.definition import Columns
from lemmasql.store.errors import refusal
from lemmasql.store.layout import EMPTY, Layout, decode_ledgers
from lemmasql.store.schema import COMMITS, DEFINITIONS, STATE, as_typed, table_in
from lemmasql.store.store import Session
from lemmasql.syntax.tree import Output

if TYPE_CHECKING:
    from lemmasql.store.transaction import Commit

    Moment = int | datetime | date | Commit


def latest_commit(session: Session) -> int:
    return count_of(session.connection, f"SELECT coalesce(max(id), 0) FROM {COMMITS}")


def commit_at(session: Session, moment: Moment) -> int:
    """The latest commit made by then, or 0 if there was none. A time with no zone is in UTC."""
    if isinstance(moment, date):
        if isinstance(moment, datetime) and moment.utcoffset() is not None:
            moment = moment.astimezone(UTC).replace(tzinfo=None)
        made = f"SELECT coalesce(max(id), 0) FROM {COMMITS} WHERE time <= {text.literal(moment)}"
        return count_of(session.connection, made)
    number = getattr(moment, "id", moment)
    latest = latest_commit(session)
    if type(number) is not int or not 0 <= number <= latest:
        raise refusal(
            "unknown-commit", f"there is no commit {number!r}", f"give a number from 0 to {latest}, or a time"
        )
    return number


class Present:
    """The relations as they are stored. A state's `condition` holds for the commits that made it."""

    condition = "true"

    def __init__(self, session: Session) -> None:
        self.layout = session.layout
        self.relations: Mapping[str, Columns] = session.layout.visible

    def tables(self, names: Iterable[str]) -> dict[str, str]:
        return {name: table_in(STATE, name) for name in names}


class Past:
    """The relations as they were. Those that are asked for are derived from the ledger alone."""

    def __init__(self, session: Session, commit: int) -> None:
        self.session, self.condition = session, f"commit <= {commit}"
        query = f"SELECT definition, ledgers FROM {DEFINITIONS} WHERE {self.condition} ORDER BY commit DESC LIMIT 1"
        found = session.connection.execute(query).fetchall()
        self.layout = Layout("", found[0][0], {}, decode_ledgers(found[0][1])) if found else EMPTY
        relations = self.layout.compiled.logic.relations
        self.relations: Mapping[str, Columns] = {name: it.columns for name, it in relations.items() if not it.hidden}

    def tables(self, names: Iterable[str]) -> dict[str, str]:
        if not (names := list(names)):
            return {}
        compiled, scratch = self.layout.compiled, self.session.aside()
        logic = replace(compiled.logic, outputs=tuple(map(Output, names)), checks=())
        needed, inputs = logic.needed_for(names), {}
        for name, base in compiled.bases.items():
            if base.name in needed:
                table = f"{scratch.database}.{temporary_name()}"
                ledger = self.layout.ledgers[name]._replace(columns=base.columns)
                facts = f"SELECT {as_typed(base.columns)} FROM ({ledger.standing(condition=self.condition)})"
                inputs[base.name] = Input(table, count_of(scratch.connection, f"CREATE TABLE {table} AS {facts}"))
        done = evaluate(logic, inputs, scratch, self.session.options)
        return {name: done.query(name) for name in names}


State = Present | Past


def state_at(session: Session, moment: Moment | None) -> State:
    if moment is None:
        return Present(session)
    commit = commit_at(session, moment)
    if not commit:
        remedy = "give a later time, or one of the commits that `log` lists"
        raise refusal("unknown-commit", "the store knew nothing then, before its first commit", remedy)
    is_latest = not session.is_writing and commit == latest_commit(session)
    return Present(session) if is_latest else Past(session, commit)
