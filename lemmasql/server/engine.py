"""Answers the engine's requests on an untrusted connection, which reads no file and runs no SQL."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

from lemmasql import Column, Commit, Database, Restricted, Result, read_facts
from lemmasql.memory import RULE_SETS, is_internal
from lemmasql.server import models
from lemmasql.server.errors import Refusal
from lemmasql.server.models import Cell, Committed, Edit, Explanation
from lemmasql.server.workers import abandonable

Relations = dict[str, tuple[Column, ...]]

DECIMAL = re.compile(r"[+-]?\d{1,99}(\.\d{1,99})?([eE][+-]?\d{1,2})?")

# JSON has no values of these types, so callers send them as text.
FROM_TEXT: dict[str, Callable[[str], object]] = {
    "date": date.fromisoformat,
    "timestamp": datetime.fromisoformat,
    "decimal": lambda text: Decimal(text) if DECIMAL.fullmatch(text) else text,
}


class Page(NamedTuple):
    """`result` has one row more than `size` if the answer goes on, which is how we know that it was cut short."""

    result: Result
    size: int

    @property
    def is_truncated(self) -> bool:
        return len(self.result) > self.size

    def rows(self) -> list[tuple[Any, ...]]:
        return self.result.rows(self.size)

    def table(self) -> models.Table:
        warnings = list(map(str, self.result.warnings))
        return models.Table.model_construct(
            columns=self.result.columns, rows=self.rows(), truncated=self.is_truncated, warnings=warnings
        )


class Engine:
    def __init__(self, db: Database, most_rows: int) -> None:
        self.db, self.most_rows = db, most_rows

    # Writing

    @contextmanager
    def transaction(self, reason: str | None = None) -> Iterator[Commit]:
        """A transaction whose caller gets a timeout on time, even while the work is busy in Python."""
        with self.db.transaction(reason) as commit, abandonable():
            yield commit

    def edit_all(self, edits: list[Edit], reason: str | None = None) -> list[Committed]:
        """Makes one commit of all the edits. They were sent at the same time, so any order of them is right."""
        with self.transaction(reason) as commit:
            self.apply(edits)
        return [committed(commit, len(edits))] * len(edits)

    def apply(self, edits: list[Edit]) -> None:
        """Runs in the caller's transaction. No rows are read between the edits, so consequences are derived once."""
        relations = self.db.relations()
        for edit in edits:
            self._check_alone(edit, relations)
        for edit in _merged(edits):
            self._take_away(edit, relations)
            self._add(edit, relations)

    def _check_alone(self, edit: Edit, relations: Relations) -> None:
        """Checks that an edit names no relation of the memory, and that its texts parse on their own."""
        texts = filter(None, (edit.retract, edit.add))
        spelt = [fact.relation for text in texts for fact in read_facts(text, relations)]
        if taken := next(filter(is_internal, [*spelt, *edit.delete, *edit.insert]), None):
            raise Refusal("reserved", f"`{taken}` belongs to the memory", "give your relation another name")
        if edit.retract_matching:
            Restricted(self.db, is_internal).checked_pattern(edit.retract_matching)

    def _take_away(self, edit: Edit, relations: Relations) -> None:
        if edit.retract or edit.retract_matching or (edit.retract_source and not edit.delete):
            self.db.retract(edit.retract or None, matching=edit.retract_matching, source=edit.retract_source)
        for name, rows in edit.delete.items():
            typed = _typed(rows, relations.get(name, ()))
            self.db.delete(name, typed, valid=_validity(edit), source=edit.retract_source)

    def _add(self, edit: Edit, relations: Relations) -> None:
        how = edit.model_dump(include={"source", "confidence", "create"})
        if edit.add:
            self.db.add(edit.add, **how)
        for name, rows in edit.insert.items():
            self.db.insert(name, _typed(rows, relations.get(name, ())), valid=_validity(edit), **how)

    def set_rules(self, rules: models.RuleSet) -> Committed:
        with self.transaction() as commit:
            self.db.set_rules(rules.rules, _own(rules.name))
        return committed(commit)

    def remove_rules(self, name: str) -> Committed:
        with self.transaction() as commit:
            self.db.remove_rules(_own(name))
        return committed(commit)

    def what_if(self, request: models.WhatIf) -> Page:
        add, retract, matching = request.add or (), request.retract or (), request.retract_matching or ()
        suppose = partial(self.db.what_if, request.goal, add=add, retract=retract, matching=matching)
        with abandonable():
            return self.page(request, lambda limit: suppose(limit=limit))

    # Reading

    def catalog(self) -> models.Catalog:
        """Leaves out the memory's own workings."""
        rules = {name: text for name, text in self.db.rules().items() if name not in RULE_SETS}
        shown = {name: columns for name, columns in sorted(self.db.relations().items()) if not is_internal(name)}
        relations = {name: {column.name: str(column.type) for column in columns} for name, columns in shown.items()}
        return models.Catalog(rules=rules, relations=relations)

    def query(self, request: models.Query) -> Page:
        """JSON has no dates, so a setting that is text is read as its parameter's type."""
        how = request.model_dump(include={"as_of", "known_at", "history"})
        how["spelt"] = {name: value for name, value in request.settings.items() if isinstance(value, str)}
        how["settings"] = {name: value for name, value in request.settings.items() if name not in how["spelt"]}
        return self.page(request, lambda limit: self.db.query(request.goal, request.values, limit=limit, **how))

    def changes(self, request: models.Changes) -> Page:
        asked = request.model_dump(exclude={"limit"})
        return self.page(request, lambda limit: self.db.changes(limit=limit, **asked))

    def why(self, request: models.Why) -> Explanation:
        proof = self.db.why(**request.model_dump())
        return Explanation(text=proof.text(), data=proof.data())

    def why_not(self, request: models.WhyNot) -> Explanation:
        answer = self.db.why_not(**request.model_dump())
        return Explanation(text=answer.text(), data=answer.data())

    def page(self, request: models.Paged, fetch: Callable[[int], Result]) -> Page:
        """An answer is cut short only if the request gave a `limit`. Otherwise too many rows are an error."""
        size = request.limit or self.most_rows
        if size <= self.most_rows:
            page = Page(fetch(size + 1), size)
            if request.limit or not page.is_truncated:
                return page
        raise Refusal("limit", f"a reply has at most {self.most_rows:,} rows", "ask for less, or give a lower `limit`")


