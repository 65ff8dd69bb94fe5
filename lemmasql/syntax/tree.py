"""The one tree that both dialects parse to, and that analysis and rewriting refine.

Nodes are immutable, and compare by meaning rather than by place. Until analysis has run, terms may be
untyped and a body may hold `Or`; afterwards every term has its type, bodies are conjunctions, the arguments
of atoms are variables and constants, and each `=` is settled as a `Bind` or a `Test`.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Literal as OneOf
from typing import NamedTuple, TypeAlias, TypeVar, dataclass_transform

from lemmasql.errors import NOWHERE, Diagnostic, Span
from lemmasql.syntax.types import DECIMAL, UNKNOWN, Type, VariantType
from lemmasql.syntax.values import Record

Value: TypeAlias = (
    int | float | Decimal | str | bool | date | datetime | tuple["Value", ...] | Record | None
)  # a list is a tuple
Row: TypeAlias = tuple[Value, ...]
T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def _node(cls: type[T]) -> type[T]:
    """A dataclass that mypy holds to be frozen. One that is frozen at run time takes three times as long to make."""
    is_generated = "__eq__" not in vars(cls)
    return dataclass(slots=True, eq=is_generated, unsafe_hash=is_generated)(cls)


@_node
class Var:
    """A variable. Each `_`, and each variable that we invent, has a name of its own with a `#` in it."""

    name: str
    type: Type = field(default=UNKNOWN, compare=False)
    span: Span = field(default=NOWHERE, compare=False)

    # Sets of variables are everywhere, and the generated methods would build tuples for each lookup.
    def __eq__(self, other: object) -> bool:
        return type(other) is Var and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)


@_node
class Const:
    """A value. Left untyped, it takes the type of its Python value, or of what it meets."""

    value: Value
    type: Type = UNKNOWN
    span: Span = field(default=NOWHERE, compare=False)


@_node
class Call:
    """A function or operator of `analysis.functions`, comparisons included."""

    function: str
    args: tuple[Term, ...]
    type: Type = UNKNOWN
    span: Span = field(default=NOWHERE, compare=False)


@_node
class Aggregate:
    """`sum { args : body }`, over the distinct solutions of any of the `bodies`.

    With no bodies it stands in a head, and ranges over the solutions of its rule. A variable that the
    enclosing rule does not use outside is local. Of no solutions, `count` and `sum` are 0, `list` is empty,
    and the others have no value.
    """

    function: str
    args: tuple[Term, ...]
    bodies: tuple[Body, ...] = ()
    type: Type = UNKNOWN
    span: Span = field(default=NOWHERE, compare=False)


@_node
class Rank:
    """`rank { keys per groups }`. Analysis moves it to the head of a rule of its own.

    The `function` may also be `dense_rank`, `row_number`, or `lag` or `lead`, which have one of `values`.
    """

    keys: tuple[Term, ...]
    descending: tuple[bool, ...]
    groups: tuple[Term, ...] = ()
    type: Type = UNKNOWN
    span: Span = field(default=NOWHERE, compare=False)
    function: str = "rank"
    values: tuple[Term, ...] = ()


Term: TypeAlias = Var | Const | Call | Aggregate | Rank


@_node
class Atom:
    """`relation(args)`. Where `columns` is given, it names the column of each argument, or holds ""."""

    relation: str
    args: tuple[Term, ...]
    columns: tuple[str, ...] = ()
    span: Span = field(default=NOWHERE, compare=False)


@_node
class Not:
    """Holds when the body has no solution. A variable that the rule does not use outside is local."""

    body: Body
    span: Span = field(default=NOWHERE, compare=False)


@_node
class Or:
    """Holds when any of its arms does."""

    arms: tuple[Body, ...]
    span: Span = field(default=NOWHERE, compare=False)


@_node
class Test:
    """Holds when the term is true. As parsed, `X = E` and `X in List` are calls here, and may yet bind."""

    term: Term


@_node
class Bind:
    """Gives `var` the value of the term or, with `each`, every element of it in turn."""

    var: Var
    term: Term
    each: bool = False


Literal: TypeAlias = Atom | Not | Or | Test | Bind
Body: TypeAlias = tuple[Literal, ...]


class Origin(NamedTuple):
    """The rule as the user wrote it, which errors, profiles and proofs speak of."""

    span: Span = NOWHERE
    label: str = ""
    library: str = ""  # the name after `use`, for a rule that came from there

    def __str__(self) -> str:
        return f"rule `{self.label}`" if self.label else f"the rule at {self.span.place}"


class Interval(NamedTuple):
    """Half-open, in UTC."""

    start: datetime
    end: datetime


@_node
class Rule:
    """Only a fact, as parsed, has a `valid` time."""

    head: Atom
    body: Body
    origin: Origin = field(default=Origin(), compare=False)
    valid: Interval | None = None


class Column(NamedTuple):
    """A column of a relation. The reader fills a `numbered` one (`n: row`) with the number of each row.
    A `locator` (`id: key`, `at: place`) says where the row stood in a JSON document.

    Where a table holds a temporal relation, its last two columns are `valid`: the interval in which the row holds.
    """

    name: str
    type: Type = UNKNOWN
    numbered: bool = False
    valid: bool = False
    locator: OneOf["", "key", "place"] = ""


class Source(NamedTuple):
    """Where an input's rows come from.

    A `file` is a path or glob, `table` and `sql` read the file or address `database`, and `facts` is a file
    in Soufflé's format, relative to the facts folder. Other paths are relative to `folder`.
    """

    kind: OneOf["file", "table", "sql", "facts"]
    location: str
    folder: Path = Path()
    database: str = ""
    options: Mapping[str, str] = {}
    span: Span = NOWHERE


class Validity(NamedTuple):
    """What makes an input temporal. `during` names the columns of its source that hold the ends, "" for an open one.

    Of rows that agree in their `key` columns, each ends those that started before it.
    """

    during: tuple[str, str] | None = None
    key: tuple[str, ...] | None = None


class Declaration(NamedTuple):
    """A relation with declared columns, or (`columns` None) an input that takes them from its source.

    An input with no source is filled by the API or from the facts folder. Rules and facts may add to an input.
    With `distinct`, a row that a source repeats is known to mean one row. Once the sources have been read,
    `loaded` has the types that they gave.
    """

    name: str
    columns: tuple[Column, ...] | None
    is_input: bool = True
    sources: tuple[Source, ...] = ()
    distinct: bool = False
    span: Span = NOWHERE
    loaded: tuple[Type, ...] = ()
    validity: Validity | None = None

    @property
    def needs_data(self) -> bool:
        """Whether its columns, or the digits of one, are those of its data."""
        return self.columns is None or any(column.type.required == DECIMAL for column in self.columns)

    def as_loaded(self, columns: tuple[Column, ...]) -> Declaration:
        columns = tuple(column for column in columns if not column.valid)
        return self._replace(columns=self.columns or columns, loaded=tuple(column.type for column in columns))


class Output(NamedTuple):
    """A relation to show or write. `options` are those of Soufflé's `.output`, with `IO=printsize` for a count."""

    name: str
    columns: tuple[str, ...] | None = None
    options: Mapping[str, str] = {}
    span: Span = NOWHERE


