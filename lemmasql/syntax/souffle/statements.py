"""Soufflé's statements as written. Their terms and literals are those of `syntax.tree`.

Until types are known, a functor is a `Call` under its plain name, a record is a call of `RECORD` or `NIL`, and
`as(x, T)` is a call of `CAST` on `x` and the name of `T`. `$B(x)` is a call of `BRANCH` on the name of `B` and `x`,
and `@f(x)` is likewise one of `USER_CALL`.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal as OneOf
from typing import NamedTuple, TypeAlias

from lemmasql.errors import Span
from lemmasql.syntax.tree import Atom, Body

RECORD = "record"
NIL = "nil"
CAST = "as"
BRANCH = "branch"
USER_CALL = "user_call"
ORD = "#ord"  # see `ordinals`
COUNTER = "#counter"  # see `counters`
MATCH = "#match"  # see `boxing`


class Attribute(NamedTuple):
    name: str
    type: str
    span: Span


class Branch(NamedTuple):
    name: str
    fields: tuple[Attribute, ...]
    span: Span


class TypeDefinition(NamedTuple):
    """A subtype has one of `bases`, and a union any number: with one it is another name for that type."""

    name: str
    form: OneOf["subtype", "union", "record", "sum"]
    span: Span
    bases: tuple[str, ...] = ()
    fields: tuple[Attribute, ...] = ()
    branches: tuple[Branch, ...] = ()


class Relation(NamedTuple):
    name: str
    attributes: tuple[Attribute, ...]
    qualifiers: frozenset[str]
    span: Span
    choices: tuple[tuple[tuple[str, Span], ...], ...] = ()  # the attributes of each key after `choice-domain`


class FunctorType(NamedTuple):
    name: str
    parameters: tuple[Attribute, ...]
    result: Attribute


class Directive(NamedTuple):
    """`.input`, `.output`, `.printsize` or `.limitsize`, for one relation."""

    action: str
    name: str
    options: Mapping[str, str]
    span: Span


class Clause(NamedTuple):
    """One head and one conjunction. A `subsumptive` clause deletes its head; its body starts with the two rows."""

    head: Atom
    body: Body
    span: Span
    subsumptive: bool = False


class Reference(NamedTuple):
    """`Component<arguments>`."""

    name: str
    arguments: tuple[str, ...]
    span: Span


class Component(NamedTuple):
    name: str
    parameters: tuple[str, ...]
    bases: tuple[Reference, ...]
    members: tuple[Statement, ...]
    span: Span


class Instance(NamedTuple):
    name: str
    component: Reference
    span: Span


class Override(NamedTuple):
    name: str
    span: Span


class Pragma(NamedTuple):
    name: str


Statement: TypeAlias = (
    TypeDefinition | Relation | Directive | Clause | Component | Instance | Override | Pragma | FunctorType
)
