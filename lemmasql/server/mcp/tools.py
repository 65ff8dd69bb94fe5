"""What each tool does. These run in a worker's thread, and give the lines of their reply."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from functools import partial
from itertools import count

from lemmasql import Commit, Error, Fact, Restricted, read_facts
from lemmasql.memory import RULE_SETS, is_internal
from lemmasql.memory.errors import bad_request
from lemmasql.memory.models import Forgetting, Model, QueryScope
from lemmasql.memory.storage.rows import millis
from lemmasql.memory.triples.lines import parse_lines
from lemmasql.server import models
from lemmasql.server.engine import Page
from lemmasql.server.errors import code_of
from lemmasql.server.mcp import arguments, lessons, wording
from lemmasql.server.mcp.witnesses import Witnesses
from lemmasql.server.service import Service

MOST_CHANGES = 50  # after a write
# Texts and comments are matched only to be stepped over.
ARROW = re.compile(r'"(?:[^"\\\n]++|\\.)*+"|(?:^|(?<=\.))[ \t]*[%#][^\n]*|(-->)', re.MULTILINE)
EVENT = re.compile(r"event_[0-9a-f]{20}")


def are_triples(text: str | None) -> bool:
    return any(found[1] for found in ARROW.finditer(text or ""))


class Tools:
    def __init__(self, service: Service, agent: str | None) -> None:
        self.engine, self.memory, self.db = service.engine, service.memory, Restricted(service.engine.db, is_internal)
        self.witnesses = Witnesses(service.db, agent)
        self.known_relations: Collection[str] = ()  # for suggestions in errors, which are worded outside the worker

    def note_relations(self) -> None:
        self.known_relations = list(self.db.relations())

    # Facts and triples

    def observe(self, call: arguments.Observe) -> list[str]:
        return self._observe_triples(call) if are_triples(call.facts) else self._observe_facts(call)

    def _observe_facts(self, call: arguments.Observe) -> list[str]:
        _refuse(call, "facts", "exclusive")
        known = self.db.relations()
        facts = _from(call.ts, read_facts(call.facts, known))
        with self.db.transaction() as commit:
            source, text = call.source or f"observation_{commit.id}", _written(facts) if call.ts else call.facts
            self.db.add(text, source=source, confidence=call.confidence, create=True)
            self.witnesses.record(statements := self.witnesses.statements(facts), source)
        # A misspelt name makes a relation that no rule reads.
        new = dict.fromkeys(fact.relation for fact in facts if fact.relation not in known)
        notes = [f"new relation `{name}` {lessons.similar_name(name, known)}".strip() for name in new]
        counts = f"observed={len(facts)}" if call.source else f"observed={len(facts)} source={source}"
        return self._report(commit, [counts, *notes], {f"+ {statement}" for statement in statements})

    def _observe_triples(self, call: arguments.Observe) -> list[str]:
        _refuse(call, "triples", "confidence")
        given = _as_current("+", call.facts)
        done = self.memory.observe(
            call.facts, None, _millis(call.ts), call.exclusive, call.source, self.witnesses.agent
        )
        counts = f"episode={done.episode} added={done.added} updated={done.updated} noop={done.noop}"
        return [counts, *done.notes, *self._consequences(done.commit, given)]

    def retract(self, call: arguments.Retract) -> list[str]:
        if call.matching is not None:
            _refuse(call, "a pattern", "facts")
            return self._retract_matching(call, call.matching)
        if call.facts:
            if are_triples(call.facts):
                return self._retract_triples(call)
            return self._retract_facts(call, read_facts(call.facts, self.db.relations()))
        _refuse(call, "a whole source", "ts")
        if call.source:
            return self._retract_source(call.source, call.reason)
        raise bad_request("there is nothing to retract", "give `facts`, `matching` or `source`")

    def _retract_triples(self, call: arguments.Retract) -> list[str]:
        given, notes = _as_current("-", call.facts or ""), list[str]()
        done = self.memory.retract(
            call.facts or "",
            source=call.source,
            at=_millis(call.ts),
            reason=call.reason,
            author=self.witnesses.agent,
            spare=lambda triple, agents: self._spared(call, triple, agents, notes),
        )
        notes += (f"not found: {line}" for line in done.not_found)
        return [f"retracted={done.retracted}", *notes, *self._consequences(done.commit, given)]

    def _retract_matching(self, call: arguments.Retract, pattern: str) -> list[str]:
        """The facts are retracted as if they were listed, so that the word of other agents stands here too."""
        if matched := "".join(f"{fact}.\n" for (fact,) in self.db.matching(_facts_only(pattern))):
            return self._retract_facts(call, read_facts(matched, self.db.relations()))
        return ["no observed fact matches", "nothing changed"]

    def _retract_facts(self, call: arguments.Retract, given: list[Fact]) -> list[str]:
        facts, notes = _from(call.ts, given), list[str]()
        self.db.check(fact.relation for fact in facts)
        statements = self.witnesses.statements(facts)
        witnessed = self.witnesses.of_facts(statements, call.source)
        by_source, obsolete = dict[str | None, list[Fact]](), []
        for fact, statement in zip(facts, statements, strict=True):
            rows = witnessed[statement]
            spared = self._spared(call, statement, {agent for *_, agent in rows}, notes)
            theirs = {source for _, source, agent in rows if agent in spared}
            for source in {source for _, source, _ in rows} - theirs if spared else [call.source]:
                by_source.setdefault(source, []).append(fact)
            obsolete += [row for row in rows if row[2] not in spared and not fact.valid]
        with self.db.transaction(call.reason) as commit:
            for source, listed in by_source.items():
                self.db.retract(_written(listed), source=source)
            self.witnesses.remove(obsolete)
        return self._report(commit, notes, {f"- {statement}" for statement in statements}, "retracted")

    def _spared(self, call: arguments.Retract, statement: str, agents: set[str], notes: list[str]) -> set[str]:
        """Naming a source overrides whoever cited it. The agent is told of any other's word, kept or not."""
        others = agents - {self.witnesses.agent}
        spared = set() if call.override or call.source else others
        if others:
            outcome = "whose word stands; `override` withdraws that too" if spared else "whose word is withdrawn"
            notes.append(f"{statement} was observed by {', '.join(sorted(others))}, {outcome}")
        return spared

    def _retract_source(self, source: str, reason: str | None) -> list[str]:
        """Its triples go through the memory's ledger, and so in a commit apart from its facts."""
        unknown = bad_request(f"there is no source `{source}`", "`why` shows the source of each fact")
        if any(not self.memory.has_event(event) for event in EVENT.findall(source)):
            raise unknown
        triples = self.memory.retract(source=source, reason=reason, author=self.witnesses.agent).commit
        lines = self._consequences(triples) if triples else []
        witnessed = self.witnesses.of_source(source)
        try:
            with self.db.transaction(reason) as commit:
                self.db.retract(source=source)
                self.witnesses.remove(witnessed)
        except Error as error:
            is_unknown = code_of(error) == "unknown-source"  # the store's remedy may name another scope's
            if not lines:
                raise (unknown if is_unknown else error) from None
            refusal = ["its triples are withdrawn, but its facts are not:", *lessons.lesson(error.diagnostics, ())]
            return lines if is_unknown else [*lines, *refusal]
        return [*lines, *self._report(commit, [])]

    def canonicalize(self, call: arguments.Canonicalize) -> Iterable[str]:
        _as_current("+", call.facts)
        return wording.aliases(self.memory.aliases(call.facts))

    # Notes

    def remember(self, call: arguments.Remember) -> list[str]:
        before, fields = self._latest(), call.model_dump(exclude={"ts"})
        done = self.memory.remember(
            fields.pop("text"), observed_at_unix_ms=_millis(call.ts), author=self.witnesses.agent, **fields
        )
        lines = [f"kept as {done.event_id}"]
        if not done.project or done.project.events_skipped:
            lines.append("it could not be distilled yet, so `context` will not find it for now")
        ended = (change for change in self.memory.note_changes(before) if change.change == "replaced")
        return [*lines, *map(wording.note, ended), *self._following(before)]

    def forget(self, call: arguments.Forget) -> list[str]:
        return self._forgetting("forgotten", self.memory.forget(call.id, call.reason, author=self.witnesses.agent))

    def restore(self, call: arguments.Restore) -> list[str]:
        return self._forgetting("restored", self.memory.restore(call.id, call.reason, author=self.witnesses.agent))

    def _forgetting(self, outcome: str, done: Forgetting) -> list[str]:
        if done.commit is None:
            return ["nothing changed"]
        return [f"{outcome}: {', '.join(done.ids)}", *self._following(done.commit - 1)]

    # Rules

    def install_rules(self, call: arguments.InstallRules) -> list[str]:
        """Rules that are there already keep their id, as a second copy would count twice in totals."""
        sets = self.engine.catalog().rules
        same = next((name for name, text in sets.items() if text.split() == call.rules.split()), None)
        name = call.id or same or next(free for n in count() if (free := f"b{n}") not in sets)
        return self._report(self.db.set_rules(call.rules, _own(name)), [f"id={name}"])

    def uninstall(self, call: arguments.Uninstall) -> list[str]:
        try:
            return self._report(self.db.remove_rules(_own(call.id)), [])
        except Error as error:
            if code_of(error) != "unknown-relation":
                raise
            place = error.diagnostics[0].span.place
            message = f"the rule at {place} reads a relation that only this batch gives"
            raise bad_request(message, "uninstall or replace that rule's batch first") from None

    def what_if(self, call: arguments.WhatIf) -> list[str]:
        kinds = {are_triples(text) for text in (call.facts, call.retract, _facts_only(call.matching or "")) if text}
        if len(kinds) != 1:
            raise bad_request("give `facts`, `retract` or `matching`", "write all as facts, or all as triples")
        self.db.checked_goal(call.goal or "")
        size = models.Paged(limit=call.limit if call.goal else self.engine.most_rows)
        suppose = self.memory.what_if if kinds == {True} else partial(self.db.what_if, matching=call.matching or "")
        add, retract = call.facts or "", call.retract or ""
        page = self.engine.page(
            size, lambda limit: suppose(call.goal, add=add, retract=retract, as_of=call.as_of, limit=limit)
        )
        lines = wording.solutions(page) if call.goal else wording.changes(page, call.limit)[0]
        return [*lessons.lesson(page.result.warnings, ()), *(lines or ["nothing would change"])]

    # What a write led to

    def _report(self, commit: Commit, notes: list[str], given: Collection[str] = (), counted: str = "") -> list[str]:
        warnings = lessons.lesson(commit.warnings, ())
        return [*notes, *warnings, *self._consequences(commit.id if commit.is_new else None, given, counted)]

    def _consequences(self, commit: int | None, given: Collection[str] = (), counted: str = "") -> list[str]:
        """The changes that the agent has `given` itself are not repeated to it. They may be `counted` under a name."""
        if commit is None:
            return ["nothing changed"]
        try:
            page = self._changes(commit - 1, commit)
        except Error:  # the write stands, so this must not look like its failure
            return [f"commit={commit}", f"saved; `changes` with since={commit - 1} lists what followed"]
        lines, repeated = wording.changes(page, MOST_CHANGES, given)
        return [f"commit={commit} {counted}={repeated}" if counted else f"commit={commit}", *lines]

    def _following(self, before: int) -> list[str]:
        latest = self._latest()
        return [f"commit={latest}", *wording.changes(self._changes(before, latest), MOST_CHANGES)[0]]

    def _latest(self) -> int:
        return int(max((commit for commit, *_ in self.db.log(1)), default=0))

    def _changes(self, since: models.Moment, until: int) -> Page:
        hidden = set(filter(wording.is_noise, self.engine.db.relations()))
        size = models.Paged(limit=self.engine.most_rows)
        return self.engine.page(size, lambda limit: self.engine.db.changes(since, until, without=hidden, limit=limit))

    # Reading

    def query(self, call: arguments.Query) -> list[str]:
        return wording.solutions(
            self.engine.query(call.model_copy(update={"goal": self.db.checked_goal(_goal(call.goal))}))
        )

    def why(self, call: arguments.Why) -> list[str]:
        return [lessons.explanation(self.db.why(_goal(call.fact), **call.model_dump(exclude={"fact"})).text())]

    def why_not(self, call: arguments.WhyNot) -> list[str]:
        return [self.db.why_not(_goal(call.fact), **call.model_dump(exclude={"fact"})).text()]

    def batches(self, _: arguments.Batches) -> list[str]:
        sets = self.engine.catalog().rules
        return [f"% id={name}\n{text.strip()}" for name, text in sets.items()] or ["there are no rules yet"]

    def dump(self, call: arguments.Dump) -> list[str]:
        if not (name := call.pred):
            relations = dict(sorted(self.db.relations().items()))
            return [wording.relation(*relation) for relation in relations.items()] or ["there are no relations yet"]
        self.db.check([name])
        columns = self.db.relations().get(name, ())
        variables = ", ".join(f"X{n}" for n, column in enumerate(columns) if not column.valid)
        goal, is_temporal = f"{name}({variables})" if variables else name, any(column.valid for column in columns)
        page = self.engine.query(models.Query(goal=goal, history=is_temporal, limit=call.limit))
        return wording.facts(name, is_temporal, page)

    def context(self, call: arguments.Context) -> list[str]:
        known_at = self._time_of(call.known_at) if isinstance(call.known_at, int) else call.known_at
        scope = QueryScope.of(as_of_unix_ms=_millis(call.as_of), known_at_unix_ms=_millis(known_at))
        if known_at and scope.known_at_unix_ms is not None:
            scope.known_at_unix_ms += 1  # a commit's time is finer than a millisecond
        return [self.memory.context(call.query, call.budget_tokens, scope).text]

    def _time_of(self, commit: int) -> datetime:
        if not 0 < commit <= (latest := self._latest()):
            raise bad_request(f"there is no commit {commit}", f"give a number from 1 to {latest}, or a time")
        time: datetime = self.db.log(latest - commit + 1).rows()[-1][1]
        return time

    def changes(self, call: arguments.Changes) -> list[str]:
        latest = self._latest()
        lines = wording.changes(self._changes(call.since, latest), call.limit)[0]
        notes = list(map(wording.note, self.memory.note_changes(call.since, limit=call.limit + 1)))
        lines += wording.ended(notes[: call.limit], len(notes) > call.limit)
        return [f"commit={latest}", *(lines or ["nothing changed"])]


