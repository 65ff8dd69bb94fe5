"""The built-in functions and operators: a table, and the few whose types depend on their arguments."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import reduce

from lemmasql.analysis.conversions import common_type, fits, may_lose_digits, whole_digits, widens
from lemmasql.analysis.internal_functions import internal_signature
from lemmasql.analysis.patterns import PATTERNS
from lemmasql.analysis.signatures import Signature
from lemmasql.analysis.souffle_functions import SOUFFLE_FUNCTIONS
from lemmasql.analysis.time_text import timestamp_by_format, timestamp_of_text
from lemmasql.sql.text import type_name
from lemmasql.syntax.intervals import DURING, LIMIT
from lemmasql.syntax.tree import Call, Const, Term
from lemmasql.syntax.types import (
    BOOL,
    BOUND,
    DATE,
    FLOAT,
    INT,
    INTERVAL,
    MONTHS,
    MOST_DIGITS,
    NULL,
    PERIOD,
    TEXT,
    TIMESTAMP,
    Type,
    decimal,
    list_of,
)

OVERFLOW = "overflow"
BY_ZERO = "division by zero"
UNDEFINED = "an undefined result"
BAD_TIME = "a date or time out of range"
BAD_PATTERN = "a malformed pattern"
UNCONVERTIBLE = "a failed conversion"
OPEN_END = "an open end where a time is needed"
REVERSED = "an interval that ends before it starts"
TWO_STARTS = "one key with two values from the same instant"
LOST_DIGITS = "a loss of digits"
LONGEST_MADE = 100_000  # texts are made outside the memory limit, thousands at a time
LONG_TEXT = f"a text of more than {LONGEST_MADE:,} characters"

AGGREGATE_ARITIES = {
    **dict.fromkeys(("count_distinct", "sum", "avg", "min", "max", "list"), (1,)),
    **dict.fromkeys(("arg_min", "arg_max"), (2,)),
    "count": (0, 1),
}
COMPARISONS = ("=", "!=", "<", "<=", ">", ">=")

OVERLOADS: dict[str, list[Signature]] = defaultdict(list, SOUFFLE_FUNCTIONS)


def define(
    names: str, parameters: Sequence[Type], result: Type, sql: str = "", fault: str = "", trend: str = ""
) -> None:
    """`@` in the SQL stands for each of the names. With no SQL, DuckDB has a function of the same name."""
    sql = sql or f"@({', '.join(f'{{{n}}}' for n in range(len(parameters)))})"
    for name in names.split():
        OVERLOADS[name].append(Signature(tuple(parameters), result, sql.replace("@", name), fault, trend))


def finite(sql: str) -> str:
    """DuckDB answers NaN or infinity where we want a fault."""
    return f"list_filter([{sql} + 0], lambda result: isfinite(result))[1]"


def short(count: str, length: str) -> str:
    """The count, unless it makes a text of too great a length."""
    return f"(CASE WHEN {length} <= {LONGEST_MADE} THEN greatest({count}, 0) END)"


for operator, trend in {"+": "++", "-": "+-", "*": "**"}.items():
    define(operator, [INT, INT], INT, "({0} @ {1})", OVERFLOW, trend)
    define(operator, [FLOAT, FLOAT], FLOAT, "({0} @ {1} + 0)" if operator == "*" else "({0} @ {1})", trend=trend)
    if operator != "*":
        define(operator, [DATE, INT], DATE, "({0} @ {1}::INTEGER)", BAD_TIME, trend)
        for length in (PERIOD, MONTHS, INTERVAL):
            define(operator, [length, length], length, "({0} @ {1})", OVERFLOW, trend)
# An open end stays open when it is moved.
for time, lengths in {DATE: (PERIOD, MONTHS), TIMESTAMP: (INTERVAL, MONTHS), BOUND: (INTERVAL, MONTHS)}.items():
    for length in lengths:
        moved = "({0} @ {1})" + "::DATE" * (time == DATE)
        define("+ -", [time, length], time, moved, BAD_TIME, "+?")
        define("+", [length, time], time, moved, BAD_TIME, "?+")
define("-", [DATE, DATE], INT, "({0} - {1})", trend="+-")
define("-", [TIMESTAMP, TIMESTAMP], INTERVAL, "({0} - {1})", BAD_TIME, "+-")
# Adding 0 turns a negative zero into a plain one.
define("/", [FLOAT, FLOAT], FLOAT, "({0} / nullif({1}, 0) + 0)", BY_ZERO, "*?")
define("div", [INT, INT], INT, "({0} // nullif({1}, 0))", BY_ZERO, "*?")
define("mod", [INT, INT], INT, "({0} % nullif({1}, 0))", BY_ZERO)
define("mod", [FLOAT, FLOAT], FLOAT, "({0} % nullif({1}, 0) + 0)", BY_ZERO)
define("negate", [INT], INT, "(-{0})", OVERFLOW, "-")
define("negate", [FLOAT], FLOAT, "(0 - {0})", trend="-")
OVERLOADS[".."] = [
    Signature((type, type), list_of(type), sql, generates=True)
    for type, sql in {
        INT: "generate_series({0}, {1})",
        DATE: '(SELECT day::DATE FROM generate_series({0}, {1}, INTERVAL 1 DAY) AS "#days"(day))',
    }.items()
]

define("abs", [INT], INT, fault=OVERFLOW)
define("abs atan cbrt degrees", [FLOAT], FLOAT)
define("radians", [FLOAT], FLOAT, "(radians({0}) + 0)", trend="+")
define("sin cos tan", [FLOAT], FLOAT, finite("@({0})"), UNDEFINED)
define("sign", [FLOAT], INT, "sign({0})::BIGINT", trend="+")
define("round floor ceil trunc", [INT], INT, "{0}", trend="+")
define("round floor ceil trunc", [FLOAT], FLOAT, "(@({0}) + 0)", trend="+")
define("round", [INT, INT], INT, "round({0}, {1}::INTEGER)", OVERFLOW, "+?")
# The float nearest to 7.09 / 2 is below 3.545, so it is moved out by its last two bits, where those are rounded off.
NUDGE = "CASE WHEN abs({0}) < pow(10, 14 - greatest({1}, 0)) THEN 1.0000000000000004e0 ELSE 1 END"
define("round", [FLOAT, INT], FLOAT, f"(round({{0}} * {NUDGE}, {{1}}::INTEGER) + 0)", OVERFLOW, "+?")
define("sqrt exp ln log2 log10 asin", [FLOAT], FLOAT, finite("@({0})"), UNDEFINED, "+")
define("acos", [FLOAT], FLOAT, finite("@({0})"), UNDEFINED, "-")
define("pow power atan2", [FLOAT, FLOAT], FLOAT, finite("@({0}, {1})"), UNDEFINED)
define("gcd lcm", [INT, INT], INT, fault=OVERFLOW)
define("pi", [], FLOAT)
define("isnan isinf isfinite", [FLOAT], BOOL)

define("lower upper trim ltrim rtrim reverse strip_accents md5 sha256", [TEXT], TEXT)
define("trim ltrim rtrim", [TEXT, TEXT], TEXT)
define("length", [TEXT], INT)
define("starts_with ends_with contains", [TEXT, TEXT], BOOL)
define("like ilike", [TEXT, TEXT], BOOL, "({0} @ {1})")
define("strpos levenshtein", [TEXT, TEXT], INT)
define("jaro_winkler_similarity", [TEXT, TEXT], FLOAT)
define("left right substring substr", [TEXT, INT], TEXT, fault=OVERFLOW)
define("substring substr", [TEXT, INT, INT], TEXT, fault=OVERFLOW)
define("repeat", [TEXT, INT], TEXT, f"@({{0}}, {short('{1}', 'length({0})::DOUBLE * {1}')})", LONG_TEXT)
define("replace", [TEXT, TEXT, TEXT], TEXT)
define(
    "lpad rpad", [TEXT, INT, TEXT], TEXT, f"@({{0}}, {short('{1}', '{1}')}::INTEGER, {{2}})", f"{LONG_TEXT}, or no fill"
)
define("split_part", [TEXT, TEXT, INT], TEXT)
define("string_split", [TEXT, TEXT], list_of(TEXT), "CASE WHEN {1} IS NOT NULL THEN @({0}, {1}) END")
define("regexp_matches regexp_full_match", [TEXT, TEXT], BOOL, fault=BAD_PATTERN)
define("regexp_matches regexp_full_match", [TEXT, TEXT, TEXT], BOOL, fault=BAD_PATTERN)
define("regexp_extract", [TEXT, TEXT], TEXT, fault=BAD_PATTERN)
define("regexp_extract", [TEXT, TEXT, INT], TEXT, "@({0}, {1}, {2}::INTEGER)", BAD_PATTERN)
define("regexp_extract_all", [TEXT, TEXT], list_of(TEXT), fault=BAD_PATTERN)
define("regexp_replace", [TEXT, TEXT, TEXT], TEXT, fault=BAD_PATTERN)
define("regexp_replace", [TEXT, TEXT, TEXT, TEXT], TEXT, fault=BAD_PATTERN)

define("days weeks", [INT], PERIOD, "to_@({0}::INTEGER)", OVERFLOW, "+")
define("months years", [INT], MONTHS, "to_@({0}::INTEGER)", OVERFLOW, "+")
define("hours minutes seconds", [INT], INTERVAL, "to_@({0})", OVERFLOW, "+")
define("year quarter month week day dayofweek dayofyear isodow hour minute second", [TIMESTAMP], INT)
define("dayname monthname", [TIMESTAMP], TEXT)
define("last_day", [TIMESTAMP], DATE, trend="+")
define("epoch", [TIMESTAMP], FLOAT, trend="+")
define("epoch", [INTERVAL], FLOAT, trend="+")
define("make_date", [INT, INT, INT], DATE, fault=BAD_TIME)
define("date_trunc", [TEXT, DATE], DATE, "date_trunc({0}, {1})::DATE", trend="?+")
define("date_trunc", [TEXT, TIMESTAMP], TIMESTAMP, trend="?+")
define("date_part", [TEXT, TIMESTAMP], INT, "floor(date_part({0}, {1}))::BIGINT")
define("date_diff", [TEXT, TIMESTAMP, TIMESTAMP], INT, trend="?-+")
define("strftime", [TIMESTAMP, TEXT], TEXT)
define("strptime", [TEXT, TEXT], TIMESTAMP, timestamp_by_format(), UNCONVERTIBLE)

# DuckDB's own casts round '1.6' to 2, read '+-1' as -1, and drop the offset of a time.
define("int", [INT], INT, "{0}", trend="+")
define("int", [BOOL], INT, "{0}::BIGINT")
define("int", [TEXT], INT, r"regexp_extract({0}, '^\s*[+-]?\d+\s*$')::BIGINT", UNCONVERTIBLE)
define("float", [FLOAT], FLOAT, "{0}", trend="+")
define("float", [TEXT], FLOAT, "(replace({0}, '+-', '?')::DOUBLE + 0)", UNCONVERTIBLE)
define("bool", [TEXT], BOOL, "{0}::BOOLEAN", UNCONVERTIBLE)
define("date", [TIMESTAMP], DATE, "{0}::DATE", trend="+")
define("date", [TEXT], DATE, r"regexp_extract({0}, '^\s*\d{{4}}-\d\d?-\d\d?\s*$')::DATE", UNCONVERTIBLE)
define("timestamp", [TIMESTAMP], TIMESTAMP, "{0}", trend="+")
define("timestamp", [TEXT], TIMESTAMP, timestamp_of_text(), UNCONVERTIBLE)

# A function with no overload for an end of an interval takes it through `timestamp`.
define("timestamp", [BOUND], TIMESTAMP, "CASE WHEN isfinite({0}) THEN {0} END", OPEN_END, "+")
define("isinf isfinite", [BOUND], BOOL)
define("#inside", [BOUND, BOUND, BOUND], BOOL, "({1} <= {0} AND {0} < {2})")
define(DURING, [BOUND, BOUND], BOOL, "({0} < {1})")
OVERLOADS[LIMIT].append(
    Signature((BOUND, BOUND), BOOL, "CASE WHEN ({0} > {1}) IS NOT TRUE THEN true END", REVERSED, strict=False)
)

Family = Callable[[str, Sequence[Term]], Signature | None]


def _common(args: Sequence[Term]) -> Type | None:
    """A whole-number constant needs no more room than its own digits."""
    kinds = {arg.type.kind for arg in args}
    sized = [_sized(arg) if "decimal" in kinds else arg.type for arg in args]
    shared = reduce(lambda a, b: a and b and common_type(a, b), sized[1:], sized[0] if sized else None)
    return shared.required if shared else None


def _sized(term: Term) -> Type:
    if isinstance(term, Const) and term.type.kind == "int":
        return Type("decimal", precision=len(str(term.value)))
    return term.type


def _comparison(name: str, args: Sequence[Term]) -> Signature | None:
    """A constant takes the type of what it meets, if it fits."""
    sides = zip(args, reversed(args), strict=True)
    met = (other.type.required for it, other in sides if isinstance(it, Const) and fits(it.value, other.type))
    shared = _common(args) if all(isinstance(arg, Const) for arg in args) else next(met, _common(args))
    return shared and Signature((shared, shared), BOOL, f"({{0}} {name} {{1}})")


def _membership(_name: str, args: Sequence[Term]) -> Signature | None:
    element = args[1].type.element if len(args) == 2 else None
    shared = element and common_type(args[0].type.required, element)
    return shared and Signature(
        (shared, list_of(shared)),
        BOOL,
        "CASE WHEN {0} IS NOT NULL THEN list_contains({1}, {0}) END"
        if args[0].type.nullable
        else "list_contains({1}, {0})",
    )


def _enumeration(_name: str, args: Sequence[Term]) -> Signature | None:
    shared = _common(args) if args else NULL
    return shared and Signature((shared,) * len(args), list_of(shared), "[{all}]", strict=False)


def _decimal_arithmetic(name: str, args: Sequence[Term]) -> Signature | None:
    """Decimals meet at the most digits, where DuckDB neither rounds nor turns to floats."""
    if len(args) != 2 or not (shared := _common(args)) or shared.kind != "decimal":
        return None
    left, right = (_sized(arg) if arg.type.kind != "null" else shared for arg in args)
    if name == "mod":
        operand = decimal(MOST_DIGITS, shared.scale)
        return Signature((operand, operand), operand, "({0} % nullif({1}, 0))", BY_ZERO)
    if name == "*":
        scale, whole = left.scale + right.scale, whole_digits(left) + whole_digits(right)
        operands = tuple(decimal(MOST_DIGITS, side.scale) for side in (left, right))
    else:
        scale, whole = shared.scale, whole_digits(shared) + 1
        operands = (decimal(MOST_DIGITS, scale),) * 2
    fault = OVERFLOW if whole + scale > MOST_DIGITS else ""
    trend = {"+": "++", "-": "+-", "*": "**"}[name]
    return Signature(operands, decimal(MOST_DIGITS, scale), f"({{0}} {name} {{1}})", fault, trend)


def _decimal_quotient(_name: str, args: Sequence[Term]) -> Signature | None:
    """As floats 4.35 and 0.05 are both inexact, and give 86.99999999999999. The whole numbers 435 and 5 give 87."""
    if len(args) != 2 or not (shared := _common(args)) or shared.kind != "decimal":
        return None
    left, right = (shared if arg.type.kind == "null" else arg.type.required for arg in args)
    sql = f"({unscaled('{0}', shared.scale)} / {unscaled('nullif({1}, 0)', shared.scale)} + 0)"
    return Signature((left, right), FLOAT, sql, BY_ZERO, "*?")


def unscaled(exact: str, places: int) -> str:
    """A number of so many places as a whole float, which is exact up to 15 digits."""
    return f"round({exact}::DOUBLE * 1e{places})" if places else f"{exact}::DOUBLE"


def _on_decimal(name: str, args: Sequence[Term]) -> Signature | None:
    """`round` and `trunc` take their number of places as a constant, since it is part of the result's type."""
    if not args or args[0].type.kind != "decimal":
        return None
    own = args[0].type.required
    match name, args[1:]:
        case "negate", ():
            return Signature((own,), own, "(-{0})", trend="-")
        case "abs", ():
            return Signature((own,), own, "abs({0})")
        case "round" | "floor" | "ceil" | "trunc", ():
            return Signature((decimal(MOST_DIGITS, own.scale),), decimal(MOST_DIGITS, 0), f"{name}({{0}})", trend="+")
        case "round" | "trunc", (Const(int() as places),) if abs(places) <= MOST_DIGITS:
            result = decimal(MOST_DIGITS, max(0, min(places, own.scale)))
            sql = f"{name}({{0}}, {places})::{type_name(result)}"
            return Signature((decimal(MOST_DIGITS, own.scale), INT), result, sql, trend="+?")
    return None


