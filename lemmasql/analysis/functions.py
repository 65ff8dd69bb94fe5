"""The signatures of the built-in functions and operators.

A plain function is one `define` here, and one entry in `sql.functions.duckdb`. Where the types of a signature depend on
those of the arguments, as for decimals and lists, a `Family` works it out for each call.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache

from lemmasql.analysis.conversions import common_type, fits, may_lose_digits, shared_type, sized, whole_digits, widens
from lemmasql.analysis.internal_functions import RESULTS, internal_signature
from lemmasql.analysis.json_functions import JSON_FUNCTIONS, json_signature
from lemmasql.analysis.list_functions import LIST_CONDITIONS, LIST_FUNCTIONS, list_signature
from lemmasql.analysis.record_functions import RECORD_FUNCTIONS, record_signature
from lemmasql.analysis.signatures import (
    ARITHMETIC_TRENDS,
    BAD_PATTERN,
    BAD_TIME,
    BAD_VERSION,
    BY_ZERO,
    LONG_TEXT,
    LOST_DIGITS,
    OPEN_END,
    OVERFLOW,
    REVERSED,
    UNCONVERTIBLE,
    UNDEFINED,
    Signature,
)
from lemmasql.analysis.souffle_functions import SOUFFLE_FUNCTIONS
from lemmasql.syntax.intervals import DURING, INSIDE, LIMIT
from lemmasql.syntax.tree import Call, Const, Term
from lemmasql.syntax.types import (
    BOOL,
    BOUND,
    DATE,
    FLOAT,
    HUGEINT,
    INT,
    INTERVAL,
    MONTHS,
    MOST_DIGITS,
    NULL,
    PERIOD,
    TEXT,
    TIMESTAMP,
    DecimalType,
    Scalar,
    Type,
    decimal,
    is_structured,
    list_of,
)

TODAY = "$today"  # it stays a call where the day is that of the query
QUANTILES = ("quantile", "quantile_cont", "quantile_disc")
AGGREGATE_ARITIES = {
    **dict.fromkeys(("count_distinct", "sum", "avg", "min", "max", "list", "median"), (1,)),
    **dict.fromkeys(("arg_min", "arg_max", *QUANTILES), (2,)),
    "count": (0, 1),
}
COMPARISONS = ("=", "!=", "<", "<=", ">", ">=")

OVERLOADS: dict[str, list[Signature]] = defaultdict(list, SOUFFLE_FUNCTIONS)


def define(names: str, parameters: Sequence[Type], result: Type, fault: str = "", trend: str = "") -> None:
    """Of the overloads of one name, the first that takes the arguments wins."""
    for name in names.split():
        OVERLOADS[name].append(Signature(tuple(parameters), result, fault, trend))


for operator, trend in ARITHMETIC_TRENDS.items():
    define(operator, [INT, INT], INT, OVERFLOW, trend)
    define(operator, [FLOAT, FLOAT], FLOAT, trend=trend)
    if operator != "*":
        define(operator, [DATE, INT], DATE, BAD_TIME, trend)
        for length in (PERIOD, MONTHS, INTERVAL):
            define(operator, [length, length], length, OVERFLOW, trend)
# An open end stays open when it is moved.
for time, lengths in {DATE: (PERIOD, MONTHS), TIMESTAMP: (INTERVAL, MONTHS), BOUND: (INTERVAL, MONTHS)}.items():
    for length in lengths:
        define("+ -", [time, length], time, BAD_TIME, "+?")
        define("+", [length, time], time, BAD_TIME, "?+")
define("-", [DATE, DATE], INT, trend="+-")
define("-", [TIMESTAMP, TIMESTAMP], INTERVAL, BAD_TIME, "+-")
define("/", [FLOAT, FLOAT], FLOAT, BY_ZERO, "*?")
define("div", [INT, INT], INT, BY_ZERO, "*?")
define("div", [HUGEINT, HUGEINT], HUGEINT, BY_ZERO, "*?")
define("mod", [INT, INT], INT, BY_ZERO)
define("mod", [FLOAT, FLOAT], FLOAT, BY_ZERO)
define("negate", [INT], INT, OVERFLOW, "-")
define("negate", [FLOAT], FLOAT, trend="-")
OVERLOADS[".."] = [Signature((type, type), list_of(type), generates=True) for type in (INT, DATE)]

define("abs", [INT], INT, OVERFLOW)
define("abs atan cbrt degrees", [FLOAT], FLOAT)
define("sin cos tan", [FLOAT], FLOAT, UNDEFINED)
define("sign", [FLOAT], INT, trend="+")
define("round floor ceil trunc", [INT], INT, trend="+")
define("round floor ceil trunc radians", [FLOAT], FLOAT, trend="+")
define("round", [INT, INT], INT, OVERFLOW, "+?")
define("round", [FLOAT, INT], FLOAT, OVERFLOW, "+?")
define("sqrt exp ln log2 log10 asin", [FLOAT], FLOAT, UNDEFINED, "+")
define("acos", [FLOAT], FLOAT, UNDEFINED, "-")
define("pow power atan2", [FLOAT, FLOAT], FLOAT, UNDEFINED)
define("gcd lcm", [INT, INT], INT, OVERFLOW)
for whole in (INT, HUGEINT):
    define("bitwise_and bitwise_or bitwise_xor", [whole, whole], whole, OVERFLOW if whole == HUGEINT else "")
    define("to_hex", [whole], TEXT)
define("pi", [], FLOAT)
define("isnan isinf isfinite", [FLOAT], BOOL)

define("lower upper trim ltrim rtrim reverse strip_accents md5 sha256", [TEXT], TEXT)
define("trim ltrim rtrim", [TEXT, TEXT], TEXT)
define("length", [TEXT], INT)
define("starts_with ends_with contains like ilike", [TEXT, TEXT], BOOL)
define("strpos levenshtein", [TEXT, TEXT], INT)
define("jaro_winkler_similarity", [TEXT, TEXT], FLOAT)
define("left right substring substr", [TEXT, INT], TEXT, OVERFLOW)
define("substring substr", [TEXT, INT, INT], TEXT, OVERFLOW)
define("repeat", [TEXT, INT], TEXT, LONG_TEXT)
define("replace", [TEXT, TEXT, TEXT], TEXT)
define("lpad rpad", [TEXT, INT, TEXT], TEXT, f"{LONG_TEXT}, or no fill")
define("split_part", [TEXT, TEXT, INT], TEXT)
define("string_split", [TEXT, TEXT], list_of(TEXT))
define("regexp_matches regexp_full_match", [TEXT, TEXT], BOOL, BAD_PATTERN)
define("regexp_matches regexp_full_match", [TEXT, TEXT, TEXT], BOOL, BAD_PATTERN)
define("regexp_extract", [TEXT, TEXT], TEXT, BAD_PATTERN)
define("regexp_extract", [TEXT, TEXT, INT], TEXT, BAD_PATTERN)
define("regexp_extract_all", [TEXT, TEXT], list_of(TEXT), BAD_PATTERN)
define("regexp_replace", [TEXT, TEXT, TEXT], TEXT, BAD_PATTERN)
define("regexp_replace", [TEXT, TEXT, TEXT, TEXT], TEXT, BAD_PATTERN)

define("json_valid", [TEXT], BOOL)
define("version_compare", [TEXT, TEXT], INT, BAD_VERSION)
define("version_compare", [TEXT, TEXT, TEXT], INT, BAD_VERSION)
define("version_key", [TEXT, TEXT], TEXT, BAD_VERSION)

define(TODAY, [], DATE)
define("days weeks", [INT], PERIOD, OVERFLOW, "+")
define("months years", [INT], MONTHS, OVERFLOW, "+")
define("hours minutes seconds", [INT], INTERVAL, OVERFLOW, "+")
define("year quarter month week day dayofweek dayofyear isodow hour minute second", [TIMESTAMP], INT)
define("dayname monthname", [TIMESTAMP], TEXT)
define("last_day", [TIMESTAMP], DATE, trend="+")
define("epoch", [TIMESTAMP], FLOAT, trend="+")
define("epoch", [INTERVAL], FLOAT, trend="+")
define("make_date", [INT, INT, INT], DATE, BAD_TIME)
define("date_trunc", [TEXT, DATE], DATE, trend="?+")
define("date_trunc", [TEXT, TIMESTAMP], TIMESTAMP, trend="?+")
define("date_part", [TEXT, TIMESTAMP], INT)
define("date_diff", [TEXT, TIMESTAMP, TIMESTAMP], INT, trend="?-+")
define("strftime", [TIMESTAMP, TEXT], TEXT)
define("strptime", [TEXT, TEXT], TIMESTAMP, UNCONVERTIBLE)

define("int", [INT], INT, trend="+")
define("int", [BOOL], INT)
define("float", [FLOAT], FLOAT, trend="+")
define("date", [TIMESTAMP], DATE, trend="+")
define("timestamp", [TIMESTAMP], TIMESTAMP, trend="+")
for target in (INT, FLOAT, BOOL, DATE, TIMESTAMP):
    define(target.kind, [TEXT], target, UNCONVERTIBLE)

# A function with no overload for an end of an interval takes it through `timestamp`.
define("timestamp", [BOUND], TIMESTAMP, OPEN_END, "+")
define("isinf isfinite", [BOUND], BOOL)
define(INSIDE, [BOUND, BOUND, BOUND], BOOL)
define(DURING, [BOUND, BOUND], BOOL)
OVERLOADS[LIMIT].append(Signature((BOUND, BOUND), BOOL, REVERSED, strict=False))

Family = Callable[[str, Sequence[Term]], Signature | None]


def _comparison(_name: str, args: Sequence[Term]) -> Signature | None:
    """A constant takes the type of what it meets, if it fits."""
    if len(args) == 2 and args[0].type is args[1].type and isinstance(same := args[0].type.required, Scalar):
        return Signature((same, same), BOOL)
    sides = zip(args, reversed(args), strict=True)
    met = (other.type.required for arg, other in sides if isinstance(arg, Const) and fits(arg.value, other.type))
    shared = shared_type(args) if all(isinstance(arg, Const) for arg in args) else next(met, shared_type(args))
    return Signature((shared, shared), BOOL) if shared else None


def _membership(_name: str, args: Sequence[Term]) -> Signature | None:
    element = args[1].type.element if len(args) == 2 else None
    shared = common_type(args[0].type.required, element) if element else None
    return Signature((shared, list_of(shared)), BOOL) if shared else None


def _enumeration(_name: str, args: Sequence[Term]) -> Signature | None:
    shared = shared_type(args) if args else NULL
    return Signature((shared,) * len(args), list_of(shared), strict=False) if shared else None


def _decimal_arithmetic(name: str, args: Sequence[Term]) -> Signature | None:
    """Decimals meet at the most digits, where DuckDB neither rounds nor turns to floats."""
    if len(args) != 2 or not isinstance(shared := shared_type(args), DecimalType):
        return None
    left, right = (sized(arg) if arg.type.kind != "null" else shared for arg in args)
    if name == "mod":
        operand = decimal(MOST_DIGITS, shared.scale)
        return Signature((operand, operand), operand, BY_ZERO)
    if name == "*":
        scale, whole = left.scale + right.scale, whole_digits(left) + whole_digits(right)
        operands = tuple(decimal(MOST_DIGITS, side.scale) for side in (left, right))
    else:
        scale, whole = shared.scale, whole_digits(shared) + 1
        operands = (decimal(MOST_DIGITS, scale),) * 2
    fault = OVERFLOW if whole + scale > MOST_DIGITS else ""
    return Signature(operands, decimal(MOST_DIGITS, scale), fault, ARITHMETIC_TRENDS[name])


def _decimal_quotient(_name: str, args: Sequence[Term]) -> Signature | None:
    """The operands stay exact, so that only the quotient is rounded."""
    if len(args) != 2 or not isinstance(shared := shared_type(args), DecimalType):
        return None
    left, right = (shared if arg.type.kind == "null" else arg.type.required for arg in args)
    return Signature((left, right), FLOAT, BY_ZERO, "*?")


def _on_decimal(name: str, args: Sequence[Term]) -> Signature | None:
    """`round` and `trunc` take their number of places as a constant, since it is part of the result's type."""
    if not args or not isinstance(args[0].type, DecimalType):
        return None
    own = args[0].type.required
    match name, args[1:]:
        case "negate", ():
            return Signature((own,), own, trend="-")
        case "abs", ():
            return Signature((own,), own)
        case "round" | "floor" | "ceil" | "trunc", ():
            return Signature((decimal(MOST_DIGITS, own.scale),), decimal(MOST_DIGITS, 0), trend="+")
        case "round" | "trunc", (Const(int() as places),) if abs(places) <= MOST_DIGITS:
            result = decimal(MOST_DIGITS, max(0, min(places, own.scale)))
            return Signature((decimal(MOST_DIGITS, own.scale), INT), result, trend="+?")
    return None


