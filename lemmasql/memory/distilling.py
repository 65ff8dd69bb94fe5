"""The built-in distiller: what kind of memory a text is, and which earlier ones it revises."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

from lemmasql.memory.models import Kind, kind_named
from lemmasql.memory.rows import Entry
from lemmasql.memory.words import clip, overlap, phrases, terms

Op = Literal["add", "update", "invalidate", "noop"]

LONGEST_MEMORY = 900  # bytes
LEAST_OVERLAP = {"update": 0.35, "invalidate": 0.12}
KIND_MARKERS: dict[Kind, tuple[str, ...]] = {
    "anti_memory": ("do not use", "looked relevant", "misleading", "red herring"),
    "gotcha": ("errors?", "failed", "failures?", "panic(?:s|ked)?", "regressions?", "gotchas?", "blocked"),
    "procedure": ("run(?= )", "commands?", "steps?", "fix by", "workarounds?", "procedures?"),
    "state": ("current(?:ly)?", "configured", "environments?", "state", "uses"),
}
KINDS = {kind: phrases(*markers) for kind, markers in KIND_MARKERS.items()}
OPS = {
    "invalidate": phrases(
        "no longer", "deprecated", "invalidated", "stale", "not true", "replace", "instead of", "do not use"
    ),
    "update": phrases("updated?", "changed", "now", "new"),
}
FILLERS = frozenset(terms("longer deprecated invalidated stale true replace instead use update changed new"))


class Draft(NamedTuple):
    """A memory to store. With no `target`, a revision finds its own. `edges` are kinds and targets."""

    op: Op
    kind: Kind
    text: str
    target: str | None = None
    edges: tuple[tuple[str, str], ...] = ()


def distil(entry: Entry) -> Draft:
    text = clip(entry.text, LONGEST_MEMORY)
    kind = kind_named(entry.name) or next((kind for kind, marker in KINDS.items() if marker.search(text)), "fact")
    if kind == "episode":  # what happened stays so, whatever is said later
        return Draft("add", kind, entry.text)
    if OPS["invalidate"].search(text):
        return Draft("invalidate", kind, text)
    return Draft("update" if OPS["update"].search(text) else "add", kind, text)


def fit(op: str, newer: Sequence[str], older: Sequence[str]) -> float:
    """How well the newer terms revise the older: their overlap, or 0 if they are about something else.

    >>> fit("update", terms("Billing now listens on 9090"), terms("Billing listens on 8080"))
    0.5
    >>> fit("update", terms("Search now listens on port 9090"), terms("Billing listens on port 8080"))
    0.0
    """
    share = overlap(frozenset(newer), frozenset(older))
    new, old = ([term for term in its if term not in FILLERS] for its in (newer, older))
    if share < LEAST_OVERLAP[op] or not new or not old:
        return 0.0
    shares_subject = new[0] in old or old[0] in new
    is_enough = op == "update" or len(set(new) & set(old)) >= min(2, len(set(new)), len(set(old)))
    return share if shares_subject and is_enough else 0.0
