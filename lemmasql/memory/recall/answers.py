"""Puts an answer together within its budget."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from lemmasql.memory.models import (
    MODES,
    Answer,
    CitedSpan,
    Contradiction,
    Evidence,
    QueryRequest,
    Reconstruction,
    Routing,
    StaleAssumption,
)
from lemmasql.memory.recall.meaning import Meaning
from lemmasql.memory.recall.premises import LEAST_COVERAGE, Premise, judge
from lemmasql.memory.recall.questions import MODE_OF, Question, read_question, route
from lemmasql.memory.recall.ranking import Ranking, Scored, best_first, coverage, rank
from lemmasql.memory.recall.reconstruction import Reconstructor, reason_for, reconstruct
from lemmasql.memory.recall.view import Found, Twins, View
from lemmasql.memory.storage.rows import episode_of, moment
from lemmasql.memory.words import clip, excerpt, names, terms, tokens

NO_MATCH = "No matching memory."
SEE_EVIDENCE = "See the evidence."
REVISED = "Warning: this revises earlier memories; see the contradictions."
STALE = "Warning: a matching memory no longer holds; see the stale assumptions."
MOST_IN_ANSWER = 8
MOST_WARNINGS = 8
LONGEST_EVIDENCE = 1200  # bytes
LONGEST_SNIPPET = 240
LONGEST_QUOTE = 160
RIVALLING = 0.6  # a memory outside the route that scores this share of the best overturns the route


class Budget:
    def __init__(self, left: int) -> None:
        self.left = left

    def take(self, *texts: str) -> bool:
        cost = sum(map(tokens, texts))
        if is_affordable := cost <= self.left:
            self.left -= cost
        return is_affordable


class Revision(NamedTuple):
    older: Found
    newer: Found | None


def answer(view: View, request: QueryRequest, meaning: Meaning | None, provider: Reconstructor | None) -> Answer:
    question, routing = read_question(request.question), route(request.question, request.modes)
    is_open = "episodic" in routing.allowed_modes  # any memory can stand for its episode
    kinds = [] if is_open else [kind for kind, mode in MODE_OF.items() if mode in routing.allowed_modes]
    ranking = rank(view, question, meaning, kinds, min(request.max_tokens // 10, 2000))
    premise = judge(question, ranking)
    chosen = _routed(ranking.open if premise.is_supported else [], routing, request.modes is not None)
    report = None
    if reason := reason_for(request, chosen):
        report = Reconstruction(mode=request.reconstruction_mode, reason=reason)
        routing.reconstruction_modes = routing.allowed_modes
        accepted = reconstruct(view, request, question, chosen, kinds, report, provider)
        chosen = best_first(hit for hit in (*chosen, *accepted) if hit.node.id not in report.pruned_node_ids)
    if request.modes is not None:
        chosen = _as_episodes(view, chosen, routing)
    composer = _Composer(view, question, request.max_tokens)
    composer.compose(_without_repeats(chosen), ranking, premise)
    cited = {tuple(span): span for item in composer.evidence for span in item.cited_spans}
    return Answer(
        answer=composer.text,
        evidence=composer.evidence,
        cited_spans=list(cited.values()),
        contradictions=composer.contradictions,
        stale_assumptions=composer.stale,
        suggested_next_queries=composer.follow_ups,
        unsupported_terms=[word[:40] for word in premise.unknown[:MOST_WARNINGS]],
        token_estimate=tokens(composer.text) + sum(item.token_estimate for item in composer.evidence),
        tier_used="active_reconstruction" if report else "activation" if composer.evidence else "cue_seed",
        search="hybrid" if meaning else "lexical",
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


def _without_repeats(ranked: Sequence[Scored]) -> list[Scored]:
    """An episode gives way to the memories drawn from it, unless it fits the question far better."""
    drawn = {hit.node.event: hit.own for hit in reversed(ranked) if hit.node.op != "source"}
    whole = {
        hit.node.event: hit
        for hit in ranked
        if hit.node.op == "source" and hit.own >= 1.5 * drawn.get(hit.node.event, 0)
    }
    first: dict[str, Scored] = {}
    for hit in ranked:
        episode = whole.get(hit.node.event)
        is_inside = episode and hit.node.text.removesuffix("...") in " ".join(episode.node.text.split())
        if hit is episode or not (hit.node.op == "source" or is_inside):
            first.setdefault(hit.node.text, hit)
    return list(first.values())


class _Composer:
    """Spends the budget in order: the best evidence, warnings, more evidence, snippets, follow-ups."""

    def __init__(self, view: View, question: Question, max_tokens: int) -> None:
        self.view, self.question, self.budget = view, question, Budget(max_tokens)
        self.wanted = frozenset(question.terms)
        self.evidence: list[Evidence] = []
        self.contradictions: list[Contradiction] = []
        self.stale: list[StaleAssumption] = []
        self.follow_ups: list[str] = []
        self._lines: list[str] = []
        self._warnings: list[str] = []
        self._taken: list[Scored] = []

    @property
    def text(self) -> str:
        return "\n".join([*self._lines, *self._warnings])

    def compose(self, ranked: list[Scored], ranking: Ranking, premise: Premise) -> None:
        ranked = ranked[: self.budget.left]
        twins = self.view.twins([hit.node for hit in ranked])
        self._open(ranked, premise)
        revisions = self._revisions(ranked[:MOST_IN_ANSWER], twins)
        if not premise.is_about_strangers:
            self._warn_of_stale(
                ranking, ranked, {revision.older.node.id for listed in revisions.values() for revision in listed}
            )
        for hit in self._taken:
            self._warn_of(revisions[hit.node.id])
        for hit in ranked[1:] if self._taken else ():
            if self._take(hit):
                self._warn_of(revisions[hit.node.id])
        self._cite(twins)
        self._suggest(premise)

    def _open(self, ranked: list[Scored], premise: Premise) -> None:
        """Writes the first line and takes the best evidence, which is shortened if the budget is too small."""
        if ranked and premise.caveat and self.budget.take(premise.caveat, SEE_EVIDENCE):
            self.budget.left += tokens(SEE_EVIDENCE)
            self._lines.append(premise.caveat)
        if ranked and self._take(ranked[0]):
            return
        if ranked and self.budget.left > tokens(SEE_EVIDENCE) + 2:
            self.budget.take(SEE_EVIDENCE)
            self._lines.append(SEE_EVIDENCE)
            text, size = self._shown(ranked[0]), 6 * self.budget.left
            while not self.budget.take(text):
                text, size = excerpt(ranked[0].node.text, self.wanted, size), size * 9 // 10
            self._add(ranked[0], text)
            return
        self.budget.left += sum(map(tokens, self._lines))
        self._lines = [NO_MATCH if not ranked else "Over budget."]
        self.budget.take(*self._lines)
        if not ranked and premise.absence and self.budget.take(premise.absence):
            self._lines.append(premise.absence)

    def _shown(self, scored: Scored) -> str:
        text = scored.node.text
        return excerpt(text, self.wanted, LONGEST_EVIDENCE) if len(text.encode()) > LONGEST_EVIDENCE else text

    def _take(self, scored: Scored) -> bool:
        if self.budget.left < 1:
            return False
        text = self._shown(scored)
        lines = [f"- {' '.join(text.split())}"] if len(self.evidence) < MOST_IN_ANSWER else []
        if not self.budget.take(text, *lines):
            return False
        self._lines += lines
        self._add(scored, text)
        return True

    def _add(self, scored: Scored, text: str) -> None:
        self._taken.append(scored)
        self.evidence.append(
            Evidence(
                node_id=scored.node.id,
                kind=scored.node.kind,
                text=text,
                score=round(scored.score, 4),
                token_estimate=tokens(text),
                cited_spans=[],
                observed_at_unix_ms=scored.node.since,
            )
        )

    def _revisions(self, best: Sequence[Scored], twins: Twins) -> dict[str, list[Revision]]:
        """The memories that each of the best superseded, itself or in an earlier telling."""
        owners = {
            twin: hit for hit in best for twin in (hit.node.id, *(twin for twin, _ in twins.get(hit.node.key, ())))
        }
        links = [link for link in self.view.links(list(owners)) if link.kind == "supersedes" and link.source in owners]
        older = {
            found.node.id: found
            for found in self.view.named(sorted({link.target for link in links[: 4 * MOST_WARNINGS]}))
        }
        found = defaultdict[str, list[Revision]](list)
        for link in (link for link in links if link.target in older):
            found[owners[link.source].node.id].append(Revision(older[link.target], owners[link.source].found))
        return found

    def _warn_of_stale(self, ranking: Ranking, ranked: Sequence[Scored], told: set[str]) -> None:
        """Warns of closed memories that fit the question better than any open one."""
        least = max((coverage(self.question, hit.node.text, ranking.rarity) for hit in ranked[:3]), default=0.0)
        current = {hit.node.text for hit in ranked}
        self._warn_of(
            [
                Revision(hit.found, None)
                for hit in ranking.closed
                if hit.found.how == "supersedes" and hit.node.op != "source" and hit.node.id not in told
                if hit.node.text not in current
                if (share := coverage(self.question, hit.node.text, ranking.rarity)) >= LEAST_COVERAGE and share > least
            ]
        )

    def _warn_of(self, revisions: Sequence[Revision]) -> None:
        for older, newer in revisions:
            if len(self.stale) == MOST_WARNINGS or any(warning.node_id == older.node.id for warning in self.stale):
                continue
            quote = clip(older.node.text, LONGEST_QUOTE)
            summary = f'No longer holds since {moment(older.until):%Y-%m-%d %H:%M}: "{quote}"'
            revised = f'"{quote}" is superseded by "{clip(newer.node.text, LONGEST_QUOTE)}"' if newer else ""
            warning = "" if self._warnings else REVISED if newer else STALE
            if not self.budget.take(summary, revised, warning):
                continue
            self._warnings += [warning] if warning else []
            self.stale.append(
                StaleAssumption(node_id=older.node.id, summary=summary, invalidated_at_unix_ms=older.until)
            )
            if newer:
                self.contradictions.append(
                    Contradiction(older_node_id=older.node.id, newer_node_id=newer.node.id, summary=revised)
                )

    def _cite(self, twins: Twins) -> None:
        numbers = [[hit.node.number, *(n for _, n in twins.get(hit.node.key, ()))] for hit in self._taken]
        sources = self.view.sources([number for cited in numbers for number in cited])
        quotable = self.view.quotable([hit.node for hit in self._taken], sources)
        for evidence, scored, cited in zip(self.evidence, self._taken, numbers, strict=True):
            spans: list[CitedSpan] = [sources[number].span for number in dict.fromkeys(cited) if number in sources]
            evidence.cited_spans = spans
            if scored.node.event in quotable:
                snippet = excerpt(sources[cited[0]].text, self.wanted | set(terms(evidence.text[:80])), LONGEST_SNIPPET)
                if snippet.strip(".") not in evidence.text and self.budget.take(snippet):
                    evidence.snippet, evidence.token_estimate = snippet, evidence.token_estimate + tokens(snippet)
                    quotable.discard(scored.node.event)

    def _suggest(self, premise: Premise) -> None:
        asked = {word.casefold() for word in self.question.words}
        others = (
            name
            for item in self.evidence[:3]
            for name in names(item.text.replace("_", " ") if "-->" in item.text else item.text)
            if name.casefold() not in asked
        )
        known = [word for word in self.question.words if word not in premise.unknown]
        ideas = [f"What is known about {name[:60]}?" for name in dict.fromkeys(others)]
        if known and (self.stale or not self.evidence):
            ideas.insert(0, f"What {'changed' if self.stale else 'is known'} about {clip(' '.join(known[:3]), 60)}?")
        self.follow_ups = [idea for idea in ideas[:3] if self.budget.take(idea)]
