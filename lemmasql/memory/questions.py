"""What a question asks for: its terms, names, dates and modes."""

from __future__ import annotations

import re
from calendar import month_abbr, month_name, monthrange
from contextlib import suppress
from datetime import date
from typing import NamedTuple

from lemmasql.memory.models import MODES, Kind, Mode, Routing
from lemmasql.memory.rows import EPOCH
from lemmasql.memory.words import names, phrases, terms_of_word, words

MOST_TERMS = 200
DAY_MS = 86_400_000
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
MONTHS = {name.lower(): number for listed in (month_name, month_abbr) for number, name in enumerate(listed) if name}
MONTH = rf"(?P<month>{'|'.join(MONTHS)})\.?"
DATES = [
    re.compile(rf"\b{pattern}\b", re.IGNORECASE)
    for pattern in (
        r"(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)",
        rf"(?P<day>\d\d?)(?:st|nd|rd|th)? (?:of )?{MONTH},? ?(?P<year>\d{{4}})",
        rf"{MONTH} (?P<day>\d\d?)(?:st|nd|rd|th)?,? ?(?P<year>\d{{4}})",
        rf"{MONTH},? (?:of )?(?P<year>\d{{4}})",
    )
]


class Question(NamedTuple):
    """`words` has each word that counts, with its terms. `period` is the first and last instant that it names."""

    text: str
    words: dict[str, tuple[str, ...]]
    names: list[str]
    period: tuple[int, int] | None

    @property
    def terms(self) -> list[str]:
        return list(dict.fromkeys(term for its in self.words.values() for term in its))[:MOST_TERMS]


def read_question(text: str) -> Question:
    counted = {word: its for word in words(text) if (its := terms_of_word(word))}
    return Question(text, counted, [name for name in names(text) if name.lower() not in MONTHS], period_in(text))


def period_in(text: str) -> tuple[int, int] | None:
    for found in filter(None, (pattern.search(text) for pattern in DATES)):
        year, month = int(found["year"]), MONTHS.get(found["month"].lower()) or int(found["month"])
        day = found.groupdict().get("day")
        with suppress(ValueError):
            first = (date(year, month, int(day or 1)) - EPOCH.date()).days
            return first * DAY_MS, (first + (1 if day else monthrange(year, month)[1])) * DAY_MS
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
