"""The built-in distiller. It keeps a text as it is, and guesses only its kind."""

from __future__ import annotations

from typing import Literal, NamedTuple

from lemmasql.memory.models import Kind, kind_named
from lemmasql.memory.storage.rows import Entry
from lemmasql.memory.words import phrases

Op = Literal["add", "update", "invalidate", "noop"]

KIND_MARKERS: dict[Kind, tuple[str, ...]] = {
    "anti_memory": ("do not use", "looked relevant", "misleading", "red herring"),
    "gotcha": ("errors?", "failed", "failures?", "panic(?:s|ked)?", "regressions?", "gotchas?", "blocked"),
    "procedure": ("run(?= )", "commands?", "steps?", "fix by", "workarounds?", "procedures?"),
    "state": ("current(?:ly)?", "configured", "environments?", "state", "uses"),
}
KINDS = {kind: phrases(*markers) for kind, markers in KIND_MARKERS.items()}


class Draft(NamedTuple):
    """A memory to store. `target` is the one that a provider says it revises. `edges` are kinds and targets."""

    op: Op
    kind: Kind
    text: str
    target: str | None = None
    edges: tuple[tuple[str, str], ...] = ()


def distil(entry: Entry) -> Draft:
    marked = (kind for kind, marker in KINDS.items() if marker.search(entry.text[:900]))
    kind = kind_named(entry.name) or next(marked, "fact")
    return Draft("add", kind, entry.text if kind == "episode" else " ".join(entry.text.split()))