def _conversion(name: str, args: Sequence[Term]) -> Signature | None:
    match name, args:
        case "text", (value,) if not is_structured(value.type):
            return Signature((value.type.required,), TEXT)
        case "int", (value,) if value.type.kind in ("decimal", "float"):
            return cast_signature(value.type.required, INT)
        case "hugeint", (value,):
            return _to_decimal(value.type, HUGEINT, ())
        case "decimal", (value, Const(int() as places)) if 0 <= places <= MOST_DIGITS:
            return _to_decimal(value.type, decimal(MOST_DIGITS, places), (INT,))
        case "decimal", (value, Const(int() as digits), Const(int() as places)) if 0 <= places <= digits <= MOST_DIGITS:
            return _to_decimal(value.type, DecimalType(digits, places), (INT, INT)) if digits else None
    return None


def _to_decimal(source: Type, target: Type, others: tuple[Type, ...]) -> Signature | None:
    if source.kind == "text":
        return Signature((TEXT, *others), target, UNCONVERTIBLE)
    if not widens(source, FLOAT):
        return None
    return Signature((source.required, *others), target, LOST_DIGITS, "+")


def cast_signature(source: Type, target: Type) -> Signature:
    return Signature((source,), target, LOST_DIGITS if may_lose_digits(source, target) else "", "+")


