"""Types the terms and bodies of one rule, and writes out every conversion.

Afterwards a variable has one type, which is that of each column it stands in.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal

from lemmasql.analysis.conversions import common_type, convert, fits, type_of_constant, whole_digits, widens
from lemmasql.analysis.functions import (
    AGGREGATE_ARITIES,
    COMPARISONS,
    FUNCTION_NAMES,
    OVERLOADS,
    QUANTILES,
    TODAY,
    find_signature,
)
from lemmasql.analysis.json_functions import JSON_FUNCTIONS, with_checked_arguments
from lemmasql.analysis.list_functions import LIST_FUNCTIONS, misused_list
from lemmasql.analysis.own_functions import DECLARED, as_declared
from lemmasql.analysis.patterns import refuse_varying_patterns
from lemmasql.analysis.record_functions import RECORD_FUNCTIONS, misused_record
from lemmasql.errors import NOWHERE, Diagnostic, RuleError, Span, counted, did_you_mean
from lemmasql.syntax import types
from lemmasql.syntax.intervals import INSIDE, LIMIT, not_a_time
from lemmasql.syntax.limits import refuse_large_type
from lemmasql.syntax.names import written
from lemmasql.syntax.show import show
from lemmasql.syntax.structures import LIST
from lemmasql.syntax.tree import (
    Aggregate,
    Atom,
    Bind,
    Body,
    Call,
    Column,
    Const,
    Literal,
    Not,
    Rank,
    Rule,
    Term,
    Test,
    Var,
)
from lemmasql.syntax.types import MOST_DIGITS, Type, outline
from lemmasql.syntax.walk import OURS, fresh, map_children, positive_atoms

Scope = dict[Var, Type]
Columns = Callable[[str], Sequence[Column]]

MOST_PLACES = 18  # so that a product of two decimals still has room
MONTHS_VARY = "months and years vary in length: add them to a date or time, as in `End > Start + years(1)`"
SUMS = {"int": types.INT, "float": types.FLOAT, "int32": types.INT32, "uint32": types.UINT32, "float32": types.FLOAT32}
SUMS |= {type.kind: type for type in (types.INT64, types.UINT64, types.FLOAT64)}


def type_rule(rule: Rule, columns: Columns) -> Rule:
    """The head keeps the types that this rule gives it."""
    body, scope = _body(rule.body, {}, columns)
    return Rule(map_children(rule.head, lambda arg: _term(arg, scope, columns)), body, rule.origin)


def call(function: str, *args: Term, span: Span = NOWHERE) -> Term:
    """A typed call on typed arguments."""
    nulls = [isinstance(arg, Const) and arg.value is None for arg in args]
    if function in ("=", "!=") and any(nulls):
        is_null = call("is_null", args[nulls[0]], span=span)
        return is_null if function == "=" else call("not", is_null, span=span)
    match function, args:
        case "in", (value, Call("..", (first, last))):
            return call("and", call(">=", value, first, span=span), call("<=", value, last, span=span), span=span)
    if not (signature := find_signature(function, args)):
        closed = [call("timestamp", arg, span=arg.span) if arg.type.kind == "bound" else arg for arg in args]
        if find_signature(function, closed):
            return call(function, *closed, span=span)
        raise _no_signature(function, args, span)
    refuse_varying_patterns(function, args)
    nullable = any(arg.type.nullable for arg in args) if signature.strict else signature.result.nullable
    args = with_checked_arguments(function, tuple(map(convert, args, signature.parameters)))
    result = Call(function, args, signature.result.or_null(nullable), span)
    if types.is_structured(result.type):
        refuse_large_type(result.type, span)
    if result.type.scale > MOST_DIGITS:
        remedy = "round a factor first, or use `float(...)`"
        raise _mismatch(f"this product has more than {MOST_DIGITS} decimal places", span, remedy)
    return result


def _mismatch(message: str, span: Span, remedy: str) -> RuleError:
    return RuleError(Diagnostic("type", message, span, remedy))


def _quote(term: Term) -> str:
    return f"`{term.span.text[:60] or show(term)}`"


def _no_signature(function: str, args: Sequence[Term], span: Span) -> RuleError:
    if function in (LIMIT, INSIDE):
        return not_a_time(next(arg for arg in args if not widens(arg.type, types.BOUND)))
    if function in AGGREGATE_ARITIES:
        remedy = f"write it as a whole argument of the head, or as `N = {function} {{ ... }}` in the body"
        remedy += "; for two values, use `least` or `greatest`" if function in ("min", "max") else ""
        return RuleError(Diagnostic("misplaced-aggregate", f"`{function}` cannot stand here", span, remedy))
    if function not in FUNCTION_NAMES:
        public = [name for name in FUNCTION_NAMES if name.isidentifier()]
        remedy = did_you_mean(
            function, public, "a relation cannot be an argument; the language manual lists the functions"
        )
        return RuleError(Diagnostic("unknown-function", f"there is no function `{function}`", span, remedy))
    if function in RECORD_FUNCTIONS and (error := misused_record(function, args, span)):
        return error
    if function in LIST_FUNCTIONS and function not in OVERLOADS:
        return misused_list(function, args, span)
    if function in (*COMPARISONS, "in") and len(args) == 2:
        sides = " with ".join(f"{_quote(arg)} ({outline(arg.type)})" for arg in args)
        return _mismatch(f"cannot compare {sides}", span, _conversion_advice(args))
    forms = (", ".join(type.kind for type in each.parameters) for each in OVERLOADS.get(function, ()))
    remedy = f"it takes ({') or ('.join(dict.fromkeys(forms))})" if function in OVERLOADS else _conversion_advice(args)
    if function in ("concat", "text") and any(arg.type.element for arg in args):
        remedy = 'join the elements of a list with `array_to_string(List, ", ")`'
    if function in ("concat", "text") and any(arg.type.fields for arg in args):
        remedy = "take a field, as in `Person[name]`, or write the whole with `to_json(Person)`"
    if function in ("+", "-", "epoch") and any(arg.type.kind == "months" for arg in args):
        remedy = MONTHS_VARY
    if function in JSON_FUNCTIONS:
        remedy = (
            'it takes a JSON text and a path such as "$.name"; only `json_extract` and `json_extract_string` take `*`'
        )
    if function == LIST:
        return _mismatch("this list mixes types", span, "give its elements one type")
    if function == "decimal":
        remedy = "give a number or text and its decimal places, as in `decimal(X, 2)`"
    if function == "+" and any(arg.type.kind == "text" for arg in args):
        remedy = "join texts with `concat(A, B)`, or convert one with `int(...)`"
    return _mismatch(f"`{function}` cannot take ({', '.join(outline(arg.type) for arg in args)})", span, remedy)


def _conversion_advice(args: Sequence[Term]) -> str:
    if any(arg.type.kind == "months" for arg in args):
        return MONTHS_VARY
    for arg in args:
        if isinstance(arg, Const) and isinstance(arg.value, str) and re.fullmatch(r"[\d.: -]+", arg.value):
            return f"numbers and dates take no quotes: write {arg.value}"
    return "convert one of them, with `text(...)`, `int(...)`, `float(...)` or `date(...)`"


def _term(term: Term, scope: Scope, columns: Columns) -> Term:
    match term:
        case Var():
            return Var(term.name, scope[term], term.span)
        case Const():
            return term if term.type != types.UNKNOWN else Const(term.value, type_of_constant(term), term.span)
        case Call(function, (arg,)) if function == DECLARED:
            return as_declared(_term(arg, scope, columns), term.type, term.span)
        case Call():
            return call(term.function, *(_term(arg, scope, columns) for arg in term.args), span=term.span)
        case Rank():
            rank = map_children(term, lambda key: _term(key, scope, columns))
            return replace(rank, type=rank.values[0].type.or_null() if rank.values else types.INT)
        case Aggregate():
            return _aggregate(term, scope, columns)


def _aggregate(aggregate: Aggregate, scope: Scope, columns: Columns) -> Aggregate:
    function, span = aggregate.function, aggregate.span
    if function not in AGGREGATE_ARITIES:
        remedy = did_you_mean(function, AGGREGATE_ARITIES, f"the aggregates are {', '.join(AGGREGATE_ARITIES)}")
        raise RuleError(Diagnostic("unknown-function", f"there is no aggregate `{function}`", span, remedy))
    if len(aggregate.args) not in (arities := AGGREGATE_ARITIES[function]):
        terms = ", ".join("XY"[: arities[-1]])
        form = f"{function} {{ {terms} : ... }}" if aggregate.bodies else f"{function}({terms})"
        raise _mismatch(f"`{function}` takes {counted(arities[-1], 'value')}", span, f"write `{form}`")
    typed = [_body(body, scope, columns) for body in aggregate.bodies]
    pooled = dict(scope) if not typed else {}
    for _, inner in typed:
        for var, type in inner.items():
            pooled[var] = _shared(var, pooled.get(var, type), type, span)
    args = tuple(_term(arg, pooled, columns) for arg in aggregate.args)
    result = _aggregate_type(function, args, span)
    # In a body, an aggregate with no value has no solution.
    return Aggregate(function, args, tuple(body for body, _ in typed), result.required if typed else result, span)


def _shared(var: Var, first: Type, second: Type, span: Span) -> Type:
    if shared := common_type(first, second):
        return shared
    message = f"`{written(var.name)}` is {outline(first)} in one place and {outline(second)} in another"
    raise _mismatch(message, span, "check the order of the arguments, or convert one, as in `T = text(N)`")


def _is_fraction(term: Term) -> bool:
    return (
        isinstance(term, Const)
        and isinstance(term.value, int | float | Decimal)
        and 0 <= term.value <= 1
        and term.type != types.BOOL
    )


def _aggregate_type(function: str, args: Sequence[Term], span: Span) -> Type:
    if function in ("count", "count_distinct"):
        return types.INT
    type = args[0].type
    if function in QUANTILES and not _is_fraction(args[1]):
        raise _mismatch(f"`{function}` takes a constant from 0 to 1", args[1].span, f"write `{function}(X, 0.9)`")
    match function:
        case "median" | "quantile_cont" if widens(type, types.FLOAT):
            return types.FLOAT.or_null(type.nullable)
        case "median" | "quantile_cont":
            message = f"`{function}` needs numbers, but {_quote(args[0])} is {type.kind}"
            raise _mismatch(message, span, "`quantile_disc(X, 0.5)` picks one of the values")
        case "list":
            return types.list_of(type)
        case "sum" if type.kind == "decimal":
            return types.decimal(MOST_DIGITS, type.scale)
        case "sum" if type.kind in (*SUMS, "null"):
            return SUMS.get(type.kind, types.INT)
        case "avg" if type.kind in (*SUMS, "decimal", "null"):
            return (type if type.kind in ("float32", "float64") else types.FLOAT).or_null(type.nullable)
        case "sum" | "avg":
            raise _mismatch(f"`{function}` needs numbers, but {_quote(args[0])} is {type.kind}", span, "convert it")
    return type.or_null(any(arg.type.nullable for arg in args))


def _body(body: Body, outer: Scope, columns: Columns) -> tuple[Body, Scope]:
    present = _tested_present(body)
    own = _joined_types(body, outer, columns)
    scope = {var: type.required if var in present else type for var, type in own.items()} | outer
    tests: list[Literal] = []
    typed: list[Literal] = []
    for literal in body:
        match literal:
            case Atom():
                pairs = zip(literal.args, columns(literal.relation), strict=True)
                args = [_argument(_term(arg, scope, columns), column, literal, tests) for arg, column in pairs]
                typed.append(Atom(literal.relation, tuple(args), literal.columns, literal.span))
            case Bind():
                term = _term(literal.term, scope, columns)
                scope[literal.var] = _element(term) if literal.each else term.type
                if literal.var in present:
                    scope[literal.var] = scope[literal.var].required
                typed.append(Bind(Var(literal.var.name, scope[literal.var], literal.var.span), term, literal.each))
            case Not():
                typed.append(Not(_body(literal.body, scope, columns)[0], literal.span))
            case Test():
                if not widens((term := _term(literal.term, scope, columns)).type, types.BOOL):
                    message = f"{_quote(term)} is {term.type.kind}, not a condition"
                    raise _mismatch(message, term.span, "compare it with something; a relation's name is lowercase")
                typed.append(Test(convert(term, types.BOOL)))
    return (*typed, *tests), scope


def _element(values: Term) -> Type:
    if values.type.element:
        return values.type.element
    raise _mismatch(f"{_quote(values)} is not a list", values.span, "write `X in 1..10` or `X in [a, b]`")


def _joined_types(body: Body, outer: Mapping[Var, Type], columns: Columns) -> Scope:
    """A variable has the narrowest type of its columns, and is null only if nothing joins it."""
    scope: Scope = {}
    for atom in positive_atoms(body):
        for arg, column in zip(atom.args, columns(atom.relation), strict=True):
            if not isinstance(arg, Var):
                continue
            known = outer.get(arg) or scope.get(arg)
            if known is column.type:
                scope[arg] = column.type.required
            elif known:
                _shared(arg, known, column.type, arg.span)
                scope[arg] = min(known, column.type, key=lambda type: _width(type, known, column.type)).required
            else:
                scope[arg] = column.type
    return scope


def _tested_present(body: Body) -> set[Var]:
    """The variables that a comparison with a constant keeps from being null."""
    present = set()
    for literal in body:
        match literal:
            case Atom():
                pass
            case Test(Call(function, (Var() as var, Const(value)) | (Const(value), Var() as var))):
                if function == "!=" or (function in COMPARISONS and value is not None):
                    present.add(var)
            case Test(Call("and", (Call(_, (Call("len", (Var() as var,)), _)), *_))):  # the shape of a pattern
                present.add(var)
            case Test(Call(function, (Var() as var, Call(day)) | (Call(day), Var() as var))):
                if function in COMPARISONS and day == TODAY:
                    present.add(var)
    return present


def _width(type: Type, *others: Type) -> tuple[bool, bool, int, int]:
    return type.kind == "null", not all(widens(type, other) for other in others), type.scale, whole_digits(type)


def _argument(term: Term, column: Column, atom: Atom, tests: list[Literal]) -> Term:
    if term.type is column.type or term.type.required == column.type.required:
        return term
    if isinstance(term, Const) and fits(term.value, column.type):
        return convert(term, column.type)
    if not common_type(term.type, column.type):
        message = f"{_quote(term)} is {outline(term.type)}, but column `{column.name}` of `{written(atom.relation)}`"
        raise _mismatch(f"{message} is {outline(column.type)}", term.span, _conversion_advice([term]))
    var = fresh(OURS, column.type, term.span)
    tests.append(Test(call("=", var, term, span=term.span)))
    return var
