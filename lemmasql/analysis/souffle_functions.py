"""The signatures of Soufflé's functors, and of those with which we read and write its records."""

from __future__ import annotations

from collections.abc import Sequence

from lemmasql.analysis.signatures import ARITHMETIC_TRENDS, BY_ZERO, Signature
from lemmasql.syntax.types import BOOL, FLOAT32, INT, INT32, TEXT, UINT32, Type, list_of

INTEGERS = (INT32, UINT32)
NUMBERS = (*INTEGERS, FLOAT32)
NO_INTEGER = "the text does not start with a number that fits in 32 bits"
NO_FLOAT = "the text does not start with a decimal number"
NO_RECORD = "this is not a record of the declared type"
FOREIGN_PATTERN = "a pattern with back-references, look-ahead, repeated repeats or unusual escapes is not supported"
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
_define("div", *_within([FLOAT32], 2))
_define("div_by_positive", *_within(NUMBERS, 2, trend="+?"))  # it cannot fail, which saves a check
_define("pow", *_within(NUMBERS, 2))
_define("neg", *_within([INT32, FLOAT32], 1, trend="-"))
_define("min max", *(Signature((type, type), type, trend="++", variadic=True) for type in (*INTEGERS, TEXT, FLOAT32)))
_define("offer_min offer_max", *_within([FLOAT32], 1))
_define("range", *(Signature((type,) * arity, list_of(type), generates=True) for type in NUMBERS for arity in (2, 3)))
_define("mod_by_positive band bor bxor bshl bshr bshru land lor lxor", *_within(INTEGERS, 2))
_define("bnot lnot", *_within(INTEGERS, 1))
for names, trend in {"< <=": "-+", "> >=": "+-", "!=": "??"}.items():
    _define(names, Signature((FLOAT32, FLOAT32), BOOL, trend=trend))

_define("to_number", *_within([INT32], 1, trend="+"), *(Signature((type,), INT32) for type in (UINT32, INT, FLOAT32)))
_define("to_unsigned", *_within([UINT32], 1, trend="+"), *(Signature((type,), UINT32) for type in (INT32, FLOAT32)))
_define("to_float", *(Signature((type,), FLOAT32, trend="+") for type in NUMBERS))
for name, type in {"number": INT32, "unsigned": UINT32, "float": FLOAT32}.items():
    _define(f"to_{name}", Signature((TEXT,), type, NO_FLOAT if type == FLOAT32 else NO_INTEGER))
_define("to_string write_field", *(Signature((type,), TEXT) for type in (*INTEGERS, TEXT, FLOAT32)))
_define("cat write_record", Signature((TEXT,), TEXT, variadic=True))
_define("strlen", Signature((TEXT,), INT32))
_define("substr", Signature((TEXT, INT32, INT32), TEXT, CUT_CHARACTER))
_define("contains not_contains match_constant not_match_constant", Signature((TEXT, TEXT), BOOL))
_define("match not_match", Signature((TEXT, TEXT), BOOL, FOREIGN_PATTERN))

_define("write_nil", Signature((INT32, TEXT), TEXT))
for name, type in {"presence": INT32, "number": INT32, "unsigned": UINT32, "float": FLOAT32, "symbol": TEXT}.items():
    _define(f"read_{name}", Signature((TEXT, TEXT), type, NO_RECORD))
