"""What a pass may know of the data, and where it records the choices that it made."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple, Protocol

from lemmasql.analysis.logic import Logic
from lemmasql.analysis.strata import Stratum, stratify
from lemmasql.syntax.names import written
from lemmasql.syntax.tree import Bind, Call, Const, Rule

# A stratum with fewer input rows than this finishes in less time than a cleverer plan takes to set up.
WORTHWHILE_ROWS = 500
LARGE_ROWS = 20 * WORTHWHILE_ROWS  # The same, for rewrites that cost an extra scan of the input.


class Statistics(Protocol):
    """Facts about the relations that are known: the base relations at first, and later each that has been computed."""

    def rows(self, relation: str) -> int: ...

    def distinct(self, relation: str, positions: Sequence[int]) -> int:
        """About how many different values these columns hold together."""

    def fan_out(self, relation: str, positions: Sequence[int]) -> float:
        """How many rows agree with a random row in these columns. Unlike a plain mean, this grows with skew."""

    def bounds(self, relation: str, position: int) -> tuple[int, int] | None:
        """The least and greatest value of a column of whole numbers, if it has any."""


class Unmeasured(NamedTuple):
    """Assumes the same of every relation. It serves where a rewrite must hold whatever the data becomes."""

    size: int = WORTHWHILE_ROWS
    extremes: tuple[int, int] | None = None
    matches: float = 1

    def rows(self, relation: str) -> int:
        return self.size

    def distinct(self, relation: str, positions: Sequence[int]) -> int:
        return self.size

    def fan_out(self, relation: str, positions: Sequence[int]) -> float:
        return self.matches if positions else self.size

    def bounds(self, relation: str, position: int) -> tuple[int, int] | None:
        return self.extremes


class Note(NamedTuple):
    choice: str
    relation: str
    reason: str


class Twin(NamedTuple):
    """A relation with the rows of another, and codes in the columns at `positions`."""

    name: str
    positions: frozenset[int]


class Packing(NamedTuple):
    """A relation with the rows of another, and the column at `position` as bits. The relation `ids` numbers them."""

    name: str
    position: int
    ids: str


@dataclass
class Representations:
    """The forms in which earlier strata left their rows, so that a later one can read them as they are.

    A relation of `on_demand` is computed only if something reads it. Among those, the `decoders` spell out the rows of
    their first atom.
    """

    coded: dict[str, Twin] = field(default_factory=dict)  # by the relation that is computed in this form
    copies: dict[str, dict[frozenset[int], str]] = field(default_factory=dict)  # coded twins of finished relations
    packed: dict[str, Packing] = field(default_factory=dict)
    constants: dict[str, int] = field(default_factory=dict)  # the code of each text that the rules spell out
    decoders: set[str] = field(default_factory=set)
    on_demand: set[str] = field(default_factory=set)
    inlined: set[str] = field(default_factory=set)  # Each is read once, and so need not be stored.

    def decode_on_demand(self, *names: str) -> None:
        self.decoders.update(names)
        self.on_demand.update(names)


class Stop(NamedTuple):
    """A recursion was stopped to be planned again. `so_far` names a relation with the rows that each of its own had."""

    so_far: Mapping[str, str]
    seconds_per_round: float
    density: Callable[[str, int], float]  # How many rows of such a relation would share a word, with a column packed.
    last_deltas: Mapping[str, str] = {}  # A loop also knows which of those rows it had yet to follow up.
    attempts: int = 1


@dataclass
class PassContext:
    """With `levelled`, the rules must keep their shape, since each recursive row is to get a level under them."""

    statistics: Statistics = field(default_factory=Unmeasured)
    forced: Mapping[str, bool] = field(default_factory=dict)
    levelled: bool = False
    as_of: datetime | None = None  # the instant that is asked about, if there is one
    notes: list[Note] = field(default_factory=list)
    held: Representations = field(default_factory=Representations)
    stop: Stop | None = None

    def choose(self, choice: str, relation: str, reason: str, pays: bool = True) -> bool:
        """Whether to apply a sound rewrite: if it `pays`, unless that is overruled. A choice made is noted."""
        chosen = self.forced.get(choice, pays)
        # Repeats come close together, and looking further back would be quadratic in a large program.
        if chosen and (note := Note(choice, written(relation), reason)) not in self.notes[-20:]:
            self.notes.append(note)
        return chosen

    def weight(self, stratum: Stratum) -> int:
        """The size of the largest relation or range that it reads, once those are known."""
        return max([*map(self.statistics.rows, stratum.reads), *map(range_size, stratum.rules)], default=0)

    def weights(self, logic: Logic) -> dict[str, int]:
        """For each relation, the size of the largest base relation or range that it comes from."""
        weights: dict[str, int] = {}
        for stratum in stratify(logic):
            sizes = [self.statistics.rows(relation.name) for relation in stratum.relations if relation.is_base]
            sizes += [*map(weights.__getitem__, stratum.reads), *map(range_size, stratum.rules)]
            weights |= dict.fromkeys(stratum.names, max(sizes, default=0))
        return weights


def range_size(rule: Rule) -> int:
    rows = 0
    for literal in rule.body:
        match literal:
            case Bind(term=Call(args=(Const(int() as first), Const(int() as last), *_)), each=True):
                rows = max(rows, 1) * abs(last - first)
    return rows
