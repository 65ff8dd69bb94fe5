"""Writes just those files of a store's outputs that are out of date.

A file is up to date if this store wrote it in the same way, its relation has not changed since, and it still has the
bytes that were written. Such a file repeats the warnings that writing it gave.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from lemmasql.errors import Diagnostic
from lemmasql.outputs import Outputs
from lemmasql.store import inspection
from lemmasql.store.history import Supposed, state_at
from lemmasql.store.notes import decode_warnings, digest_of, encode_warnings, notes_on
from lemmasql.store.schema import COMMITS
from lemmasql.store.stamps import Stamp, have_same_bytes, stamp_of, status_of
from lemmasql.store.store import Session
from lemmasql.syntax.names import is_hidden, parent_of


class Written(NamedTuple):
    """The files that were `written`, and those that were `kept` as they were."""

    written: Sequence[Path]
    kept: Sequence[Path]
    warnings: Sequence[Diagnostic]


def write_changed(
    session: Session, outputs: Outputs, folder: Path, format: str | None
) -> tuple[Written, Mapping[str, object]]:
    """Also gives the notes to keep for the next time."""
    exports, versions = outputs.exports(folder, format), _versions(session)
    terms: dict[Path, str] = {}
    for position, export in exports.items():  # Soufflé's dialect can send two outputs to one file
        parts = [terms.get(export.path), export.query, export.columns, export.format, dict(export.options)]
        terms[export.path] = digest_of([*parts, versions[position]])
    before, stamps = notes_on(session.connection, "written"), dict[Path, Stamp | None]()
    warnings: dict[Path, list[Diagnostic]] = {}
    for path in terms:
        noted_terms, noted, said = before.get(_subject(path), (None, None, ()))
        if noted_terms == terms[path] and have_same_bytes(stamp := stamp_of(path, Stamp(*noted)), Stamp(*noted)):
            stamps[path], warnings[path] = stamp, decode_warnings(said)
    kept, written = list(stamps), [path for path in terms if path not in stamps]
    warnings |= outputs.write_exports([export for export in exports.values() if export.path not in stamps])
    stamps |= _stamps_as_written(written)
    notes = {
        _subject(path): [terms[path], list(stamp), encode_warnings(warnings[path])] if stamp else None
        for path, stamp in stamps.items()
    }
    done = Written(written, kept, [warning for path in terms for warning in warnings[path]])
    return done, {path: note for path, note in notes.items() if note != before.get(path)}


def _versions(session: Session) -> list[object]:
    """For each output, what differs whenever its rows may: its last commit, and a day that is not committed yet.

    Soufflé's records are written from a hidden relation, which no commit lists. It spells out the rows of the user's
    own, in a way that may change with the rules.
    """
    entries = f"(SELECT id, unnest(changes) AS entry FROM {COMMITS})"
    last = dict(session.connection.execute(f"SELECT entry.relation, max(id) FROM {entries} GROUP BY ALL").fetchall())
    state = state_at(session, None)
    day = state.today if isinstance(state, Supposed) else None
    names = (output.name for output in inspection.named_outputs(session.layout))
    return [(last.get(parent_of(name)), day, session.layout.token if is_hidden(name) else None) for name in names]


def _stamps_as_written(paths: Sequence[Path]) -> dict[Path, Stamp | None]:
    """Taking the stamps of large files lasts a while, and one that is edited meanwhile gets none."""
    statuses = {path: status_of(path) for path in paths}
    stamps = {path: stamp_of(path) for path in paths}
    return {path: stamp if status_of(path) == statuses[path] else None for path, stamp in stamps.items()}


def _subject(path: Path) -> str:
    return ascii(str(path.absolute()))
