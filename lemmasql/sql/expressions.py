"""Terms as SQL expressions."""

from __future__ import annotations

import re

from lemmasql.analysis.functions import COMPARISONS, signature_of
from lemmasql.sql import text
from lemmasql.sql.dialect import DEFAULT, Dialect
from lemmasql.sql.functions.templates import template_of
from lemmasql.sql.macros import LONGEST_SPELT_OUT, Macros, function_macro
from lemmasql.sql.windows import window
from lemmasql.syntax.tree import Aggregate, Call, Const, Rank, Term, Var
from lemmasql.syntax.walk import variables

WHOLE_ARGUMENT = re.compile(r"(?:(?<=\w\()|(?<=, ))\{(\d+)\}(?=[,)])")


class Expressions:
    """Writes any term over the variables whose SQL is in `values`."""

    def __init__(self, values: dict[Var, str], dialect: Dialect = DEFAULT, macros: Macros | None = None) -> None:
        self.values, self.dialect, self.macros = values, dialect, macros

    def term(self, term: Term, in_try: bool = False) -> str:
        match term:
            case Var():
                return self.values[term]
            case Const():
                return self.dialect.constant(term)
            case Call():
                return self._call(term, in_try)
            case Aggregate():
                return self.dialect.fold(term, [self.term(arg) for arg in term.args])
            case Rank():
                return window(term, self.term, dialect=self.dialect)

    def condition(self, term: Term) -> str:
        is_comparison = isinstance(term, Call) and term.function in (*COMPARISONS, "in", "not", "is_null", "and")
        return text.bare(self.term(term)) if is_comparison else self.term(term)

    def _call(self, call: Call, in_try: bool) -> str:
        match call:
            case Call("not", (Call("is_null", (value,)),)):
                return f"({self.term(value)} IS NOT NULL)"
            case Call("in", (value, Call("[]", values))) if values and not any(v.type.nullable for v in values):
                listed = ", ".join(text.bare(self.plain(element)) for element in values)
                return f"({self.term(value, in_try)} IN ({listed}))"
            case Call("in", (value, Call() as source)) if generates(source):
                return self.dialect.in_range(self.term(value), source, self.term)
        signature = signature_of(call)
        tries = bool(signature.fault) and not in_try
        # Only a strict function may pass a failure up to the TRY around it.
        in_try = signature.strict and (in_try or tries)
        args = [(self.plain if _sets_no_type(arg, call) else self.term)(arg, in_try) for arg in call.args]
        template = WHOLE_ARGUMENT.sub(r"{bare[\1]}", template_of(call, signature, self.dialect.templates))
        if self.macros and len(template) > LONGEST_SPELT_OUT and not signature.generates:
            sql = self.macros.value(function_macro(call.function, template, len(args)), *map(text.bare, args))
        else:
            sql = self.dialect.filled(template, args)
        return self.dialect.attempt(sql) if tries else sql

    def plain(self, term: Term, in_try: bool = False) -> str:
        """An exact number goes without its cast."""
        if isinstance(term, Const) and term.value is not None and term.type.kind in ("int", "int32", "decimal"):
            return self.dialect.plain_constant(term)
        return self.term(term, in_try)


def generates(term: Term) -> bool:
    return isinstance(term, Call) and signature_of(term).generates


def _sets_no_type(arg: Term, call: Call) -> bool:
    """Whether the type of the result is the same however SQL types this argument, if it is a constant."""
    if call.function in ("+", "-", "*", "div", "mod"):
        return arg.type.kind == "int" and bool(variables(call))
    is_count = arg.type.kind == "int" and call.type.kind in ("text", "period", "months", "interval")
    return call.function in COMPARISONS or is_count
