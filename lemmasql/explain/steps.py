"""The steps of a proof, in terms of the rules as they were written."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple, Self, TypeAlias, cast

from lemmasql.syntax.tree import Origin, Row, Value


class WrittenRule(NamedTuple):
    label: str
    file: str
    line: int
    text: str

    @staticmethod
    def at(origin: Origin) -> WrittenRule:
        """A rule that a Soufflé declaration such as `eqrel` implies has the declaration's line as its text."""
        span = origin.span
        text = span.text if span.text.endswith(".") else span.document.text.split("\n")[span.line - 1].strip()
        return WrittenRule(origin.label, span.document.name, span.line, text)

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"

    def __str__(self) -> str:
        return self.text


class Citation(NamedTuple):
    """One source of a base fact. Its `kind` is `file`, `caller` or `rules`. For the last, `row` is a line number.

    A row of a nested document has a `place`, which is its JSONPath.
    """

    kind: str
    source: str
    row: int | None = None
    commit: int | None = None
    time: datetime | None = None
    confidence: float | None = None
    valid_from: datetime | None = None
    valid_to: datetime | None = None
    place: str | None = None


class Absence(NamedTuple):
    """A negation that was checked, with the values in place."""

    text: str


class Condition(NamedTuple):
    """A test or computation, with the values in place."""

    text: str


class Contribution(NamedTuple):
    """One solution of an aggregate's body. `offers` has what it gives to each aggregate."""

    offers: Row
    rule: WrittenRule | None  # This is None for a base fact of the aggregated relation itself.
    parts: tuple[Part, ...]
    bindings: Mapping[str, Value]


class Total(NamedTuple):
    """An aggregate over `solutions` solutions, of which `contributions` may list only those that matter most."""

    text: str
    solutions: int
    contributions: tuple[Contribution, ...]


@dataclass(eq=False, repr=False)
class Step:
    """A base fact has `sources` and no `rule`. A fact that is used several times is one object.

    A `superseded` fact is a value that a recursive aggregate held on the way, and later improved on.
    """

    fact: str
    relation: str
    row: Row
    rule: WrittenRule | None = None
    parts: tuple[Part, ...] = ()
    bindings: Mapping[str, Value] = field(default_factory=dict)
    sources: tuple[Citation, ...] = ()
    superseded: bool = False
    confidence: float | None = None
    alternatives: tuple[Self, ...] = ()
    more_alternatives: bool = False  # Some were left out, or never looked for.
    circular: bool = False  # This is an alternative, and the proofs of its premises use the very fact that it proves.
    as_of: datetime | None = None
    height: int = field(init=False)

    def __post_init__(self) -> None:
        self.height = max((premise.height + 1 for premise in self.premises), default=0)

    @property
    def premises(self) -> list[Self]:
        """The facts that the rule read, in the order of its body. Those that it aggregated are among them."""
        return cast("list[Self]", premises_in(self.parts))

    @property
    def absences(self) -> list[str]:
        return [part.text for part in self.parts if isinstance(part, Absence)]

    @property
    def conditions(self) -> list[str]:
        return [part.text for part in self.parts if isinstance(part, Condition)]

    @property
    def totals(self) -> list[Total]:
        return [part for part in self.parts if isinstance(part, Total)]

    def steps(self, alternatives: bool = True) -> Iterator[Self]:
        """This proof and all within it, each once, nearest first."""
        queue, seen = [self], {self}
        for step in queue:
            yield step
            for other in (*step.premises, *(step.alternatives if alternatives else ())):
                if other not in seen:
                    seen.add(other)
                    queue.append(other)

    def base_facts(self) -> list[Self]:
        return [step for step in self.steps(alternatives=False) if not step.rule]


Part: TypeAlias = Step | Absence | Condition | Total


def premises_in(parts: Sequence[Part]) -> list[Step]:
    premises = []
    for part in parts:
        if isinstance(part, Step):
            premises.append(part)
        elif isinstance(part, Total):
            premises += dict.fromkeys(step for solution in part.contributions for step in premises_in(solution.parts))
    return premises