def _choice(name: str, args: Sequence[Term]) -> Signature | None:
    conditions = (BOOL,) if name == "if" else ()
    if len(args) < 2 or len(args) != {"if": 3, "nullif": 2}.get(name, len(args)):
        return None
    if not (shared := shared_type(args[len(conditions) :])):
        return None
    nulls = [arg.type.nullable for arg in args[len(conditions) :]]
    result = shared.or_null(any(nulls) if name == "if" else name == "nullif" or all(nulls))
    parameters = (*conditions, *[shared] * len(nulls))
    trend = {"if": "?++", "least": "+" * len(args), "greatest": "+" * len(args)}.get(name, "")
    return Signature(parameters, result, trend=trend, strict=False)


def _concatenation(_name: str, args: Sequence[Term]) -> Signature | None:
    if not args or any(is_structured(arg.type) for arg in args):
        return None
    return Signature(tuple(arg.type.required for arg in args), TEXT, strict=False)


def _logical(name: str, args: Sequence[Term]) -> Signature | None:
    if name == "is_null":
        return Signature((args[0].type.required,), BOOL, strict=False) if len(args) == 1 else None
    if name == "not":
        return Signature((BOOL,), BOOL, strict=False)
    result = BOOL.or_null(any(arg.type.nullable for arg in args))
    return Signature((BOOL,) * len(args), result, strict=False) if args else None


