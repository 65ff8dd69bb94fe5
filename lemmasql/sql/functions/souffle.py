"""Soufflé's functors in DuckDB's SQL. Where C++ leaves a result open, it is the one that x86-64 gives."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from lemmasql.analysis.signatures import Signature
from lemmasql.sql.functions.templates import Template
from lemmasql.sql.text import string, type_name
from lemmasql.syntax.souffle.patterns import FLAGS, FOREIGN, WELL_FORMED
from lemmasql.syntax.souffle.value_text import ESCAPES
from lemmasql.syntax.tree import Call
from lemmasql.syntax.types import FLOAT32, FLOAT64, INT32, INT64, TEXT, UINT32, UINT64, Type

FLOATS = (FLOAT32, FLOAT64)
WIDE = (INT64, UINT64)
USER_FUNCTOR = "lemmasql_functor"  # see `engine.functors`
ALL_ONES = 2**64 - 1


def _regex(pattern: str) -> str:
    return string(pattern).replace("{", "{{").replace("}", "}}")


def wrap(wide: str, type: Type) -> str:
    """The low bits of a value that has twice as many."""
    if type == UINT64:
        return f"((({wide}) & {ALL_ONES}::HUGEINT)::UBIGINT)"
    if type == INT64:
        return f"(((({wide} + {2**63}::HUGEINT) & {ALL_ONES}::HUGEINT) - {2**63}::HUGEINT)::BIGINT)"
    if type == UINT32:
        return f"((({wide}) & 4294967295)::UINTEGER)"
    return f"(((({wide} + 2147483648) & 4294967295) - 2147483648)::INTEGER)"


def _wider(type: Type) -> str:
    return "HUGEINT" if type in WIDE else "BIGINT"


def _let(name: str, value: str, result: str) -> str:
    """Mention a value several times while its SQL appears once."""
    return f"(list_transform([{value}], lambda {name}: {result})[1])"


def _truncate(real: str, type: Type) -> str:
    if type == INT64:
        return f"coalesce(TRY_CAST(trunc({real}) AS BIGINT), ({-(2**63)})::BIGINT)"
    if type == UINT64:
        too_large = f"CASE WHEN {real} > 0 AND NOT isnan({real}) THEN 0 ELSE {2**63} END"
        whole = f"coalesce(TRY_CAST(trunc({real}) AS UBIGINT), TRY_CAST(trunc({real}) AS BIGINT), {too_large})"
        return wrap(f"{whole}::HUGEINT", type)
    if type == UINT32:
        return wrap(f"coalesce(TRY_CAST(trunc({real}) AS BIGINT), 0)", type)
    return f"coalesce(TRY_CAST(trunc({real}) AS INTEGER), (-2147483648)::INTEGER)"


def _by_result(sql: Callable[[Type], str]) -> Template:
    return lambda _, signature: sql(signature.result)


def _arithmetic(operator: str) -> Template:
    def sql(type: Type) -> str:
        if type in FLOATS:
            return f"({{0}} {operator} {{1}})"
        if (operator, type) == ("*", UINT64):
            return f"((({{0}}::UHUGEINT * {{1}}::UHUGEINT) & {ALL_ONES}::UHUGEINT)::UBIGINT)"
        wide = "UBIGINT" if (operator, type) == ("*", UINT32) else _wider(type)
        return wrap(f"{{0}}::{wide} {operator} {{1}}::{wide}", type)

    return _by_result(sql)


def _logical(condition: str) -> Template:
    return _by_result(lambda type: f"(({condition})::{type_name(type)})")


def _extreme(function: str, better: str) -> Template:
    """C++ keeps the first value unless another is better, which NaN never is."""
    real = f"list_reduce([{{all}}], lambda _a, _b: CASE WHEN {better} THEN _b ELSE _a END)"
    return _by_result(lambda type: real if type in FLOATS else f"{function}({{all}})")


def _integer_range(type: Type, step: str) -> str:
    """A step of 0 gives the first value alone."""
    end = f"CASE WHEN {step} = 0 THEN {{0}}::BIGINT + ({{0}} <> {{1}})::BIGINT ELSE {{1}} END"
    numbers = f"range({{0}}::BIGINT, {end}, coalesce(nullif({step}, 0), 1))"
    return f"(SELECT number::{type_name(type)} FROM {numbers} AS numbers(number))"


def _steps(step: str) -> str:
    distance = f"({{1}}::HUGEINT - {{0}}::HUGEINT) * sign({step})"
    steps = f"greatest(0, ({distance} + abs({step}) - 1) // greatest(abs({step}), 1))"
    return f"(CASE WHEN {step} = 0 THEN ({{0}} <> {{1}})::HUGEINT ELSE {steps} END)::BIGINT"


def _wide_range(type: Type, step: str) -> str:
    """DuckDB's `range` stops at 63 bits, so it only counts the steps."""
    numbers = f'range({_steps(step)}) AS "#range"("#value")'
    return f'(SELECT ({{0}}::HUGEINT + "#value" * {step})::{type_name(type)} FROM {numbers})'