def _goal(text: str) -> str:
    """A triple stands for its being current."""
    match parse_lines(text) if are_triples(text) else None:
        case [line], []:
            return str(Fact("current", line.triple))
    return text


def _facts_only(pattern: str) -> str:
    if are_triples(pattern):
        raise bad_request("`matching` is for facts, and not for triples", "find them with `query`, and list them")
    return pattern


def _own(id: str) -> str:
    if id in RULE_SETS:
        raise bad_request(f"the id `{id}` belongs to the memory", "`batches` lists yours")
    return id


def _refuse(call: Model, form: str, *names: str) -> None:
    for name in names:
        if getattr(call, name) not in (None, []):
            raise bad_request(f"`{name}` does not apply to {form}", "leave it out")


def _as_current(sign: str, triples: str) -> set[str]:
    """The triples as lines of changes. One bad line fails the call, since an agent may overlook that it was dropped."""
    lines, rejected = parse_lines(triples)
    if rejected:
        causes = "\n".join(f"line {line.line}: {line.reason}" for line in rejected[:MOST_CHANGES])
        raise bad_request(causes, "nothing was saved; write a triple a line: `Ada --owns--> car`")
    return {f"{sign} {Fact('current', line.triple)}" for line in lines}


def _from(time: datetime | None, facts: list[Fact]) -> list[Fact]:
    """Gives each fact that has no interval the one from this time on."""
    return [fact._replace(valid=(time, None)) if time and not fact.valid else fact for fact in facts]


def _written(facts: Sequence[Fact]) -> str:
    return "".join(f"{fact}.\n" for fact in facts)


def _millis(time: datetime | None) -> int | None:
    if time and millis(time) < 0:
        raise bad_request("the time is before 1970", "give such a date as an object: `Ada --born_on--> 1815-12-10`")
    return millis(time) if time else None
