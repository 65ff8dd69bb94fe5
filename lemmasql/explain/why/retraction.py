"""Says what a derived fact rests on, when somebody tries to retract it."""

from __future__ import annotations

from collections.abc import Iterator

from lemmasql.errors import DataError, Error
from lemmasql.explain.evidence.store import StoreEvidence
from lemmasql.explain.why.prove import why
from lemmasql.store.errors import DerivedFact
from lemmasql.store.store import Session

MOST_SUPPORTS = 5


def with_supports(refusal: DerivedFact, session: Session) -> DataError:
    """The refusal, with notes on the derivations of the fact if those can be found."""
    try:
        notes = tuple(_supports(refusal, session))
    except Error:
        notes = ()
    return DataError(refusal.diagnostics[0]._replace(notes=notes))


def _supports(refusal: DerivedFact, session: Session) -> Iterator[str]:
    proof = why(
        StoreEvidence(session, refusal.moment, None), refusal.fact, all=True, confidence=False, limit=MOST_SUPPORTS
    )
    for way in (proof, *proof.alternatives)[:MOST_SUPPORTS]:
        if way.rule:
            premises = ", ".join(premise.fact for premise in way.premises)
            rule = f"by {way.rule.label or 'the rule'} at {way.rule.place}"
            yield f"{rule}, from {premises}" if premises else rule
