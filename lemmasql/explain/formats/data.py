"""Explanations as what JSON holds. Decimals, times and floats that are not finite become text."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from datetime import date
from decimal import Decimal
from typing import Any

from lemmasql.explain.formats.outline import Line, ProofOutline, why_not_lines
from lemmasql.explain.misses import Diagnosis
from lemmasql.explain.steps import Absence, Condition, Part, Step, Total


def proof_data(root: Step) -> dict[str, Any]:
    numbers = {step: number for number, step in enumerate(root.steps())}
    return {"fact": root.fact, "as_of": _plain(root.as_of), "steps": [_step(step, numbers) for step in numbers]}


def _step(step: Step, numbers: Mapping[Step, int]) -> dict[str, Any]:
    fields = {
        "sources": step.sources,
        "bindings": step.bindings,
        "superseded": step.superseded,
        "alternatives": [numbers[other] for other in step.alternatives],
        "more_alternatives": step.more_alternatives,
        "circular": step.circular,
    }
    fact = {"id": numbers[step], "fact": step.fact, "relation": step.relation, "row": step.row, "rule": step.rule}
    return {
        **_plain(fact),
        **_body(step.parts, numbers),
        "premises": [numbers[premise] for premise in step.premises],
        **_plain({name: value for name, value in fields.items() if value}),
        **({} if step.confidence is None else {"confidence": step.confidence}),
    }


def _body(parts: Sequence[Part], numbers: Mapping[Step, int]) -> dict[str, Any]:
    fields = {
        "premises": [numbers[part] for part in parts if isinstance(part, Step)],
        "absences": [part.text for part in parts if isinstance(part, Absence)],
        "conditions": [part.text for part in parts if isinstance(part, Condition)],
        "totals": [_total(part, numbers) for part in parts if isinstance(part, Total)],
    }
    return {name: value for name, value in fields.items() if value or name == "premises"}


def _total(total: Total, numbers: Mapping[Step, int]) -> dict[str, Any]:
    contributions = [
        {**_plain({"offers": offers, "rule": rule, "bindings": bindings}), **_body(parts, numbers)}
        for offers, rule, parts, bindings in total.contributions
    ]
    return {"text": total.text, "solutions": total.solutions, "contributions": contributions}


def why_not_data(answer: Diagnosis) -> dict[str, Any]:
    return {name: _plain(value) for name, value in vars(answer).items()}


def proof_outline(root: Step) -> list[dict[str, Any]]:
    """A line that shows a fact has the `step` that `proof_data` gives it."""
    numbers = {step: number for number, step in enumerate(root.steps())}
    return [
        _line(line) | ({"step": numbers[line.step], "relation": line.step.relation} if line.step else {})
        for line in ProofOutline(full=True).lines(root)
    ]


def why_not_outline(answer: Diagnosis) -> list[dict[str, Any]]:
    return list(map(_line, why_not_lines(answer)))


def _line(line: Line) -> dict[str, Any]:
    return {"depth": line.depth, "kind": line.kind, "text": line.text, "note": line.note, "rule": _plain(line.rule)}


def _plain(value: Any) -> Any:
    match value:
        case Diagnosis():
            return why_not_data(value)
        case Mapping():
            return {name: _plain(part) for name, part in value.items()}
        case tuple() if hasattr(value, "_asdict"):
            return _plain(value._asdict())
        case tuple() | list():
            return list(map(_plain, value))
        case date():
            return value.isoformat()
        case Decimal():
            return format(value, "f")
        case float() if not math.isfinite(value):
            return str(value)
    return value
