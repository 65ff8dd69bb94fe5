"""Functions that only the optimiser calls. None makes a new value: they move values between representations."""

from __future__ import annotations

from collections.abc import Sequence

from lemmasql.analysis.signatures import Signature
from lemmasql.syntax.tree import Call, Term
from lemmasql.syntax.types import BITS, BOOL, BOUND, INT, INT32, TIMESTAMP

# A result of None is the type of the first argument.
FUNCTIONS = {
    "#in_part": (BOOL, "(hash({0}) % {2}::UBIGINT = {1})"),
    "#lesser": (None, "least({0}, {1})"),
    "#greater": (None, "greatest({0}, {1})"),
    "#latest": (None, "greatest({all})"),
    "#earliest": (None, "least({all})"),
    "#closed": (TIMESTAMP.or_null(), "CASE WHEN isfinite({0}) THEN {0} END"),
    "#closed_list": (None, "list_transform({0}, lambda bound: CASE WHEN isfinite(bound) THEN bound END)"),
    "#start": (BOUND, "{0}.valid_from"),
    "#end": (BOUND, "{0}.valid_to"),
    "#value": (None, "{0}.value"),
    "#narrow": (INT32, "{0}::INTEGER"),
    "#widen": (INT, "{0}::BIGINT"),
    "#word": (INT32, "({0} >> 6)"),
    "#bit": (BITS, "(1::UBIGINT << ({0} & 63)::UBIGINT)"),
    "#byte": (INT32, "(({0} >> ({1} * 8)::UBIGINT) & 255)::INTEGER"),
    "#has_bit": (BOOL, "(({0} >> {1}) & 1 = 1)"),
    "#member": (INT32, "({0} * 64 + {1} * 8 + {2})"),
}


def internal_signature(name: str, args: Sequence[Term]) -> Signature | None:
    result, sql = FUNCTIONS[name]
    types = tuple(arg.type.required for arg in args)
    return Signature(types, result or types[0], sql)


def internal_call(name: str, *args: Term) -> Call:
    return Call(name, args, FUNCTIONS[name][0] or args[0].type)


def closed(term: Term) -> Call | None:
    """The term with null for an open end, if it can hold one."""
    if term.type.element and term.type.element.kind == "bound":
        return Call("#closed_list", (term,), term.type._replace(element=TIMESTAMP))
    return internal_call("#closed", term) if term.type.kind == "bound" else None
