"""Soufflé's functors in DuckDB's SQL, with 32 bits. Where C++ leaves a result open, it is the one that x86-64 gives."""

from __future__ import annotations

from collections.abc import Callable

from lemmasql.analysis.signatures import Signature
from lemmasql.sql.functions.templates import Template
from lemmasql.sql.text import string, type_name
from lemmasql.syntax.souffle.patterns import FLAGS, FOREIGN, WELL_FORMED
from lemmasql.syntax.tree import Call
from lemmasql.syntax.types import FLOAT32, INT32, TEXT, UINT32, Type


def _regex(pattern: str) -> str:
    return string(pattern).replace("{", "{{").replace("}", "}}")


def wrap(wide: str, type: Type) -> str:
    """The low 32 bits of a 64-bit value."""
    if type == UINT32:
        return f"((({wide}) & 4294967295)::UINTEGER)"
    return f"(((({wide} + 2147483648) & 4294967295) - 2147483648)::INTEGER)"


def _let(name: str, value: str, result: str) -> str:
    """Mention a value several times while its SQL appears once."""
    return f"(list_transform([{value}], lambda {name}: {result})[1])"


def _truncate(real: str, type: Type) -> str:
    if type == UINT32:
        return wrap(f"coalesce(TRY_CAST(trunc({real}) AS BIGINT), 0)", type)
    return f"coalesce(TRY_CAST(trunc({real}) AS INTEGER), (-2147483648)::INTEGER)"


def _by_result(sql: Callable[[Type], str]) -> Template:
    return lambda _, signature: sql(signature.result)


def _arithmetic(operator: str) -> Template:
    def sql(type: Type) -> str:
        if type == FLOAT32:
            return f"({{0}} {operator} {{1}})"
        wide = "UBIGINT" if (operator, type) == ("*", UINT32) else "BIGINT"
        return wrap(f"{{0}}::{wide} {operator} {{1}}::{wide}", type)

    return _by_result(sql)


def _logical(condition: str) -> Template:
    return _by_result(lambda type: f"(({condition})::{type_name(type)})")


def _extreme(function: str, better: str) -> Template:
    """C++ keeps the first value unless another is better, which NaN never is."""
    real = f"list_reduce([{{all}}], lambda _a, _b: CASE WHEN {better} THEN _b ELSE _a END)"
    return _by_result(lambda type: real if type == FLOAT32 else f"{function}({{all}})")


def _integer_range(type: Type, step: str) -> str:
    """A step of 0 gives the first value alone."""
    end = f"CASE WHEN {step} = 0 THEN {{0}}::BIGINT + ({{0}} <> {{1}})::BIGINT ELSE {{1}} END"
    numbers = f"range({{0}}::BIGINT, {end}, coalesce(nullif({step}, 0), 1))"
    return f"(SELECT number::{type_name(type)} FROM {numbers} AS numbers(number))"


def _float_range(step: str) -> str:
    """Each value is the last plus the step, rounding and all."""
    value = "lemmasql_value"
    goes_on = f"CASE sign({step}) WHEN 1 THEN {value} < {{1}} WHEN -1 THEN {value} > {{1}} ELSE {value} <> {{1}} END"
    rest = f"FROM lemmasql_range WHERE {goes_on}"
    return f"(WITH RECURSIVE lemmasql_range({value}) AS (SELECT {{0}} UNION SELECT {value} + {step} {rest}) {rest})"


def _range(call: Call, signature: Signature) -> str:
    type, step = signature.parameters[0], "{2}" if len(call.args) == 3 else "(CASE WHEN {0} <= {1} THEN 1 ELSE -1 END)"
    return _float_range(f"{step}::FLOAT") if type == FLOAT32 else _integer_range(type, f"{step}::BIGINT")


def _to_integer(_call: Call, signature: Signature) -> str:
    """Like `stoi`, it reads the number at the start of a text."""
    (source,), type = signature.parameters, signature.result
    if source == FLOAT32:
        return _truncate("{0}", type)
    if source != TEXT:
        return "({0})" if source == type else wrap("{0}::BIGINT", type)
    digits = _regex(r"^(?:-?0x[0-9a-fA-F]+|-?0b[01]*|\s*[-+]?[0-9]+)")
    magnitude = r"CAST(regexp_replace(_n, '^\s*[-+]?', '') AS BIGINT)"
    value = f"CAST({magnitude} * CASE WHEN contains(_n, '-') THEN -1 ELSE 1 END AS {type_name(type)})"
    return _let("_n", f"regexp_extract({{0}}, {digits})", value)


def _bytes(text: str) -> str:
    """A text with one character for each byte, which is how C++ patterns see it."""
    spread = "list_transform(regexp_extract_all(hex(_t), '..'), lambda _h: chr(('0x' || _h)::INTEGER))"
    return _let("_t", text, f"CASE WHEN strlen(_t) = length(_t) THEN _t ELSE list_aggr({spread}, 'string_agg', '') END")


def _matches(negation: str) -> str:
    """For a pattern that only the data gives. One that might mean something else to DuckDB is a fault."""
    malformed = f"regexp_matches({{0}}, {_regex(FLAGS)}) OR NOT regexp_full_match({{0}}, {_regex(WELL_FORMED)})"
    # The pattern is tied to the text, or DuckDB would compile a constant one too early for TRY to catch.
    attempt = f"TRY({negation}regexp_full_match({_bytes('{1}')}, {_bytes('{0} || left({1}, 0)')}))"
    sql = f"(CASE WHEN regexp_matches({{0}}, {_regex(FOREIGN)}) THEN NULL WHEN {malformed} THEN false"
    return f"{sql} ELSE coalesce({attempt}, false) END)"


