"""The Python interface."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from lemmasql.arguments import checked_database, checked_options, checked_settings, checked_source, whole_number
from lemmasql.engine.options import DEFAULT_RECURSION_LIMIT, Options
from lemmasql.errors import Error, did_you_mean
from lemmasql.explain.explainer import Explainer
from lemmasql.outputs import Output, Outputs
from lemmasql.results import Result
from lemmasql.sources.paths import source_patterns
from lemmasql.sql.instants import readable_columns, readable_query
from lemmasql.store import days, defining, erasure, facts, feed, files, goals, inspection, upkeep
from lemmasql.store.dating import checked_valid
from lemmasql.store.errors import DerivedFact, refusal
from lemmasql.store.exports import Written, write_changed
from lemmasql.store.following import Selection, Subscription
from lemmasql.store.history import commit_at, state_at, state_under
from lemmasql.store.layout import EMPTY, columns_in
from lemmasql.store.matching import facts_query, retract_matching
from lemmasql.store.notes import keep_notes
from lemmasql.store.rulesets import MAIN, read_rules
from lemmasql.store.store import Session, Store, join
from lemmasql.store.transaction import Commit, Transaction
from lemmasql.syntax import intervals
from lemmasql.syntax.intervals import instant, now
from lemmasql.syntax.souffle.flags import with_flags
from lemmasql.syntax.tree import Column, Value

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

    from lemmasql.browsing.pages import Filter, Page
    from lemmasql.browsing.relations import Description
    from lemmasql.databases.publishing import Publication, Publisher, Snapshot
    from lemmasql.explain.evidence.base import Evidence
    from lemmasql.store.history import Moment

Location = str | os.PathLike[str]
Valid = tuple[date | None, date | None]  # None is an open end
DEFAULT_WAIT = 30.0  # seconds
LONGEST_REASON = 2000


def connect(
    path: Location | None = None,
    *,
    read_only: bool = False,
    create: bool = True,
    wait: float = DEFAULT_WAIT,
    trusted: bool = True,
    threads: int | None = None,
    memory_limit: str | None = None,
    recursion_limit: int = DEFAULT_RECURSION_LIMIT,
    forced: Mapping[str, bool] = {},
) -> Database:
    """Opens the store at `path`, or one in memory. If another process has the file, it waits up to `wait` seconds.

    Unless `trusted`, rules can name no file, and no SQL runs.
    """
    if not isinstance(wait, int | float) or not wait >= 0:
        raise refusal("bad-value", f"{wait!r:.60} is no time to wait", "give a number of seconds")
    options = checked_options(threads, memory_limit, recursion_limit, forced)
    file = None if path is None or str(path) == ":memory:" else _located(path)
    if file and create and not read_only and not os.path.exists(file):
        _refuse_ambiguous_name(file)
        files.create(file)
    return Database(join(file, read_only and bool(file), wait, options), options, read_only, trusted)


def restore(backup: Location, path: Location, *, replace: bool = False, wait: float = DEFAULT_WAIT) -> None:
    """Checks the backup, and then puts a copy at `path`. Only with `replace` may a store be there already."""
    if not replace and _located(path).exists():
        raise refusal("unconfirmed", f"restoring discards all that {path} holds now", "confirm it with replace=True")
    if not _located(path).exists():
        _refuse_ambiguous_name(_located(path))
    upkeep.restore(_located(backup), _located(path), wait, Options())


def _located(path: Location) -> Path:
    if isinstance(path, str) and "://" in path:  # it is not shown, as it may hold a password
        raise refusal("file", "an address was given for a local path", "a database goes in `database=` or `publish`")
    try:
        return Path(os.path.realpath(Path(path).expanduser()))
    except (TypeError, ValueError, RuntimeError):
        raise refusal("file", f"{path!r} is not a path", "give a str or a Path") from None


def _refuse_ambiguous_name(file: Path) -> None:
    """DuckDB names a database after its file, up to the first full stop, and the store has a schema `lemmasql`."""
    if file.name.lstrip(".").partition(".")[0].lower() == "lemmasql":
        message = f"a store cannot be named {file.name}: plain DuckDB would confuse it with its own schema `lemmasql`"
        raise refusal("bad-name", message, "choose another name, such as store.duckdb")


def _instant(as_of: date | None) -> datetime | None:
    return None if as_of is None else instant(as_of)


def _reason(given: str | None) -> str:
    if given is not None and not (isinstance(given, str) and len(given) <= LONGEST_REASON):
        raise refusal("bad-value", f"{given!r:.60} is no reason", f"give a text of up to {LONGEST_REASON:,} characters")
    return " ".join((given or "").encode(errors="replace").decode().split())


def _limited(limit: int | None) -> str:
    return "" if limit is None else f" LIMIT {whole_number(limit, 'rows')}"


class Database(Explainer):
    """A connection to a store. Threads may share it: each has its own transaction, and writers take turns."""

    def __init__(self, store: Store, options: Options, read_only: bool, trusted: bool) -> None:
        self._shared, self._options, self.read_only, self.trusted = store, options, read_only, trusted
        self._publishers: dict[tuple[str, str | None], Publisher] = {}
        self._leave = weakref.finalize(self, store.leave)
        self._leave.atexit = False  # a thread may still be using the store, and DuckDB's log has every commit

    def __enter__(self) -> Database:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._shared.refuse_in_session()
        while self._publishers:
            self._publishers.popitem()[1].close()
        try:
            if self._leave.alive and self._shared.users == 1:
                upkeep.refit(self._shared, may_take_long=True)
        finally:
            self._leave()

    def release(self) -> None:
        """Lets other processes have the file. The next call takes it again."""
        self._store.refuse_in_session()
        upkeep.refit(self._store, may_take_long=False)
        self._store.release()

    def interrupt(self, thread: threading.Thread | None = None) -> None:
        """Cancels the calls in progress, or those of one thread. They raise, and commit nothing."""
        self._store.interrupt(thread.ident if thread else None)
        for publisher in list(self._publishers.values()):
            publisher.interrupt(thread)

    @property
    def _store(self) -> Store:
        if not self._leave.alive:
            raise refusal("closed", "the connection is closed", "connect again")
        return self._shared

    @property
    def _writable_store(self) -> Store:
        if self.read_only:
            raise refusal("read-only", "the connection is read-only", "connect without read_only=True")
        return self._store

    # Writing

    @contextmanager
    def transaction(self, reason: str | None = None) -> Iterator[Commit]:
        """One commit, all or nothing. Reads inside it see its changes, and constraints are checked at its end.

        The `reason` goes into the log, and `why_not` shows it for each fact that the commit removes.
        """
        self._commit_new_day()
        with self._writing() as transaction:
            transaction.reason = _reason(reason) or transaction.reason
            yield transaction.commit

    def set_rules(
        self,
        rules: str | Path,
        name: str = MAIN,
        *,
        facts: Location | None = None,
        database: Location | None = None,
        settings: Mapping[str, Value] = {},
        allow_empty: bool = False,
        read_sources: bool = True,
        trusted: bool = True,
        includes: Sequence[Path] = (),
        macros: Sequence[str] = (),
        legacy: bool = False,
        word_size: int = 32,
    ) -> Commit:
        """Adds or replaces the rule set `name`, and reads its sources. A `str` is text, and a `Path` a file.

        Inputs that name no source are files in the folder `facts`, or tables of `database`. With neither, they are read
        from where they were last time.
        """
        if database is not None and not (trusted and self.trusted):
            raise refusal("untrusted", "these rules can read no database", "add their facts instead")
        source = checked_source(database, facts)

        def change(transaction: Transaction) -> None:
            found = read_rules(rules, name, trusted and self.trusted, includes, with_flags(macros, legacy, word_size))
            former, values = transaction.layout.definition.sets.get(name), checked_settings(settings)
            if facts is not None:
                found = found._replace(facts=str(_located(facts)))
            elif source:
                found = found._replace(database=source)
            elif former and trusted and self.trusted:
                found = found._replace(facts=former.facts, database=former.database)
            found = found._replace(settings=tuple(sorted(values.items())))
            defining.set_rules(transaction, name, found._replace(reads_sources=read_sources), allow_empty)

        return self._write(change, redefines=True)

    def remove_rules(self, name: str = MAIN) -> Commit:
        def change(transaction: Transaction) -> None:
            if name not in (sets := list(transaction.layout.definition.sets)):
                remedy = did_you_mean(str(name), sets, f"the sets are: {', '.join(sets) or 'none'}")
                raise refusal("unknown-rules", f"there is no rule set `{name}`", remedy)
            defining.set_rules(transaction, name, None)

        return self._write(change, redefines=True)

    def insert(
        self,
        relation: str,
        rows: object,
        *,
        valid: Valid | None = None,
        source: str | None = None,
        confidence: float | None = None,
        create: bool = False,
    ) -> Commit:
        """`rows` are tuples, dictionaries, Arrow data, a pandas or Polars frame, or a DuckDB relation.

        In a temporal relation they hold during `valid`, else in their own `valid_from` and `valid_to`, else from this
        commit on. With `create`, the rules need not know the relation yet.
        """
        return self._write(
            lambda transaction: facts.insert(
                transaction, relation, rows, source, confidence, when=checked_valid(valid), create=create
            )
        )

    def delete(self, relation: str, rows: object, *, valid: Valid | None = None, source: str | None = None) -> Commit:
        """Retracts the facts whatever their sources or, with `source`, withdraws only that source's support.

        With `valid`, only for that interval: `(t, None)` ends them at `t`.
        """
        return self._write(lambda transaction: facts.delete(transaction, relation, rows, source, checked_valid(valid)))

    def add(
        self, text: str, *, source: str | None = None, confidence: float | None = None, create: bool = False
    ) -> Commit:
        """As `insert`, for facts written as in a rule file."""

        def change(transaction: Transaction) -> None:
            for (relation, when), rows in facts.parse_facts(text, transaction.layout.visible).items():
                facts.insert(transaction, relation, rows, source, confidence, True, when, create)

        return self._write(change)

    def retract(
        self,
        text: str | None = None,
        *,
        matching: str | Sequence[str] | None = None,
        source: str | None = None,
        reason: str | None = None,
    ) -> Commit:
        """As `delete`, for facts written as in a rule file, and for the base facts `matching` one or more patterns.

        With only a `source`, withdraws all that it said.
        """

        def change(transaction: Transaction) -> None:
            transaction.reason = _reason(reason) or transaction.reason
            if matching is not None:
                retract_matching(
                    transaction, matching if isinstance(matching, list | tuple) else [str(matching)], source
                )
            elif text is None and source is not None:
                facts.retract_source(transaction, source)
            if text is not None or (matching is None and source is None):
                for (relation, when), rows in facts.parse_facts(text or "", transaction.layout.visible).items():
                    facts.delete(transaction, relation, rows, source, when)

        return self._write(change)

    def _write(self, change: Callable[[Transaction], None], redefines: bool = False) -> Commit:
        """A change that `redefines` the tables does not catch up first, so it can mend rules that no longer pass."""
        if not redefines:
            self._commit_new_day()
        with self._writing() as transaction, self._store.worded("writing to the store"):
            if not redefines:
                defining.catch_up(transaction)
            try:
                change(transaction)
            except DerivedFact as error:
                from lemmasql.explain.why.retraction import with_supports

                raise with_supports(error, transaction.session) from None
            defining.narrow(transaction)
        return transaction.commit

    def _commit_new_day(self, wait: bool = True) -> None:
        """Gives a new day a commit of its own, so that its changes are not taken for those of the next write.

        If that cannot be done now, as when the day breaks a constraint, reads derive today's answers on the side, and
        the next write brings the day in along with its own changes.
        """
        store = self._store
        if self.read_only or self._current():
            return
        if store.layout is EMPTY:  # it is read from the file by the first session
            with store.session("reading the rules", self._options):
                pass
        attempt = intervals.today(), store.layout.token
        if not days.is_behind(store.layout.definition) or store.failed_day == attempt:
            return
        if store.writing.acquire(blocking=wait):
            try:
                self._write(defining.catch_up, redefines=True)
            except Error as error:
                if error.diagnostics[0].code == "cancelled":
                    raise
                store.failed_day = attempt
            finally:
                store.writing.release()

    @contextmanager
    def _writing(self, keep: bool = True) -> Iterator[Transaction]:
        """Joins this thread's transaction, if it has one. It cannot commit after a failure, even a caught one."""
        store = self._writable_store
        if current := self._current():
            try:
                yield current
            except BaseException as error:
                current.failure = error
                raise
            return
        with store.writing, store.session("writing to the store", self._options, writes=True) as session:
            store.local.transaction = transaction = Transaction(session, store.sizes)
            try:
                yield transaction
                if keep:
                    self._current()
                    transaction.finish()
                    store.commit(session, transaction.tables.sizes)
            finally:
                store.local.transaction = None

    def _current(self) -> Transaction | None:
        transaction: Transaction | None = getattr(self._store.local, "transaction", None)
        if transaction:
            transaction.session.stop_if_cancelled()
        if transaction and transaction.failure:
            message, cause = "the transaction failed earlier, and none of it is kept", str(transaction.failure)
            raise refusal("failed-transaction", message, "start it again", cause.partition("\n")[0])
        return transaction

    # Reading

    @contextmanager
    def _reading(self, doing: str) -> Iterator[Session]:
        if not self._current():
            with self._store.session(doing, self._options) as session:
                yield session
            return
        with self._writing() as transaction, self._store.worded(doing):
            if days.is_behind(transaction.layout.definition):
                defining.catch_up(transaction)
            transaction.prepare_to_read()
            yield transaction.session

    def _answering(self, doing: str) -> AbstractContextManager[Session]:
        """As `_reading`, for what may depend on the day."""
        self._commit_new_day(wait=False)
        return self._reading(doing)

    def relation(self, name: str, *, as_of: date | None = None, known_at: Moment | None = None) -> Result:
        """Its rows in order, with their intervals unless `as_of`: as they are, or as known at a commit or a time."""
        with self._answering(f"reading `{name}`") as session:
            state = state_at(session, known_at)
            columns = columns_in(state.relations, name)
            query, columns = readable_query(state.tables([name])[name], columns, _instant(as_of))
            return Result(session.connection.sql(f"{query} ORDER BY ALL"), [column.name for column in columns])

    def relations(self) -> dict[str, tuple[Column, ...]]:
        """The columns of each relation, as `relation` gives them."""
        with self._reading("reading the rules") as session:
            return {name: readable_columns(columns) for name, columns in session.layout.visible.items()}

    def query(
        self,
        goal: str,
        values: Mapping[str, Value] = {},
        *,
        as_of: date | None = None,
        known_at: Moment | None = None,
        history: bool = False,
        limit: int | None = None,
        settings: Mapping[str, Value] = {},
        spelt: Mapping[str, str] = {},
    ) -> Result:
        """The answers to a rule body in order, with a column for each variable. `values` fill in its `$name`s.

        They are those of one instant, now by default, or with `history` those of all time, with their intervals.
        `settings` give the rules' parameters other values for this answer alone, and `spelt` do so as typed text.
        """
        if settings or spelt:
            self._store.refuse_in_session()
        if history and as_of is not None:
            raise refusal("history", "a history covers all time, and `as_of` one instant", "ask for one of the two")
        with self._answering("answering the query") as session:
            moment = None if history else _instant(as_of) or now()
            typed = {name: str(value) for name, value in checked_settings(spelt).items()}
            state = state_under(session, known_at, checked_settings(settings), typed)
            query, columns = goals.answer(session, state, goal, values, moment)
            rows = session.connection.sql(f"{query} ORDER BY ALL{_limited(limit)}")
            return Result(rows, [column.name for column in columns])

    def matching(self, pattern: str) -> Result:
        """The text of each base fact that `retract(matching=pattern)` would retract."""
        with self._answering("matching the pattern") as session:
            return Result(session.connection.sql(facts_query(session, pattern)))

    def page(
        self,
        source: str,
        *,
        where: Sequence[Filter] = (),
        order: Sequence[str] = (),
        offset: int = 0,
        limit: int = 100,
        as_of: date | None = None,
        known_at: Moment | None = None,
    ) -> Page:
        """Some rows of a relation, or of a goal's answers, and their total. They have intervals unless `as_of`.

        A filter is as in `("amount", ">=", 100)`; a text is read as the column's type. `-amount` sorts downwards.
        """
        from lemmasql.browsing.pages import read_page

        with self._answering("reading the rows") as session:
            state = state_at(session, known_at)
            return read_page(session, state, source, _instant(as_of), where, order, offset, limit)

    def describe(self, *, known_at: Moment | None = None) -> dict[str, Description]:
        """Each relation's columns, comment and rules, and the relations that those read."""
        from lemmasql.browsing.relations import describe

        with self._answering("reading the rules") as session:
            return dict(describe(state_at(session, known_at).layout.compiled))

    def relation_sql(self, name: str, *, known_at: Moment | None = None) -> str:
        """The query that derives a relation from those that it reads, as `compile` has it, or "" if it has no rules."""
        from lemmasql.browsing.relations import relation_sql

        with self._answering("reading the rules") as session:
            return relation_sql(state_at(session, known_at), name)

    def sizes(self, *, as_of: date | None = None, known_at: Moment | None = None) -> dict[str, int]:
        """How many rows `relation` would give for each."""
        from lemmasql.browsing.relations import count_rows

        with self._answering("counting the rows") as session:
            return count_rows(session, state_at(session, known_at), _instant(as_of))

    def instants(self, limit: int = 500) -> list[datetime]:
        """The valid times at which something starts or ends, in order. Of more than `limit`, it gives a spread."""
        from lemmasql.browsing.relations import changing_instants

        with self._answering("reading the intervals") as session:
            return changing_instants(session, state_at(session, None), whole_number(limit, "instants"))

    def sql(self, query: str, parameters: Sequence[object] | Mapping[str, object] = ()) -> Result:
        """Runs one SQL query, which cannot write. Each relation is a view."""
        with self.cursor() as cursor:
            return inspection.run_sql(cursor, query, parameters, Result)

    @contextmanager
    def cursor(self) -> Iterator[DuckDBPyConnection]:
        """DuckDB's own connection, in a read-only transaction, for results too large to hold."""
        with self._answering("reading the store") as session:
            yield self._sql_cursor(session)

    def _sql_cursor(self, session: Session) -> DuckDBPyConnection:
        if not self.trusted:
            raise refusal("untrusted", "this connection runs no SQL", "ask with `query`")
        return inspection.sql_cursor(session)

    def changes(
        self,
        since: Moment | None = None,
        until: Moment | None = None,
        *,
        between: tuple[date, date] | None = None,
        relation: str | None = None,
        without: Collection[str] = (),
        limit: int | None = None,
    ) -> Result:
        """What was gained and lost after `since`, as (change, relation, fact), or with one relation's own columns.

        `between` compares two instants of valid time instead, as known now or at `until`.
        """
        self._store.refuse_in_session()
        without = [without] if isinstance(without, str) else without or ()
        if since is not None and between is None:
            return self._changes(since, until, relation, without, limit)
        if since is not None or not (instants := checked_valid(between)) or None in (between or ()):
            raise refusal("changes", "changes are either since a commit or between two instants", "give one of the two")
        with self._answering("comparing the instants") as session:
            query = feed.passage_query(state_at(session, until), *instants, relation, without)
            return Result(session.connection.sql(query + _limited(limit)))

    def _changes(
        self, since: Moment, until: Moment | None, relation: str | None, without: Collection[str], limit: int | None
    ) -> Result:
        with self._answering("reading the changes") as session:
            first, last = commit_at(session, since), None if until is None else commit_at(session, until)
            query = feed.changes_query(session, first, last, relation, without)
            return Result(session.connection.sql(query + _limited(limit)))

    def subscribe(
        self,
        relation: str | None = None,
        since: Moment | None = None,
        *,
        without: Collection[str] = (),
        limit: int | None = None,
        release: bool = True,
    ) -> Subscription:
        """Follows each commit after `since`, by default from now on. With `relation`, only those that change it.

        `without` and `limit` apply to each commit, as in `changes`. With `release`, other processes have the file
        whenever this one is only waiting.
        """
        self._store.refuse_in_session()
        left_out = [without] if isinstance(without, str) else without or ()
        selection = Selection(relation, left_out, None if limit is None else whole_number(limit, "rows"))
        return Subscription(self._store, self._following, lambda: self._leave.alive, selection, since, release)

    @contextmanager
    def _following(self) -> Iterator[Session]:
        """As `_answering`, but this use of the file is no reason to keep it open."""
        with self._store.session("following the changes", self._options) as session:
            session.is_following = True
            if self.read_only or not days.is_behind(session.layout.definition):
                yield session
                return
        with self._answering("following the changes") as session:
            yield session

    def what_if(
        self,
        goal: str | None = None,
        *,
        add: str | Sequence[str] = (),
        retract: str | Sequence[str] = (),
        matching: str | Sequence[str] = (),
        as_of: date | None = None,
        history: bool = False,
        limit: int | None = None,
    ) -> Result:
        """What the goal would answer, or with none what would change. The store stays as it is.

        The base facts `matching` a pattern are retracted too. The result has the `warnings` that the commit would have.
        """
        self._store.refuse_in_session()
        if goal is None and (as_of is not None or history):
            raise refusal("no-goal", "the changes cover all time", "give a goal, to ask about an instant or a history")
        self._commit_new_day()
        with self._writing(keep=False) as transaction:
            before = transaction.commit.id - 1
            if matching:
                self.retract(matching=matching)
            for change, texts in ((self.retract, retract), (self.add, add)):
                for text in texts if isinstance(texts, list | tuple) else filter(None, [texts]):
                    change(str(text))
            transaction.finish()
            if goal is None:
                result = self._changes(before, None, None, (), limit)
            else:
                result = self.query(goal, as_of=as_of, history=history, limit=limit)
        result.warnings = transaction.commit.warnings
        return result

    def log(self, last: int | None = None) -> Result:
        """The commits or the `last` few, latest first, each with its time, summary, and the rows gained and lost."""
        with self._reading("reading the log") as session:
            return Result(session.connection.sql(inspection.log_query(last and whole_number(last, "commits"))))

    def commit(self, moment: Moment) -> Commit:
        """A commit that was made, with the number of rows that each relation gained and lost in it."""
        from lemmasql.browsing.commits import read_commit

        with self._reading("reading the log") as session:
            return read_commit(session, commit_at(session, moment))

    def rules(self) -> dict[str, str]:
        """The text of each rule set."""
        with self._reading("reading the rules") as session:
            return {name: rules.text for name, rules in session.layout.definition.sets.items()}

    def outputs(self, as_of: date | None = None) -> list[inspection.Stored]:
        """The relations that the rules name as outputs, each with a subquery for `cursor`."""
        with self._answering("reading the outputs") as session:
            return inspection.outputs(session, _instant(as_of))

    @contextmanager
    def exporting(self, as_of: date | None = None) -> Iterator[Outputs]:
        """The outputs as of one commit, to read or write without holding them in memory, while the block runs."""
        with self._answering("reading the outputs") as session:
            yield self._outputs(session, as_of)

    def _outputs(self, session: Session, as_of: date | None) -> Outputs:
        cursor, program = self._sql_cursor(session), session.layout.compiled.program
        listed = (Output(cursor, *output) for output in inspection.outputs(session, _instant(as_of)))
        folders = {rules.facts and Path(rules.facts) for rules in session.layout.definition.sets.values()}
        read = (pattern for folder in folders for pattern in source_patterns(program.declarations, folder or None))
        return Outputs(listed, program.dialect, read)

    def write_outputs(self, folder: Location, format: str | None = None, *, as_of: date | None = None) -> Written:
        """Gives each output a file in the local folder, and leaves alone those that are up to date."""
        store = self._writable_store
        _located(folder)
        with self._answering("writing the outputs") as session:
            done, notes = write_changed(session, self._outputs(session, as_of), Path(folder), format)
        if notes:
            with store.writing, store.session("writing to the store", self._options, writes=True) as session:
                keep_notes(session.connection, "written", notes)
                store.commit(session, store.sizes)
        return done

    def publish(
        self, into: Location, *, schema: str | None = None, as_of: date | None = None, wait: float | None = None
    ) -> Publication:
        """Makes each output a table of a DuckDB file, a SQLite file or a PostgreSQL database, all in one transaction.

        It sends only what has changed since the commit that the tables are from. It waits up to `wait` seconds for a
        lock, by default as long as `connect` was told to.
        """
        from lemmasql.databases.publishing import Publisher
        from lemmasql.store.publishing import snapshot_of

        @contextmanager
        def snapshot() -> Iterator[Snapshot]:
            with self._answering("publishing") as session:
                yield snapshot_of(session, _instant(as_of))

        store, place = self._store, checked_database(into)
        store.refuse_in_session()
        if not self.trusted:
            raise refusal("untrusted", "this connection reaches no database", "publish from a trusted one")
        file = None if "://" in place else _located(place)
        if store.path and file and os.path.exists(file) and store.path.samefile(file):
            raise refusal("same-file", f"{place} is the store itself", "publish to another file")
        key = str(file or place), schema
        publisher = self._publishers.get(key) or self._publishers.setdefault(key, Publisher(place, schema))
        return publisher.publish(snapshot(), store.wait if wait is None else wait)

    def sources(self, relation: str) -> Result:
        """Each base fact with each source that supports it."""
        with self._reading("reading the ledger") as session:
            return Result(session.connection.sql(inspection.sources_query(session.layout, relation)))

    def overrides(self) -> Result:
        """The facts that were retracted by hand, though a file or the rules still assert them."""
        with self._reading("reading the ledger") as session:
            return Result(session.connection.sql(inspection.overrides_query(session.layout)))

    @contextmanager
    def _evidence(self, doing: str, as_of: date | None, known_at: Moment | None) -> Iterator[Evidence]:
        from lemmasql.explain.evidence.store import StoreEvidence

        with self._answering(doing) as session:
            yield StoreEvidence(session, as_of, known_at)

    # Upkeep

    def health(self) -> upkeep.Health:
        """Checks the ledger, and each relation against a recomputation from it."""
        self._store.refuse_in_session()
        with self._reading("checking the store") as session:
            return upkeep.health(session, self._store.path)

    def rebuild(self) -> Commit:
        """Derives every table from the ledger again. Whatever that corrects is a commit."""
        return self._write(defining.rebuild, redefines=True)

    def backup(self, path: Location) -> None:
        """Copies the store to a new file, while others read and write."""
        self._store.refuse_in_session()
        with self._reading("copying the store") as session:
            upkeep.backup(session, _located(path))

    def erase(self, matching: Mapping[str, erasure.Values] = {}, *, sources: Collection[str] = ()) -> None:
        """Removes retracted facts from the history and the file, for good. Facts that still stand are kept.

        They are those with one of the `matching` values, as in `{"owns": {"who": ["ada"]}}`, and those that only the
        `sources` added.
        """
        self._store.refuse_in_session()
        self._write(lambda transaction: erasure.erase(transaction, matching, sources))
        self.compact()

    def size(self) -> int:
        """The bytes that the store takes on disk."""
        return upkeep.size_of(self._store.path)

    def compact(self) -> None:
        """Gives unused space back. No history is lost."""
        upkeep.compact(self._writable_store)
