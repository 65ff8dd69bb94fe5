"""The stages of analysis, in order."""

from __future__ import annotations

from collections.abc import Mapping

from lemmasql.analysis.conversions import convert_value, fits, type_of, widens
from lemmasql.analysis.faults import add_fault_checks
from lemmasql.analysis.functions import TODAY
from lemmasql.analysis.inference import infer_types
from lemmasql.analysis.libraries import with_used_libraries
from lemmasql.analysis.logic import Logic
from lemmasql.analysis.lowering import lower_rules
from lemmasql.analysis.names import resolve_names
from lemmasql.analysis.strata import unstratified_cycles
from lemmasql.analysis.superseded import drop_superseded_rows, refuse_order_dependence
from lemmasql.analysis.totals import guard_totals
from lemmasql.analysis.validity import timeline_cycles
from lemmasql.errors import Diagnostic, RuleError, did_you_mean, raise_any
from lemmasql.syntax import intervals, types
from lemmasql.syntax.show import show_value
from lemmasql.syntax.tree import Call, Const, Parameter, Program, Value


def analyse(program: Program, settings: Mapping[str, Value] = {}, live_today: bool = False) -> Logic:
    """Every input must have its columns by now. `settings` override the defaults of parameters.

    With `live_today`, a `$today` that nothing sets is the day on which the SQL runs, as a compiled view needs.
    Each stage goes on past a fault with what that fault leaves sound, so that errors come together.
    """
    problems: list[Diagnostic] = []
    values: dict[str, Const | Call] = {**parameter_values(program, settings)}
    if live_today and "today" not in {*settings, *(parameter.name for parameter in program.parameters)}:
        values["today"] = Call(TODAY, ())
    logic = resolve_names(with_used_libraries(program), values, problems)
    logic = lower_rules(logic, problems)
    problems += [*unstratified_cycles(logic), *timeline_cycles(logic)]
    logic = infer_types(logic, problems)
    raise_any(problems)
    if logic.dialect == "souffle":
        refuse_order_dependence(logic)
    return drop_superseded_rows(guard_totals(add_fault_checks(logic)))


def declared_parameters(program: Program) -> dict[str, Parameter]:
    today = Parameter("today", types.DATE, Const(intervals.today()))
    return {parameter.name: parameter for parameter in (today, *program.parameters)}


def parameter_values(program: Program, settings: Mapping[str, Value]) -> dict[str, Const]:
    declared = declared_parameters(program)
    for name in settings.keys() - declared.keys():
        remedy = did_you_mean(name, declared, f"declare it: `param {name}: int = 1.`")
        raise RuleError(Diagnostic("unknown-parameter", f"there is no parameter `{name}` to set", help=remedy))
    for position, parameter in enumerate(program.parameters):
        if any(earlier.name == parameter.name for earlier in program.parameters[:position]):
            message = f"`${parameter.name}` is declared twice"
            raise RuleError(
                Diagnostic("declared-twice", message, parameter.span, "keep one, and override it with --set")
            )
    return {name: _value_of(parameter, settings) for name, parameter in declared.items()}


def _value_of(parameter: Parameter, settings: Mapping[str, Value]) -> Const:
    name, type, default, span = parameter
    if name not in settings and not default:
        raise RuleError(Diagnostic("parameter", f"`${name}` has no value", span, f"pass `--set {name}=...`"))
    value = settings[name] if name in settings or not default else default.value
    if type.kind == "decimal" and not type.precision and widens(type_of(value), type):
        type = type_of(convert_value(0 if value is None else value, type)).or_null(type.nullable)
    if not fits(value, type) or (value is None and not type.nullable):
        message = f"`${name}` is {type}, which {show_value(value)} is not"
        raise RuleError(Diagnostic("parameter", message, span, "change the value or the type"))
    return Const(convert_value(value, type), type.or_null(value is None))