def committed(commit: Commit, requests: int = 1) -> Committed:
    return Committed(
        commit=commit.id,
        time=commit.time and commit.time.replace(tzinfo=UTC),
        changed=commit.is_new,
        changes={
            name: models.Change(gained=change.gained, lost=change.lost) for name, change in commit.changes.items()
        },
        warnings=list(map(str, commit.warnings)),
        requests=requests,
    )


def _merged(edits: Iterable[Edit]) -> list[Edit]:
    """Merges additions that differ only in their facts, since one large edit takes as few statements as a small one."""
    alike: dict[object, list[Edit]] = defaultdict(list)
    for edit in edits:
        alike[id(edit) if edit.takes_away else edit.model_dump_json(exclude={"add", "insert"})].append(edit)
    return [_joined(group) if group[1:] else group[0] for group in alike.values()]


def _joined(edits: list[Edit]) -> Edit:
    rows: dict[str, models.Rows] = defaultdict(list)
    for relation, added in (item for edit in edits for item in edit.insert.items()):
        rows[relation] += added
    texts = (edit.add.rstrip() for edit in edits if edit.add)
    text = "\n".join(facts if facts.endswith(".") else f"{facts}\n." for facts in texts)  # a last full stop is optional
    return edits[0].model_copy(update={"add": text, "insert": rows})


def _own(name: str) -> str:
    if name in RULE_SETS:
        raise Refusal("reserved", f"the rule set `{name}` belongs to the memory", "give yours another name")
    return name


def _validity(edit: Edit) -> tuple[datetime | None, datetime | None] | None:
    return (edit.valid_from, edit.valid_to) if edit.valid_from or edit.valid_to else None


def _typed(rows: models.Rows, columns: Iterable[Column]) -> list[object]:
    kinds = {column.name: column.type.kind for column in columns if not column.numbered}
    by_position = dict(enumerate(kinds.values()))
    return [
        {name: _read(cell, kinds.get(name)) for name, cell in row.items()}
        if isinstance(row, dict)
        else tuple(_read(cell, by_position.get(position)) for position, cell in enumerate(row))
        for row in rows
    ]


def _read(cell: Cell, kind: str | None) -> object:
    """Text that does not convert is passed on unchanged, so that the store reports it with its row and column."""
    if isinstance(cell, str) and kind in FROM_TEXT:
        with suppress(ValueError):
            return FROM_TEXT[kind](cell)
    return cell
