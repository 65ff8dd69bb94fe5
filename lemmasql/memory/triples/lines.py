"""Triples as they are written: lines such as `Ada --maintains[0.8]--> parser`."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping
from datetime import date
from typing import NamedTuple

from lemmasql.memory.errors import bad_request
from lemmasql.memory.models import LONGEST_TEXT, RejectedLine
from lemmasql.memory.words import clip

MOST_LINES = 5000
LONGEST_ENTITY, MOST_WORDS = 200, 12  # characters, words
DEFAULT_CONFIDENCE = 0.9
ALIAS = "alias_of"
FORM = "write `subject --relation--> object`, one to a line"
ARROW = re.compile(r"--([^\s\[\]>-][^\[\]>]{0,99}?)(?:\[([^\[\]]{0,20})\])?-->")
BULLET = re.compile(r"^(?:(?:[-*\u2022]|\d+[.)])\s+(?!--))+")
WRAPPED = re.compile(r'"(.+)"|(.*[\w")])(?<!\.\w)\.')  # in quotes, or before a full stop unlike that of "U.S."
RELATION = re.compile(r"[a-z0-9_]+")
PRONOUNS = frozenset("i me my you your he him his she her it its we us our they them their this that".split())  # noqa: SIM905


class Triple(NamedTuple):
    subject: str
    relation: str
    object: str

    def __str__(self) -> str:
        return f"{self.subject} --{self.relation}--> {self.object}"

    def canonical(self, aliases: Mapping[str, str]) -> Triple:
        subject, relation, object = self
        return (
            self if relation == ALIAS else Triple(aliases.get(subject, subject), relation, aliases.get(object, object))
        )


class Line(NamedTuple):
    triple: Triple
    confidence: float
    condition: Triple | None

    def __str__(self) -> str:
        return f"{self.triple} if {self.condition}" if self.condition else str(self.triple)


def parse_lines(text: str) -> tuple[list[Line], list[RejectedLine]]:
    if not isinstance(text, str) or len(text) > LONGEST_TEXT or len(text.splitlines()) > MOST_LINES:
        raise bad_request(f"triples must be a text of at most {MOST_LINES:,} lines and {LONGEST_TEXT:,} characters")
    lines, rejected = [], []
    for number, written in enumerate(text.removeprefix("\ufeff").splitlines(), 1):
        line = BULLET.sub("", unicodedata.normalize("NFC", written).strip())
        try:
            lines += [parse_line(line)] if line and not line.startswith(("# ", "% ", "```")) else []
        except ValueError as error:
            shown = clip(written.encode(errors="replace").decode(), 200)
            rejected.append(RejectedLine(line=number, text=shown, reason=str(error)))
    return lines, rejected


def parse_line(text: str) -> Line:
    """The inverse of `str(line)`. Raises a ValueError that gives the reason if the text is no triple."""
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
