"""The options that change how a program in Soufflé's dialect is read.

They travel in the same list as its macros, spelt as on the command line, which no macro can be. So whatever keeps or
passes on the macros, such as a store, has them too.
"""

from __future__ import annotations

from collections.abc import Sequence

from lemmasql.errors import Diagnostic, RuleError

LEGACY = "--legacy"
WIDE_WORDS = "--word-size=64"


def with_flags(macros: Sequence[str], legacy: bool, word_size: int) -> list[str]:
    if word_size not in (32, 64):
        raise RuleError(Diagnostic("option", f"a word cannot have {word_size!r} bits", help="give 32 or 64"))
    return [*macros, *([LEGACY] if legacy else []), *([WIDE_WORDS] if word_size == 64 else [])]


def only_macros(macros: Sequence[str]) -> list[str]:
    return [macro for macro in macros if macro not in (LEGACY, WIDE_WORDS)]
