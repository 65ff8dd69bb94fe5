"""Arithmetic, to the last bit as DuckDB does it.

Spark rounds a decimal result that might not fit, unless `allowPrecisionLoss` is off, as it is while we run. A result
that does not fit is then null under `try_multiply` and its like, which a fault check finds.
"""

from __future__ import annotations

from math import pi

from lemmasql.analysis.signatures import Signature
from lemmasql.spark.sql.values import Inexact, cast, let, try_cast, unless_null
from lemmasql.sql.functions.templates import Template
from lemmasql.syntax.tree import Call, Const
from lemmasql.syntax.types import FLOAT, HUGEINT, INT, INT32, INT64, Type

ATTEMPTED = {"+": "try_add", "-": "try_subtract", "*": "try_multiply"}
LEAST_INT = f"({-(2**63)}L)"
EUCLID_STEPS = 92  # Consecutive Fibonacci numbers take the most, and the 93rd is beyond an `int`.


def rounded(real: str) -> str:
    """Halves go away from zero. Spark's `round` would look at the digits that the float prints."""
    return let("_r", real, "if(abs(_r - rint(_r)) = 0.5D, _r + signum(_r) * 0.5D, rint(_r))")


def unscaled(exact: str, places: int) -> str:
    """A number of so many places as a whole float, which is exact up to 15 digits."""
    return rounded(f"{cast(exact, FLOAT)} * 1e{places}D") if places else cast(exact, FLOAT)


def wrap(wide: str, type: Type) -> str:
    """The low bits of a whole number, as Soufflé keeps them."""
    half = "2147483648L" if type.required == INT32 else f"{2**63}BD"
    return cast(f"pmod({wide} + {half}, 2 * {half}) - {half}", type)


def _exact(call: Call, signature: Signature) -> str:
    result = f"{ATTEMPTED[call.function]}({{0}}, {{1}})" if signature.fault else f"({{0}} {call.function} {{1}})"
    return cast(result, signature.result)


def _quotient(_call: Call, signature: Signature) -> str:
    places = max(type.scale for type in signature.parameters)
    return f"(try_divide({unscaled('{0}', places)}, {unscaled('{1}', places)}) + 0D)"


def _division(_call: Call, signature: Signature) -> str:
    """The least whole number has no opposite, so dividing it by -1 is a fault."""
    if signature.result.kind == "decimal":
        raise Inexact("`div` of numbers that may not fit an `int`", "convert them with `int(...)` first")
    least = "-2147483648" if signature.result == INT32 else LEAST_INT
    result = cast("{0} div {1}", signature.result)
    return f"CASE WHEN {{1}} != 0 AND ({{1}} != -1 OR {{0}} != {least}) THEN {result} END"


def _places(call: Call) -> int:
    places = call.args[1] if call.args[1:] else Const(0)
    if not isinstance(places, Const) or not isinstance(places.value, int) or abs(places.value) > 38:
        raise Inexact(f"`{call.function}` to places that vary, or to more than 38", "give a constant")
    return places.value


def _round_exact(call: Call, signature: Signature) -> str:
    places, value = _places(call), cast("{0}", HUGEINT) if signature.result == INT else "{0}"
    if places >= signature.parameters[0].scale:
        return cast("{0}", signature.result)
    forms = {name: f"{name}({value}, {places})" for name in ("round", "floor", "ceil")}
    forms["trunc"] = f"if({value} < 0, {forms['ceil']}, {forms['floor']})"
    return (try_cast if signature.fault else cast)(forms[call.function], signature.result)


def _round_float(call: Call, _signature: Signature) -> str:
    """`sql.functions.duckdb` says why the number is nudged."""
    places = _places(call)
    nudged = f"{{0}} * if(abs({{0}}) < {10.0 ** (14 - max(places, 0))!r}D, 1.0000000000000004D, 1D)"
    unit = f"{10.0 ** abs(places)!r}D"
    result = f"{rounded(f'_x * {unit}')} / {unit}" if places >= 0 else f"{rounded(f'_x / {unit}')} * {unit}"
    finite = "if(abs(_y) < 'inf'::DOUBLE, _y, _x) + 0D"
    return let("_x", nudged, let("_y", result, finite))


def _divisor(call: Call, _signature: Signature) -> str:
    step = "if(_pair[1] = 0, _pair, array(_pair[1], _pair[0] % nullif(_pair[1], 0)))"
    pair = f"array(abs({cast('{0}', HUGEINT)}), abs({cast('{1}', HUGEINT)}))"
    start = f"CAST({pair} AS ARRAY<DECIMAL(38, 0)>)"
    divisor = try_cast(f"aggregate(sequence(0, {EUCLID_STEPS}), {start}, (_pair, _step) -> {step})[0]", INT)
    multiple = f"if({{0}} = 0 OR {{1}} = 0, 0L, try_multiply({{0}}, {{1}} div nullif({divisor}, 0)))"
    result = divisor if call.function == "gcd" else try_cast(f"abs({cast(multiple, HUGEINT)})", INT)
    return f"CASE WHEN {{0}} IS NOT NULL AND {{1}} IS NOT NULL THEN {result} END"