def _conversion(name: str, args: Sequence[Term]) -> Signature | None:
    match name, args:
        case "text", (value,) if value.type.kind != "list":
            return Signature((value.type.required,), TEXT, "{0}::VARCHAR")
        case "int", (value,) if value.type.kind in ("decimal", "float"):
            return cast_signature(value.type.required, INT)
        case "decimal", (value, Const(int() as places)) if 0 <= places <= MOST_DIGITS:
            return _to_decimal(value.type, decimal(MOST_DIGITS, places), (INT,))
        case "decimal", (value, Const(int() as digits), Const(int() as places)) if 0 <= places <= digits <= MOST_DIGITS:
            return (
                _to_decimal(value.type, Type("decimal", precision=digits, scale=places), (INT, INT)) if digits else None
            )
    return None


def _to_decimal(source: Type, target: Type, others: tuple[Type, ...]) -> Signature | None:
    if source.kind == "text":
        pattern = rf"'^\s*[+-]?\d*(\.\d{{{{0,{target.scale}}}}}0*)?\s*$'"
        return Signature(
            (TEXT, *others), target, f"regexp_extract({{0}}, {pattern})::{type_name(target)}", UNCONVERTIBLE
        )
    if not widens(source, FLOAT):
        return None
    cast = cast_signature(source.required, target)
    return cast._replace(parameters=(*cast.parameters, *others), fault=LOST_DIGITS)


