"""Soufflé's functors, with their 32-bit meanings. Where C++ leaves a result open, it is the one that x86-64 gives."""

from __future__ import annotations

from collections.abc import Callable

from lemmasql.analysis.signatures import Signature
from lemmasql.sql.text import string, type_name
from lemmasql.syntax.souffle.patterns import FLAGS, FOREIGN, WELL_FORMED
from lemmasql.syntax.types import BOOL, FLOAT32, INT, INT32, TEXT, UINT32, Type, list_of

INTEGERS = (INT32, UINT32)
NUMBERS = (*INTEGERS, FLOAT32)
BY_ZERO = "division by zero"


def _regex(pattern: str) -> str:
    return string(pattern).replace("{", "{{").replace("}", "}}")


def _wrap(wide: str, type: Type) -> str:
    """The low 32 bits of a 64-bit value."""
    if type == UINT32:
        return f"((({wide}) & 4294967295)::UINTEGER)"
    return f"(((({wide} + 2147483648) & 4294967295) - 2147483648)::INTEGER)"


def _let(name: str, value: str, result: str) -> str:
    """Mention a value several times while its SQL appears once."""
    return f"(list_transform([{value}], lambda {name}: {result})[1])"


def _truncate(real: str, type: Type) -> str:
    if type == UINT32:
        return _wrap(f"coalesce(TRY_CAST(trunc({real}) AS BIGINT), 0)", type)
    return f"coalesce(TRY_CAST(trunc({real}) AS INTEGER), (-2147483648)::INTEGER)"


def _integral(arity: int, sql: Callable[[Type], str], fault: str = "", trend: str = "") -> list[Signature]:
    return [Signature((type,) * arity, type, sql(type), fault, trend) for type in INTEGERS]


def _real(sql: str, trend: str = "") -> Signature:
    return Signature((FLOAT32, FLOAT32), FLOAT32, sql, trend=trend)


def _arithmetic(operator: str, trend: str) -> list[Signature]:
    def wrapped(type: Type) -> str:
        wide = "UBIGINT" if (operator, type) == ("*", UINT32) else "BIGINT"
        return _wrap(f"{{0}}::{wide} {operator} {{1}}::{wide}", type)

    return [*_integral(2, wrapped, trend=trend), _real(f"({{0}} {operator} {{1}})", trend)]


def _logical(arity: int, condition: str) -> list[Signature]:
    return _integral(arity, lambda type: f"(({condition})::{type_name(type)})")


def _extreme(function: str) -> list[Signature]:
    # C++ keeps the first value unless another is better, which NaN never is.
    better = "_b < _a AND NOT isnan(_a)" if function == "least" else "_a < _b AND NOT isnan(_b)"
    real = f"list_reduce([{{all}}], lambda _a, _b: CASE WHEN {better} THEN _b ELSE _a END)"
    exact = [Signature((type, type), type, f"{function}({{all}})", trend="++") for type in (*INTEGERS, TEXT)]
    return [*exact, _real(real, "++")]


def _comparison(operator: str, unless_nan: str) -> list[Signature]:
    """DuckDB orders NaN above every float, whereas in C++ it is unordered."""
    trend = {"<": "-+", ">": "+-", "!": "??"}[operator[0]]
    return [Signature((FLOAT32, FLOAT32), BOOL, f"({{0}} {operator} {{1}} {unless_nan})", trend=trend)]


def _integer_range(type: Type, step: str) -> str:
    """A step of 0 gives the first value alone."""
    end = f"CASE WHEN {step} = 0 THEN {{0}}::BIGINT + ({{0}} <> {{1}})::BIGINT ELSE {{1}} END"
    numbers = f"range({{0}}::BIGINT, {end}, coalesce(nullif({step}, 0), 1))"
    return f'(SELECT "#value"::{type_name(type)} FROM {numbers} AS "#range"("#value"))'


def _float_range(step: str) -> str:
    """Each value is the last plus the step, rounding and all."""
    value = '"#value"'
    goes_on = f"CASE sign({step}) WHEN 1 THEN {value} < {{1}} WHEN -1 THEN {value} > {{1}} ELSE {value} <> {{1}} END"
    rest = f'FROM "#range" WHERE {goes_on}'
    return f'(WITH RECURSIVE "#range"({value}) AS (SELECT {{0}} UNION SELECT {value} + {step} {rest}) {rest})'


def _ranges() -> list[Signature]:
    def signature(type: Type, arity: int, step: str) -> Signature:
        sql = _float_range(f"{step}::FLOAT") if type == FLOAT32 else _integer_range(type, f"{step}::BIGINT")
        return Signature((type,) * arity, list_of(type), sql, generates=True)

    steps = {2: "(CASE WHEN {0} <= {1} THEN 1 ELSE -1 END)", 3: "{2}"}
    return [signature(type, arity, step) for type in NUMBERS for arity, step in steps.items()]


