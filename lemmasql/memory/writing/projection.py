"""Turns a batch of distilled events into nodes, links and index terms."""

from __future__ import annotations

import json
from bisect import bisect_right, insort
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from itertools import chain
from operator import attrgetter

from duckdb import DuckDBPyConnection as Cursor

from lemmasql import Database
from lemmasql.memory.models import Kind, ProjectReport
from lemmasql.memory.storage.rows import (
    NEVER,
    NODES_PER_EVENT,
    Distilled,
    Entry,
    Link,
    Node,
    insert,
    node_id,
    term_code,
)
from lemmasql.memory.words import clip, code, cues, terms, tokens, words
from lemmasql.memory.writing import neighbours
from lemmasql.memory.writing.heuristic import LEAST_OVERLAP, Draft, fit
from lemmasql.memory.writing.neighbours import MOST_FETCHED, MOST_NEIGHBOURS, Claim, Probe, Stored

MOST_WARNINGS = 20
_when = attrgetter("since", "number")


@lru_cache(maxsize=16)
def key_of(scope: str, draft: Draft) -> int:
    """A hash of a memory's words, which is equal for texts that differ only in case, spacing and a final stop."""
    return code(scope, draft.kind, "".join(draft.text.casefold().split()).rstrip(".!"), words(draft.text.casefold()))