def cast_signature(source: Type, target: Type) -> Signature:
    # DuckDB's own cast of the float 1.1 to 20 places ends in 16384.
    through = "::VARCHAR" * (source.kind == "float" and target.kind == "decimal")
    cast = f"{{0}}{through}::{type_name(target)}"
    if may_lose_digits(source, target):
        return Signature((source,), target, f"CASE WHEN {cast} = {{0}} THEN {cast} END", LOST_DIGITS, "+")
    return Signature((source,), target, cast, trend="+")


def _choice(name: str, args: Sequence[Term]) -> Signature | None:
    conditions = (BOOL,) if name == "if" else ()
    if len(args) < 2 or len(args) != {"if": 3, "nullif": 2}.get(name, len(args)):
        return None
    if not (shared := _common(args[len(conditions) :])):
        return None
    nulls = [arg.type.nullable for arg in args[len(conditions) :]]
    result = shared.or_null(any(nulls) if name == "if" else name == "nullif" or all(nulls))
    parameters = (*conditions, *[shared] * len(nulls))
    trend = {"if": "?++", "least": "+" * len(args), "greatest": "+" * len(args)}.get(name, "")
    sql = "CASE WHEN {0} THEN {1} ELSE {2} END" if name == "if" else f"{name}({{all}})"
    return Signature(parameters, result, sql, trend=trend, strict=False)


