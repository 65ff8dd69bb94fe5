"""Answers about the store as a whole: its relations and its commits."""

from __future__ import annotations

from typing import Any

from lemmasql import Database, Description
from lemmasql.memory import RULE_SETS, is_internal
from lemmasql.server.explorer import requests
from lemmasql.server.explorer.facts import MOST_LISTED, first_facts, time_text


def history(db: Database, request: requests.History) -> dict[str, Any]:
    """What the two sliders can choose from."""
    commits = [
        {"id": id, "time": time_text(time), "summary": summary, "gained": gained, "lost": lost}
        for id, time, summary, gained, lost in db.log(request.last)
    ]
    return {"commits": commits, "instants": list(map(time_text, db.instants()))}


def relations(db: Database, request: requests.When) -> dict[str, Any]:
    described = _without_memory(db, db.describe(known_at=request.known_at))
    listed = [
        {
            "name": name,
            "base": relation.is_base,
            "derived": relation.is_derived,
            "output": relation.is_output,
            "temporal": any(column.valid for column in relation.columns),
            "columns": [column.name for column in relation.columns if not column.valid],
            "comment": relation.comment,
            "stratum": relation.stratum,
            "reads": [edge for edge in relation.reads if edge.read in described],
        }
        for name, relation in described.items()
    ]
    return {"relations": listed}


def _without_memory(db: Database, described: dict[str, Description]) -> dict[str, Description]:
    """The memory's own workings would bury the user's relations."""
    if db.rules().keys().isdisjoint(RULE_SETS):
        return described
    return {name: relation for name, relation in described.items() if not is_internal(name)}


def sizes(db: Database, request: requests.When) -> dict[str, Any]:
    return {"sizes": db.sizes(as_of=request.as_of, known_at=request.known_at)}


def rules(db: Database, request: requests.Relation) -> dict[str, Any]:
    relation = db.describe(known_at=request.known_at).get(request.name)
    return {"rules": [rule._asdict() for rule in relation.rules] if relation else []}


def sql(db: Database, request: requests.Relation) -> dict[str, Any]:
    return {"sql": db.relation_sql(request.name, known_at=request.known_at)}


def changes(db: Database, request: requests.Changes) -> dict[str, Any]:
    """The counts of each relation or, for one relation, the facts."""
    if request.relation is not None:
        return _changed_facts(db, request.commit, request.relation)
    changed = [{"relation": name, **change._asdict()} for name, change in db.commit(request.commit).changes.items()]
    return {"changes": [change for change in changed if change["gained"] or change["lost"]]}


def _changed_facts(db: Database, commit: int, relation: str) -> dict[str, Any]:
    counts = db.commit(commit).changes
    if relation not in counts:
        return {"facts": []}
    # The changes come sorted, so all the facts that were gained stand before the first that was lost.
    limit = MOST_LISTED + (counts[relation].gained if counts[relation].lost else 0)
    table = db.changes(commit - 1, commit, without={*db.relations(), *counts} - {relation}, limit=limit).arrow()

    def listed(change: str, known_at: int) -> list[dict[str, Any]]:
        return first_facts(table, relation, change, db.describe(known_at=known_at).get(relation))

    lost = listed("lost", commit - 1) if counts[relation].lost else []
    return {"facts": lost + listed("gained", commit)}
