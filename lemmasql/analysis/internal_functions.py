"""Functions that only the optimiser calls. None makes a new value: they move values between representations."""

from __future__ import annotations

from collections.abc import Sequence

from lemmasql.analysis.signatures import Signature
from lemmasql.syntax.tree import Call, Term
from lemmasql.syntax.types import BITS, BOOL, BOUND, INT, INT32, TIMESTAMP, Type, list_of

# A result of None is the type of the first argument.
RESULTS: dict[str, Type | None] = {
    **dict.fromkeys(("#lesser", "#greater", "#latest", "#earliest", "#closed_list", "#value")),
    **dict.fromkeys(("#narrow", "#word", "#byte", "#member"), INT32),
    **dict.fromkeys(("#in_part", "#has_bit", "#any_bit"), BOOL),
    **dict.fromkeys(("#start", "#end"), BOUND),
    "#closed": TIMESTAMP.or_null(),
    "#widen": INT,
    **dict.fromkeys(("#bit", "#both", "#without"), BITS),
}


def internal_signature(name: str, args: Sequence[Term]) -> Signature:
    types = tuple(arg.type.required for arg in args)
    return Signature(types, RESULTS[name] or types[0])


def internal_call(name: str, *args: Term) -> Call:
    return Call(name, args, RESULTS[name] or args[0].type)


def closed(term: Term) -> Call | None:
    """The term with null for an open end, if it can hold one."""
    if term.type.element and term.type.element.kind == "bound":
        return Call("#closed_list", (term,), list_of(TIMESTAMP).or_null(term.type.nullable))
    return internal_call("#closed", term) if term.type.kind == "bound" else None