def _concatenation(_name: str, args: Sequence[Term]) -> Signature | None:
    if not args or any(arg.type.element for arg in args):
        return None
    return Signature(tuple(arg.type.required for arg in args), TEXT, "concat({all})", strict=False)


def _logical(name: str, args: Sequence[Term]) -> Signature | None:
    """A condition that is unknown for a null does not hold, so its negation does."""
    if name == "is_null":
        return Signature((args[0].type.required,), BOOL, "({0} IS NULL)", strict=False) if len(args) == 1 else None
    if name == "not":
        return Signature((BOOL,), BOOL, "({0} IS NOT TRUE)" if args[0].type.nullable else "(NOT {0})", strict=False)
    sql = "(" + f" {name.upper()} ".join(f"{{{n}}}" for n in range(len(args))) + ")"
    result = BOOL.or_null(any(arg.type.nullable for arg in args))
    return Signature((BOOL,) * len(args), result, sql, strict=False) if args else None


def _on_list(name: str, args: Sequence[Term]) -> Signature | None:
    match name, args:
        case "length", (values,) if values.type.element:
            return Signature((values.type.required,), INT, "length({0})")
        case "array_to_string", (values, _) if values.type.element:
            return Signature((values.type.required, TEXT), TEXT, "array_to_string({0}, {1})")
    return None


