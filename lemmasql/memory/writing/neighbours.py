"""Chooses the memories to show a provider with an event, which are the only ones that it may revise."""

from __future__ import annotations

from itertools import chain, zip_longest

from lemmasql import Database
from lemmasql.memory.models import QueryScope
from lemmasql.memory.providers.embeddings import Embedder
from lemmasql.memory.recall.meaning import Meaning
from lemmasql.memory.recall.questions import read_question
from lemmasql.memory.recall.view import Found, viewing
from lemmasql.memory.storage.rows import QUOTES, Entry

MOST_NEIGHBOURS = 24
MOST_READ = 4000  # characters of the event


def neighbours(db: Database, entry: Entry, embedder: Embedder | None) -> list[Found]:
    """Takes in turn the closest by words, the closest by meaning, and the latest, of those that held at its time.

    The latest matter because a revision often shares no word with what it revises.
    """
    scope = QueryScope(
        tenant_id=entry.tenant, project_id=entry.project, environment_id=entry.environment, as_of_unix_ms=entry.observed
    )
    question, most = read_question(entry.text[:MOST_READ]), 4 * MOST_NEIGHBOURS
    meaning = Meaning(embedder, entry.scope, question) if embedder else None
    with viewing(db, scope) as view:
        scores = view.match(question.terms, most).scores
        by_words = sorted(scores, key=lambda number: (scores[number], number), reverse=True)
        rankings = [by_words, meaning.nearest(view, most) if meaning else [], view.latest(most)]
        found = {row.node.number: row for row in view.numbered(sorted(set(chain(*rankings))))}
        found |= view.memories_of([row.node for row in found.values() if row.node.op == "passage"])
    usable = {
        number: row
        for number, row in found.items()
        if row.until > entry.observed and row.node.op not in (*QUOTES, "triple")
        if row.node.kind not in ("episode", "entity_cue")
    }
    kept = ([usable[number] for number in ranking if number in usable] for ranking in rankings)
    return list(dict.fromkeys(filter(None, chain(*zip_longest(*kept)))))[:MOST_NEIGHBOURS]
