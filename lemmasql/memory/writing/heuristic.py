"""The built-in distiller: what kind of memory a text is, and which earlier ones it revises."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from lemmasql.memory.models import Kind, kind_named
from lemmasql.memory.storage.rows import Entry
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
AFTER_SUBJECT = phrases("now", "no longer", "changed")
ROLE = phrases("(?:is|are) (?:now )?the (.+)")
# "A new bike" says nothing of a car, and "not deprecated" or "goes stale" nothing of what was never called so.
CONFINED = re.compile(
    r"(?<=\w)\s+new\s+(\w+)"
    r"|(?:\bnot|n['\u2019]t|\bnever|\bgo(?:es)?)\s+(?:been\s+)?(deprecated|invalidated|stale|changed|updated)\b",
    re.IGNORECASE,
)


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


def fit(op: str, newer: str, older: str) -> float:
    """How well the newer text revises the older: the overlap of their terms, or 0 if it is about something else.

    >>> fit("update", "Billing now listens on 9090", "Billing listens on 8080")
    0.5
    >>> fit("update", "Search now listens on port 9090", "Billing listens on port 8080")
    0.0
    """
    new, old = _read(newer), _read(older)
    share, shared = overlap(new.terms, old.terms), set(new.content) & set(old.content)
    if share < LEAST_OVERLAP[op] or not shared or not new.confined_to <= old.terms:
        return 0.0
    is_enough = op == "update" or len(shared) >= min(2, len(set(new.content)), len(set(old.content)))
    return share if is_enough and _has_same_subject(new, old) else 0.0


class _Statement(NamedTuple):
    terms: frozenset[str]
    content: list[str]  # its terms in order, without the markers
    subject: int  # how many of those are its subject, where a marker shows that
    role: list[str]  # the Y of "X is the Y"
    confined_to: frozenset[str]  # it revises only memories that have these terms


@lru_cache(maxsize=1000)
def _read(text: str) -> _Statement:
    before, *after = AFTER_SUBJECT.split(text, 1)
    role, rest = ROLE.search(text), CONFINED.sub("", text)
    confining = [] if any(marker.search(rest) for marker in OPS.values()) else CONFINED.findall(text)
    return _Statement(
        frozenset(terms(text)),
        _content(text),
        len(_content(before)) if after and _content(after[0]) else 0,
        _content(role[1]) if role else [],
        frozenset(term for groups in confining for term in terms(" ".join(groups))),
    )


def _content(text: str) -> list[str]:
    return [term for term in terms(text) if term not in FILLERS]


def _has_same_subject(new: _Statement, old: _Statement) -> bool:
    if new.role and new.role == old.role:
        return True
    if new.content[0] not in old.terms and old.content[0] not in new.terms:
        return False
    # "Ticket 456 is now closed" and "Ticket 123 is closed" part within the subject, and then meet again.
    for place, (ours, theirs) in enumerate(zip(new.content[: new.subject], old.content, strict=False), 1):
        if ours != theirs:
            is_swapped = ours not in old.terms and theirs not in new.terms
            return not (is_swapped and set(new.content[place:]) & set(old.content[place:]))
    return True
