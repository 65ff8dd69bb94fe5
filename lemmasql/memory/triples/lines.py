"""Triples as they are written: lines such as `Ada --maintains[0.8]--> parser`."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping
from datetime import date, datetime
from typing import NamedTuple

from lemmasql.memory.errors import bad_request
from lemmasql.memory.models import LONGEST_TEXT, RejectedLine
from lemmasql.memory.storage.rows import millis, moment
from lemmasql.memory.words import clip

MOST_LINES = 5000
LONGEST_ENTITY, MOST_WORDS = 200, 12  # characters, words
DEFAULT_CONFIDENCE = 0.9
ALIAS = "alias_of"
FORM = "write `subject --relation--> object`, one to a line"
ARROW = re.compile(r"--([^\s\[\]>-][^\[\]>]{0,99}?)(?:\[([^\[\]]{0,20})\])?-->")
BULLET = re.compile(r"^(?:(?:[-*\u2022]|\d+[.)])\s+(?!--))+")
WRAPPED = re.compile(r'"(.+)"|(.*[\w")])(?<!\.\w)\.')  # in quotes, or before a full stop unlike that of "U.S."
TIME = r"\.\.\.|\u2026|\d{4}-\d[^,\[\]()]{0,32}"
INTERVAL = re.compile(rf"\s*([\[(]) ?({TIME}) ?, ?({TIME}|) ?([)\]])\.?$")
FACT = re.compile(r"\w+\(.*\)\s*\.(?:\s|$)|\w+\(.*,.*\)$")  # of the rule language
RELATION = re.compile(r"[a-z0-9_]+")
PRONOUNS = frozenset("i me my you your he him his she her it its we us our they them their this that".split())  # noqa: SIM905


class Triple(NamedTuple):
    subject: str
    relation: str
    object: str

    def __str__(self) -> str:
        object = f'"{self.object}"' if INTERVAL.search(self.object) else self.object
        return f"{self.subject} --{self.relation}--> {object}"

    def canonical(self, aliases: Mapping[str, str]) -> Triple:
        subject, relation, object = self
        return (
            self if relation == ALIAS else Triple(aliases.get(subject, subject), relation, aliases.get(object, object))
        )


class Line(NamedTuple):
    """`start` and `end` are those of its interval, in Unix milliseconds."""

    triple: Triple
    confidence: float
    condition: Triple | None
    start: int | None = None
    end: int | None = None

    def __str__(self) -> str:
        text = f"{self.triple} if {self.condition}" if self.condition else str(self.triple)
        if self.start is None and self.end is None:
            return text
        ends = ("..." if time is None else _written(time) for time in (self.start, self.end))
        return f"{text} [{', '.join(ends)})"


def _written(unix_ms: int) -> str:
    return moment(unix_ms).isoformat(" ").removesuffix(" 00:00:00")


def parse_lines(text: str) -> tuple[list[Line], list[RejectedLine]]:
    if not isinstance(text, str) or len(text) > LONGEST_TEXT or len(text.splitlines()) > MOST_LINES:
        raise bad_request(f"triples must be a text of at most {MOST_LINES:,} lines and {LONGEST_TEXT:,} characters")
    lines, rejected = [], []
    for number, written in enumerate(text.removeprefix("\ufeff").splitlines(), 1):
        line = BULLET.sub("", unicodedata.normalize("NFC", written).strip())
        if FACT.match(line) and ("-->" not in line or FACT.match(line.partition("-->")[0])):
            remedy = "send facts and triples in separate calls; nothing was saved"
            raise bad_request(f"line {number} has a fact of the rule language among triples", remedy)
        try:
            lines += [parse_line(line)] if line and not line.startswith(("# ", "% ", "```")) else []
        except ValueError as error:
            shown = clip(written.encode(errors="replace").decode(), 200)
            rejected.append(RejectedLine(line=number, text=shown, reason=str(error)))
    return lines, rejected


def parse_line(text: str) -> Line:
    """The inverse of `str(line)`. Raises a ValueError that gives the reason if the text is no triple."""
    if not (interval := INTERVAL.search(text)):
        return _timeless(text)
    line, (opening, first, last, closing) = _timeless(text[: interval.start()]), interval.groups()
    start, end = _time(first), _time(last)
    if opening + closing != "[)":
        raise ValueError("an interval has its start and not its end: write `[2026-01-01, 2026-06-01)`")
    if start is not None and end is not None and end <= start:
        raise ValueError("the interval must end after it starts")
    if line.triple.relation == ALIAS:
        raise ValueError("an alias holds at all times, and takes no interval")
    return line._replace(start=start, end=end)


def stored_line(text: str) -> Line:
    """Reads a node's text. A name stored before triples had intervals may end in something like a faulty one."""
    try:
        return parse_line(text)
    except ValueError:
        return _timeless(text)


def _time(written: str) -> int | None:
    if written.strip() in ("...", "\u2026", ""):
        return None
    try:
        time = millis(datetime.fromisoformat(written.strip()))
    except ValueError:
        raise ValueError(f"`{written}` is not a time: write 2026-03-01 or 2026-03-01 12:00") from None
    if time < 0:
        raise ValueError("an interval cannot start before 1970: give such a date as an object")
    return time


def _timeless(text: str) -> Line:
    match ARROW.split(text):
        case [subject, relation, confidence, object]:
            return Line(_triple(subject, relation, object), _confidence(confidence), None)
        case [subject, relation, confidence, middle, *condition] if " if " in middle and len(condition) == 3:
            object, _, other = middle.partition(" if ")
            return Line(
                _triple(subject, relation, object), _confidence(confidence), _triple(other, condition[0], condition[2])
            )
    raise ValueError(FORM)


def checked_relation(name: str) -> str:
    if not isinstance(name, str) or not RELATION.fullmatch(name):
        raise ValueError(f"{name!r:.60} cannot name a relation: use lowercase letters, digits and _, as in `works_at`")
    return name


def _triple(subject: str, relation: str, object: str) -> Triple:
    triple = Triple(_entity(subject), checked_relation(relation.strip()), _entity(object))
    if triple.relation == ALIAS and triple.subject == triple.object:
        raise ValueError("a name cannot be an alias of itself")
    return triple


def _entity(written: str) -> str:
    name = " ".join(written.split())
    while wrapped := WRAPPED.fullmatch(name):
        name = (wrapped[1] or wrapped[2]).strip()
    if not name or "-->" in name or not name.isprintable():
        raise ValueError(FORM)
    if name.lower() in PRONOUNS and not (name.isupper() and len(name) > 1):
        raise ValueError(f"`{name}` is a pronoun: name whom or what it means")
    if len(name) > LONGEST_ENTITY or len(name.split()) > MOST_WORDS:
        raise ValueError(f"a name has at most {MOST_WORDS} words and {LONGEST_ENTITY} characters: split it up")
    if re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", name):
        try:
            date.fromisoformat(name)
        except ValueError:
            raise ValueError(f"`{name}` is not a date: write year-month-day") from None
    return name


def _confidence(written: str | None) -> float:
    if written is not None and not (re.fullmatch(r"\s*[01]?\.?[0-9]+\s*", written) and float(written) <= 1):
        raise ValueError(f"`{written}` is no confidence: give a number from 0 to 1")
    return DEFAULT_CONFIDENCE if written is None else float(written)
