"""Infers the type of every column from the rules and facts that fill it."""

from __future__ import annotations

from collections import defaultdict, deque
from dataclasses import replace
from typing import NamedTuple

from lemmasql.analysis.conversions import common_type, convert, convert_value, fits, type_of_constant, widens
from lemmasql.analysis.logic import ALWAYS_VALUED, Logic, Relation
from lemmasql.analysis.names import is_fact
from lemmasql.analysis.strata import Stratum, stratify
from lemmasql.analysis.terms import MOST_PLACES, type_rule
from lemmasql.errors import Diagnostic, RuleError, Span
from lemmasql.syntax import types
from lemmasql.syntax.names import written
from lemmasql.syntax.show import show_value
from lemmasql.syntax.tree import Aggregate, Atom, Bind, Call, Column, Const, Literal, Rank, Row, Rule, Term, Value
from lemmasql.syntax.types import Type
from lemmasql.syntax.walk import OURS, atoms, fresh

NOTHING = types.NULL.required  # the type of a column that no value has reached
KEEPS_TYPE = {"min", "max", "sum", "arg_min", "arg_max"}


def infer_types(logic: Logic, problems: list[Diagnostic]) -> Logic:
    """Writes out every conversion, and moves facts out of the rules, into rows. Here both kinds of number widen.

    >>> after(infer_types, "whole(1). part(0.5). size(X) :- whole(X). size(X) :- part(X).")
    size(V) :- whole(X), V = cast(X).
    size(V) :- part(X), V = cast(X).
    """
    inference = _Inference(logic, problems)
    for stratum in stratify(logic):
        inference.stratum(stratum)
    return replace(logic, relations=inference.relations)


def _is_open(relation: Relation, position: int) -> bool:
    """Whether the column's type is for its rules to settle. A plain `decimal` leaves its digits open."""
    declared = relation.columns[position].type
    return declared.required in (types.UNKNOWN, types.DECIMAL)


def _inferred(stratum: Stratum) -> list[str]:
    return [own.name for own in stratum.relations if any(_is_open(own, n) for n in range(len(own.columns)))]


class _Inference:
    def __init__(self, logic: Logic, problems: list[Diagnostic]) -> None:
        self.relations = dict(logic.relations)
        self.columns = {name: list(map(_initial, relation.columns)) for name, relation in logic.relations.items()}
        for name, relation in logic.relations.items():
            if relation.input and relation.input.loaded:
                for position, type in enumerate(relation.input.loaded):
                    self.columns[name][position] = relation.columns[position]._replace(type=type)
        self.problems = problems
        # The relations whose types are not known, or have been left in doubt by an error.
        self.failed = {name for name, relation in logic.relations.items() if relation.is_opaque}

    def stratum(self, stratum: Stratum) -> None:
        before = len(self.problems)
        (first, *_) = stratum.relations
        is_faulty = any(relation.faulty for relation in stratum.relations) or not self.failed.isdisjoint(stratum.reads)
        if is_faulty:
            self.salvage(stratum)
        elif all(map(is_fact, first.rules)):
            self.facts(first)
        else:
            typed = self.settle(stratum)
            for relation in stratum.relations if len(self.problems) == before else ():
                rules = [typed[id(rule)] for rule in relation.rules]
                pooled = self.pooled_types(relation, rules)
                self.relations[relation.name] = relation.with_rules(_converted(rule, pooled) for rule in rules)
        is_faulty = is_faulty or len(self.problems) > before
        for name in stratum.names:
            self.relations[name] = replace(self.relations[name], columns=tuple(self.columns[name]), faulty=is_faulty)
        if is_faulty:
            self.failed.update(_inferred(stratum))

    def salvage(self, stratum: Stratum) -> None:
        """The rules that read only types which are beyond doubt can still be checked."""
        self.failed.update(_inferred(stratum))
        for relation in stratum.relations:
            if sound := [
                rule for rule in relation.rules if self.failed.isdisjoint(a.relation for a in atoms(rule.body))
            ]:
                self.settle(Stratum((relation.with_rules(sound),)))

    def facts(self, relation: Relation) -> None:
        cells = []
        for position in range(len(relation.columns)):
            constants = [term for rule in relation.rules if isinstance(term := rule.head.args[position], Const)]
            examples: dict[Type, Const] = {}
            try:
                for constant in constants:
                    examples.setdefault(type_of_constant(constant), constant)
                for type, example in examples.items():
                    self.widen(relation, position, type, example.span)
                cells.append(_values(constants, self.columns[relation.name][position], set(examples)))
            except RuleError as error:
                self.problems += error.diagnostics
        rows: list[Row] = list(zip(*cells, strict=True)) if relation.columns else [()] * len(relation.rules)
        self.relations[relation.name] = replace(relation, rules=(), facts=tuple(dict.fromkeys(rows)))

    def settle(self, stratum: Stratum) -> dict[int, Rule]:
        """Type each rule once all that it reads has types, and again whenever those widen."""
        readers: dict[str, list[Rule]] = defaultdict(list)
        for rule in stratum.rules:
            for name in _read_names(rule):
                readers[name].append(rule)
        untyped = set(stratum.names)
        typed: dict[int, Rule] = {}
        pending = deque(stratum.rules)
        settled: set[int] = set()  # the rules whose types are still current
        refused: set[int] = set()
        while pending or untyped:
            if not pending:  # no rule can start the recursion, so these stay empty
                untyped, pending = set(), deque(stratum.rules)
            rule = pending.popleft()
            if id(rule) in settled or id(rule) in refused or not untyped.isdisjoint(_read_names(rule)):
                continue
            name, before = rule.head.relation, list(self.columns[rule.head.relation])
            try:
                typed[id(rule)] = type_rule(rule, self.columns.__getitem__)
                for position, term in enumerate(typed[id(rule)].head.args):
                    type = _with_few_places(term.type) if stratum.is_recursive else term.type
                    self.widen(self.relations[name], position, self.head_type(name, term, type), term.span)
            except RuleError as error:
                self.problems += error.diagnostics
                refused.add(id(rule))
                continue
            settled.add(id(rule))
            if name in untyped or before != self.columns[name]:
                untyped.discard(name)
                settled.difference_update(map(id, readers[name]))
                pending += readers[name]
        return typed

    def head_type(self, name: str, term: Term, type: Type) -> Type:
        """With no group, a count or sum of nothing still gives a row, in which a minimum is null."""
        relation = self.relations[name]
        if isinstance(term, Aggregate) and term.function not in ALWAYS_VALUED and relation.always_has_a_row:
            return type.or_null()
        return type

    def widen(self, relation: Relation, position: int, type: Type, span: Span) -> None:
        column = self.columns[relation.name][position]
        declared = relation.columns[position].type
        if type is column.type and type is declared:
            return
        shared = common_type(column.type, type)
        where = f"column `{column.name}` of `{written(relation.name)}`"
        if declared != types.UNKNOWN and type.nullable and not declared.nullable:
            message, remedy = f"{where} takes no null", f"declare it `{declared}?`, or test `!= null` first"
        elif not shared or (declared != types.UNKNOWN and not widens(type, declared)):
            message = f"{where} is {types.outline(column.type)}, but this is {types.outline(type)}"
            remedy = f"a column has one type: convert this value, or see {relation.span.place}"
            if column.type.kind == "int" and type.required == types.HUGEINT:
                remedy = "declare it `hugeint`, which holds whole numbers of up to 38 digits"
        else:
            if _is_open(relation, position):
                self.columns[relation.name][position] = column._replace(type=shared)
            return
        raise RuleError(Diagnostic("type", message, span, remedy))

    def pooled_types(self, relation: Relation, rules: list[Rule]) -> list[_Pool]:
        pools = []
        for position, column in enumerate(self.columns[relation.name]):
            folds = [term for rule in rules if isinstance(term := rule.head.args[position], Aggregate)]
            args = [
                self.shared_type(each)
                for each in zip(*(fold.args for fold in folds if fold.function != "count"), strict=True)
            ]
            if folds and folds[0].function in KEEPS_TYPE and not _only_gains_room(folds[0], args[0], column.type):
                args[0] = column.type
            pools.append(_Pool(column.type, args))
        return pools

    def shared_type(self, terms: tuple[Term, ...]) -> Type:
        shared = terms[0].type
        for term in terms:
            if not (wider := common_type(shared, term.type)):
                message = f"this aggregate takes {term.type.kind} here, but {shared.kind} at {terms[0].span.place}"
                self.problems.append(Diagnostic("type", message, term.span, "convert one of them, as in `text(X)`"))
            shared = wider or shared
        return shared