def _attempt(name: str, args: Sequence[Term]) -> Signature | None:
    """`try_int` is `int`, with null where that would be a fault."""
    own = find_signature(name.removeprefix("try_"), args)
    return own and own._replace(result=own.result.or_null(), fault="", trend="", strict=False)


ATTEMPTS = [
    f"try_{name}"
    for name in (
        "int",
        "hugeint",
        "float",
        "decimal",
        "text",
        "bool",
        "date",
        "timestamp",
        "strptime",
        "version_compare",
        "version_key",
    )
]
FAMILIES: dict[str, Family] = {
    **dict.fromkeys(COMPARISONS, _comparison),
    **dict.fromkeys(("+", "-", "*", "mod"), _decimal_arithmetic),
    **dict.fromkeys(("negate", "abs", "round", "floor", "ceil", "trunc"), _on_decimal),
    **dict.fromkeys(("text", "int", "decimal", "hugeint"), _conversion),
    **dict.fromkeys(("if", "coalesce", "nullif", "least", "greatest"), _choice),
    **dict.fromkeys(("and", "or", "not", "is_null"), _logical),
    **dict.fromkeys(LIST_FUNCTIONS, list_signature),
    **dict.fromkeys(RESULTS, internal_signature),
    **dict.fromkeys(RECORD_FUNCTIONS, record_signature),
    **dict.fromkeys(ATTEMPTS, _attempt),
    **dict.fromkeys(JSON_FUNCTIONS, json_signature),
    "/": _decimal_quotient,
    "concat": _concatenation,
    "in": _membership,
    "[]": _enumeration,
}
FUNCTION_NAMES = {*OVERLOADS, *FAMILIES}
# These can stand in a body like an atom.
CONDITIONS = (
    {name for name, overloads in OVERLOADS.items() if overloads[0].result == BOOL} - {"bool"}
    | LIST_CONDITIONS
    | {"json_exists"}
)


