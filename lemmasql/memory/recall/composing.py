"""Puts an answer together within its budget."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from lemmasql.memory.models import Contradiction, Evidence, FoundFact, StaleAssumption
from lemmasql.memory.recall.dates import dated
from lemmasql.memory.recall.facts import FactSearch, fact_line
from lemmasql.memory.recall.premises import LEAST_COVERAGE, Premise
from lemmasql.memory.recall.questions import Question
from lemmasql.memory.recall.ranking import Ranking, Scored, coverage
from lemmasql.memory.recall.view import Found, Twins, View
from lemmasql.memory.storage.rows import node_id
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
MAY_BE_REPLACED = "may have been replaced by a later memory"
FACTS_SHARE = 0.4  # of the budget, if there are memories to show too
LINES_SHARE = 0.35  # of the budget, for repeating evidence in the answer's text while more evidence waits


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


class Composer:
    """Spends the budget in order: facts, the best evidence, warnings, more evidence, snippets, follow-ups."""

    def __init__(self, view: View, question: Question, max_tokens: int) -> None:
        self.view, self.question, self.budget = view, question, Budget(max_tokens)
        self.wanted = frozenset(question.terms)
        self.evidence: list[Evidence] = []
        self.contradictions: list[Contradiction] = []
        self.stale: list[StaleAssumption] = []
        self.follow_ups: list[str] = []
        self.facts: list[FoundFact] = []
        self._caveats: list[str] = []
        self._fact_lines: list[str] = []
        self._lines: list[str] = []
        self._listed = 0  # how many pieces of evidence have a line
        self._for_lines = LINES_SHARE * max_tokens
        self._warnings: list[str] = []
        self._taken: list[Scored] = []

    @property
    def text(self) -> str:
        return "\n".join([*self._caveats, *self._fact_lines, *self._lines, *self._warnings])

    def compose(self, ranked: list[Scored], facts: FactSearch, ranking: Ranking, premise: Premise) -> None:
        ranked = ranked[: self.budget.left]
        twins = self.view.twins([hit.node for hit in ranked])
        self._list_facts(facts.facts, int(FACTS_SHARE * self.budget.left) if ranked else self.budget.left)
        self._open(ranked, premise)
        revisions = self._revisions(ranked[:MOST_IN_ANSWER], twins)
        if not premise.is_about_strangers:
            told = {revision.older.node.event for listed in revisions.values() for revision in listed}
            self._warn_of_stale(ranking, ranked, told)
        for fact, until in facts.ended:
            self._warn(fact, fact, until, None)
        for hit in self._taken:
            self._warn_of(revisions[hit.node.id])
        for hit in ranked[1:] if self._taken else ():
            if self._take(hit):
                self._warn_of(revisions[hit.node.id])
        for hit in self._taken[self._listed : MOST_IN_ANSWER]:
            if not self.budget.take(line := self._line(hit)):
                break
            self._lines.append(line)
        self._cite(twins, ranking)
        self._suggest(premise)

    def _list_facts(self, facts: Sequence[FoundFact], most: int) -> None:
        allowance = Budget(most)
        for fact in facts:
            line = f"- {fact_line(fact, self.view.as_of)}"
            if allowance.take(line) and self.budget.take(line):
                self.facts.append(fact)
                self._fact_lines.append(line)

    def _open(self, ranked: list[Scored], premise: Premise) -> None:
        """Writes the first line and takes the best evidence, which is shortened if the budget is too small."""
        if (ranked or self.facts) and premise.caveat and self.budget.take(premise.caveat, SEE_EVIDENCE):
            self.budget.left += tokens(SEE_EVIDENCE)
            self._caveats.append(premise.caveat)
        if ranked and self._take_first(ranked[0]):
            return
        if not self.facts:
            self.budget.left += sum(map(tokens, self._caveats))
            self._caveats = [NO_MATCH if not ranked else "Over budget."]
            self.budget.take(*self._caveats)
            if not ranked and premise.absence and self.budget.take(premise.absence):
                self._caveats.append(premise.absence)

    def _take_first(self, best: Scored) -> bool:
        """Tries it with its date, without, and then as an excerpt that only the evidence has."""
        text = self._shown(best)
        for line in (self._line(best), f"- {' '.join(text.split())}"):
            if self.budget.take(text, line):
                self._lines.append(line)
                self._listed = 1
                self._add(best, text)
                return True
        if self.budget.left <= tokens(SEE_EVIDENCE) + 2:
            return False
        self.budget.take(SEE_EVIDENCE)
        self._lines.append(SEE_EVIDENCE)
        self._listed, size = MOST_IN_ANSWER, 6 * self.budget.left
        while not self.budget.take(text):
            text, size = excerpt(best.node.text, self.wanted, size), size * 9 // 10
        self._add(best, text)
        return True

    def _line(self, hit: Scored) -> str:
        notes = [dated(hit.node.since, self.view.as_of), *([MAY_BE_REPLACED] if hit.replaced_by else [])]
        return f"- {' '.join(self._shown(hit).split())} ({'; '.join(notes)})"

    def _shown(self, scored: Scored) -> str:
        text = scored.node.text
        return excerpt(text, self.wanted, LONGEST_EVIDENCE) if len(text.encode()) > LONGEST_EVIDENCE else text

    def _take(self, hit: Scored) -> bool:
        """The answer's text repeats the first few pieces of evidence, up to its share of the budget."""
        text = self._shown(hit)
        if self.budget.left < 1 or not self.budget.take(text):
            return False
        if self._listed == len(self._taken) < MOST_IN_ANSWER:
            line = self._line(hit)
            if sum(map(tokens, [*self._lines, line])) <= self._for_lines and self.budget.take(line):
                self._lines.append(line)
                self._listed += 1
        self._add(hit, text)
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
                event_id=scored.node.event,
                may_be_replaced_by=scored.replaced_by,
            )
        )

    def _revisions(self, best: Sequence[Scored], twins: Twins) -> dict[str, list[Revision]]:
        """The memories that each of the best superseded, itself or in an earlier telling."""
        owners = {twin: hit for hit in best for twin, _ in twins.get(hit.node.key, ())}
        owners |= {node_id(hit.node.event, 1) if hit.node.op == "passage" else hit.node.id: hit for hit in best}
        links = [link for link in self.view.links(list(owners)) if link.kind == "supersedes" and link.source in owners]
        targets = sorted({link.target for link in links[: 4 * MOST_WARNINGS]})
        older = {row.node.id: row for row in self.view.named(targets) if row.until <= self.view.as_of}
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
                if hit.found.how == "supersedes" and hit.node.op != "source" and hit.node.event not in told
                if hit.node.text not in current
                if (share := coverage(self.question, hit.node.text, ranking.rarity)) >= LEAST_COVERAGE and share > least
            ]
        )

    def _warn_of(self, revisions: Sequence[Revision]) -> None:
        for older, newer in revisions:
            self._warn(older.node.id, older.node.text, older.until, newer)

    def _warn(self, id: str, text: str, until: int, newer: Found | None) -> None:
        if len(self.stale) == MOST_WARNINGS or any(warning.node_id == id for warning in self.stale):
            return
        quote = clip(text, LONGEST_QUOTE)
        summary = f'No longer holds since {dated(until, self.view.as_of)}: "{quote}"'
        revised = f'"{quote}" is superseded by "{clip(newer.node.text, LONGEST_QUOTE)}"' if newer else ""
        warning = "" if self._warnings else REVISED if newer else STALE
        if not self.budget.take(summary, revised, warning):
            return
        self._warnings += [warning] if warning else []
        self.stale.append(StaleAssumption(node_id=id, summary=summary, invalidated_at_unix_ms=until))
        if newer:
            self.contradictions.append(Contradiction(older_node_id=id, newer_node_id=newer.node.id, summary=revised))

    def _cite(self, twins: Twins, ranking: Ranking) -> None:
        """A snippet is the part of a memory's event that says more or, for a passage, of the next best passage."""
        numbers = [[hit.node.number, *(number for _, number in twins.get(hit.node.key, ()))] for hit in self._taken]
        sources = self.view.sources([number for cited in numbers for number in cited])
        quotable = self.view.quotable([hit.node for hit in self._taken], sources)
        taken = {hit.node.id for hit in self._taken}
        others = (hit.node for hit in reversed(ranking.open) if hit.node.op == "passage" and hit.node.id not in taken)
        further = {node.event: node.text for node in others}
        for evidence, hit, cited in zip(self.evidence, self._taken, numbers, strict=True):
            found = [sources[number] for number in dict.fromkeys(cited) if number in sources]
            evidence.cited_spans = [source.span for source in found]
            evidence.source = next((source.label for source in found if source.label), None)
            if more := found[0].text if hit.node.event in quotable else further.pop(hit.node.event, None):
                near = terms(evidence.text[:80]) if hit.node.op != "passage" else []
                snippet = excerpt(more, self.wanted.union(near), LONGEST_SNIPPET)
                if snippet.strip(".") not in evidence.text and self.budget.take(snippet):
                    evidence.snippet, evidence.token_estimate = snippet, evidence.token_estimate + tokens(snippet)
                    quotable.discard(hit.node.event)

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
        if known and (self.stale or not (self.evidence or self.facts)):
            ideas.insert(0, f"What {'changed' if self.stale else 'is known'} about {clip(' '.join(known[:3]), 60)}?")
        self.follow_ups = [idea for idea in ideas[:3] if self.budget.take(idea)]