def _step(call: Call) -> str:
    return "{2}" if len(call.args) == 3 else "(CASE WHEN {0} <= {1} THEN 1 ELSE -1 END)"


def range_in_steps(call: Call) -> tuple[str, str]:
    """Templates for the step of a range of whole numbers, and for how many values it has."""
    step = f"{_step(call)}::HUGEINT"
    return step, _steps(step)


def _float_range(step: str) -> str:
    """Each value is the last plus the step, rounding and all."""
    value = "lemmasql_value"
    goes_on = f"CASE sign({step}) WHEN 1 THEN {value} < {{1}} WHEN -1 THEN {value} > {{1}} ELSE {value} <> {{1}} END"
    rest = f"FROM lemmasql_range WHERE {goes_on}"
    return f"(WITH RECURSIVE lemmasql_range({value}) AS (SELECT {{0}} UNION SELECT {value} + {step} {rest}) {rest})"


def _range(call: Call, signature: Signature) -> str:
    type, step = signature.parameters[0], _step(call)
    if type in FLOATS:
        return _float_range(f"{step}::{type_name(type)}")
    return (_wide_range if type in WIDE else _integer_range)(type, f"{step}::{_wider(type)}")


def _to_integer(_call: Call, signature: Signature) -> str:
    """Like `stoi`, it reads the number at the start of a text."""
    (source,), type = signature.parameters, signature.result
    if source in FLOATS:
        return _truncate("{0}", type)
    if source != TEXT:
        return "({0})" if source == type else wrap(f"{{0}}::{_wider(type)}", type)
    digits = _regex(r"^(?:-?0x[0-9a-fA-F]+|-?0b[01]*|\s*[-+]?[0-9]+)")
    magnitude = r"regexp_replace(_n, '^\s*[-+]?', '')"
    magnitude += "::UBIGINT::HUGEINT" if type in WIDE else "::BIGINT"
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
    start = "least({1}, 2147483647)::BIGINT"
    length = "CASE WHEN {2} < 0 THEN 2147483647 ELSE least({2}, 2147483647) END"
    plain = f"substring(_s, {start} + 1, {length})"
    by_bytes = f"decode(encode(_s)[{start} + 1:{start} + {length}])"
    result = f"CASE WHEN {{1}} < 0 THEN '' WHEN strlen(_s) = length(_s) THEN {plain} ELSE {by_bytes} END"
    return _let("_s", "{0}", result)


def _field(value: str) -> str:
    """`_f` is what pattern {1} captures in the record {0}, and is empty within `nil`."""
    return f"(CASE WHEN regexp_matches({{0}}, {{1}}) THEN {_let('_f', 'regexp_extract({0}, {1}, 1)', value)} END)"


def _replacing(pairs: Iterable[tuple[str, str]]) -> str:
    sql = "{0}"
    for old, new in pairs:
        sql = f"replace({sql}, {string(old)}, {string(new)})"
    return sql


