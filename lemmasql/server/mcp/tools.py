"""What each tool does. These run in a worker's thread, and give the lines of their reply."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import count

from lemmasql import Fact, Restricted
from lemmasql.errors import Error, did_you_mean
from lemmasql.memory import RULE_SETS, is_internal
from lemmasql.memory.errors import bad_request
from lemmasql.memory.models import STILL_PENDING, Model, RejectedLine
from lemmasql.memory.storage.rows import millis
from lemmasql.memory.triples.lines import parse_lines
from lemmasql.server import models
from lemmasql.server.engine import committed
from lemmasql.server.errors import code_of
from lemmasql.server.mcp import arguments, wording
from lemmasql.server.models import Committed
from lemmasql.server.service import Service

MOST_CHANGES = 50  # after a write
# Texts and comments are matched only to be stepped over.
ARROW = re.compile(r'"(?:[^"\\\n]|\\.)*"|(?:^|(?<=\.))[ \t]*[%#][^\n]*|(-->)', re.MULTILINE)
EVENT = re.compile(r"event_[0-9a-f]{20}")


def are_triples(text: str | None) -> bool:
    return any(found[1] for found in ARROW.finditer(text or ""))


class Tools:
    def __init__(self, service: Service) -> None:
        self.engine, self.memory, self.db = service.engine, service.memory, Restricted(service.engine.db, is_internal)

    # Writing

    def observe(self, call: arguments.Observe) -> list[str]:
        return self._observe_triples(call) if are_triples(call.facts) else self._observe_facts(call)

    def _observe_facts(self, call: arguments.Observe) -> list[str]:
        _refuse(call, "facts", "exclusive", "ts")
        known = self.engine.catalog().relations
        with self.db.transaction() as commit:
            source = call.source or f"observation_{commit.id}"
            self.db.add(call.facts, source=source, confidence=call.confidence, create=True)
        done = committed(commit)
        # A misspelt name makes a relation that no rule reads.
        new = [
            f"new relation `{name}` {did_you_mean(name, known)}".strip() for name in done.changes if name not in known
        ]
        return self._report(done, f"source={source}", *new)

    def _observe_triples(self, call: arguments.Observe) -> list[str]:
        _refuse(call, "triples", "confidence")
        at = millis(call.ts) if call.ts else None
        if at and at < 0:
            raise bad_request("`ts` is before 1970", "give such a date as an object: `Ada --born_on--> 1815-12-10`")
        done = self.memory.observe(call.facts, at=at, exclusive=call.exclusive, source=call.source)
        _require_some(done.added + done.updated + done.noop, done.rejected)
        counts = f"episode={done.episode} added={done.added} updated={done.updated} noop={done.noop}"
        return [counts, *done.notes, *wording.rejected(done.rejected), *self._consequences(done.commit)]

    def retract(self, call: arguments.Retract) -> list[str]:
        if call.facts and are_triples(call.facts):
            done = self.memory.retract(call.facts, source=call.source)
            _require_some(done.retracted + len(done.not_found), done.rejected)
            notes = [*(f"not found: {line}" for line in done.not_found), *wording.rejected(done.rejected)]
            return [f"retracted={done.retracted}", *notes, *self._consequences(done.commit)]
        if call.facts:
            return self._retract_facts(call.facts, call.source)
        if call.source:
            return self._retract_source(call.source)
        raise bad_request("there is nothing to retract", "give `facts`, `source`, or both")

    def _retract_facts(self, facts: str | None, source: str | None) -> list[str]:
        return self._report(committed(self.db.retract(facts, source=source)))

    def _retract_source(self, source: str) -> list[str]:
        """Its triples go through the memory's ledger, and so in a commit apart from its facts."""
        unknown = bad_request(f"there is no source `{source}`", "`why` shows the source of each fact")
        if any(not self.memory.has_event(event) for event in EVENT.findall(source)):
            raise unknown
        commit = self.memory.retract(source=source).commit
        lines = self._consequences(commit) if commit else []
        try:
            return [*lines, *self._retract_facts(None, source)]
        except Error as error:
            is_unknown = code_of(error) == "unknown-source"  # the store's remedy may name another scope's
            if not lines:
                raise (unknown if is_unknown else error) from None
            return lines if is_unknown else [*lines, "its triples are withdrawn, but its facts are not:", str(error)]

    def remember(self, call: arguments.Remember) -> list[str]:
        done = self.memory.remember(call.text)
        return [f"kept as {done.event_id}", *(done.project.warnings if done.project else [STILL_PENDING])]

    def canonicalize(self, call: arguments.Canonicalize) -> Iterable[str]:
        return wording.aliases(self.memory.aliases(call.facts))

    def install_rules(self, call: arguments.InstallRules) -> list[str]:
        """Rules that are there already keep their id, as a second copy would count twice in totals."""
        sets = self.engine.catalog().rules
        same = next((name for name, text in sets.items() if text.split() == call.rules.split()), None)
        name = call.id or same or next(free for n in count() if (free := f"b{n}") not in sets)
        if name in RULE_SETS:
            raise bad_request(f"the id `{name}` belongs to the memory", "give yours another")
        return self._report(committed(self.db.set_rules(call.rules, name)), f"id={name}")

    def uninstall(self, call: arguments.Uninstall) -> list[str]:
        return self._report(self.engine.remove_rules(call.id))

    def what_if(self, call: arguments.WhatIf) -> list[str]:
        kinds = {are_triples(text) for text in (call.facts, call.retract) if text}
        if len(kinds) != 1:
            raise bad_request("give `facts`, `retract` or both", "write both as facts, or both as triples")
        self.db.checked_goal(call.goal or "")
        size = models.Paged(limit=call.limit if call.goal else self.engine.most_rows)
        suppose = self.memory.what_if if kinds == {True} else self.db.what_if
        add, retract = call.facts or "", call.retract or ""
        page = self.engine.page(size, lambda limit: suppose(call.goal, add=add, retract=retract, limit=limit))
        return wording.solutions(page) if call.goal else wording.changes(page, call.limit)

    def _report(self, done: Committed, *notes: str) -> list[str]:
        return [*notes, *done.warnings, *self._consequences(done.commit if done.changed else None)]

    def _consequences(self, commit: int | None) -> list[str]:
        if commit is None:
            return ["nothing changed"]
        try:
            return [f"commit={commit}", *self._changes(commit - 1, commit, MOST_CHANGES)]
        except Error:  # the write stands, so this must not look like its failure
            return [f"commit={commit}", f"saved; `changes` with since={commit - 1} lists what followed"]

    # Reading

    def query(self, call: arguments.Query) -> list[str]:
        return wording.solutions(
            self.engine.query(call.model_copy(update={"goal": self.db.checked_goal(_goal(call.goal))}))
        )

    def why(self, call: arguments.Why) -> list[str]:
        return [self.db.why(_goal(call.fact), **call.model_dump(exclude={"fact"})).text()]

    def why_not(self, call: arguments.WhyNot) -> list[str]:
        return [self.db.why_not(_goal(call.fact), **call.model_dump(exclude={"fact"})).text()]

    def batches(self, _: arguments.Batches) -> list[str]:
        sets = self.engine.catalog().rules
        return [f"% id={name}\n{text.strip()}" for name, text in sets.items()] or ["there are no rules yet"]

    def dump(self, call: arguments.Dump) -> list[str]:
        if not (name := call.pred):
            relations = self.engine.catalog().relations
            return [wording.relation(*relation) for relation in relations.items()] or ["there are no relations yet"]
        self.db.check([name])
        columns = self.db.relations().get(name, ())
        variables = ", ".join(f"X{n}" for n, column in enumerate(columns) if not column.valid)
        goal, is_temporal = f"{name}({variables})" if variables else name, any(column.valid for column in columns)
        page = self.engine.query(models.Query(goal=goal, history=is_temporal, limit=call.limit))
        return wording.facts(name, is_temporal, page)

    def context(self, call: arguments.Context) -> list[str]:
        return [self.memory.context(call.query, call.budget_tokens).text]

    def changes(self, call: arguments.Changes) -> list[str]:
        latest = max((commit for commit, *_ in self.db.log(1)), default=0)
        return [f"commit={latest}", *self._changes(call.since, latest, call.limit)]

    def _changes(self, since: models.Moment, until: int, most: int) -> list[str]:
        hidden, size = (
            set(filter(wording.is_noise, self.engine.db.relations())),
            models.Paged(limit=self.engine.most_rows),
        )
        page = self.engine.page(size, lambda limit: self.engine.db.changes(since, until, without=hidden, limit=limit))
        return wording.changes(page, most)


def _goal(text: str) -> str:
    """A triple stands for its being current."""
    match parse_lines(text) if are_triples(text) else None:
        case [line], []:
            return str(Fact("current", line.triple))
    return text


def _refuse(call: Model, form: str, *names: str) -> None:
    for name in names:
        if getattr(call, name) not in (None, []):
            raise bad_request(f"`{name}` does not apply to {form}", "leave it out")


def _require_some(accepted: int, rejected: list[RejectedLine]) -> None:
    if rejected and not accepted:
        raise bad_request("\n".join(wording.rejected(rejected)), "write a triple a line: `Ada --owns--> car`")
