"""Functions that only the optimiser calls. None makes a new value: they move values between representations."""

from __future__ import annotations

from collections.abc import Sequence

from lemmasql.analysis.signatures import Signature
from lemmasql.syntax.tree import Term
from lemmasql.syntax.types import BOOL


def internal_signature(name: str, args: Sequence[Term]) -> Signature | None:
    types = tuple(arg.type.required for arg in args)
    match name:
        case "#in_part":
            return Signature(types, BOOL, "(hash({0}) % {2}::UBIGINT = {1})", strict=False)
    return None