FAMILIES: dict[str, Family] = {
    **dict.fromkeys(COMPARISONS, _comparison),
    **dict.fromkeys(("+", "-", "*", "mod"), _decimal_arithmetic),
    **dict.fromkeys(("negate", "abs", "round", "floor", "ceil", "trunc"), _on_decimal),
    **dict.fromkeys(("text", "int", "decimal"), _conversion),
    **dict.fromkeys(("if", "coalesce", "nullif", "least", "greatest"), _choice),
    **dict.fromkeys(("and", "or", "not", "is_null"), _logical),
    **dict.fromkeys(("length", "array_to_string"), _on_list),
    "/": _decimal_quotient,
    "concat": _concatenation,
    "in": _membership,
    "[]": _enumeration,
}
FUNCTION_NAMES = {*OVERLOADS, *FAMILIES}
# These can stand in a body like an atom.
CONDITIONS = {name for name, overloads in OVERLOADS.items() if overloads[0].result == BOOL} - {"bool"}


def find_signature(name: str, args: Sequence[Term]) -> Signature | None:
    """The first overload that takes the arguments, widened where need be."""
    if name.startswith("#") and name not in OVERLOADS:
        return internal_signature(name, args)
    from_family = FAMILIES[name](name, args) if name in FAMILIES else None
    for signature in [from_family] if from_family else OVERLOADS.get(name, ()):
        parameters = signature.parameters
        if signature.variadic:
            parameters += parameters[-1:] * (len(args) - len(parameters))
        if len(parameters) == len(args) and all(map(_takes if from_family else _widens, args, parameters)):
            return _on_constants(signature._replace(parameters=parameters), name, args)
    return None


def _widens(arg: Term, parameter: Type) -> bool:
    return widens(arg.type, parameter)


def _takes(arg: Term, parameter: Type) -> bool:
    return _widens(arg, parameter) or (isinstance(arg, Const) and fits(arg.value, parameter))


def _on_constants(signature: Signature, name: str, args: Sequence[Term]) -> Signature:
    """A constant divisor or pattern cannot fail at run time, which saves a check."""
    if name in ("/", "div", "mod") and isinstance(args[1], Const) and args[1].value not in (None, 0, -1):
        return signature._replace(sql=signature.sql.replace("nullif({1}, 0)", "{1}"), fault="")
    if name in PATTERNS and signature.fault == BAD_PATTERN and name != "regexp_replace" and isinstance(args[1], Const):
        return signature._replace(fault="")
    return signature


def signature_of(call: Call) -> Signature:
    """The signature of a call that has its types."""
    if call.function == "cast":
        return cast_signature(call.args[0].type.required, call.type.required)
    signature = find_signature(call.function, call.args)
    assert signature, call
    return signature
