"""Reads just those files of an input that changed since the store last read it.

The ledger knows what each file said, so one with the same bytes need not be read. But files are not read quite on their
own. Together they decide the types that come from the data, the columns that some file may lack, the numbers in a `row`
column, and whether a row is repeated. So the changed files are read as a trial, and if they could bear on any of that,
all the files are read. The result, or the error, is then that of a fresh run.

Say that January and February gave the columns `id: int, note: text?`, and March is new.

    March has                       Then
    ids, and notes                  Only March is read, provided that the ledger has a null note from a file that stays
    an id `12b`                     Its `id` is text, so all three are read, and all ids become text
    no column `note`                It has other headings, so all three are read

If files have only gone, the smallest of the others is the trial, since the types may have owed something to them.
A trial with an empty column cannot show that, and then all are read.
"""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from lemmasql import sources
from lemmasql.analysis.logic import Relation
from lemmasql.engine.database import count_of
from lemmasql.engine.maintenance.tables import Scratch
from lemmasql.errors import DataError, DataWarning
from lemmasql.sql import text
from lemmasql.sql.catalog import column_names
from lemmasql.sql.row_ids import ROW_ID, with_row_ids
from lemmasql.store import inputs
from lemmasql.store.definition import Columns
from lemmasql.store.inputs import Contents, Reading
from lemmasql.store.ledger import Ledger, Source
from lemmasql.store.notes import decode_warnings, digest_of, encode_warnings
from lemmasql.store.rulesets import RuleSet
from lemmasql.store.schema import BATCHES, slots
from lemmasql.store.stamps import Stamp, have_same_bytes, stamp_of, status_of
from lemmasql.store.transaction import Transaction
from lemmasql.syntax.tree import Declaration

STANDING = "coalesce(sum(if(action = 'add', 1, -1)), 0)"  # counts facts, as a file adds and withdraws each by turns


class FileNote(NamedTuple):
    """`label` names the file in the ledger, and `headings` is a digest of the names of its columns."""

    stamp: Stamp | None
    label: str
    rows: int
    headings: str
    warnings: Sequence[Sequence[str]]


class InputNote(NamedTuple):
    """`terms` stands for how the files were read, and for the ledger as that left it. `files` go by their keys."""

    terms: str
    has_no_repeats: bool
    has_lookalikes: bool  # as in `sources.Loaded`
    files: Mapping[str, FileNote]

    @staticmethod
    def decode(stored: Any) -> InputNote:
        *head, files = stored
        notes = {key: FileNote(stamp and Stamp(*stamp), *rest) for key, (stamp, *rest) in files.items()}
        return InputNote._make([*head, notes])


def last_file_batches(transaction: Transaction) -> dict[str, int]:
    """These move on whenever anything changes what the ledger has from files, as `retract --source FILE` does."""
    query = f"SELECT relation, max(id) FROM {BATCHES} WHERE kind = 'file' GROUP BY ALL"
    return dict(transaction.connection.execute(query).fetchall())


