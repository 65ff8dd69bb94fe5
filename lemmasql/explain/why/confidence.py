"""Confidence: the product along a rule's body, and the maximum over derivations."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from math import prod

from lemmasql.explain.evidence.base import Evidence
from lemmasql.explain.evidence.goals import Goal
from lemmasql.explain.steps import Citation, Step
from lemmasql.explain.why.search import Derivation, Search


def strongest(sources: Iterable[Citation]) -> float:
    return max((1.0 if source.confidence is None else source.confidence for source in sources), default=1.0)


def rate(proofs: Iterable[Step]) -> None:
    """Give each its confidence. Negations, tests and totals count as 1."""
    for proof in sorted(proofs, key=lambda proof: proof.height):
        factors = (part.confidence for part in proof.parts if isinstance(part, Step) and part.confidence is not None)
        proof.confidence = prod(factors, start=1.0) if proof.rule else strongest(proof.sources)


def has_doubt(search: Search) -> bool:
    """Whether a derivation that it did not choose could be likelier than one that it did."""
    return any(strongest(sources) < 1 or not sources for sources in search.cited.values())


class LikeliestSearch(Search):
    def __init__(self, evidence: Evidence, most: int | None) -> None:
        super().__init__(evidence, most, "every")

    def run(self, goals: Iterable[Goal]) -> Search:
        _keep_likeliest(super().run(goals))
        return self


def _keep_likeliest(search: Search) -> None:
    """Leave each goal of an exhaustive search with just its best derivation.

    This is Knuth's extension of Dijkstra's algorithm. A derivation is ready once all its premises are settled. No
    factor is above 1, so none that is ready later can beat the best that is ready now, which settles its goal.
    """
    ready: list[tuple[float, float, int, Goal, list[Derivation]]] = []
    waiting: dict[Goal, list[tuple[Goal, list[Derivation], set[Goal]]]] = defaultdict(list)
    settled: dict[Goal, float] = {}
    serial = count()

    def enqueue(goal: Goal, derivations: list[Derivation], confidence: float) -> None:
        heapq.heappush(ready, (search.sql.stratum_order[goal.relation], -confidence, next(serial), goal, derivations))

    def worth(goal: Goal, derivations: Sequence[Derivation]) -> float:
        return 1.0 if is_pooled(goal) else prod(settled[premise] for premise in derivations[0].premises)

    def is_pooled(goal: Goal) -> bool:
        relation = search.sql.relation(goal.relation)
        return len(relation.folds) > 1 or search.sql.plan(relation).is_total

    for goal, sources in search.cited.items():
        enqueue(goal, [], strongest(sources))
    for goal, found in search.derived.items():
        for derivations in [found] if is_pooled(goal) else ([derivation] for derivation in found):
            missing = {premise for derivation in derivations for premise in derivation.premises}
            for premise in missing:
                waiting[premise].append((goal, derivations, missing))
            if not missing:
                enqueue(goal, derivations, 1.0)
    while ready:
        _, negated, _, goal, derivations = heapq.heappop(ready)
        if goal not in settled:
            settled[goal] = -negated
            if goal in search.derived:
                search.derived[goal] = derivations
            for reader, candidate, missing in waiting.pop(goal, ()):
                missing.remove(goal)
                if not missing:
                    enqueue(reader, candidate, worth(reader, candidate))