class Batch:
    """The rows that some events add. Each event sees what is stored, and what the batch has added before it."""

    def __init__(self, watched: Collection[str] = ()) -> None:
        """Each of the `watched` events gets a report of its own, and the others share one."""
        self.nodes: list[Node] = []
        self.links: list[Link] = []
        self.revised: list[Node] = []
        self.distilled: list[Distilled] = []
        self.facts: dict[str, str] = {}  # the Datalog that a provider drew from each event
        self.report = ProjectReport()  # that of the event in hand
        self.reports = {"": self.report}
        self._watched = watched
        self._postings: list[tuple[int, int, int]] = []
        self._terms: dict[str, list[str]] = {}
        self._ends: dict[str, int] = {}
        self._seen: dict[str, Node] = {}
        self._by_term: dict[tuple[str, str], list[int]] = defaultdict(list)  # positions in `nodes`
        self._by_key: dict[int, list[Node]] = defaultdict(list)
        self._revisions: list[Node] = []
        self._last_revision = -1
        self._open: dict[Probe, list[Stored]] = {}
        self._later: dict[Probe, list[Stored]] = {}
        self._claims: dict[str, list[Claim]] = defaultdict(list)

    # What is stored

    def probe(self, entry: Entry, draft: Draft | None = None) -> Probe:
        """The search for a draft's neighbours or, with no draft, for those of the whole event."""
        held = frozenset(self.terms(draft.text if draft else entry.text))
        least = LEAST_OVERLAP.get(draft.op, 0.0) if draft else 0.0
        return Probe(entry.scope, held, entry.observed, draft.kind if draft else None, least)

    def fetch_neighbours(self, cursor: Cursor, probes: Sequence[Probe]) -> None:
        self._open |= neighbours.open_then(cursor, probes)
        self._note_ends(stored for found in self._open.values() for stored in found)

    def fetch_rivals(self, cursor: Cursor, drafts: Sequence[tuple[Entry, Draft]]) -> None:
        """Reads what these drafts restate, and the later revisions that they are subject to."""
        drafts = [(entry, draft) for entry, draft in drafts if draft.text and draft.kind != "episode"]
        keys = [key for entry, draft in drafts if (key := key_of(entry.scope, draft)) not in self._by_key]
        twins = neighbours.same_words(cursor, keys, min((entry.observed for entry, _ in drafts), default=0))
        self._note_ends(twins)
        for node, _ in twins:
            insort(self._by_key[node.key], node, key=_when)
        later = neighbours.revisions_after(cursor, [self.probe(*pair)._replace(least=0.0) for pair in drafts])
        self._later |= later
        for revision, closed in neighbours.claims(
            cursor, [stored.node.id for found in later.values() for stored in found]
        ).items():
            self._claims[revision] += closed

    def _note_ends(self, found: Iterable[Stored]) -> None:
        for node, until in found:
            self._ends[node.id], self._seen[node.id] = min(until, self.end_of(node.id)), node

    def end_of(self, node: str) -> int:
        return self._ends.get(node, NEVER)

    def terms(self, text: str) -> list[str]:
        if text not in self._terms:
            self._terms[text] = terms(text)
        return self._terms[text]

    def said_before(self, entry: Entry, draft: Draft) -> Node | None:
        """The last memory with the same words, whether or not it still holds."""
        twins = self._twins(entry, draft)
        place = bisect_right(twins, entry.observed, key=attrgetter("since"))
        return twins[place - 1] if place else None

    def _twins(self, entry: Entry, draft: Draft) -> list[Node]:
        return self._by_key[key_of(entry.scope, draft)] if draft.text and draft.kind != "episode" else []

    def can_see(self, probe: Probe) -> bool:
        """False if the batch has closed so many of the fetched neighbours that others would take their place."""
        fetched = self._open.get(probe, [])
        return (
            len(fetched) < MOST_FETCHED
            or sum(self.end_of(node.id) > probe.at for node, _ in fetched) >= MOST_NEIGHBOURS
        )

    def neighbours(self, probe: Probe) -> list[Node]:
        """The memories valid at the probe's time that overlap it most."""
        shared = Counter(chain.from_iterable(self._by_term.get((probe.scope, term), ()) for term in probe.terms))
        fewest, size = probe.least * len(probe.terms), len(probe.terms)
        pairs = [(self.nodes[position], count) for position, count in shared.items() if count >= fewest]
        pairs += [(node, len(probe.terms.intersection(self.terms(node.text)))) for node, _ in self._open.get(probe, ())]
        scored = (
            (count / (size + node.length - count), *_when(node), node)
            for node, count in pairs
            if node.since <= probe.at < self.end_of(node.id) and probe.kind in (None, node.kind)
        )
        return [row[-1] for row in sorted(scored, reverse=True)[:MOST_NEIGHBOURS] if row[0] >= probe.least]

    # What is added

    def take_up(self, entry: Entry) -> None:
        self.report = (
            self.reports.setdefault(entry.id, ProjectReport()) if entry.id in self._watched else self.reports[""]
        )
        self.report.events_seen += 1

    def add_triples(self, entry: Entry) -> None:
        """Adds a node for each triple, only to find and cite it. The rules decide which triples hold."""
        self._node(entry, 0, "episode", entry.text, "source", "")
        for position, text in enumerate(json.loads(entry.payload).get("observed", ()), 1):
            self._node(entry, position, "fact", text, "triple", text.replace("_", " "))

    def add(self, entry: Entry, drafts: Sequence[Draft], finds_targets: bool) -> None:
        report, kept = self.report, [draft for draft in drafts if draft.op != "noop"]
        report.events_projected += 1
        report.source_token_estimate += tokens(entry.text)
        report.distillation_outputs += len(drafts)
        report.memories_nooped += len(drafts) - len(kept)
        is_told_whole = any(draft.text.split() == entry.text.split() for draft in kept)
        if not (is_told_whole and [draft.kind for draft in kept] == ["episode"]):
            text = f"{entry.span_kind} {entry.name}: {entry.text}"
            self._node(entry, 0, "episode", text, "source", "" if is_told_whole else entry.text)
        for position, draft in enumerate(kept, 1):
            self._apply(entry, position, draft, finds_targets)

    def _apply(self, entry: Entry, position: int, draft: Draft, finds_targets: bool) -> None:
        report, probe, key = self.report, self.probe(entry, draft), key_of(entry.scope, draft)
        twins, earlier = self._twins(entry, draft), self.said_before(entry, draft)
        place = bisect_right(twins, entry.observed, key=attrgetter("since"))
        restated = earlier if earlier and self.end_of(earlier.id) > entry.observed else None
        op = "add" if restated and not draft.target else draft.op
        targets = {draft.target: 1.0} if draft.target else self._targets(op, draft, probe) if finds_targets else {}
        if draft.text:
            node = self._node(entry, position, draft.kind, draft.text, op, draft.text, key)
            report.projected_memory_token_estimate += tokens(draft.text)
        else:
            node = next(node for node in reversed(self.nodes) if node.op == "source")
        report.stored_memories_touched += bool(draft.text) + len(targets)
        report.memories_added += bool(draft.text and not targets and not restated)
        report.memories_updated += bool((targets and op != "invalidate") or (restated and not targets))
        report.memories_invalidated += len(targets) if op == "invalidate" else 0
        for target, weight in targets.items():
            self._revise(node, op, target, weight, node.known)
        for kind, target in draft.edges:
            self._link(node, kind, target, 1.0, node.known)
        if restated and restated.id not in targets:
            self._link(node, "restates", restated.id, 1.0, max(node.known, restated.known))
        if place < len(twins):
            self._link(twins[place], "restates", node.id, 1.0, max(node.known, twins[place].known))
        if draft.text and draft.kind not in ("episode", "entity_cue"):
            self._subject_to_later(node, probe)
            self._remember(node, twins)

    def _targets(self, op: str, draft: Draft, probe: Probe) -> dict[str, float]:
        """The memories that a draft revises. All that tie for best count, so their order cannot matter."""
        if op == "add":
            return {}
        fits = {node.id: fit(op, draft.text, node.text) for node in self.neighbours(probe)}
        best = max(fits.values(), default=0.0)
        return {target: weight for target, weight in fits.items() if weight == best > 0}

    def _subject_to_later(self, node: Node, probe: Probe) -> None:
        """Closes a memory that arrives late, if a revision observed after it would have closed it."""
        own = self._revisions if node.since < self._last_revision else []
        for revision in sorted(
            (*own, *(stored.node for stored in self._later.get(probe._replace(least=0.0), ()))), key=_when
        ):
            is_later = node.since < revision.since < self.end_of(node.id)
            if not is_later or (revision.scope, revision.kind) != (node.scope, node.kind):
                continue
            weight = fit(revision.op, revision.text, node.text)
            standing = (
                claim
                for claim in self._claims[revision.id]
                if min(claim.until, self.end_of(claim.target)) >= revision.since
            )
            if weight and all(claim.weight <= weight for claim in standing):
                self._revise(revision, revision.op, node.id, weight, max(node.known, revision.known))

    def _remember(self, node: Node, twins: list[Node]) -> None:
        insort(twins, node, key=_when)
        for term in set(self.terms(node.text)):
            self._by_term[node.scope, term].append(len(self.nodes) - 1)
        if node.op in LEAST_OVERLAP:
            self._revisions.append(node)
            self._last_revision = max(self._last_revision, node.since)

    def _revise(self, newer: Node, op: str, older: str, weight: float, known: int) -> None:
        self._link(newer, "supersedes", older, weight, known)
        if op == "invalidate":
            self._link(newer, "contradicts", older, weight, known)
        self._claims[newer.id].append(Claim(older, weight, NEVER))
        if old := self._seen.get(older):  # a replay reads no neighbours
            self.revised.append(old)
            self.warn(f'"{clip(old.text, 120)}" is superseded by "{clip(newer.text, 120)}"')

    def _link(self, source: Node, kind: str, target: str, weight: float, known: int) -> None:
        self.links.append(Link(source.id, kind, target, weight, source.since, known))
        self.report.edges_added += 1
        if kind in ("supersedes", "restates"):
            self._ends[target] = min(source.since, self.end_of(target))

    def warn(self, message: str) -> None:
        if len(self.report.warnings) < MOST_WARNINGS:
            self.report.warnings.append(message)

    def _node(self, entry: Entry, position: int, kind: Kind, text: str, op: str, searched: str, key: int = 0) -> Node:
        """Adds a node, and indexes it under the terms of `searched`."""
        counts, number = Counter(self.terms(searched)), entry.number * NODES_PER_EVENT + position
        self._postings += ((number, term_code(entry.scope, term), count) for term, count in counts.items())
        node = Node(
            node_id(entry.id, position),
            number,
            entry.scope,
            entry.id,
            kind,
            text,
            op,
            searched and " ".join(cues(searched)),
            entry.observed,
            entry.ingested,
            key,
            len(counts),
            code(entry.scope, entry.trace),
            entry.seq,
        )
        self.nodes.append(node)
        self._seen[node.id] = node
        return node

    def write(self, db: Database) -> None:
        insert(db, "memory_distilled", self.distilled)
        insert(db, "memory_node", self.nodes)
        insert(db, "memory_link", self.links)
        insert(db, "memory_term", self._postings, ("node", "term", "count"))