class Rereading:
    """One reading of an input. `reading` has the rows that were read, and `kept` the files that were spared."""

    def __init__(self, transaction: Transaction, declaration: Declaration, rules: RuleSet) -> None:
        self.transaction, self.declaration, self.folder = transaction, declaration, inputs.facts_folder(rules)
        self.files = sources.local_files(declaration, self.folder) or []
        self.stamps: dict[str, Stamp | None] = {}
        self.statuses: dict[str, str | None] = {}
        self.earlier: InputNote | None = None
        self.kept: dict[str, FileNote] = {}
        self.reading: Reading | None = None
        self.columns: Columns = ()

    def read(
        self, note: InputNote | None, last_batch: int | None, scratch: Scratch, snapshots: sources.Snapshots
    ) -> None:
        if note and note.terms == self._terms(last_batch):
            self.earlier = note
        before = self.earlier.files if self.earlier else {}
        for file in self.files:
            self.statuses[file.key] = status_of(file.path)
            self.stamps[file.key] = stamp_of(file.path, before[file.key].stamp if file.key in before else None)
        same = (key for key in self.stamps if key in before and have_same_bytes(self.stamps[key], before[key].stamp))
        self.kept = {key: before[key] for key in same}
        if self.kept:
            self.columns = self.transaction.layout.definition.read[self.declaration.name]
        is_unchanged = list(self.kept) == list(self.stamps) == list(before)
        if not self.kept or not (is_unchanged or self._read_changed(scratch, snapshots)):
            self.read_all(scratch, snapshots)

    def read_all(self, scratch: Scratch, snapshots: sources.Snapshots | None = None) -> None:
        self.kept = {}
        self.reading = inputs.read_input(self.declaration, self.folder, scratch, snapshots, self.files or None)
        self.columns = self.reading.loaded.columns

    def _read_changed(self, scratch: Scratch, snapshots: sources.Snapshots) -> bool:
        """Reads the changed files, and returns whether that is enough."""
        assert self.earlier
        if len({inputs.label_in(self.folder, file.label).lower() for file in self.files}) < len(self.files):
            return False  # files of one name are told apart in the ledger by their order
        is_numbered = any(column.numbered for column in self.columns)
        if is_numbered and self._has_callers():
            return False  # a row that was retracted by hand may have moved to any other file
        if self.earlier.has_lookalikes:
            return False  # whether the column may be text depends on how many of all the rows are words
        if len(self.kept) == len(self.files):
            del self.kept[min(self.kept, key=lambda key: (not self.kept[key].rows, self.kept[key].rows))]
        if not self.kept:
            return False
        changed = [file for file in self.files if file.key not in self.kept]
        try:
            self.reading = inputs.read_input(self.declaration, self.folder, scratch, snapshots, changed, is_quiet=True)
        except DataError:
            return False
        if self._reads_alike(self.reading.loaded) and (not is_numbered or self._renumber(scratch)):
            return True
        scratch.connection.execute(f"DROP TABLE {self.reading.table}")
        return False

    def _reads_alike(self, trial: sources.Loaded) -> bool:
        """Whether every file would be read as it has been, if the spared ones were read with those of the trial."""
        assert self.earlier
        has_only_grown = len(self.kept) == len(self.earlier.files)
        if trial.has_lookalikes or (trial.has_blank_column and not has_only_grown):
            return False
        return _layouts(self._file_notes()) == _layouts(self.earlier.files) and self._has_same_columns(trial.columns)

    @property
    def _ledger(self) -> Ledger:
        return self.transaction.layout.ledgers[self.declaration.name]

    def _has_callers(self) -> bool:
        batches = f"FROM {BATCHES} WHERE relation = {text.string(self.declaration.name)} AND kind = 'caller' LIMIT 1"
        return bool(self.transaction.connection.execute(batches).fetchall())

    def _kept_entries(self) -> str:
        labels = ", ".join(text.string(note.label) for note in self.kept.values())
        return self._ledger.entries(condition=f"kind = 'file' AND source IN ({labels})")

    def _kept_nulls(self, slot: str) -> int:
        return count_of(self.transaction.connection, f"SELECT {STANDING} {self._kept_entries()} WHERE {slot} IS NULL")

    def _has_same_columns(self, found: Columns) -> bool:
        """Whether all the files together have the columns that they had, given that the changed ones have these."""
        if len(found) != len(self.columns):
            return False
        for slot, new, old in zip(slots(found), found, self.columns, strict=False):
            lacks_only_nulls = new._replace(type=new.type.or_null()) == old
            if new != old and not (lacks_only_nulls and self._kept_nulls(slot)):
                return False
        return True

    def _renumber(self, scratch: Scratch) -> bool:
        """Numbers the rows that were read as among all the files. False if that moves the rows of a spared file."""
        assert self.earlier and self.reading
        before, after = _first_rows(self.earlier.files), _first_rows(self._file_notes())
        if any(before[key] != after[key] for key in self.kept):
            return False
        changed = (file.key for file in self.files if file.key not in self.kept)
        parts = zip(changed, inputs.labelled_parts(self.reading), strict=True)
        shifts = " ".join(f"WHEN {ROW_ID} < {last} THEN {after[key] - first}" for key, (_, first, last) in parts)
        names = column_names(self.columns)
        items = (
            f"{name} + CASE {shifts} END AS {name}" if column.numbered else name
            for name, column in zip(names, self.columns, strict=True)
        )
        table = self.reading.table
        rows = f"SELECT {', '.join(items)} FROM {with_row_ids(table, names)} ORDER BY {ROW_ID}"
        scratch.connection.execute(f"CREATE OR REPLACE TABLE {table} AS {rows}")
        return True

    def may_repeat(self, base: Relation, scratch: Scratch) -> bool:
        """Whether a repeated row would be an error, and the files that were spared may have a part in one."""
        if base.repeats != "refuse" or not self.kept or any(column.numbered for column in self.columns):
            return False
        assert self.earlier
        if not self.earlier.has_no_repeats or not self.reading:
            return not self.earlier.has_no_repeats
        # The transaction must not read the scratch database before all its tables are made, as it would never see the
        # later ones. So the scratch connection compares, and that sees only what has been committed.
        if self.transaction.deeds:
            return True
        read = f"{self.reading.table} AS read({self._ledger.names})"
        entries = f"{self._kept_entries()} SEMI JOIN {read} ON {self._ledger.same('entry', 'read', with_time=True)}"
        return count_of(scratch.connection, f"SELECT {STANDING} {entries}") > 0

    def contents(self, base: Relation, scratch: Scratch) -> Contents:
        """The facts of the files that were read. If some were spared, the notes give all the warnings."""
        notes = self._file_notes().values() if self.kept else ()
        for warning in decode_warnings(stored for note in notes for stored in note.warnings):
            warnings.warn(DataWarning(warning), stacklevel=1)
        return inputs.file_contents(base, self.reading, scratch) if self.reading else {}

    def unsettled(self, known: Sequence[Source], present: Contents) -> list[Source]:
        """Those of the known sources that were read, or have gone since the last run."""
        if not self.earlier:
            return list(known)
        labels = {note.label for key, note in self.earlier.files.items() if key not in self.kept}
        return [source for source in known if source.kind != "file" or source.label in labels or source in present]

    def note(self, base: Relation, last_batch: int | None) -> InputNote | None:
        """For the next run, once the ledger has what was read."""
        if not self.files:
            return None
        was_checked = bool(self.earlier and self.earlier.has_no_repeats and not self.reading)
        has_no_repeats = base.repeats == "refuse" or was_checked
        has_lookalikes = (
            self.reading.loaded.has_lookalikes if self.reading else bool(self.earlier and self.earlier.has_lookalikes)
        )
        return InputNote(self._terms(last_batch), has_no_repeats, has_lookalikes, self._file_notes())

    def _file_notes(self) -> dict[str, FileNote]:
        """A file that changed while it was being read gets no stamp, and so is read again."""
        notes = {key: note._replace(stamp=self.stamps[key]) for key, note in self.kept.items()}
        if self.reading:
            changed, loaded = (file for file in self.files if file.key not in self.kept), self.reading.loaded
            parts = zip(changed, inputs.labelled_parts(self.reading), loaded.parts, loaded.headings, strict=True)
            for file, (label, _, _), (shown, rows), headings in parts:
                stamp = self.stamps[file.key] if status_of(file.path) == self.statuses[file.key] else None
                said = encode_warnings(loaded.warnings.get(shown, ()))
                notes[file.key] = FileNote(stamp, label, rows, digest_of(headings), said)
        return {file.key: notes[file.key] for file in self.files}

    def _terms(self, last_batch: int | None) -> str:
        declaration, layout = self.declaration, self.transaction.layout
        places = [(source.kind, source.location, source.folder, dict(source.options)) for source in declaration.sources]
        read, ledger = layout.definition.read.get(declaration.name), layout.ledgers.get(declaration.name)
        terms = [declaration.columns, declaration.validity, places, self.folder, read, ledger, last_batch]
        return digest_of(terms)


def _layouts(files: Mapping[str, FileNote]) -> list[str]:
    """The different lists of headings, in order. They decide the order of the columns, and which a file may lack."""
    return list(dict.fromkeys(note.headings for note in files.values()))


def _first_rows(files: Mapping[str, FileNote]) -> dict[str, int]:
    """How many rows come before each file."""
    return dict(zip(files, accumulate((note.rows for note in files.values()), initial=0), strict=False))
