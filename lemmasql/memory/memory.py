"""The memory's interface."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import date, datetime
from typing import Any

from lemmasql import Database, Result
from lemmasql.errors import Diagnostic, EvaluationError
from lemmasql.memory.errors import ConflictError, bad_request, unknown_memory
from lemmasql.memory.models import (
    ALL_EVENTS,
    LAST_MS,
    Aliases,
    Answer,
    AnyScope,
    Attribution,
    Context,
    Event,
    ForgetRequest,
    Forgetting,
    GraphIntegrity,
    ImportCounts,
    ImportReport,
    ManageRequest,
    NoteChange,
    Observation,
    ProjectReport,
    QueryRequest,
    RememberRequest,
    RememberResponse,
    RestoreRequest,
    Retraction,
    Scope,
    Stats,
)
from lemmasql.memory.providers import store_model
from lemmasql.memory.providers.command import Command
from lemmasql.memory.recall import answers
from lemmasql.memory.recall.context import context
from lemmasql.memory.recall.meaning import Meaning
from lemmasql.memory.recall.note_changes import note_changes
from lemmasql.memory.recall.questions import read_question
from lemmasql.memory.recall.ranking import Models
from lemmasql.memory.recall.reconstruction import Reconstructor
from lemmasql.memory.storage import ledger
from lemmasql.memory.storage.rows import FORGETTING, TRIPLES, now
from lemmasql.memory.storage.rule_sets import readable
from lemmasql.memory.triples import observations
from lemmasql.memory.triples.aliases import aliases_in
from lemmasql.memory.triples.lines import ALIAS, checked_relation, parse_lines
from lemmasql.memory.writing import forgetting, triple_writes, upkeep
from lemmasql.memory.writing.replies import Distiller
from lemmasql.memory.writing.writer import Writer

BACKLOG = 100  # pending events that a `remember` distils along with its own


class Memory:
    """An agent's memory, kept in a store. Threads may share it. Call it outside `db.transaction()`.

    `embedder` is a model's name on the hub, a folder, or an `Embedder`. By default it is the model that the store
    remembers, if any, and "" searches by words alone. `reranker` is likewise a cross-encoder, which orders the best
    results. `cancelled` is asked between steps and while a provider runs.
    """

    def __init__(
        self,
        db: Database,
        *,
        distiller: Command | None = None,
        reconstructor: Command | None = None,
        max_repairs: int = 1,
        embedder: store_model.Given = None,
        reranker: str | os.PathLike[str] | None = None,
        cancelled: Callable[[], bool] = lambda: False,
    ) -> None:
        def poll() -> None:
            if cancelled():
                raise EvaluationError(Diagnostic("cancelled", "the work was cancelled"))

        self.db = db
        self._model = store_model.StoreModel(db, embedder, reranker)
        self._reconstructor = Reconstructor(reconstructor, poll) if reconstructor else None
        provider = Distiller(distiller, max_repairs, poll) if distiller else None
        self._writer = Writer(db, provider, self._model, poll)

    def init(self) -> None:
        """Adds the memory's rules to the store, as its first write would. The store remembers the given models."""
        self._writer.install()
        self._model.remember()
        self._writer.embed_missing(ALL_EVENTS)

    @property
    def models(self) -> dict[str, str]:
        """The names of the `embedder` and the `reranker` that the store remembers, if it has them."""
        return self._model.remembered()

    @property
    def _readable(self) -> Database:
        return readable(self.db)

    # Events

    def remember(self, request: RememberRequest | str, **fields: Any) -> RememberResponse:
        """Records one event and distils it. Takes a request, or a text with the request's other fields."""
        given = request if isinstance(request, RememberRequest) else RememberRequest.of(text=request, **fields)
        [reply] = self.remember_all([given])
        if isinstance(reply, ConflictError):
            raise reply
        return reply

    def remember_all(self, requests: Sequence[RememberRequest]) -> list[RememberResponse | ConflictError]:
        """Records all the requests in one commit, with a reply for each. If this raises, none was recorded."""
        entries = [ledger.entry_of(ledger.direct_event(request)) for request in requests]
        watched = {entry.id for entry, request in zip(entries, requests, strict=True) if request.project}
        earlier, reports, cause = self._writer.append(entries, watched, BACKLOG + len(entries) if watched else 0)
        replies: list[RememberResponse | ConflictError] = []
        for request, entry, text in zip(requests, entries, earlier, strict=True):
            if text not in (None, entry.text):
                replies.append(ledger.conflict(request.idempotency_key, text or ""))
                continue
            report = (reports.get(entry.id) if text is None else ProjectReport()) if request.project else None
            because = cause if request.project and not report else None
            replies.append(
                RememberResponse(ingested=text is None, event_id=entry.id, project=report, pending_because=because)
            )
        return replies

    def forget(
        self, id: str, reason: str | None = None, *, erase: bool = False, scope: AnyScope = None, **fields: Any
    ) -> Forgetting:
        """Withdraws an event or a memory, and what was concluded from it. What it had ended holds again.

        With `erase=True`, its words also leave the ledger, the indexes and the file, and it cannot be restored.
        """
        request = ForgetRequest.of(
            id=id, reason=reason, erase=erase, **ledger.scope_fields(Scope.given(scope)) | fields
        )
        if self._readable is not self.db:
            raise unknown_memory(id)
        return forgetting.forget(self._writer, request)

    def restore(self, id: str, reason: str | None = None, *, scope: AnyScope = None, **fields: Any) -> Forgetting:
        """Brings back what `forget` withdrew."""
        request = RestoreRequest.of(id=id, reason=reason, **ledger.scope_fields(Scope.given(scope)) | fields)
        if self._readable is not self.db:
            raise unknown_memory(id)
        return forgetting.restore(self._writer, request)

    def ingest(self, events: Iterable[Event], *, project: bool = True) -> ImportReport:
        """Records the events in one commit, in the order in which they were ingested and observed."""
        entries = sorted(map(ledger.entry_of, events), key=lambda entry: (entry.ingested, entry.observed))
        if reserved := {entry.source for entry in entries} & {TRIPLES, FORGETTING}:
            raise bad_request(f"the source `{min(reserved)}` is reserved", "call `observe`, `retract` or `forget`")
        new = self._writer.append(entries, set(), 0).earlier.count(None)
        counts = ImportCounts(rows_seen=len(entries), events_inserted=new, events_duplicate=len(entries) - new)
        return ImportReport(counts=counts, project=self.manage(ALL_EVENTS) if project else None)

    def import_jsonl(self, path: str | os.PathLike[str], *, project: bool = True, **scope: str | None) -> ImportReport:
        """Imports a file with one span on each line. A part of the scope given here overrides the spans' own."""
        from lemmasql.memory.imports import span_events

        return self.ingest(span_events(path, scope), project=project)

    def import_beater_js(
        self, journal: str | os.PathLike[str], *, project: bool = True, **scope: str | None
    ) -> ImportReport:
        from lemmasql.memory.imports import journal_events

        events, skipped = journal_events(journal, scope)
        report = self.ingest(events, project=project)
        report.counts.rows_seen += skipped
        report.counts.rows_skipped = skipped
        return report

    def manage(self, limit: int = 1000, retry: bool = False) -> ProjectReport:
        """Distils up to `limit` pending events or, with `retry`, those that were set aside."""
        request = ManageRequest.of(limit=limit, retry=retry)
        if self._readable is not self.db:
            return ProjectReport()
        reports = {"": ProjectReport()}
        self._writer.distil(request.limit, set(), request.retry, reports)
        self._writer.embed_missing(request.limit)
        return reports[""]

    # Reading

    def has_event(self, id: str, scope: AnyScope = None) -> bool:
        values = {"id": id, "scope": Scope.given(scope).label}
        return bool(self._readable.query("memory_event(id: $id, scope: $scope)", values))

    def query(self, request: QueryRequest | str, **fields: Any) -> Answer:
        """Answers a question with citations. Takes a request, or a question with the request's other fields."""
        given = request if isinstance(request, QueryRequest) else QueryRequest.of(question=request, **fields)
        return answers.answer(self.db, given, self._models(given), self._reconstructor)

    def context(self, question: str, budget_tokens: int = 1000, scope: AnyScope = None) -> Context:
        """Text for a prompt: the facts and memories that bear on the question, with their dates and sources."""
        request = QueryRequest.of(question=question, max_tokens=budget_tokens, scope=scope)
        return context(self.db, request, self._models(request))

    def _models(self, request: QueryRequest) -> Models:
        embedder = self._model.embedder()
        meaning = Meaning(embedder, request.scope.label, read_question(request.question)) if embedder else None
        return Models(meaning, self._model.reranker())

    def note_changes(self, since: int | datetime, scope: AnyScope = None, limit: int = 200) -> list[NoteChange]:
        """What was remembered, replaced, forgotten or restored after a commit or a time, oldest first."""
        with self._readable.cursor() as cursor:
            return note_changes(cursor, Scope.given(scope), since, limit)

    # Triples

    def observe(
        self,
        lines: str,
        scope: AnyScope = None,
        at: int | None = None,
        exclusive: Sequence[str] = (),
        source: str | None = None,
        author: str | None = None,
    ) -> Observation:
        """Records triples that hold from `at`, or from now. An `exclusive` relation has one object at a time."""
        scope, (parsed, rejected), by = (
            Scope.given(scope),
            parse_lines(lines),
            Attribution.of(source=source, author=author),
        )
        try:
            declared = set(map(checked_relation, [exclusive] if isinstance(exclusive, str) else exclusive))
        except ValueError as error:
            raise bad_request(str(error)) from None
        reply = (
            triple_writes.observe(self._writer, scope, lines, parsed, at, declared, by)
            if parsed or declared
            else Observation()
        )
        reply.rejected = rejected
        return reply

    def retract(
        self,
        lines: str = "",
        scope: AnyScope = None,
        source: str | None = None,
        *,
        at: int | None = None,
        reason: str | None = None,
        author: str | None = None,
        spare: triple_writes.Spare = lambda triple, authors: set(),
    ) -> Retraction:
        """Withdraws triples as wrong. What only they supported goes, and what they superseded holds again.

        With `at`, or an interval such as `[2026-06-01, ...)`, they end at that time and keep their past. With a
        `source`, only its word is withdrawn: for these lines or, with none, for all that it said. `spare` picks, from
        the authors of a triple, those whose word is to stand.
        """
        scope, (parsed, rejected) = Scope.given(scope), parse_lines(lines)
        by = Attribution.of(source=source, author=author, reason=reason)
        if at is not None:
            if not lines.strip() or type(at) is not int or not 0 <= at <= LAST_MS:
                raise bad_request("`at` must be a time in Unix milliseconds, and needs the triples to end")
            parsed = [line._replace(start=at) if line.start is None else line for line in parsed]
        reply = Retraction(not_found=list(map(str, parsed)))
        if self._readable is self.db:
            reply = triple_writes.retract(self._writer, scope, lines, parsed, by, spare)
        reply.rejected = rejected
        return reply

    def aliases(self, lines: str = "", scope: AnyScope = None) -> Aliases:
        """Observes any `local --alias_of--> canonical` lines, and reports on all the scope's aliases."""
        if others := [line for line in parse_lines(lines)[0] if line.triple.relation != ALIAS or line.condition]:
            raise bad_request(f"`{others[0]}` is not an alias", "write `local --alias_of--> canonical`")
        rejected = self.observe(lines, scope).rejected
        with self._readable.cursor() as cursor:
            return aliases_in(cursor, Scope.given(scope)).model_copy(update={"rejected": rejected})

    def what_if(
        self,
        goal: str | None = None,
        *,
        add: str = "",
        retract: str = "",
        scope: AnyScope = None,
        as_of: date | None = None,
        limit: int | None = None,
    ) -> Result:
        """As `Database.what_if`, for triples."""
        scope, (added, bad), (dropped, worse) = Scope.given(scope), parse_lines(add), parse_lines(retract)
        if rejected := bad + worse:
            raise bad_request(f"`{rejected[0].text}` is not a triple", rejected[0].reason)
        self._writer.install()
        with self.db.cursor() as cursor:
            turn = observations.last_turn(cursor, scope)
            before = observations.held(cursor, scope, [line.triple for line in dropped], now())
        entry = ledger.own_entry(scope, TRIPLES, "observe", add.strip() or "none", {})
        withdrawal = observations.withdrawn(dropped, before)
        gained = [row[:2] for row in observations.rows_of(entry, added, turn)] + observations.rows_ended(
            withdrawal.ended
        )
        lost = observations.rows_held(scope, withdrawal.removed)
        return self.db.what_if(
            goal, add=observations.as_datalog(gained), retract=observations.as_datalog(lost), as_of=as_of, limit=limit
        )

    # Upkeep

    def stats(self, scope: AnyScope = None, tenants: Collection[str] | None = None) -> Stats:
        """Counts the events and memories of the whole store, of one scope, or of some tenants."""
        with self._readable.cursor() as cursor:
            return upkeep.stats(cursor, None if scope is None else Scope.given(scope), tenants)

    def integrity(self) -> GraphIntegrity:
        with self._readable.cursor() as cursor:
            return upkeep.counted(upkeep.orphans(cursor))

    def repair(self) -> GraphIntegrity:
        """Removes the orphans, and counts them."""
        return self._writer.repair() if self._readable is self.db else GraphIntegrity()

    def rebuild(self, batch_size: int = 1000) -> ProjectReport:
        """Projects the ledger again, and corrects whatever differs in one commit. No provider is called."""
        return self._writer.rebuild(ManageRequest.of(limit=batch_size).limit)
