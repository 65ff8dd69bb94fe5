"""What a pass may know of the data, and where it records the choices that it made."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple, Protocol

from lemmasql.analysis.logic import Logic
from lemmasql.analysis.strata import stratify
from lemmasql.syntax.names import written
from lemmasql.syntax.tree import Bind, Call, Const, Rule

# A stratum with fewer input rows than this finishes in less time than a cleverer plan takes to set up.
WORTHWHILE_ROWS = 500
LARGE_ROWS = 20 * WORTHWHILE_ROWS  # The same, for rewrites that cost an extra scan of the input.


class Statistics(Protocol):
    """Facts about base relations."""

    def rows(self, relation: str) -> int: ...

    def distinct(self, relation: str, positions: Sequence[int]) -> int:
        """About how many different values these columns hold together."""

    def bounds(self, relation: str, position: int) -> tuple[int, int] | None:
        """The least and greatest value of a column of whole numbers, if it has any."""


class Unmeasured(NamedTuple):
    """Assumes the same of every relation. It serves where a rewrite must hold whatever the data becomes."""

    size: int = WORTHWHILE_ROWS
    extremes: tuple[int, int] | None = None

    def rows(self, relation: str) -> int:
        return self.size

    def distinct(self, relation: str, positions: Sequence[int]) -> int:
        return self.size

    def bounds(self, relation: str, position: int) -> tuple[int, int] | None:
        return self.extremes


class Note(NamedTuple):
    choice: str
    relation: str
    reason: str


@dataclass
class PassContext:
    """With `levelled`, the rules must keep their shape, since each recursive row is to get a level under them."""

    statistics: Statistics = field(default_factory=Unmeasured)
    forced: Mapping[str, bool] = field(default_factory=dict)
    levelled: bool = False
    as_of: datetime | None = None  # the instant that is asked about, if there is one
    notes: list[Note] = field(default_factory=list)
    decoders: set[str] = field(default_factory=set)  # Relations that only decode the rows of their first atom.

    def choose(self, choice: str, relation: str, reason: str, pays: bool = True) -> bool:
        """Whether to apply a sound rewrite: if it `pays`, unless that is overruled. A choice made is noted."""
        chosen = self.forced.get(choice, pays)
        # Repeats come close together, and looking further back would be quadratic in a large program.
        if chosen and (note := Note(choice, written(relation), reason)) not in self.notes[-20:]:
            self.notes.append(note)
        return chosen

    def weights(self, logic: Logic) -> dict[str, int]:
        """For each relation, the size of the largest base relation or range that it comes from."""
        weights: dict[str, int] = {}
        for stratum in stratify(logic):
            sizes = [self.statistics.rows(relation.name) for relation in stratum.relations if relation.is_base]
            sizes += [*map(weights.__getitem__, stratum.reads), *map(_range_size, stratum.rules)]
            weights |= dict.fromkeys(stratum.names, max(sizes, default=0))
        return weights


def _range_size(rule: Rule) -> int:
    rows = 0
    for literal in rule.body:
        match literal:
            case Bind(term=Call(args=(Const(int() as first), Const(int() as last), *_)), each=True):
                rows = max(rows, 1) * abs(last - first)
    return rows