def _nth_field() -> str:
    """Field {2} of the value {0}, which opens with {1}. It cuts at every comma, and counts brackets piece by piece.

    The state is a list: the depth, the fields that have ended, and the pieces before the field and up to its end.
    """
    change = "strlen(translate(_p, '])', '')) - strlen(translate(_p, '[(', ''))"
    depth = "_s[1] + _c[1]"
    step = f"[{depth}, _s[2] + ({depth} = 0)::INT, _s[3] + (_s[2] < {{2}})::INT, _s[4] + (_s[2] <= {{2}})::INT]"
    state = (
        f"list_reduce(list_transform(_pieces, lambda _p: [{change}]), lambda _s, _c: {step}, [0, 0, 0, 0]::BIGINT[])"
    )
    field = _let("_e", state, "coalesce(list_aggr(_pieces[_e[3] + 1:_e[4]], 'string_agg', ', '), '')")
    inside = "CASE WHEN starts_with(_v, {1}) THEN _v[length({1}) + 1:-2] ELSE '' END"
    return _let("_pieces", _let("_v", "{0}", f"string_split({inside}, ', ')"), field)


def _shift(call: Call, signature: Signature) -> str:
    type, mask = signature.result, 2**64 - 1 if signature.result in WIDE else 2**32 - 1
    value, distance = f"{{0}}::{_wider(type)}", f"({{1}} & {mask.bit_length() - 1})::{_wider(type)}"
    if call.function.endswith("bshr"):
        return f"(({value} >> {distance})::{type_name(type)})"
    if call.function.endswith("bshru"):
        return wrap(f"(({value} & {mask}) >> {distance})", type)
    kept = f"({mask}::{_wider(type)} >> {distance})"  # the bits that will not be shifted out
    return wrap(f"(({value} & {kept}) << {distance})", type)


def _user_call(call: Call, signature: Signature) -> str:
    texts = ", ".join(f"{{{position}}}" for position in range(1, len(call.args)))
    return f"CAST({USER_FUNCTOR}([{texts}]) AS {type_name(signature.result)})"


def _ordinal(type: Type) -> str:
    """The rank {1} of the text {0}, or failing that a hash in the upper half of the positive numbers."""
    half = 2**62 if type == INT64 else 2**30
    hashed = f"({half} + md5_number_lower({{0}}) % {half})::{type_name(type)}"
    return f"(CASE WHEN {{1}} > 0 OR {{0}} = '' THEN {{1}} ELSE {hashed} END)"


_FLOAT = _regex(r"(?i)^\s*([-+]?(?:0x|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?|inf|nan))")
_UNQUOTED = r"""CASE WHEN starts_with(_f, '"') THEN regexp_replace(_f[2:-2], '\\(.)', '\1', 'g') ELSE _f END"""
_LARGEST_DOUBLE = "'1.7976931348623157e308'::DOUBLE"
_LARGEST = "'3.40282347e38'::FLOAT"

