"""Answers why a fact holds or, if it does not, why not."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from lemmasql import Database, DataError, Proof, RuleError, WhyNot, goal_parts
from lemmasql.server.errors import code_of
from lemmasql.server.explorer import requests
from lemmasql.server.explorer.facts import cell_text, time_text

MOST_INTERVALS = 12


def explain(db: Database, request: requests.Why) -> dict[str, Any]:
    when, fact, is_one_of_several = request.model_dump(include={"as_of", "known_at"}), request.fact, False

    def prove(asked: str) -> Proof:
        return db.why(asked, all=request.all, limit=request.limit, **when)

    answer: Proof | WhyNot
    try:
        answer = prove(fact)
    except DataError as error:
        if code_of(error) == "several-facts":  # The notes name the first few.
            answer, is_one_of_several = prove(error.diagnostics[0].notes[0]), True
        elif code_of(error) == "does-not-hold":
            answer = db.why_not(fact, **when)
        else:
            raise
    return {
        "fact": answer.fact,
        "holds": isinstance(answer, Proof),
        "several": is_one_of_several,
        "as_of": answer.as_of and time_text(answer.as_of),
        "intervals": _intervals(db, answer.fact, request.known_at) if answer.as_of else [],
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
            if not db.page(f"{part.before}, {part.fact()}" if part.before else part.fact(), limit=0, **when).total:
                earlier = db.page(part.before, limit=1, **when).result if part.before else None
                if earlier is None or len(earlier):
                    values = dict(zip(earlier.columns, earlier.rows()[0], strict=True)) if earlier else {}
                    return {"fact": part.fact(values)}
    return {"fact": None}