def _substring() -> str:
    length = "CASE WHEN {2} < 0 THEN 2147483647 ELSE {2} END"
    plain = f"substring(_s, {{1}}::BIGINT + 1, {length})"
    by_bytes = f"decode(encode(_s)[{{1}}::BIGINT + 1:{{1}}::BIGINT + {length}])"
    result = f"CASE WHEN {{1}} < 0 THEN '' WHEN strlen(_s) = length(_s) THEN {plain} ELSE {by_bytes} END"
    return _let("_s", "{0}", result)


def _field(value: str) -> str:
    """`_f` is what pattern {1} captures in the record {0}, and is empty within `nil`."""
    return f"(CASE WHEN regexp_matches({{0}}, {{1}}) THEN {_let('_f', 'regexp_extract({0}, {1}, 1)', value)} END)"


_FLOAT = _regex(r"(?i)^\s*([-+]?(?:0x|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?|inf|nan))")
_UNQUOTED = r"""CASE WHEN starts_with(_f, '"') THEN regexp_replace(_f[2:-2], '\\(.)', '\1', 'g') ELSE _f END"""
_LARGEST = "'3.40282347e38'::FLOAT"
_SHIFT = "({1} & 31)::BIGINT"
_BITS = "({0}::BIGINT & 4294967295)"

FUNCTORS: dict[str, Template] = {
    "add": _arithmetic("+"),
    "add: text, text": "({0} || {1})",
    "sub": _arithmetic("-"),
    "mul": _arithmetic("*"),
    "div div_by_positive": "({0} // {1})",
    "div div_by_positive: float32, float32": "({0} / {1})",
    "mod mod_by_positive": "({0} % {1})",
    "pow": _by_result(lambda type: _truncate("pow({0}, {1})", type)),
    "pow: float32, float32": "coalesce(TRY_CAST(pow({0}, {1}) AS FLOAT), (pow({0}, {1}) * 'inf'::DOUBLE)::FLOAT)",
    "neg: int32": wrap("0 - {0}::BIGINT", INT32),
    "neg: float32": "(- {0})",
    "min": _extreme("least", "_b < _a AND NOT isnan(_a)"),
    "max": _extreme("greatest", "_a < _b AND NOT isnan(_b)"),
    # These aggregates start from the worst finite float, and NaN never betters it.
    "offer_min": f"least({{0}}, {_LARGEST})",
    "offer_max": f"greatest(nullif({{0}}, 'nan'::FLOAT), -{_LARGEST})",
    "range": _range,
    "band": "({0} & {1})",
    "bor": "({0} | {1})",
    "bxor": "xor({0}, {1})",
    "bnot": "(~ {0})",
    "bshl": _by_result(lambda type: wrap(f"({_BITS} << {_SHIFT})::HUGEINT", type)),
    "bshr": _by_result(lambda type: f"(({{0}}::BIGINT >> {_SHIFT})::{type_name(type)})"),
    "bshru": _by_result(lambda type: wrap(f"({_BITS} >> {_SHIFT})", type)),
    "land": _logical("{0} <> 0 AND {1} <> 0"),
    "lor": _logical("{0} <> 0 OR {1} <> 0"),
    "lxor": _logical("({0} <> 0) <> ({1} <> 0)"),
    "lnot": _logical("{0} = 0"),
    # DuckDB orders NaN above every float, whereas in C++ it is unordered.
    "< <=": "({0} @ {1} AND NOT isnan({1}))",
    "> >=": "({0} @ {1} AND NOT isnan({0}))",
    "!=": "({0} != {1} OR isnan({0}))",
    "to_number to_unsigned": _to_integer,
    "to_float": "({0}::FLOAT)",
    "to_float: text": f"CAST(regexp_extract({{0}}, {_FLOAT}, 1) AS FLOAT)",
    "to_string write_field": "({0}::VARCHAR)",
    "to_string: float32": "printf('%f', {0}::DOUBLE)",
    "cat": "concat({all})",
    "strlen": "(strlen({0})::INTEGER)",
    "substr": _substring(),
    "contains": "contains({1}, {0})",
    "not_contains": "(NOT contains({1}, {0}))",
    "match": _matches(""),
    "not_match": _matches("NOT "),
    "match_constant": f"(regexp_full_match({_bytes('{1}')}, {{0}}))",
    "not_match_constant": f"(NOT regexp_full_match({_bytes('{1}')}, {{0}}))",
    # Records in files.
    "write_field: float32": "printf('%.9g', {0}::DOUBLE)",
    "write_record": "('[' || concat_ws(', ', {all}) || ']')",
    "write_nil": "(CASE WHEN {0} = 0 THEN 'nil' ELSE {1} END)",
    "read_presence": _field("(_f <> '')::INTEGER"),
    "read_number read_unsigned read_float": _by_result(
        lambda type: _field(f"CAST(CASE WHEN _f = '' THEN '0' ELSE _f END AS {type_name(type)})")
    ),
    "read_symbol": _field(_UNQUOTED),
}
