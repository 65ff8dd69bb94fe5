"""In a cycle with `min` or `max`, plain relations end as the final values give them."""

from __future__ import annotations

from dataclasses import replace

from lemmasql.analysis.logic import Logic
from lemmasql.analysis.monotony import check_monotony
from lemmasql.analysis.strata import stratify
from lemmasql.syntax.walk import rename_relations


def drop_superseded_rows(logic: Logic) -> Logic:
    """The cycle runs on drafts, which keep superseded rows. Each plain relation follows from the cycle's result."""
    for stratum in stratify(logic):
        holders = {name for name, _ in check_monotony(stratum).moving}
        if any(relation.name in holders and not relation.folds for relation in stratum.relations):
            drafts = {relation.name: f"{relation.name}#draft" for relation in stratum.relations if not relation.folds}
            logic = logic.with_relations(
                replace(relation, name=drafts.get(relation.name, relation.name), rules=rename_relations(relation.rules, drafts))
                for relation in stratum.relations
            )
    return logic
