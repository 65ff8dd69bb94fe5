"""What a question asks for: its terms, names, dates and modes."""

from __future__ import annotations

import re
from calendar import day_name, month_abbr, month_name, monthrange
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from typing import NamedTuple

from lemmasql.memory.models import MODES, Kind, Mode, Routing
from lemmasql.memory.storage.rows import moment, now
from lemmasql.memory.words import names, phrases, terms, terms_of_word, words

MOST_TERMS = 200
DAYS_BEFORE, DAYS_AFTER = 1, 7  # what happened is often told some days later
MODE_OF: dict[Kind, Mode] = {
    "fact": "semantic",
    "tag": "semantic",
    "topic": "semantic",
    "episode": "episodic",
    "procedure": "procedural",
    "gotcha": "gotcha",
    "anti_memory": "gotcha",
    "state": "state",
}
INTENTS: tuple[tuple[str, float, re.Pattern[str], list[Mode]], ...] = (
    (
        "state",
        0.85,
        phrases("current(?:ly)?", "state", "config(?:ured|uration)?", "settings?", "environment", "now"),
        ["state"],
    ),
    (
        "gotcha",
        0.75,
        phrases("fix", "failures?", "fails", "errors?", "bugs?", "gotchas?", "blocked", "broken"),
        ["procedural", "gotcha"],
    ),
    (
        "procedural",
        0.85,
        phrases("procedure", "runbook", "workflow", "steps", "step-by-step", "how to"),
        ["procedural"],
    ),
    (
        "episodic",
        0.75,
        phrases("when", "timeline", "history", "episodes?", "traces?", "spans?", "happened"),
        ["semantic", "episodic"],
    ),
    ("semantic", 0.65, phrases("what", "which", "where", "who", "facts?", "tokens?", "remember about"), ["semantic"]),
)
COMPOSITIONAL = phrases(
    "why", "because", "caused?", "causes", "depends?", "before", "after", "led to", "affect(?:s|ed)?"
)
# Words of asking, which an answer need not have.
ASKING = frozenset(
    terms("current currently latest happen happened know remember tell say said need use kind type way thing still get")
)
MONTHS = {name.lower(): number for listed in (month_name, month_abbr) for number, name in enumerate(listed) if name}
MONTH = rf"(?P<month>{'|'.join(MONTHS)})\.?"
DATES = [
    re.compile(rf"\b{pattern}\b", re.IGNORECASE)
    for pattern in (
        r"(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)",
        rf"(?P<day>\d\d?)(?:st|nd|rd|th)? (?:of )?{MONTH},? ?(?P<year>\d{{4}})",
        rf"{MONTH} (?P<day>\d\d?)(?:st|nd|rd|th)?,? ?(?P<year>\d{{4}})",
        rf"{MONTH},? (?:of )?(?P<year>\d{{4}})",
        rf"(?P<day>\d\d?)(?:st|nd|rd|th)? (?:of )?(?=(?-i:[A-Z])){MONTH}",
        rf"(?=(?-i:[A-Z])){MONTH} (?P<day>\d\d?)(?:st|nd|rd|th)?",
        rf"(?:in|during|(?:week|weekend|start|end) of) (?:early |late )?{MONTH}",
    )
]
NUMBERS = {"a": 1, "a couple of": 2, "a few": 3}
NUMBERS |= {
    word: n for n, word in enumerate(["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"], 1)
}
UNITS = {"day": (1, 1), "week": (7, 3), "month": (30, 10), "year": (365, 90)}  # its days, and the days of slack
WEEKDAYS = {name.lower(): number for number, name in enumerate(day_name)} | {"weekend": 5}
TIME_WORDS = {*WEEKDAYS, *UNITS, "yesterday", "last", "past"}
AGO = re.compile(rf"\b(\d{{1,3}}|{'|'.join(NUMBERS)}) ({'|'.join(UNITS)})s? ago\b", re.IGNORECASE)
LAST = re.compile(rf"\b(?:yesterday|(?:last|past) ({'|'.join(WEEKDAYS)}|week|month))\b", re.IGNORECASE)