def _parse_integer(type: Type) -> Signature:
    """Like `stoi`, reads the number at the start of a text."""
    digits = _regex(r"^(?:-?0x[0-9a-fA-F]+|-?0b[01]*|\s*[-+]?[0-9]+)")
    magnitude = r"CAST(regexp_replace(_n, '^\s*[-+]?', '') AS BIGINT)"
    value = f"CAST({magnitude} * CASE WHEN contains(_n, '-') THEN -1 ELSE 1 END AS {type_name(type)})"
    sql = _let("_n", f"regexp_extract({{0}}, {digits})", value)
    return Signature((TEXT,), type, sql, "the text does not start with a number that fits in 32 bits")


def _parse_float() -> Signature:
    digits = _regex(r"(?i)^\s*([-+]?(?:0x|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?|inf|nan))")
    sql = f"CAST(regexp_extract({{0}}, {digits}, 1) AS FLOAT)"
    return Signature((TEXT,), FLOAT32, sql, "the text does not start with a decimal number")


def _bytes(text: str) -> str:
    """A text with one character for each byte, which is how C++ patterns see it."""
    spread = "list_transform(regexp_extract_all(hex(_t), '..'), lambda _h: chr(('0x' || _h)::INTEGER))"
    return _let("_t", text, f"CASE WHEN strlen(_t) = length(_t) THEN _t ELSE list_aggr({spread}, 'string_agg', '') END")


def _matches(negation: str) -> tuple[list[Signature], list[Signature]]:
    """For a pattern that only the data gives, and for one that is known to mean the same to DuckDB."""
    malformed = f"regexp_matches({{0}}, {_regex(FLAGS)}) OR NOT regexp_full_match({{0}}, {_regex(WELL_FORMED)})"
    # The pattern is tied to the text, or DuckDB would compile a constant one too early for TRY to catch.
    attempt = f"TRY({negation}regexp_full_match({_bytes('{1}')}, {_bytes('{0} || left({1}, 0)')}))"
    sql = f"(CASE WHEN regexp_matches({{0}}, {_regex(FOREIGN)}) THEN NULL WHEN {malformed} THEN false"
    fault = "a pattern with back-references, look-ahead, repeated repeats or unusual escapes is not supported"
    computed = Signature((TEXT, TEXT), BOOL, f"{sql} ELSE coalesce({attempt}, false) END)", fault)
    return [computed], [Signature((TEXT, TEXT), BOOL, f"({negation}regexp_full_match({_bytes('{1}')}, {{0}}))")]


def _substring() -> Signature:
    length = "CASE WHEN {2} < 0 THEN 2147483647 ELSE {2} END"
    plain = f"substring(_s, {{1}}::BIGINT + 1, {length})"
    by_bytes = f"decode(encode(_s)[{{1}}::BIGINT + 1:{{1}}::BIGINT + {length}])"
    result = f"CASE WHEN {{1}} < 0 THEN '' WHEN strlen(_s) = length(_s) THEN {plain} ELSE {by_bytes} END"
    fault = "cutting a character in two is not supported; `substr` counts bytes"
    return Signature((TEXT, INT32, INT32), TEXT, _let("_s", "{0}", result), fault)


def _field_reader(type: Type, value: str) -> list[Signature]:
    """`_f` is what pattern {1} captures in the record {0}, and is empty within `nil`."""
    sql = f"(CASE WHEN regexp_matches({{0}}, {{1}}) THEN {_let('_f', 'regexp_extract({0}, {1}, 1)', value)} END)"
    return [Signature((TEXT, TEXT), type, sql, "this is not a record of the declared type")]


def _number_reader(type: Type) -> list[Signature]:
    return _field_reader(type, f"CAST(CASE WHEN _f = '' THEN '0' ELSE _f END AS {type_name(type)})")


_UNQUOTED = r"""CASE WHEN starts_with(_f, '"') THEN regexp_replace(_f[2:-2], '\\(.)', '\1', 'g') ELSE _f END"""
_CONCATENATE = "concat({all})"
_LARGEST = "'3.40282347e38'::FLOAT"
_SHIFT = "({1} & 31)::BIGINT"
_BITS = "({0}::BIGINT & 4294967295)"

