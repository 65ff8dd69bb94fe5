"""The questions that a store and a rule file both answer. The code that answers is imported only when needed."""

from __future__ import annotations

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from datetime import date
from typing import TYPE_CHECKING

from lemmasql.results import Result

if TYPE_CHECKING:
    from lemmasql.explain.answers import Proof, WhyNot
    from lemmasql.explain.evidence.base import Evidence
    from lemmasql.store.history import Moment


class Explainer(ABC):
    @abstractmethod
    def _evidence(self, doing: str, as_of: date | None, known_at: Moment | None) -> AbstractContextManager[Evidence]:
        """`doing` completes "while ..." in an error."""

    def why(
        self,
        fact: str,
        *,
        as_of: date | None = None,
        known_at: Moment | None = None,
        all: bool = False,
        confidence: bool = False,
        limit: int | None = 50,
    ) -> Proof:
        """A proof of the fact, which must hold. `limit` bounds each total's solutions and each fact's alternatives."""
        from lemmasql.explain.why.prove import why

        with self._evidence("proving the fact", as_of, known_at) as evidence:
            return why(evidence, fact, all, confidence, limit)

    def why_not(
        self, fact: str, *, as_of: date | None = None, known_at: Moment | None = None, depth: int = 3
    ) -> WhyNot:
        """The nearest miss of each rule that could give the fact, and what removed it if it once held."""
        from lemmasql.explain.why_not.inquiry import why_not

        with self._evidence("looking for the nearest miss", as_of, known_at) as evidence:
            return why_not(evidence, fact, depth)

    def base_facts(self, relation: str, *, as_of: date | None = None, known_at: Moment | None = None) -> Result:
        """Each row of a relation, or of a fact with `_` in it, with each base fact of its proof."""
        from lemmasql.explain.why.base_facts import base_facts

        with self._evidence("tracing the base facts", as_of, known_at) as evidence:
            query, columns = base_facts(evidence, relation)
            return Result(evidence.connection.sql(query), columns)
