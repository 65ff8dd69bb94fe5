"""The signatures of the functions on lists, which depend on the type of the elements."""

from __future__ import annotations

from collections.abc import Sequence

from lemmasql.analysis.conversions import shared_type, widens
from lemmasql.analysis.signatures import OVERFLOW, Signature
from lemmasql.errors import Diagnostic, RuleError, Span
from lemmasql.syntax.structures import INDEX, WITH_REST
from lemmasql.syntax.tree import Term, Var
from lemmasql.syntax.types import BOOL, FLOAT, INT, MOST_DIGITS, NULL, TEXT, Type, decimal, list_of, outline

ELEMENT = "#element"  # one that a pattern has made sure of
# The parameters, and then the result. Every `list` holds the type that every `element` has.
_FORMS = {
    "list_append": "list element list",
    "list_prepend": "element list list",
    "list_concat list_intersect": "list list list",
    "list_reverse list_sort list_reverse_sort list_distinct array_pop_front array_pop_back": "list list",
    "list_slice": "list int int list",
    "list_contains contains": "list element bool",
    "list_has_any list_has_all": "list list bool",
    "list_position": "list element int?",
    "length len list_count list_unique": "list int",
    f"list_extract {INDEX}": "list int element?",
    ELEMENT: "list int element",
    "list_first list_last list_min list_max": "list element?",
    "array_to_string": "list text text",
}
FORMS = {name: form.split() for names, form in _FORMS.items() for name in names.split()}
LIST_FUNCTIONS = (*FORMS, WITH_REST, "flatten", "list_sum")
LIST_CONDITIONS = {name for name, form in FORMS.items() if form[-1] == "bool"}


def list_signature(name: str, args: Sequence[Term]) -> Signature | None:
    if name in ("flatten", "list_sum"):
        return _over_elements(name, args[0].type) if len(args) == 1 else None
    *parameters, result = ["element" for _ in args[1:]] + ["list", "list"] if name == WITH_REST else FORMS[name]
    if len(parameters) != len(args):
        return None
    lists = [arg.type for arg, parameter in zip(args, parameters, strict=True) if parameter == "list"]
    if not all(type.element or (type.kind == "null" and name not in ("length", "contains")) for type in lists):
        return None
    elements = [arg for arg, parameter in zip(args, parameters, strict=True) if parameter == "element"]
    if not (shared := shared_type([*(Var("", type.element or NULL) for type in lists), *elements])):
        return None
    types = {"list": list_of(shared), "element": shared, "int": INT, "bool": BOOL, "text": TEXT}
    may_lack = result.endswith("?")
    return Signature(
        tuple(map(types.__getitem__, parameters)), types[result.rstrip("?")].or_null(may_lack), strict=not may_lack
    )


def _over_elements(name: str, type: Type) -> Signature | None:
    if not (element := type.element):
        return None
    if name == "flatten":
        inner = list_of(NULL) if element.kind == "null" else element
        return Signature((list_of(inner),), inner) if inner.element else None
    if element.kind == "decimal":
        return Signature((type.required,), decimal(MOST_DIGITS, element.scale), OVERFLOW)
    if widens(element, INT):
        return Signature((list_of(INT),), INT, OVERFLOW)
    return Signature((list_of(FLOAT),), FLOAT) if widens(element, FLOAT) else None


def misused_list(name: str, args: Sequence[Term], span: Span) -> RuleError:
    given = [outline(arg.type) for arg in args]
    if name in (INDEX, ELEMENT) and not args[0].type.element:
        message = f"`{args[0].span.text[:60]}` is {given[0]}, not a list"
        remedy = "take a part of a text with `substring`" if given[0] == "text" else "check the order of the arguments"
    elif name == INDEX:
        message, remedy = f"a position is an int, but this is {given[1]}", "count from 1, or from -1 at the end"
    elif name == WITH_REST:
        message, remedy = f"a list cannot be made of ({', '.join(given)})", "after `|` comes a list of the same type"
    else:
        message = f"`{name}` cannot take ({', '.join(given)})"
        form = {"flatten": ["list of lists", ""], "list_sum": ["list of numbers", ""]}.get(name) or FORMS[name]
        remedy = f"it takes ({', '.join(form[:-1])}), with elements of one type"
    return RuleError(Diagnostic("type", message, span if span.text else args[0].span, remedy))
