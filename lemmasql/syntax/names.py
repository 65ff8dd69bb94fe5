"""The names of relations and variables that lemmasql invents, and what each is for.

The text of such a name, like `path#step`, is only a label for people and for SQL. What the code needs to know is in its
fields: the `role` that the relation plays, and the `parent` that it was made from. Atoms refer to relations by name,
so these fields are at hand wherever an atom is.
"""

from __future__ import annotations

from collections.abc import Container
from enum import Enum


class Role(Enum):
    """Why a relation exists. Each value is the usual label."""

    USER = "user"  # The program names it. Every other role is hidden.
    ANSWER = "answer"  # It holds the answers to a goal.
    CHECK = "check"  # Each of its rows is a problem to report.
    PART = "part"  # It does some part of the work, and no later stage needs to know which.

    # These hold facts of their parent.
    BASE = "base"  # The facts that were given, where rules derive others too.
    STATED = "stated"  # All that was given or derived, before Soufflé's `eqrel` or subsumption applies.
    ENDED = "ended"  # The given facts, after later ones with the same `key` have ended them.
    TIMELINE = "timeline"  # The facts of all instants, each with its interval.
    STEP = "step"  # The single steps of which the parent is the transitive closure.
    DRAFT = "draft"  # The facts found while a cycle with an aggregate runs, superseded ones included.
    CANDIDATES = "candidates"  # Every value that a recursive `min` or `max` has held for a key.

    # These hold the rows of their parent in another representation.
    CODED = "coded"  # With 32-bit codes in place of values.
    PACKED = "packed"  # With one column as bits.
    HALF = "half"  # With one row of each symmetric pair.
    TEXTS = "texts"  # The run's dictionary of texts, once it has those that the parent's rules read.

    # These hold solutions, or parts of solutions, of their parent's rules.
    SOLUTIONS = "solutions"  # Those of a body with several arms, each once.
    JOIN = "join"  # Those of the first atoms of a long body.
    TERMS = "terms"  # What each solution adds to a recursive total.
    SHAPE = "shape"  # The keys of a roll-up, without their totals.
    DOMINATED = "dominated"  # The rows that Soufflé's subsumption removes.


class Invented(str):
    """A name that no program can contain. It equals and hashes as its text."""

    parent: str
    role: Role


def invent(parent: str, role: Role = Role.PART, label: object = "", taken: Container[str] = ()) -> Invented:
    """A name for something that is made from `parent`. It is numbered if that is needed to keep out of `taken`.

    >>> step = invent("path", Role.STEP, taken={"path#step"})
    >>> step, role_of(step), written(invent(step, Role.CODED))
    ('path#step2', <Role.STEP: 'step'>, 'path')
    """
    stem = f"{parent}#{role.value if label == '' else label}"
    text, number = stem, 1
    while text in taken:
        number += 1
        text = f"{stem}{number}"
    name = Invented(text)
    name.parent, name.role = parent, role
    return name


class Inventor:
    """As `invent`, for many names that are each added to `taken`. It does not count from 1 again for each of them."""

    def __init__(self, taken: Container[str]) -> None:
        self.taken, self.numbers = taken, dict[tuple[str, str], int]()

    def invent(self, parent: str, role: Role = Role.PART, label: str = "") -> Invented:
        label = label or role.value
        number = self.numbers.get((parent, label), 1)
        while (name := invent(parent, role, f"{label}{number}" if number > 1 else label)) in self.taken:
            number += 1
        self.numbers[parent, label] = number
        return name


def is_hidden(name: str) -> bool:
    return isinstance(name, Invented)


def role_of(name: str) -> Role:
    return name.role if isinstance(name, Invented) else Role.USER


def roles_of(name: str) -> set[Role]:
    """Its own role and those of its hidden ancestors. A name of the user's has none."""
    return {name.role, *roles_of(name.parent)} if isinstance(name, Invented) else set()


def parent_of(name: str) -> str:
    """A name of the user's is its own parent."""
    return name.parent if isinstance(name, Invented) else name


def written(name: str) -> str:
    """The user's relation or variable that this one is, or was made for."""
    return written(name.parent) if isinstance(name, Invented) else name


def from_storage(text: str) -> str:
    """A name that a store kept as text. A store's format spells a hidden name with `#`, and keeps no role."""
    owner, mark, label = text.partition("#")
    return invent(owner, label=label) if mark else text
