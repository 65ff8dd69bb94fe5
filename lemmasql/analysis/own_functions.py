"""Inlines the functions that a program defines, so that later stages see only the built-in ones.

With `function area(W: int, H) = W * H.`, the call `area(X, 2)` becomes `X * 2`, in which `X` must pass for an `int`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from lemmasql.analysis.conversions import convert, widens
from lemmasql.analysis.functions import AGGREGATE_ARITIES
from lemmasql.errors import Diagnostic, RuleError, Span, counted
from lemmasql.syntax import types
from lemmasql.syntax.limits import excess
from lemmasql.syntax.names import written
from lemmasql.syntax.structures import is_written_as_call
from lemmasql.syntax.tree import Aggregate, Call, Function, Rank, Term, Var
from lemmasql.syntax.types import Type
from lemmasql.syntax.walk import Node, substitute, transform, walk

DECLARED = "#declared"  # its type is the one that its argument must have
LARGEST_CALL = 5000  # terms, once inlined
DEEPEST_CALL = 30


class OwnFunctions:
    def __init__(self, functions: Sequence[Function], problems: list[Diagnostic]) -> None:
        self.defined: dict[str, Function] = {}
        self._bodies: dict[str, Term] = {}
        self._errors: dict[str, Diagnostic] = {}
        for function in functions:
            if problem := next(self._flaws(function), None):
                self._errors[function.name] = problem
                problems.append(problem)
            self.defined.setdefault(function.name, function)
        for name in self.defined:
            try:
                self._body(name, ())
            except RuleError as error:
                problems += error.diagnostics

    def _flaws(self, function: Function) -> Iterator[Diagnostic]:
        name, span = function.name, function.span
        if first := self.defined.get(name):
            yield Diagnostic(
                "declared-twice", f"`{name}` is defined twice", span, f"keep the one at {first.span.place}"
            )
        if name in AGGREGATE_ARITIES:
            yield Diagnostic("declared-twice", f"`{name}` is an aggregate", span, "give your function another name")
        for position, parameter in enumerate(function.parameters):
            if parameter in function.parameters[:position]:
                yield Diagnostic("function", f"`{parameter.name}` is named twice", parameter.span, "name each once")
        if problem := excess(function.body, span):
            yield problem
        for node in walk(function.body):
            if isinstance(node, Aggregate | Rank) or (isinstance(node, Call) and node.function in AGGREGATE_ARITIES):
                remedy = "write a rule instead; for two values, use `least` or `greatest`"
                yield Diagnostic("function", "a function cannot aggregate or rank", node.span, remedy)
            if isinstance(node, Var) and node not in function.parameters:
                message = f"`{written(node.name)}` is not a parameter of `{name}`"
                yield Diagnostic("function", message, node.span, "add it between the parentheses")

    def inlined(self, call: Call, callers: tuple[str, ...] = ()) -> Term:
        """The arguments must have been inlined. The result has the call's span, so that faults and proofs show that."""
        function = self.defined[call.function]
        if len(call.args) != len(function.parameters):
            message = f"`{function.name}` takes {counted(len(function.parameters), 'value')}, not {len(call.args)}"
            raise RuleError(Diagnostic("arity", message, call.span, f"it is defined at {function.span.place}"))
        if function.name in callers or len(callers) > DEEPEST_CALL:
            how = "calls itself" if function.name in callers else f"is called through more than {DEEPEST_CALL} others"
            raise RuleError(Diagnostic("function", f"`{function.name}` {how}", call.span, "write rules for this"))
        args = {
            own: _declared(arg, own.type, arg.span) for own, arg in zip(function.parameters, call.args, strict=True)
        }
        result = substitute(self._body(function.name, callers), args)
        result = result if isinstance(result, Var) else replace(result, span=call.span)
        if next(islice(walk(result), LARGEST_CALL, None), None) is not None:
            message = f"this call has more than {LARGEST_CALL:,} terms once its functions are written out"
            raise RuleError(Diagnostic("limit", message, call.span, "name its parts with `=` in the rule"))
        if problem := excess(result, call.span):
            raise RuleError(problem)
        return _declared(result, function.result, call.span)

    def _body(self, name: str, callers: tuple[str, ...]) -> Term:
        def inline(node: Node) -> Node:
            is_own = isinstance(node, Call) and node.function in self.defined and is_written_as_call(node)
            return self.inlined(node, (*callers, name)) if isinstance(node, Call) and is_own else node

        if name not in self._bodies and name not in self._errors:
            try:
                self._bodies[name] = transform(self.defined[name].body, inline)
            except RuleError as error:
                self._errors[name] = error.diagnostics[0]
        if name in self._errors:
            raise RuleError(self._errors[name])
        return self._bodies[name]


def _declared(term: Term, type: Type, span: Span) -> Term:
    return term if type == types.UNKNOWN else Call(DECLARED, (term,), type, span)


def as_declared(term: Term, type: Type, span: Span) -> Term:
    """The typed term, widened to the type. A null passes, as it does for a built-in function."""
    if type.required == types.DECIMAL:
        type = term.type if term.type.kind == "decimal" else types.HUGEINT
    if not widens(term.type, type):
        message = f"`{span.text[:60]}` is {types.outline(term.type)}, but the function declares {types.outline(type)}"
        raise RuleError(Diagnostic("type", message, span, "convert the value, or change the function's types"))
    return convert(term, type)
