"""Replaces the names that `type` lines define: those of types in declarations, and those of cases in terms."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from lemmasql.errors import Diagnostic, RuleError, Span, counted, did_you_mean
from lemmasql.syntax import types
from lemmasql.syntax.limits import DEEPEST_VALUE, excess, refuse_large_type
from lemmasql.syntax.parsers import Problems
from lemmasql.syntax.structures import case_call, is_written_as_call
from lemmasql.syntax.tree import Call, Const, Function, Parameter, Program
from lemmasql.syntax.types import TAG, Box, Cases, ListType, NamedType, RecordType, Type, VariantType
from lemmasql.syntax.walk import N, Node, transform

BUILT_IN = ("int", "float", "decimal", "text", "bool", "date", "timestamp", "row", "key", "place", "hugeint")


class Definition(NamedTuple):
    """`type name = ...`: another name for the type `alias`, or a variant with `cases`."""

    name: str
    span: Span
    alias: Type | None = None
    cases: Cases = ()


def unknown_type(named: NamedType, defined: Sequence[str] = ()) -> RuleError:
    remedy = did_you_mean(
        named.name, [*BUILT_IN, *defined], f"the types are {', '.join(BUILT_IN)}, and lists such as list(text)"
    )
    remedy = "say what it holds, as in `list(text)`" if named.name == "list" else remedy
    return RuleError(Diagnostic("syntax", f"there is no type `{named.name}`", named.span, remedy))


def with_definitions(program: Program, definitions: Sequence[Definition], problems: Problems) -> Program:
    """A line with an error is left out."""
    resolver, variants = _Types(definitions, problems), []
    for definition in definitions:
        with problems:
            defined = resolver.resolved(NamedType(definition.name, definition.span))
            variants += [defined] if definition.cases and isinstance(defined, VariantType) else []
    declarations, parameters, functions, constraints = [], [], [], []
    rules = [] if variants else list(program.rules)
    for declaration in program.declarations:
        with problems:
            columns = declaration.columns and tuple(
                own._replace(type=resolver.resolved(own.type)) for own in declaration.columns
            )
            declarations.append(declaration._replace(columns=columns))
    for name, type, default, span in program.parameters:
        with problems:
            parameters.append(Parameter(name, resolver.resolved(type), default, span))
    for name, formals, result, body, span in program.functions:
        with problems:
            typed = tuple(replace(formal, type=resolver.resolved(formal.type)) for formal in formals)
            functions.append(Function(name, typed, resolver.resolved(result), with_cases(body, variants, span), span))
    for rule in program.rules if variants else ():
        with problems:
            rules.append(rule if rule.origin.library else with_cases(rule, variants, rule.origin.span))
    for constraint in program.constraints:
        with problems:
            constraints.append(constraint._replace(body=with_cases(constraint.body, variants, constraint.origin.span)))
    return program._replace(
        rules=tuple(rules),
        declarations=tuple(declarations),
        parameters=tuple(parameters),
        constraints=tuple(constraints),
        functions=tuple(functions),
        variants=tuple(variants),
    )


def with_cases(whole: N, variants: Sequence[VariantType], span: Span) -> N:
    """A word that names a case is that case. In quotes it is still a text."""
    owners = {name: variant for variant in variants for name in variant.cases}

    def resolve(node: Node) -> Node:
        match node:
            case Const(str() as name) if name in owners and node.span.text == name:
                node = Call(name, (), span=node.span)
            case Call(name) if name in owners and is_written_as_call(node):
                pass
            case _:
                return node
        if len(node.args) != len(fields := owners[name].cases[name]):
            message = f"`{name}` of `{owners[name]}` has {counted(len(fields), 'field')}, not {len(node.args)}"
            remedy = f"write `{name}({', '.join(dict(fields))})`" if fields else f"write just `{name}`"
            raise RuleError(Diagnostic("arity", message, node.span, f'{remedy}, or "{name}" for the text'))
        return case_call(owners[name], name, node.args, node.span)

    return transform(whole, resolve) if owners and not excess(whole, span) else whole


class _Types:
    def __init__(self, definitions: Sequence[Definition], problems: Problems) -> None:
        self.definitions: dict[str, Definition] = {}
        self.known: dict[tuple[str, frozenset[str]], Type] = {}
        self.reach: dict[str, set[str]] = {}
        owners: dict[str, Span] = {}
        for definition in definitions:
            if definition.name in (*BUILT_IN, "list") or definition.name in self.definitions:
                message = f"there is a type `{definition.name}` already"
                problems.note(Diagnostic("declared-twice", message, definition.span, "give this one another name"))
            self.definitions.setdefault(definition.name, definition)
            for name, _ in definition.cases:
                if name in owners:
                    remedy = f"rename it here or at {owners[name].place}"
                    problems.note(
                        Diagnostic("declared-twice", f"the case `{name}` is defined twice", definition.span, remedy)
                    )
                owners[name] = definition.span

    def resolved(self, type: Type, group: frozenset[str] = frozenset(), trail: tuple[str, ...] = ()) -> Type:
        """The variants of the `group` lead back to the one that is being defined, and so stand in boxes."""
        match type:
            case ListType(element):
                return replace(type, element=self.resolved(element, group, trail).required)
            case RecordType(fields):
                return replace(type, fields=tuple((name, self.resolved(own, group, trail)) for name, own in fields))
            case NamedType(name) if name in group:
                return Box(name, nullable=type.nullable)
            case NamedType(name):
                if (name, group) not in self.known:
                    self.known[name, group] = self._defined(type, group, trail)
                    refuse_large_type(self.known[name, group], type.span)
                return self.known[name, group].or_null(type.nullable or self.known[name, group].nullable)
        return type

    def _defined(self, named: NamedType, group: frozenset[str], trail: tuple[str, ...]) -> Type:
        if not (definition := self.definitions.get(name := named.name)):
            raise unknown_type(named, list(self.definitions))
        if len(trail) > DEEPEST_VALUE:
            message = f"`{name}` is part of itself, or nests more than {DEEPEST_VALUE} levels deep"
            remedy = "only a variant may recurse, as in `type chain = end | link(rest: chain).`"
            raise RuleError(Diagnostic("limit", message, named.span, remedy))
        if definition.alias:
            return self.resolved(definition.alias, group, (*trail, name))
        cycle = {
            other for other in self._reached(name) if name in self._reached(other) and self.definitions[other].cases
        }
        members = (self.definitions[member] for member in sorted({name, *cycle}))
        return VariantType(
            name, tuple((own.name, self._cases(own, frozenset(cycle), (*trail, name))) for own in members)
        )

    def _cases(self, definition: Definition, group: frozenset[str], trail: tuple[str, ...]) -> Cases:
        cases = tuple(
            (case, tuple((name, self.resolved(own, group, trail)) for name, own in fields))
            for case, fields in definition.cases
        )
        seen: dict[str, tuple[str, Type]] = {TAG: ("", types.UNKNOWN)}
        for name, type in (field for _, fields in cases for field in fields):
            if seen.setdefault(name.lower(), (name, type)) != (name, type):
                why = "holds the name of the case" if name.lower() == TAG else "has another type in another case"
                raise RuleError(
                    Diagnostic("type", f"the field `{name}` {why}", definition.span, "give it another name")
                )
        return cases

    def _reached(self, start: str) -> set[str]:
        if start not in self.reach:
            found, pending = self.reach.setdefault(start, set()), [start]
            while pending:
                new = set(_mentioned(self.definitions[pending.pop()], self.definitions)) - found
                found |= new
                pending += new
        return self.reach[start]


def _mentioned(definition: Definition, defined: Mapping[str, Definition]) -> Iterator[str]:
    parts = [definition.alias] if definition.alias else [own for _, fields in definition.cases for _, own in fields]
    for scalar in (scalar for part in parts for scalar in types.scalars(part)):
        if isinstance(scalar, NamedType) and scalar.name in defined:
            yield scalar.name
