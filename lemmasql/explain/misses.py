"""The answer to "why not?"."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple

from lemmasql.explain.evidence import Removal
from lemmasql.explain.proof import WrittenRule
from lemmasql.syntax.tree import Value

# An atom is `missing`, a negation is `contradicted`, a test is `false`, and what needs a value that nothing gave is
# `unreached`. A rule whose `head` has other values never gets that far.
Outcome = Literal["holds", "missing", "contradicted", "false", "unreached", "head"]


class Finding(NamedTuple):
    """One literal of a rule. `instead` has the facts that contradict it, or the value that it really has."""

    text: str
    outcome: Outcome
    instead: tuple[str, ...] = ()
    cause: WhyNot | None = None


class Miss(NamedTuple):
    """The values with which the fewest literals of a rule fail."""

    rule: WrittenRule
    findings: tuple[Finding, ...]
    bindings: Mapping[str, Value] = {}

    @property
    def blockers(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.outcome not in ("holds", "unreached")]


@dataclass(eq=False, repr=False)
class WhyNot:
    """`misses` has an entry for each rule, nearest first. `similar` facts hold, and differ in one value or a total."""

    fact: str
    holds: bool = False
    is_input: bool = False
    removal: Removal | None = None
    similar: tuple[str, ...] = ()
    misses: tuple[Miss, ...] = ()
    as_of: datetime | None = None
    holds_from: datetime | None = None  # if it holds at a later instant

    def text(self) -> str:
        from lemmasql.explain.formats.tree import why_not_tree

        return why_not_tree(self)

    def data(self) -> dict[str, Any]:
        """What `json.dumps` takes."""
        from lemmasql.explain.formats.data import why_not_data

        return why_not_data(self)

    def html(self) -> str:
        from lemmasql.explain.formats.page import why_not_page

        return why_not_page(self)

    def _repr_html_(self) -> str:
        from lemmasql.explain.formats.page import why_not_fragment

        return why_not_fragment(self)

    def __str__(self) -> str:
        return self.text()

    def __repr__(self) -> str:
        return f"<WhyNot {self.fact}: {'holds' if self.holds else 'does not hold'}>"