_FUNCTORS: dict[str, list[Signature]] = {
    "add": [*_arithmetic("+", "++"), Signature((TEXT, TEXT), TEXT, "({0} || {1})")],
    "sub": _arithmetic("-", "+-"),
    "mul": _arithmetic("*", "**"),
    "div": [*_integral(2, lambda _: "({0} // {1})", f"{BY_ZERO}, or overflow"), _real("({0} / {1})")],
    "mod": _integral(2, lambda _: "({0} % {1})", f"{BY_ZERO}, or overflow"),
    # These cannot fail, which saves a check.
    "div_by_positive": [*_integral(2, lambda _: "({0} // {1})", trend="+?"), _real("({0} / {1})", "+?")],
    "mod_by_positive": _integral(2, lambda _: "({0} % {1})"),
    "pow": [
        *_integral(2, lambda type: _truncate("pow({0}, {1})", type)),
        _real("coalesce(TRY_CAST(pow({0}, {1}) AS FLOAT), (pow({0}, {1}) * 'inf'::DOUBLE)::FLOAT)"),
    ],
    "neg": [
        Signature((INT32,), INT32, _wrap("0 - {0}::BIGINT", INT32), trend="-"),
        Signature((FLOAT32,), FLOAT32, "(- {0})", trend="-"),
    ],
    "min": _extreme("least"),
    "max": _extreme("greatest"),
    # These aggregates start from the worst finite float, and NaN never betters it.
    "offer_min": [Signature((FLOAT32,), FLOAT32, f"least({{0}}, {_LARGEST})")],
    "offer_max": [Signature((FLOAT32,), FLOAT32, f"greatest(nullif({{0}}, 'nan'::FLOAT), -{_LARGEST})")],
    "range": _ranges(),
    "band": _integral(2, lambda _: "({0} & {1})"),
    "bor": _integral(2, lambda _: "({0} | {1})"),
    "bxor": _integral(2, lambda _: "xor({0}, {1})"),
    "bnot": _integral(1, lambda _: "(~ {0})"),
    "bshl": _integral(2, lambda type: _wrap(f"({_BITS} << {_SHIFT})::HUGEINT", type)),
    "bshr": _integral(2, lambda type: f"(({{0}}::BIGINT >> {_SHIFT})::{type_name(type)})"),
    "bshru": _integral(2, lambda type: _wrap(f"({_BITS} >> {_SHIFT})", type)),
    "land": _logical(2, "{0} <> 0 AND {1} <> 0"),
    "lor": _logical(2, "{0} <> 0 OR {1} <> 0"),
    "lxor": _logical(2, "({0} <> 0) <> ({1} <> 0)"),
    "lnot": _logical(1, "{0} = 0"),
    "<": _comparison("<", "AND NOT isnan({1})"),
    "<=": _comparison("<=", "AND NOT isnan({1})"),
    ">": _comparison(">", "AND NOT isnan({0})"),
    ">=": _comparison(">=", "AND NOT isnan({0})"),
    "!=": _comparison("!=", "OR isnan({0})"),
    "to_number": [
        Signature((INT32,), INT32, "({0})", trend="+"),
        *(Signature((type,), INT32, _wrap("{0}::BIGINT", INT32)) for type in (UINT32, INT)),
        Signature((FLOAT32,), INT32, _truncate("{0}", INT32)),
        _parse_integer(INT32),
    ],
    "to_unsigned": [
        Signature((UINT32,), UINT32, "({0})", trend="+"),
        Signature((INT32,), UINT32, _wrap("{0}::BIGINT", UINT32)),
        Signature((FLOAT32,), UINT32, _truncate("{0}", UINT32)),
        _parse_integer(UINT32),
    ],
    "to_float": [*(Signature((type,), FLOAT32, "({0}::FLOAT)", trend="+") for type in NUMBERS), _parse_float()],
    "to_string": [
        *(Signature((type,), TEXT, "({0}::VARCHAR)") for type in (*INTEGERS, TEXT)),
        Signature((FLOAT32,), TEXT, "printf('%f', {0}::DOUBLE)"),
    ],
    "cat": [Signature((TEXT,), TEXT, _CONCATENATE)],
    "strlen": [Signature((TEXT,), INT32, "(strlen({0})::INTEGER)")],
    "substr": [_substring()],
    "contains": [Signature((TEXT, TEXT), BOOL, "contains({1}, {0})")],
    "not_contains": [Signature((TEXT, TEXT), BOOL, "(NOT contains({1}, {0}))")],
    **dict(zip(["match", "match_constant"], _matches(""), strict=True)),
    **dict(zip(["not_match", "not_match_constant"], _matches("NOT "), strict=True)),
    # Records in files.
    "write_field": [
        *(Signature((type,), TEXT, "({0}::VARCHAR)") for type in (*INTEGERS, TEXT)),
        Signature((FLOAT32,), TEXT, "printf('%.9g', {0}::DOUBLE)"),
    ],
    "write_record": [Signature((TEXT,), TEXT, "('[' || concat_ws(', ', {all}) || ']')")],
    "write_nil": [Signature((INT32, TEXT), TEXT, "(CASE WHEN {0} = 0 THEN 'nil' ELSE {1} END)")],
    "read_presence": _field_reader(INT32, "(_f <> '')::INTEGER"),
    "read_number": _number_reader(INT32),
    "read_unsigned": _number_reader(UINT32),
    "read_float": _number_reader(FLOAT32),
    "read_symbol": _field_reader(TEXT, _UNQUOTED),
}

SOUFFLE_FUNCTIONS: dict[str, list[Signature]] = {f"souffle.{name}": each for name, each in _FUNCTORS.items()}
