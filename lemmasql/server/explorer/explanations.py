"""Answers why a fact holds or, if it does not, why not."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

from lemmasql import Database, DataError, Proof, RuleError, WhyNot, goal_parts
from lemmasql.display import Value
from lemmasql.server.errors import code_of
from lemmasql.server.explorer import requests
from lemmasql.server.explorer.facts import cell_text, instant_within, time_text

Setting = Callable[[], AbstractContextManager[None]]
MOST_INTERVALS = 12


def explain(db: Database, request: requests.Why, within: Setting = nullcontext) -> dict[str, Any]:
    """Each question is asked `within` a setting of its own, since one that fails would spoil a transaction."""
    when = request.model_dump(include={"as_of", "known_at"})

    def prove(fact: str) -> dict[str, Any]:
        with within():
            return _shown(db, db.why(fact, all=request.all, limit=request.limit, **when), request.known_at)

    fact = _with_formulas_computed(db, request)
    try:
        return prove(fact)
    except DataError as error:
        if code_of(error) == "several-facts":  # The notes name the first few.
            return prove(error.diagnostics[0].notes[0]) | {"several": True}
        if code_of(error) != "does-not-hold":
            raise
    with within():
        return _shown(db, db.why_not(fact, **when), request.known_at)


def _with_formulas_computed(db: Database, request: requests.Why) -> str:
    """An atom of a goal may have an argument such as `2 + 1`, but only a fact with plain values can be explained."""

    def evaluate(formula: str) -> Value:
        [(value,)] = db.page(f"Value = {formula}", as_of=request.as_of, known_at=request.known_at).rows()
        return value

    with suppress(RuleError, ValueError):  # The question itself will then say what is wrong with the fact.
        [part] = goal_parts(request.fact)
        return request.fact.replace(part.fact(), part.computed(evaluate))
    return request.fact


def _shown(db: Database, answer: Proof | WhyNot, known_at: int | None) -> dict[str, Any]:
    return {
        "fact": answer.fact,
        "holds": isinstance(answer, Proof),
        "as_of": answer.as_of and time_text(answer.as_of),
        "intervals": _intervals(db, answer.fact, known_at) if answer.as_of else [],
        "lines": answer.outline(),
    }


def _intervals(db: Database, fact: str, known_at: int | None) -> list[list[str | None]]:
    """When a fact holds, if that depends on time and the fact has all its values."""
    with suppress(RuleError):  # No goal can name some of Soufflé's relations.
        page = db.page(fact, known_at=known_at, limit=MOST_INTERVALS)
        if page.columns and all(column.valid for column in page.columns):
            return [list(map(cell_text, row)) for row in page.result]
    return []


def first_miss(db: Database, request: requests.Rows) -> dict[str, Any]:
    """For a goal with no answer, the first atom that nothing matches, with values that satisfy all before it.

    There is none if the atoms can all be matched, and a test or a negation is what fails.
    """
    when = request.model_dump(include={"as_of", "known_at"})
    if request.source in db.describe(known_at=request.known_at):
        width = sum(not column.valid for column in db.page(request.source, limit=0, **when).columns)
        return {"fact": f"{request.source}({', '.join('_' for _ in range(width))})" if width else request.source}
    for part in goal_parts(request.source):
        with suppress(RuleError):  # The start of a goal may use a variable that is bound only later.
            if db.page(f"{part.before}, {part.fact()}" if part.before else part.fact(), limit=0, **when).total:
                continue
            if not part.before:
                return {"fact": part.fact()}
            earlier = db.page(part.before, limit=1, **when)
            for row in earlier.rows():
                interval = [value for value, column in zip(row, earlier.columns, strict=True) if column.valid]
                values = dict(zip(earlier.result.columns, row, strict=True))
                return {"fact": part.fact(values), "when": instant_within(*interval) if interval else None}
    return {"fact": None}
