"""Soufflé's functors, with their 32-bit meanings."""

from lemmasql.analysis.signatures import Signature

SOUFFLE_FUNCTIONS: dict[str, list[Signature]] = {}