def _wrapping(operator: str) -> Template:
    def template(call: Call, signature: Signature) -> str:
        wide = INT if signature.result == INT32 else HUGEINT
        left, right = ("{0}", "{1}") if call.args[1:] else ("0", "{0}")
        return wrap(f"{cast(left, wide)} {operator} {cast(right, wide)}", signature.result)

    return template


_FLOOR, _CEIL = "(rint({0}) - if(rint({0}) > {0}, 1D, 0D) + 0D)", "(rint({0}) + if(rint({0}) < {0}, 1D, 0D) + 0D)"
# Adding 0 turns a negative zero into a plain one.
NUMBERS: dict[str, Template] = {
    "+ - *": _exact,
    "+ -: float, float": "({0} @ {1})",
    "*: float, float": "({0} * {1} + 0D)",
    "/": _quotient,
    "div": _division,
    "mod: float, float": "(try_mod({0}, {1}) + 0D)",
    "mod": lambda _, signature: cast("try_mod({0}, {1})", signature.result),
    # Spark's own negation, which its `abs` uses too, silently rounds a decimal to 34 digits.
    "negate": lambda _, signature: cast("0 - {0}", signature.result),
    "negate: int": "try_subtract(0L, {0})",
    "negate: float": "(0D - {0})",
    "abs": lambda _, signature: cast("if({0} < 0, 0 - {0}, {0})", signature.result),
    "abs: int": f"abs(nullif({{0}}, {LEAST_INT}))",
    "sign": "if(isnan({0}), 0L, signum({0})::BIGINT)",
    "round floor ceil trunc": _round_exact,
    "round: float": f"({rounded('{0}')} + 0D)",
    "round: float, int": _round_float,
    "floor: float": _FLOOR,
    "ceil: float": _CEIL,
    "trunc: float": f"if({{0}} < 0, {_CEIL}, {_FLOOR})",
    "gcd lcm": _divisor,
    "bitwise_and: int, int": "({0} & {1})",
    "bitwise_or: int, int": "({0} | {1})",
    "bitwise_xor: int, int": "({0} ^ {1})",
    "to_hex: int": f"concat(if({{0}} < 0, '-', ''), lower(hex(coalesce(abs(nullif({{0}}, {LEAST_INT})), {{0}}))))",
    "sqrt": "CASE WHEN {0} >= 0 AND {0} < 'inf'::DOUBLE THEN sqrt({0}) + 0D END",
    "degrees": f"({{0}} * {180 / pi!r}D)",
    "radians": f"({{0}} * {pi / 180!r}D + 0D)",
    "pi": "pi()",
    "isnan": unless_null("{0}", "isnan({0})"),
    "isinf: float": "(abs({0}) = 'inf'::DOUBLE)",
    "isfinite: float": "(abs({0}) < 'inf'::DOUBLE)",
    # The optimiser's own. A word of bits is a signed number here.
    "#word": "shiftright({0}, 6)",
    "#bit": "shiftleft(1L, {0} & 63)",
    "#byte": "(shiftrightunsigned({0}, {1} * 8) & 255)::INT",
    "#both": "({0} & {1})",
    "#without": "({0} & ~{1})",
    "#any_bit": "({0} != 0)",
    "#has_bit": "(shiftright({0}, {1}) & 1 = 1)",
    "#member": "({0} * 64 + {1} * 8 + {2})",
}
_ON_SIGNED: dict[str, Template] = {
    "add": _wrapping("+"),
    "sub": _wrapping("-"),
    "mul": _wrapping("*"),
    "div div_by_positive": _division,
    "mod mod_by_positive": "try_mod({0}, {1})",
    "band": "({0} & {1})",
    "bor": "({0} | {1})",
    "bxor": "({0} ^ {1})",
}
SOUFFLE_NUMBERS: dict[str, Template] = {
    **{f"{names}: {type}, {type}": sql for names, sql in _ON_SIGNED.items() for type in (INT32, INT64)},
    **{f"neg: {type}": _wrapping("-") for type in (INT32, INT64)},
    **{f"to_string: {type}": "{0}::STRING" for type in (INT32, INT64)},
    **{f"to_number: {type}": wrap("{0}::DECIMAL(38, 0)", INT32) for type in (INT32, INT)},
    "min": "least({all})",
    "max": "greatest({all})",
}
