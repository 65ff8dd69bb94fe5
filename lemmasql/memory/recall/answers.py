"""Chooses the evidence for a question."""

from __future__ import annotations

from collections.abc import Sequence

from lemmasql import Database
from lemmasql.memory.models import MODES, Answer, QueryRequest, Reconstruction, Routing
from lemmasql.memory.recall.composing import MOST_WARNINGS, Composer
from lemmasql.memory.recall.facts import FactSearch, search_facts
from lemmasql.memory.recall.premises import judge
from lemmasql.memory.recall.questions import MODE_OF, read_question, route
from lemmasql.memory.recall.ranking import Models, Scored, best_first, rank
from lemmasql.memory.recall.reconstruction import Reconstructor, reason_for, reconstruct
from lemmasql.memory.recall.succession import newer_first
from lemmasql.memory.recall.view import View, viewing
from lemmasql.memory.storage.rows import QUOTES, episode_of
from lemmasql.memory.storage.rule_sets import readable
from lemmasql.memory.words import tokens

RIVALLING = 0.6  # a memory outside the route that scores this share of the best overturns the route


def answer(db: Database, request: QueryRequest, models: Models, provider: Reconstructor | None) -> Answer:
    question, routing = (
        read_question(request.question, request.scope.as_of_unix_ms),
        route(request.question, request.modes),
    )
    is_open = "episodic" in routing.allowed_modes  # any memory can stand for its episode
    kinds = [] if is_open else [kind for kind, mode in MODE_OF.items() if mode in routing.allowed_modes]
    wants_facts = request.search_facts and "semantic" in routing.allowed_modes
    facts, report = search_facts(db, question, request.scope) if wants_facts else FactSearch(), None
    with viewing(readable(db), request.scope) as view:
        ranking = rank(view, question, models, kinds, min(request.max_tokens // 10, 2000))
        premise = judge(question, ranking, facts.known)
        chosen = _routed(ranking.open if premise.is_supported else [], routing, request.modes is not None)
        if reason := reason_for(request, chosen):
            report = Reconstruction(mode=request.reconstruction_mode, reason=reason)
            routing.reconstruction_modes = routing.allowed_modes
            accepted = reconstruct(view, request, question, chosen, kinds, report, provider)
            chosen = best_first(hit for hit in (*chosen, *accepted) if hit.node.id not in report.pruned_node_ids)
        if request.modes is not None:
            chosen = _as_episodes(view, chosen, routing)
        composer = Composer(view, question, request.max_tokens)
        shown = FactSearch() if premise.is_about_strangers else facts
        others = [*ranking.open, *ranking.faint] if request.modes is None and not report else []
        composer.compose(
            without_repeats(newer_first(without_repeats(chosen), question, others)), shown, ranking, premise
        )
    cited = {tuple(span): span for item in composer.evidence for span in item.cited_spans}
    return Answer(
        answer=composer.text,
        evidence=composer.evidence,
        facts=composer.facts,
        cited_spans=list(cited.values()),
        contradictions=composer.contradictions,
        stale_assumptions=composer.stale,
        suggested_next_queries=composer.follow_ups,
        unsupported_terms=[word[:40] for word in premise.unknown[:MOST_WARNINGS]],
        token_estimate=tokens(composer.text) + sum(item.token_estimate for item in composer.evidence),
        tier_used="active_reconstruction" if report else "activation" if composer.evidence else "cue_seed",
        search="hybrid" if models.meaning else "lexical",
        routing=routing,
        reconstruction=report,
    )


def _routed(ranked: list[Scored], routing: Routing, is_explicit: bool) -> list[Scored]:
    """A route is a guess from the question's wording, so it gives way to good evidence elsewhere."""
    if is_explicit or routing.routed_modes == routing.allowed_modes:
        return ranked
    inside = [hit for hit in ranked if MODE_OF[hit.node.kind] in routing.routed_modes]
    outside = next((hit for hit in ranked if MODE_OF[hit.node.kind] not in routing.routed_modes), None)
    if inside and not (outside and outside.score >= RIVALLING * inside[0].score):
        return inside
    routing.routed_modes, routing.reason, routing.confidence = list(MODES), "empty_route_fallback", 0.0
    return ranked


def _as_episodes(view: View, ranked: list[Scored], routing: Routing) -> list[Scored]:
    """Puts its episode in the place of each memory whose own mode is not allowed."""
    episodes = {
        hit.node.number: episode_of(hit.node.number)
        for hit in ranked
        if MODE_OF[hit.node.kind] not in routing.allowed_modes
    }
    found = {found.node.number: found for found in view.numbered(sorted(episodes.values())) if found.until > view.as_of}
    return [
        hit._replace(found=found[episodes[hit.node.number]]) if hit.node.number in episodes else hit
        for hit in ranked
        if hit.node.number not in episodes or (episodes[hit.node.number] in found and hit.node.op != "triple")
    ]


def without_repeats(ranked: Sequence[Scored]) -> list[Scored]:
    """Keeps one passage of each event, so that a long text cannot fill the budget, and one copy of each text.

    An event's own words give way to the memories drawn from it, unless they fit the question far better.
    """
    drawn = {hit.node.event: hit.own for hit in reversed(ranked) if hit.node.op not in QUOTES}
    quotes = {hit.node.event: hit for hit in reversed(ranked) if hit.node.op in QUOTES}
    quotes = {event: hit for event, hit in quotes.items() if hit.own >= 1.5 * drawn.get(event, 0)}
    first: dict[str, Scored] = {}
    for hit in ranked:
        quote = quotes.get(hit.node.event)
        is_inside = quote and hit.node.text.removesuffix("...") in " ".join(quote.node.text.split())
        if hit is quote or not (hit.node.op in QUOTES or is_inside):
            first.setdefault(hit.node.text, hit)
    return list(first.values())