def _only_gains_room(fold: Aggregate, summed: Type, result: Type) -> bool:
    """A sum of decimals widens by itself."""
    return fold.function == "sum" and summed.kind == result.kind == "decimal" and summed.scale == result.scale


class _Pool(NamedTuple):
    """The type of a column, and those in which its rules give values to its aggregate."""

    result: Type
    args: list[Type]


def _converted(rule: Rule, pools: list[_Pool]) -> Rule:
    """The rule with its head in the types that all the rules of its relation share."""
    conversions: list[Literal] = []

    def value(term: Term, type: Type) -> Term:
        if isinstance(result := convert(term, type), Call):
            conversions.append(Bind(var := fresh(OURS, result.type, term.span), result))
            return var
        return result

    def argument(term: Term, pool: _Pool) -> Term:
        if isinstance(term, Aggregate):
            return replace(term, args=tuple(map(value, term.args, pool.args)) or term.args, type=pool.result)
        return term if isinstance(term, Rank) else value(term, pool.result)

    args = tuple(map(argument, rule.head.args, pools))
    return Rule(
        Atom(rule.head.relation, args, rule.head.columns, rule.head.span), (*rule.body, *conversions), rule.origin
    )


def _initial(column: Column) -> Column:
    if column.type == types.UNKNOWN:
        return column._replace(type=NOTHING)
    if column.type.required == types.DECIMAL:
        return column._replace(type=types.decimal(1, 0).or_null(column.type.nullable))
    return column


def _read_names(rule: Rule) -> set[str]:
    return {literal.relation for literal in rule.body if isinstance(literal, Atom)}


def _with_few_places(type: Type) -> Type:
    """A product in recursion gains places each round. Past these, losing one is a fault."""
    return types.with_digits(type, type.precision, min(type.scale, MOST_PLACES))


def _values(constants: list[Const], column: Column, found: set[Type]) -> list[Value]:
    if found <= {column.type.required, types.NULL} and not types.is_structured(column.type):
        return [constant.value for constant in constants]
    for constant in constants:
        if not fits(constant.value, column.type):
            message = f"{show_value(constant.value)} does not fit column `{column.name}`, a {column.type}"
            raise RuleError(Diagnostic("type", message, constant.span, "round the value, or declare more digits"))
    return [convert_value(constant.value, column.type) for constant in constants]