class Parameter(NamedTuple):
    name: str
    type: Type
    default: Const | None
    span: Span = NOWHERE


class Function(NamedTuple):
    """`function name(parameters): result = body.` A type that is not given is unknown."""

    name: str
    parameters: tuple[Var, ...]
    result: Type
    body: Term
    span: Span = NOWHERE


class Constraint(NamedTuple):
    """`never` or `warn`: the solutions of the body are violations."""

    severity: OneOf["never", "warn"]
    body: Body
    origin: Origin


class Selection(NamedTuple):
    """Makes a relation hold only some of the rows that its rules derive, in a way that depends on when they arrive.

    It takes no row that agrees with an earlier one in the columns of one of its `keys`. It loses the rows that the
    rules of the relation `dominated` find. Its recursion ends once it has `limit` rows.
    """

    relation: str
    feature: str
    span: Span
    keys: tuple[tuple[int, ...], ...] = ()
    dominated: str = ""
    limit: int | None = None


class Functor(NamedTuple):
    """A function that a program in Soufflé's dialect calls, and that whoever runs it must supply."""

    name: str
    parameters: tuple[Type, ...]
    result: Type
    span: Span


class Program(NamedTuple):
    """A rule file with all that it includes. A fact is a rule with no body."""

    rules: tuple[Rule, ...] = ()
    declarations: tuple[Declaration, ...] = ()
    outputs: tuple[Output, ...] = ()
    parameters: tuple[Parameter, ...] = ()
    constraints: tuple[Constraint, ...] = ()
    dialect: OneOf["lemmasql", "souffle"] = "lemmasql"
    warnings: tuple[Diagnostic, ...] = ()
    functions: tuple[Function, ...] = ()
    selections: tuple[Selection, ...] = ()
    fallbacks: tuple[tuple[Selection, tuple[Rule, ...]], ...] = ()  # see `analysis.subsumption`
    functors: tuple[Functor, ...] = ()
    variants: tuple[VariantType, ...] = ()
