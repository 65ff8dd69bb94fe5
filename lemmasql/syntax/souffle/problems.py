"""Shorthands for the errors of Soufflé's dialect."""

from __future__ import annotations

from lemmasql.errors import Diagnostic, RuleError, Span


def invalid(code: str, message: str, span: Span, remedy: str) -> RuleError:
    return RuleError(Diagnostic(code, message, span, remedy))


def unsupported(feature: str, span: Span, remedy: str) -> RuleError:
    return invalid("unsupported", f"{feature} is not supported", span, remedy)
