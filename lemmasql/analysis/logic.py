"""A program after analysis: relations with their rules, and the checks that their rows must pass."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

from lemmasql.errors import NOWHERE, Diagnostic, Span
from lemmasql.syntax.names import Role, invent, is_hidden, role_of, written
from lemmasql.syntax.tree import (
    Aggregate,
    Atom,
    Column,
    Declaration,
    Functor,
    Origin,
    Output,
    Rank,
    Row,
    Rule,
    Selection,
    Term,
    Var,
)
from lemmasql.syntax.walk import atoms

# These give the same value however often a solution repeats.
IDEMPOTENT = {"min", "max", "bit_or", "count_distinct", "arg_min", "arg_max", "#from", "#to", "#gaps", "#superseding"}
# These have a value even when there is no solution.
ALWAYS_VALUED = {"count", "count_distinct", "sum", "list"}


@dataclass(frozen=True)
class Relation:
    """A base relation holds an `input`, `facts`, or both. A derived one has only `rules`.

    `repeats` says what becomes of a row that arrives twice:
    it may be kept where that cannot happen or cannot matter, and is refused where a total would be ambiguous.
    """

    name: str
    columns: tuple[Column, ...]
    rules: tuple[Rule, ...] = ()
    facts: tuple[Row, ...] = field(default=(), repr=False)
    input: Declaration | None = None
    repeats: Literal["merge", "keep", "refuse"] = "merge"
    span: Span = NOWHERE
    faulty: bool = False  # it has an error, or reads types that an error has left in doubt

    @property
    def hidden(self) -> bool:
        return is_hidden(self.name)

    @property
    def role(self) -> Role:
        return role_of(self.name)

    @property
    def owner(self) -> str:
        """The user's relation that this one is, or works for."""
        return written(self.name)

    @property
    def is_base(self) -> bool:
        return bool(self.input or self.facts)

    @property
    def is_opaque(self) -> bool:
        """Whether it is an input whose columns are not known, as in an editor. Its readers get no types."""
        return self.input is not None and self.input.columns is None

    @property
    def superseding_key(self) -> list[int] | None:
        """The positions of an input's `key`. If that is every column, no row can end another, so it counts as none."""
        if not (self.input and self.input.validity) or (key := self.input.validity.key) is None:
            return None
        columns = self.input.columns or ()
        return None if len(set(key)) == len(columns) else [n for n, own in enumerate(columns) if own.name in key]

    @cached_property
    def reads(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([atom.relation for atom in atoms(tuple([rule.body for rule in self.rules]))]))

    @cached_property
    def folds(self) -> dict[int, str]:
        """The aggregate of each column that has one. The other columns are the group."""
        heads = (enumerate(rule.head.args) for rule in self.rules)
        return {position: term.function for head in heads for position, term in head if isinstance(term, Aggregate)}

    @cached_property
    def is_timeline(self) -> bool:
        """Whether its last two columns gather intervals, so that a group has a row for each stretch of time."""
        return "#from" in self.folds.values()

    @property
    def best(self) -> tuple[int, str] | None:
        """The column and function of a timeline's only aggregate, if that is `min` or `max`."""
        own = [fold for fold in self.folds.items() if fold[1] not in ("#from", "#to")]
        return own[0] if len(own) == 1 and own[0][1] in ("min", "max") else None

    @property
    def regroups(self) -> bool:
        """Whether it is a timeline that a recursion must aggregate anew, from the terms that its rule reads."""
        return self.is_timeline and len(self.folds) > 2 and not self.best

    @cached_property
    def is_ranked(self) -> bool:
        return any(isinstance(term, Rank) for rule in self.rules for term in rule.head.args)

    @property
    def counts_solutions(self) -> bool:
        return self.is_ranked or not IDEMPOTENT.issuperset(self.folds.values())

    @property
    def always_has_a_row(self) -> bool:
        return not self.keys and not ALWAYS_VALUED.isdisjoint(self.folds.values())

    @property
    def keys(self) -> list[int]:
        return [position for position in range(len(self.columns)) if position not in self.folds]

    def atom(self) -> Atom:
        """The atom that reads every column."""
        names = (Var(invent(column.name.capitalize(), label=n), column.type) for n, column in enumerate(self.columns))
        return Atom(self.name, tuple(names), span=self.span)

    def with_rules(self, rules: Iterable[Rule]) -> Relation:
        return replace(self, rules=tuple(rules))


def relation_of(*rules: Rule) -> Relation:
    """The relation that the rules define, with the columns of the first head."""
    head = rules[0].head
    columns = tuple(Column(column_name(term) or f"column{n}", term.type) for n, term in enumerate(head.args, 1))
    return Relation(head.relation, columns, rules, span=head.span)


def column_name(term: Term) -> str:
    match term:
        case Var():
            return written(term.name).lower().strip("_")
        case Aggregate(function, (Var() as var, *_)):
            return f"{function}_{column_name(var)}"
        case Aggregate():
            return term.function
        case Rank():
            return term.function
    return ""


class Check(NamedTuple):
    """Each row of the hidden `relation` is a problem to report.

    A `fault` has its cause in the first column. A `merged` row is one that several solutions gave.
    """

    kind: Literal["fault", "never", "warn", "merged"]
    relation: str
    origin: Origin
    span: Span

    @property
    def is_fatal(self) -> bool:
        return self.kind in ("fault", "never")


@dataclass(frozen=True)
class Logic:
    relations: Mapping[str, Relation]
    outputs: tuple[Output, ...] = ()
    checks: tuple[Check, ...] = ()
    dialect: Literal["lemmasql", "souffle"] = "lemmasql"
    warnings: tuple[Diagnostic, ...] = ()
    selections: tuple[Selection, ...] = ()
    functors: tuple[Functor, ...] = ()

    def with_relations(self, relations: Iterable[Relation]) -> Logic:
        """Add the relations, in place of any of the same name."""
        return replace(self, relations={**self.relations, **{relation.name: relation for relation in relations}})

    @cached_property
    def goals(self) -> list[str]:
        """The relations that are read from outside."""
        return list(dict.fromkeys([*(out.name for out in self.outputs), *(check.relation for check in self.checks)]))

    def needed_for(self, names: Iterable[str]) -> set[str]:
        """The named relations and all that they read."""
        needed, pending = set(), list(names)
        while pending:
            if (name := pending.pop()) not in needed:
                needed.add(name)
                pending += self.relations[name].reads
        return needed
