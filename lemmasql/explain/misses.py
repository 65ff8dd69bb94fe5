"""Why a fact does not hold: how near each rule comes to it, literal by literal."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

from lemmasql.explain.steps import WrittenRule
from lemmasql.syntax.tree import Value

# An atom is `missing` or would have to join on a `null`, a negation is `contradicted`, and a test is `false`. What
# needs a value that nothing gave is `unreached`. A rule whose `head` has other values never gets that far.
Outcome = Literal["holds", "missing", "null", "contradicted", "false", "unreached", "head"]


class Removal(NamedTuple):
    """How a fact that once held came to an end: by a `commit`, at the end of its interval, or both."""

    commit: int | None = None
    time: datetime | None = None
    summary: str = ""
    valid_to: datetime | None = None


class Finding(NamedTuple):
    """One literal of a rule. `instead` has the facts that contradict it, or the value that it really has."""

    text: str
    outcome: Outcome
    instead: tuple[str, ...] = ()
    cause: Diagnosis | None = None


class Miss(NamedTuple):
    """The values with which the fewest literals of a rule fail."""

    rule: WrittenRule
    findings: tuple[Finding, ...]
    bindings: Mapping[str, Value] = {}

    @property
    def blockers(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.outcome not in ("holds", "unreached")]


@dataclass(eq=False, repr=False)
class Diagnosis:
    """`misses` has an entry for each rule, nearest first. `similar` facts hold, and differ in one value or a total."""

    fact: str
    holds: bool = False
    is_input: bool = False
    removal: Removal | None = None
    similar: tuple[str, ...] = ()
    misses: tuple[Miss, ...] = ()
    as_of: datetime | None = None
    holds_from: datetime | None = None  # The next instant at which it holds, if there is one.
