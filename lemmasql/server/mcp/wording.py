"""Replies as short lines of text, in the notation that the tools take."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from lemmasql import Fact
from lemmasql.memory import is_internal
from lemmasql.memory.models import Aliases, NoteChange
from lemmasql.memory.words import clip
from lemmasql.server.engine import Page

LONGEST_REPLY = 60_000  # characters
LONGEST_NOTE = 300  # bytes, in a list of changes
SIGNS = {"gained": "+", "lost": "-"}
ECHOES = frozenset({"current_canon", "current_number", "current_day"})  # their changes repeat those of `current`
INTERVAL = re.compile(r"(?P<fact>.*) \[(?P<start>[-\d :.]+), (?P<end>[-\d :.]+)\)")


def reply(lines: Iterable[str]) -> str:
    text = "\n".join(lines)
    return text if len(text) <= LONGEST_REPLY else f"{text[:LONGEST_REPLY]}\n... cut short: ask for less"


def solutions(page: Page) -> list[str]:
    if not page.result.columns:
        return ["true" if page.result else "false; `why_not` shows what is missing"]
    names, rows = page.result.columns, page.rows()
    lines = [", ".join(map("{}={}".format, names, map(Fact.written, row))) for row in rows]
    return ended(lines, page.is_truncated) or ["no solutions; `why_not` shows what is missing"]


def facts(relation: str, is_temporal: bool, page: Page) -> list[str]:
    width = len(page.result.columns) - (2 if is_temporal else 0)
    lines = [f"{Fact(relation, row[:width], (), row[width:] or None)}." for row in page.rows()]
    return ended(lines, page.is_truncated) or [f"`{relation}` has no facts"]


def is_noise(relation: str) -> bool:
    return is_internal(relation) or relation in ECHOES


def changes(page: Page, most: int, given: Collection[str] = ()) -> tuple[list[str], int]:
    """Leaves out the lines that are `given`, whatever their intervals, and also returns their number."""
    lines = _netted([(change, fact) for change, name, fact in page.result if not is_noise(name)])
    new = [line for line in lines if (found["fact"] if (found := INTERVAL.fullmatch(line)) else line) not in given]
    return ended(new[:most], page.is_truncated or len(new) > most), len(lines) - len(new)


def note(change: NoteChange) -> str:
    sign = "+" if change.change in ("remembered", "restored") else "-"
    parts = [f"{sign} note {change.id}, {change.change}"]
    parts += [f"by {change.author}"] if change.author else []
    parts += [f"from {change.source}"] if change.source else []
    return " ".join(parts) + (f": {clip(change.text, LONGEST_NOTE)}" if change.text else "")


def _netted(changes: list[tuple[str, str]]) -> list[str]:
    """A fact that comes to an end is lost from then on. Listing its shortened interval as gained would mislead.

    >>> _netted([("gained", "up(a) [2026-01-01, 2026-02-01)"), ("lost", "up(a) [2026-01-01, ...)")])
    ['- up(a) [2026-02-01, ...)']
    """
    lines: dict[object, str] = {}
    ends: dict[object, str] = {}
    for change, fact in changes:
        found, line = INTERVAL.fullmatch(fact), f"{SIGNS[change]} {fact}"
        key = found.group("fact", "start") if found else fact
        if found and key in ends:  # the gained ones come first
            gained, lost = ends[key], found["end"]
            first, last = sorted((gained, lost), key=lambda end: (end == "...", end))
            line = f"{'+' if last == gained else '-'} {found['fact']} [{first}, {last})"
        elif found:
            ends[key] = found["end"]
        lines[key] = line
    return list(lines.values())


def ended(lines: list[str], has_more: bool) -> list[str]:
    return [*lines, f"... more than these {len(lines):,}: ask more narrowly, or give a `limit`"] if has_more else lines


def relation(name: str, columns: Sequence[Any]) -> str:
    """As it would be declared."""
    values = ", ".join(f"{column.name}: {column.type}" for column in columns if not column.valid)
    return f"{name}({values}){' temporal' if any(column.valid for column in columns) else ''}"


def aliases(found: Aliases) -> Iterator[str]:
    yield from (f"conflict, not applied: {name}" for name in found.conflicts)
    yield from [f"{local} --alias_of--> {name}" for local, name in found.applied.items()] or ["no alias applies"]
    yield from (f"perhaps one thing: {first} and {second}" for first, second in found.candidates)
