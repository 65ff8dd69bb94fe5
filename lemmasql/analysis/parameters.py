"""The values of a program's parameters."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from lemmasql.analysis.conversions import convert_value, fits, type_of, widens
from lemmasql.analysis.functions import TODAY
from lemmasql.errors import NOWHERE, Diagnostic, Span, did_you_mean
from lemmasql.syntax import types
from lemmasql.syntax.intervals import today
from lemmasql.syntax.show import show_value
from lemmasql.syntax.tree import Call, Const, Parameter, Program, Value


def declared_parameters(program: Program) -> dict[str, Parameter]:
    built_in = Parameter("today", types.DATE, Const(today()))
    return {parameter.name: parameter for parameter in (built_in, *program.parameters)}


def parameter_values(
    program: Program, settings: Mapping[str, Value], live_today: bool = False
) -> tuple[dict[str, Const | Call], dict[str, Diagnostic]]:
    """The term that stands for each parameter, and by `$name` the error of each that has none."""
    declared, values = declared_parameters(program), dict[str, Const | Call]()
    errors = {f"${name}": unknown_parameter(name, declared, NOWHERE) for name in settings.keys() - declared.keys()}
    for name, parameter in declared.items():
        if isinstance(value := _value_of(parameter, settings), Const):
            values[name] = value
        else:
            errors[f"${name}"] = value
    own: set[str] = set()
    for name, _, _, span in program.parameters:
        if name in own:
            remedy = "keep one, and override it with --set"
            errors[f"${name}"] = Diagnostic("declared-twice", f"`${name}` is declared twice", span, remedy)
        own.add(name)
    if live_today and "today" not in (*settings, *own):
        values["today"] = Call(TODAY, ())
    return values, errors


def unknown_parameter(name: str, known: Iterable[str], span: Span) -> Diagnostic:
    message = f"there is no parameter `{name}`{' to set' if span is NOWHERE else ''}"
    remedy = did_you_mean(name, known, f"declare it: `param {name}: int = 1.`")
    return Diagnostic("unknown-parameter", message, span, remedy)


def _value_of(parameter: Parameter, settings: Mapping[str, Value]) -> Const | Diagnostic:
    name, type, default, span = parameter
    if name not in settings and not default:
        return Diagnostic("parameter", f"`${name}` has no value", span, f"pass `--set {name}=...`")
    value = settings[name] if name in settings or not default else default.value
    if type.required == types.DECIMAL and widens(type_of(value), type):
        type = type_of(convert_value(0 if value is None else value, type)).or_null(type.nullable)
    if not fits(value, type) or (value is None and not type.nullable):
        message = f"`${name}` is {type}, which {show_value(value)} is not"
        return Diagnostic("parameter", message, span, "change the value or the type")
    return Const(convert_value(value, type), type.or_null(value is None))