class Period(NamedTuple):
    """A day or a month. With no year, it is that of every year."""

    year: int | None
    month: int
    day: int | None

    @property
    def days(self) -> Days | None:
        """The days that it names, if it has a year."""
        if not self.year:
            return None
        last = self.day or monthrange(self.year, self.month)[1]
        return Days(date(self.year, self.month, self.day or 1), date(self.year, self.month, last))

    def is_near(self, unix_ms: int) -> bool:
        then = moment(unix_ms).date()
        for year in [self.year] if self.year else range(then.year - 1, then.year + 2):
            with suppress(ValueError):  # there is no such day
                since = (then - date(year, self.month, self.day or 1)).days
                if -DAYS_BEFORE <= since < (1 if self.day else monthrange(year, self.month)[1]) + DAYS_AFTER:
                    return True
        return False


class Days(NamedTuple):
    """The days around one that a question counts back to, as in "two weeks ago"."""

    first: date
    last: date

    @property
    def days(self) -> Days:
        return self

    def is_near(self, unix_ms: int) -> bool:
        return self.first <= moment(unix_ms).date() <= self.last


@dataclass(frozen=True)
class Question:
    """A parsed question. `words` maps each word other than a stop word to its terms."""

    text: str
    words: dict[str, tuple[str, ...]]
    names: list[str]
    period: Period | Days | None

    @cached_property
    def terms(self) -> list[str]:
        return list(dict.fromkeys(term for stems in self.words.values() for term in stems))[:MOST_TERMS]

    @cached_property
    def subjects(self) -> set[str]:
        return {word.casefold() for word in self.names or self.words}

    @property
    def topics(self) -> dict[str, tuple[str, ...]]:
        """Its words, without the names and months."""
        return {
            word: stems for word, stems in self.words.items() if word not in self.names and word.lower() not in MONTHS
        }


def read_question(text: str, now_ms: int | None = None) -> Question:
    """`now_ms` is the time from which "yesterday" and the like count back."""
    period = period_in(text) or days_in(text, moment(now() if now_ms is None else now_ms).date())
    counted = {word: stems for word in words(AGO.sub("", text)) if (stems := terms_of_word(word))}
    return Question(text, counted, [name for name in names(text) if name.lower() not in MONTHS], period)


def days_in(text: str, today: date) -> Days | None:
    """People round such distances, so the longer the unit, the more days count.

    >>> [str(day) for day in days_in("What broke two weeks ago?", date(2026, 3, 20))]
    ['2026-03-03', '2026-03-09']
    """
    if found := AGO.search(text):
        count, (length, slack) = NUMBERS.get(found[1].lower()) or int(found[1]), UNITS[found[2].lower()]
        earliest, latest = count * length + slack, count * length - slack
    elif found := LAST.search(text):
        name = (found[1] or "day").lower()
        if name in WEEKDAYS:
            earliest = (today.weekday() - WEEKDAYS[name] - 1) % 7 + 1
            latest = earliest - (2 if name == "weekend" else 1)
        else:
            earliest, latest = {"day": (1, 0), "week": (today.weekday() + 7, 0), "month": (today.day + 30, 0)}[name]
    else:
        return None
    return Days(today - timedelta(earliest), today - timedelta(latest))


def period_in(text: str) -> Period | None:
    for found in filter(None, (pattern.search(text) for pattern in DATES)):
        year, day = (int(digits) if (digits := found.groupdict().get(part)) else None for part in ("year", "day"))
        with suppress(ValueError):
            period = Period(year, MONTHS.get(found["month"].lower()) or int(found["month"]), day)
            date(year or 2000, period.month, day or 1)
            return period
    return None


def route(question: str, modes: list[Mode] | None) -> Routing:
    allowed = [mode for mode in MODES if modes is None or mode in modes]
    if modes is not None:
        return Routing(allowed_modes=allowed, routed_modes=allowed, reason="explicit_modes", confidence=1.0)
    match [intent for intent in INTENTS if intent[2].search(question)]:
        case []:
            return Routing(allowed_modes=allowed, routed_modes=allowed, reason="ambiguous_fallback", confidence=0.2)
        case [(name, confidence, _, routed)]:
            return Routing(allowed_modes=allowed, routed_modes=routed, reason=f"{name}_intent", confidence=confidence)
        case several:
            routed = [mode for mode in MODES if any(mode in intent[3] for intent in several)]
            return Routing(allowed_modes=allowed, routed_modes=routed, reason="ambiguous_fallback", confidence=0.55)
