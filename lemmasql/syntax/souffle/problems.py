"""Gathers independent errors, so that they are reported together."""

from __future__ import annotations

from types import TracebackType

from lemmasql.errors import Diagnostic, RuleError, Span, raise_any


def invalid(code: str, message: str, span: Span, remedy: str) -> RuleError:
    return RuleError(Diagnostic(code, message, span, remedy))


def unsupported(feature: str, span: Span, remedy: str) -> RuleError:
    return invalid("unsupported", f"{feature} is not supported", span, remedy)


class Problems:
    """`with problems:` notes an error raised in its block and carries on. `settle` raises all that were noted."""

    def __init__(self) -> None:
        self.found: list[Diagnostic] = []

    def add(self, error: RuleError) -> None:
        self.found += error.diagnostics

    def settle(self) -> None:
        raise_any(self.found)

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> bool:
        if isinstance(error, RuleError):
            self.add(error)
        return isinstance(error, RuleError)
