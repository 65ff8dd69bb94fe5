"""The signatures of Soufflé's functors, and of those with which we read and write its records."""

from __future__ import annotations

from collections.abc import Sequence

from lemmasql.analysis.signatures import ARITHMETIC_TRENDS, BY_ZERO, Signature
from lemmasql.syntax.types import BOOL, FLOAT32, FLOAT64, INT, INT32, INT64, TEXT, UINT32, UINT64, Type, list_of

WORDS = {"": (INT32, UINT32, FLOAT32), "64": (INT64, UINT64, FLOAT64)}  # by what ends the name of a sized functor
INTEGERS = (INT32, UINT32, INT64, UINT64)
FLOATS = (FLOAT32, FLOAT64)
NUMBERS = (*INTEGERS, *FLOATS)
NO_INTEGER = "the text does not start with a number that fits in {} bits"
NO_FLOAT = "the text does not start with a decimal number"
NO_RECORD = "this is not a record of the declared type"
FOREIGN_PATTERN = "a pattern with back-references, look-ahead, repeated repeats or unusual escapes is not supported"
SAME_ORDINAL = "`ord` gives two values one hash (it has more room under `--word-size 64`)"
FUNCTOR_FAILED = "an exception in a functor"
CUT_CHARACTER = "cutting a character in two is not supported; `substr` counts bytes"

SOUFFLE_FUNCTIONS: dict[str, list[Signature]] = {}


def _define(names: str, *signatures: Signature) -> None:
    for name in names.split():
        SOUFFLE_FUNCTIONS.setdefault(f"souffle.{name}", []).extend(signatures)


def _within(types: Sequence[Type], arity: int, fault: str = "", trend: str = "") -> list[Signature]:
    """For each type, a signature that takes and gives only that type."""
    return [Signature((type,) * arity, type, fault, trend) for type in types]


for name, operator in {"add": "+", "sub": "-", "mul": "*"}.items():
    _define(name, *_within(NUMBERS, 2, trend=ARITHMETIC_TRENDS[operator]))
_define("add", *_within([TEXT], 2))
_define("div mod", *_within(INTEGERS, 2, f"{BY_ZERO}, or overflow"))
_define("div", *_within(FLOATS, 2))
_define("div_by_positive", *_within(NUMBERS, 2, trend="+?"))  # it cannot fail, which saves a check
_define("pow", *_within(NUMBERS, 2))
_define("neg", *_within([INT32, INT64, *FLOATS], 1, trend="-"))
_define("min max", *(Signature((type, type), type, trend="++", variadic=True) for type in (*NUMBERS, TEXT)))
_define("offer_min offer_max", *_within(FLOATS, 1))
_define("range", *(Signature((type,) * arity, list_of(type), generates=True) for type in NUMBERS for arity in (2, 3)))
_define("mod_by_positive band bor bxor bshl bshr bshru land lor lxor", *_within(INTEGERS, 2))
_define("bnot lnot", *_within(INTEGERS, 1))
for names, trend in {"< <=": "-+", "> >=": "+-", "!=": "??"}.items():
    _define(names, *(Signature((type, type), BOOL, trend=trend) for type in FLOATS))

for size, (signed, unsigned, real) in WORDS.items():
    unreadable = NO_INTEGER.format(size or 32)
    _define(f"to_number{size}", *_within([signed], 1, trend="+"), Signature((TEXT,), signed, unreadable))
    _define(f"to_number{size}", *(Signature((type,), signed) for type in (unsigned, INT, real)))
    _define(f"to_unsigned{size}", *_within([unsigned], 1, trend="+"), Signature((TEXT,), unsigned, unreadable))
    _define(f"to_unsigned{size}", *(Signature((type,), unsigned) for type in (signed, real)))
    _define(f"to_float{size}", *(Signature((type,), real, trend="+") for type in (signed, unsigned, real)))
    _define(f"to_float{size}", Signature((TEXT,), real, NO_FLOAT))
    _define(f"strlen{size}", Signature((TEXT,), signed))
    _define("substr", Signature((TEXT, signed, signed), TEXT, CUT_CHARACTER))
    _define("ordinal", Signature((TEXT, signed), signed))
    for name, type in {"number": signed, "unsigned": unsigned, "float": real}.items():
        _define(f"read_{name}{size}", Signature((TEXT, TEXT), type, NO_RECORD))
_define("to_string write_field", *(Signature((type,), TEXT) for type in (*NUMBERS, TEXT)))
_define("cat write_record", Signature((TEXT,), TEXT, variadic=True))
# A user's functor takes a value that says which type to give, and then its name and its arguments as texts.
_define("call", *(Signature((type, TEXT), type, FUNCTOR_FAILED, variadic=True) for type in (*NUMBERS, TEXT)))
_define("ord_key", *_within([TEXT], 1))
_define("position", Signature((TEXT,), INT, variadic=True))
_define("collision", Signature((TEXT, TEXT), BOOL, SAME_ORDINAL))
_define("contains not_contains match_constant not_match_constant", Signature((TEXT, TEXT), BOOL))
_define("match not_match", Signature((TEXT, TEXT), BOOL, FOREIGN_PATTERN))

_define("write_nil", Signature((INT32, TEXT), TEXT))
for name, type in {"presence": INT32, "symbol": TEXT}.items():
    _define(f"read_{name}", Signature((TEXT, TEXT), type, NO_RECORD))

# Boxed values. None of these can fail. The second argument of `parse_field` only says which type to give.
_define("pack", Signature((TEXT,), TEXT, variadic=True))
_define("escape unescape", *_within([TEXT], 1))
_define("capture", *_within([TEXT], 2))
_define("nth_field", Signature((TEXT, TEXT, INT), TEXT))
_define("parse_field", *(Signature((TEXT, type), type) for type in NUMBERS))
_define("presence", Signature((TEXT,), INT32))
_define("starts_with", Signature((TEXT, TEXT), BOOL))

# The SQL of these can give a value though an argument is null, so a check must look for a failure inside them.
_LENIENT = "cat pack min max offer_min offer_max land lor pow substr match not_match write_nil ord_key ordinal"
for name in f"{_LENIENT} to_number to_unsigned to_number64 to_unsigned64".split():
    _overloads = SOUFFLE_FUNCTIONS[f"souffle.{name}"]
    _overloads[:] = [signature._replace(strict=False) for signature in _overloads]
