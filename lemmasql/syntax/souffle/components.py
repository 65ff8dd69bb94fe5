"""Replaces each `.init` by a copy of its component, with the instance's name before each name that it declares."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property

from lemmasql.errors import counted, did_you_mean
from lemmasql.syntax.parsers import Problems
from lemmasql.syntax.souffle.problems import invalid, unsupported
from lemmasql.syntax.souffle.statements import (
    BRANCH,
    CAST,
    Attribute,
    Clause,
    Component,
    Directive,
    Instance,
    Override,
    Reference,
    Relation,
    Statement,
    TypeDefinition,
)
from lemmasql.syntax.tree import Atom, Call, Const
from lemmasql.syntax.walk import Node, map_branches

DEEPEST_INSTANCE = 100
MOST_STATEMENTS = 100_000


@dataclass
class Scope:
    """A component, where it is declared, and what its parameters stand for. The program is the outermost."""

    members: Sequence[Statement]
    bases: Sequence[Reference] = ()
    enclosing: Scope | None = None
    arguments: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def components(self) -> dict[str, Component]:
        """Of two with one name, the first counts."""
        return {member.name: member for member in reversed(self.members) if isinstance(member, Component)}


def instantiate(statements: Sequence[Statement], problems: Problems) -> list[Statement]:
    _check(Scope(statements), problems)
    # An instance can fail for a cause that has been reported already, and it is then left out in silence.
    return _Expander(Problems() if problems.found else problems).contents(Scope(statements), frozenset(), 0)


def _declared(name: str, scope: Scope | None, visiting: tuple[int, ...] = ()) -> tuple[Component, Scope] | None:
    """The component of that name in the scope, in its bases, or further out; and the scope that declares it."""
    if scope is None or id(scope.members) in visiting:
        return None
    if name in scope.components:
        return scope.components[name], scope
    for reference in scope.bases:
        if base := _declared(scope.arguments.get(reference.name, reference.name), scope.enclosing, visiting):
            inherited = Scope(base[0].members, base[0].bases, base[1])
            if len(visiting) < DEEPEST_INSTANCE and (
                found := _declared(name, inherited, (*visiting, id(scope.members)))
            ):
                return found
    return _declared(name, scope.enclosing, visiting)


def _enter(reference: Reference, scope: Scope, search: Scope | None) -> Scope:
    """The component that `reference`, written in `scope`, means."""
    name = scope.arguments.get(reference.name, reference.name)
    if not (found := _declared(name, search)):
        remedy = did_you_mean(name, (search or scope).components, "declare it with `.comp`")
        raise invalid("unknown-component", f"there is no component `{name}`", reference.span, remedy)
    component, enclosing = found
    if len(component.parameters) != len(reference.arguments):
        message = f"`{name}` takes {counted(len(component.parameters), 'parameter')}"
        raise invalid("arity", message, reference.span, f"write `{name}<{', '.join(component.parameters)}>`")
    arguments = [scope.arguments.get(argument, argument) for argument in reference.arguments]
    return Scope(component.members, component.bases, enclosing, dict(zip(component.parameters, arguments, strict=True)))


def _check(scope: Scope, problems: Problems, parameters: frozenset[str] = frozenset()) -> None:
    """A component must be well formed even if it has no instance."""
    seen = set()
    for member in scope.members:
        with problems:
            if isinstance(member, Instance) and member.component.name not in parameters:
                _enter(member.component, scope, scope)
            if isinstance(member, Component):
                inner = Scope(member.members, member.bases, scope)
                _check(inner, problems, parameters | set(member.parameters))
                _check_overrides(inner, _ancestors(inner, parameters | set(member.parameters)))
            if isinstance(member, Component | Instance) and scope.enclosing is None:
                if member.name in seen:
                    raise invalid("duplicate", f"the name `{member.name}` is taken", member.span, "choose another")
                seen.add(member.name)


def _ancestors(scope: Scope, parameters: frozenset[str]) -> list[Scope]:
    found: dict[int, Scope] = {}
    pending = [scope]
    while pending:
        heir = pending.pop()
        for reference in heir.bases:
            if reference.name in parameters or reference.name in heir.arguments:
                continue
            base = _enter(reference, heir, heir.enclosing)
            if base.members is scope.members and base.bases is scope.bases:
                raise invalid("cycle", f"`{reference.name}` inherits from itself", reference.span, "remove this base")
            if found.setdefault(id(reference), base) is base:
                pending.append(base)
    return list(found.values())


def _check_overrides(scope: Scope, ancestors: Sequence[Scope]) -> None:
    overrides = {member.name: member.span for member in scope.members if isinstance(member, Override)}
    for owner in (scope, *ancestors):
        for member in owner.members:
            if not isinstance(member, Relation) or member.name not in overrides:
                continue
            if owner is scope or "overridable" not in member.qualifiers:
                remedy = "declare it `overridable` in a base component"
                raise invalid("override", f"`{member.name}` cannot be overridden", overrides[member.name], remedy)


class _Expander:
    def __init__(self, problems: Problems) -> None:
        self.problems, self.size = problems, 0

    def contents(self, scope: Scope, overridden: frozenset[str], depth: int) -> list[Statement]:
        inherited = overridden | {member.name for member in scope.members if isinstance(member, Override)}
        contents: list[Statement] = []
        for base in scope.bases:
            contents += self.contents(self.enter(base, scope, scope.enclosing, depth), inherited, depth + 1)
        for member in scope.members:
            match member:
                case Instance() if self.size <= MOST_STATEMENTS:
                    with nullcontext() if depth else self.problems:  # an error drops the whole outermost instance
                        inner = self.enter(member.component, scope, scope, depth)
                        contents += _qualify(self.contents(inner, frozenset(), depth + 1), member.name)
                case Component() | Override() | Instance():
                    pass
                case Clause() if member.head.relation.partition(".")[0] in overridden:
                    pass
                case _:
                    contents.append(_renamed(member, scope.arguments, {}) if scope.arguments else member)
        return contents

    def enter(self, reference: Reference, scope: Scope, search: Scope | None, depth: int) -> Scope:
        if depth > DEEPEST_INSTANCE:
            raise invalid("cycle", "components contain each other without end", reference.span, "break the cycle")
        inner = _enter(reference, scope, search)
        self.size += len(inner.members) + 1
        if self.size > MOST_STATEMENTS:
            feature = f"instantiating over {MOST_STATEMENTS:,} statements"
            raise unsupported(feature, reference.span, "use fewer instances")
        return inner


def _qualify(contents: Sequence[Statement], instance: str) -> Iterator[Statement]:
    types = {each.name: f"{instance}.{each.name}" for each in contents if isinstance(each, TypeDefinition)}
    relations = {each.name: f"{instance}.{each.name}" for each in contents if isinstance(each, Relation)}
    sums = (each for each in contents if isinstance(each, TypeDefinition))
    types |= {f"${branch.name}": f"{instance}.{branch.name}" for each in sums for branch in each.branches}
    return (_renamed(statement, types, relations) for statement in contents)


def _renamed(statement: Statement, types: Mapping[str, str], relations: Mapping[str, str]) -> Statement:
    """`types` also has the new name of each branch, under its old one with a `$`."""

    def attributes(old: Sequence[Attribute]) -> tuple[Attribute, ...]:
        return tuple(attribute._replace(type=types.get(attribute.type, attribute.type)) for attribute in old)

    def change(node: Node) -> Node:
        match node:
            case Atom(relation) if relation in relations:
                return Atom(relations[relation], node.args, span=node.span)
            case Call(function, (value, Const(str(type)) as name)) if function == CAST and type in types:
                return replace(node, args=(value, replace(name, value=types[type])))
            case Call(function, (Const(str(branch)) as name, *args)) if function == BRANCH and f"${branch}" in types:
                return replace(node, args=(replace(name, value=types[f"${branch}"]), *args))
        return node

    match statement:
        case TypeDefinition(name, form, span, bases, fields, branches):
            branches = tuple(
                each._replace(name=types.get(f"${each.name}", each.name), fields=attributes(each.fields))
                for each in branches
            )
            bases = tuple(types.get(base, base) for base in bases)
            return TypeDefinition(types.get(name, name), form, span, bases, attributes(fields), branches)
        case Relation(name):
            return statement._replace(name=relations.get(name, name), attributes=attributes(statement.attributes))
        case Directive(name=name):
            return statement._replace(name=relations.get(name, name))
        case Clause(head, body):
            return statement._replace(head=map_branches(head, change), body=map_branches(body, change))
    return statement