def find_signature(name: str, args: Sequence[Term]) -> Signature | None:
    """The first overload that takes the arguments, widened where need be."""
    if signature := FAMILIES[name](name, args) if name in FAMILIES else None:
        signature = _for_arity(signature, len(args))
        if not signature or not all(map(_takes, args, signature.parameters)):
            return None
    else:
        signature = _overload(name, tuple([arg.type for arg in args]))
    return signature and _on_constants(signature, name, args)


@lru_cache(4096)
def _overload(name: str, given: tuple[Type, ...]) -> Signature | None:
    candidates = (_for_arity(signature, len(given)) for signature in OVERLOADS.get(name, ()))
    return next((each for each in candidates if each and all(map(_passes, given, each.parameters))), None)


def _for_arity(signature: Signature, arity: int) -> Signature | None:
    if signature.variadic:
        parameters = signature.parameters
        signature = signature._replace(parameters=parameters + parameters[-1:] * (arity - len(parameters)))
    return signature if len(signature.parameters) == arity else None


def _passes(given: Type, parameter: Type) -> bool:
    """For a plain function. Only a whole number passes for a `hugeint`."""
    return widens(given, parameter) and not (parameter == HUGEINT and given.scale)


def _takes(arg: Term, parameter: Type) -> bool:
    return widens(arg.type, parameter) or (isinstance(arg, Const) and fits(arg.value, parameter))


def _on_constants(signature: Signature, name: str, args: Sequence[Term]) -> Signature:
    """A constant divisor or pattern cannot fail at run time, which saves a check."""
    if name in ("/", "div", "mod") and isinstance(args[1], Const) and args[1].value not in (None, 0, -1):
        return signature._replace(fault="")
    if signature.fault == BAD_PATTERN and name != "regexp_replace" and isinstance(args[1], Const):
        return signature._replace(fault="")
    return signature


def signature_of(call: Call) -> Signature:
    """The signature of a call that has its types."""
    if call.function == "cast":
        return cast_signature(call.args[0].type.required, call.type.required)
    signature = find_signature(call.function, call.args)
    assert signature, call
    return signature