FUNCTORS: dict[str, Template] = {
    "add": _arithmetic("+"),
    "add: text, text": "({0} || {1})",
    "sub": _arithmetic("-"),
    "mul": _arithmetic("*"),
    "div div_by_positive": "({0} // {1})",
    "div div_by_positive: float32, float32": "({0} / {1})",
    "div div_by_positive: float64, float64": "({0} / {1})",
    "mod mod_by_positive": "({0} % {1})",
    "pow": _by_result(lambda type: _truncate("pow({0}, {1})", type)),
    "pow: float32, float32": "coalesce(TRY_CAST(pow({0}, {1}) AS FLOAT), (pow({0}, {1}) * 'inf'::DOUBLE)::FLOAT)",
    "pow: float64, float64": "pow({0}, {1})",
    "neg: int64": wrap("0 - {0}::HUGEINT", INT64),
    "neg: int32": wrap("0 - {0}::BIGINT", INT32),
    "neg": "(- {0})",
    "min": _extreme("least", "_b < _a AND NOT isnan(_a)"),
    "max": _extreme("greatest", "_a < _b AND NOT isnan(_b)"),
    # These aggregates start from the worst finite float, and NaN never betters it.
    "offer_min": f"least({{0}}, {_LARGEST})",
    "offer_max": f"greatest(nullif({{0}}, 'nan'::FLOAT), -{_LARGEST})",
    "offer_min: float64": f"least({{0}}, {_LARGEST_DOUBLE})",
    "offer_max: float64": f"greatest(nullif({{0}}, 'nan'::DOUBLE), -{_LARGEST_DOUBLE})",
    "range": _range,
    "band": "({0} & {1})",
    "bor": "({0} | {1})",
    "bxor": "xor({0}, {1})",
    "bnot": "(~ {0})",
    "bshl bshr bshru": _shift,
    "land": _logical("{0} <> 0 AND {1} <> 0"),
    "lor": _logical("{0} <> 0 OR {1} <> 0"),
    "lxor": _logical("({0} <> 0) <> ({1} <> 0)"),
    "lnot": _logical("{0} = 0"),
    # DuckDB orders NaN above every float, whereas in C++ it is unordered.
    "< <=": "({0} @ {1} AND NOT isnan({1}))",
    "> >=": "({0} @ {1} AND NOT isnan({0}))",
    "!=": "({0} != {1} OR isnan({0}))",
    "to_number to_unsigned to_number64 to_unsigned64": _to_integer,
    "to_float": "({0}::FLOAT)",
    "to_float: text": f"CAST(regexp_extract({{0}}, {_FLOAT}, 1) AS FLOAT)",
    "to_float64": "({0}::DOUBLE)",
    "to_float64: text": f"CAST(regexp_extract({{0}}, {_FLOAT}, 1) AS DOUBLE)",
    "to_string: float64": "printf('%f', {0})",
    "to_string write_field": "({0}::VARCHAR)",
    "to_string: float32": "printf('%f', {0}::DOUBLE)",
    "cat": "concat({all})",
    "strlen": "(strlen({0})::INTEGER)",
    "strlen64": "strlen({0})",
    "ordinal": _by_result(_ordinal),
    "call": _user_call,
    "ord_key": "coalesce(nullif({0}, 'nil'), '')",
    "position": "(list_position([{all}][2:], {0})::BIGINT - 1)",
    "collision": "nullif({0} = {1}, false)",
    "substr": _substring(),
    "contains": "contains({1}, {0})",
    "not_contains": "(NOT contains({1}, {0}))",
    "match": _matches(""),
    "not_match": _matches("NOT "),
    "match_constant": f"(regexp_full_match({_bytes('{1}')}, {{0}}))",
    "not_match_constant": f"(NOT regexp_full_match({_bytes('{1}')}, {{0}}))",
    # Records in files.
    "write_field: float32": "printf('%.9g', {0}::DOUBLE)",
    "write_field: float64": "printf('%.17g', {0})",
    "write_record": "('[' || concat_ws(', ', {all}) || ']')",
    "write_nil": "(CASE WHEN {0} = 0 THEN 'nil' ELSE {1} END)",
    "read_presence": _field("(_f <> '')::INTEGER"),
    "read_number read_unsigned read_float read_number64 read_unsigned64 read_float64": _by_result(
        lambda type: _field(f"CAST(CASE WHEN _f = '' THEN '0' ELSE _f END AS {type_name(type)})")
    ),
    "read_symbol": _field(_UNQUOTED),
    # Boxed values.
    "pack": "concat({all})",
    "escape": _replacing(ESCAPES.items()),
    "unescape": _replacing((escape, character) for character, escape in reversed(ESCAPES.items())),
    "capture": "regexp_extract({0}, {1}, 1)",
    "nth_field": _nth_field(),
    "parse_field": _by_result(lambda type: f"coalesce(TRY_CAST({{0}} AS {type_name(type)}), {{1}})"),
    "presence": "(starts_with({0}, '[')::INTEGER)",
    "starts_with": "starts_with({0}, {1})",
}
