"""The parts of a plan. A batch run, a compiled script and a store's maintenance are three ways to carry one out."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple, TypeAlias

from lemmasql.analysis.logic import Check, Logic, Relation
from lemmasql.analysis.strata import Stratum
from lemmasql.rewrite.carried import Columns
from lemmasql.rewrite.context import Note
from lemmasql.syntax.tree import Column, Rule, Selection


class Version(Enum):
    """Which rows of a recursive relation an atom reads in a round."""

    DELTA = "delta"  # The rows that the last round found.
    OLD = "old"  # The rows that were known before those.
    NEW = "new"  # Both together.


class Table(NamedTuple):
    relation: str
    version: Version


class Join(NamedTuple):
    """The solutions of one rule.

    `order` lists the positions of the body in the order in which they are joined. `reads` pairs the position of each
    recursive atom with what it reads. Every other atom reads a finished relation.
    """

    rule: Rule
    order: tuple[int, ...]
    reads: tuple[tuple[int, Table], ...] = ()

    @property
    def driver(self) -> str:
        """The relation whose delta it reads. While that delta is empty, the join has no solutions."""
        return next(table.relation for _, table in self.reads if table.version is Version.DELTA)


class Load(NamedTuple):
    """Fills a base relation from its input and its facts."""

    relation: Relation

    @property
    def stratum(self) -> Stratum:
        return Stratum((self.relation,))


class Assign(NamedTuple):
    """Computes a relation that does not recurse. It pools the joins' solutions, and aggregates as the head says."""

    relation: Relation
    joins: tuple[Join, ...]

    @property
    def stratum(self) -> Stratum:
        return Stratum((self.relation,))


class Merge(NamedTuple):
    """Adds to a recursive relation what is new or better among the solutions of some joins, which is its next delta.

    The `seeds` read no relation of the recursion, so they run once. The `variants` run in every round.
    """

    relation: Relation
    seeds: tuple[Join, ...]
    variants: tuple[Join, ...]


class Strategy(Enum):
    CTE = "a recursive CTE"
    INDEXED = "an indexed CTE"
    LOOP = "a loop over tables"


class Pace(NamedTuple):
    """A recursion is stopped past so many `rows`, at a `delta` this large, or after `patience` times its due time."""

    rows: int
    delta: int
    patience: float


class Fixpoint(NamedTuple):
    """Repeats its merges until every delta is empty.

    `carried` has columns by whose values the work can be split into independent parts, and `parallel` says whether to
    do so from the start. `inventing` is a rule that may compute new values without end, so that a limit applies.
    """

    merges: tuple[Merge, ...]
    strategy: Strategy = Strategy.CTE
    carried: Columns | None = None
    parallel: bool = False
    inventing: Rule | None = None
    selections: tuple[Selection, ...] = ()  # Only `engine.selection` can run a fixpoint that has some.
    is_ordered: bool = False  # Whether the variants must be joined in their own order, which starts from the delta.
    pace: Pace | None = None  # of an indexed CTE
    most_rounds: int | None = None  # A loop is stopped after so many, to be planned again.
    idle_share: float = 0  # It is also stopped after a few rounds that each add less than this share of its rows.

    @property
    def stratum(self) -> Stratum:
        return Stratum(tuple(merge.relation for merge in self.merges))


class Verify(NamedTuple):
    """Reports the rows of a check's relation. `variables` names the values in its `columns` as the user did."""

    check: Check
    columns: tuple[Column, ...]
    variables: tuple[str, ...]


Computation: TypeAlias = Load | Assign | Fixpoint
Step: TypeAlias = Computation | Verify


@dataclass(frozen=True)
class Procedure:
    """The steps that compute `logic`, each after those that it reads.

    In a `levelled` one, each recursive row gets a level above those of the premises of one of its derivations.
    `notes` are the optimiser's reasons.
    """

    logic: Logic = field(repr=False)
    steps: tuple[Step, ...]
    levelled: bool = False
    notes: tuple[Note, ...] = ()

    @property
    def computations(self) -> list[Computation]:
        return [step for step in self.steps if not isinstance(step, Verify)]

    @property
    def verifications(self) -> list[Verify]:
        return [step for step in self.steps if isinstance(step, Verify)]
