"""Says what a derived fact rests on, when somebody tries to retract it."""

from __future__ import annotations

from collections.abc import Iterator

from lemmasql.errors import DataError, Error
from lemmasql.explain.stored import Stored
from lemmasql.explain.why import why
from lemmasql.store.errors import DerivedFact
from lemmasql.store.store import Session

MOST_SUPPORTS = 5


def with_supports(refusal: DerivedFact, session: Session) -> DataError:
    """The refusal stands even where no proof can be had."""
    try:
        notes = tuple(_supports(refusal, session))
    except Error:
        notes = ()
    return DataError(refusal.diagnostics[0]._replace(notes=notes))


def _supports(refusal: DerivedFact, session: Session) -> Iterator[str]:
    proof = why(Stored(session, refusal.moment, None), refusal.fact, all=True, confidence=False, limit=MOST_SUPPORTS)
    for way in (proof, *proof.alternatives)[:MOST_SUPPORTS]:
        if way.rule:
            premises = ", ".join(premise.fact for premise in way.premises)
            yield f"by {way.rule.label or 'the rule'} at {way.rule.place}" + f", from {premises}" * bool(premises)
