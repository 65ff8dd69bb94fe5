"""Turns a batch of distilled events into nodes, links and index terms.

An event gives a `source` node with its words, a node for each memory drawn from it and, if it is long, a node for each
passage. A new memory is then linked to those that it ends. Say the key "port" has "80" from January and "443" from
March, and "8080" arrives late, observed in February. It supersedes "80", which held then, and is itself superseded by
"443", the next in the slot. So the order of arrival never changes what held when.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence

from duckdb import DuckDBPyConnection as Cursor

from lemmasql import Database
from lemmasql.memory.models import Kind, ProjectReport
from lemmasql.memory.passages import passages
from lemmasql.memory.storage import ledger
from lemmasql.memory.storage.rows import (
    NEVER,
    NODES_PER_EVENT,
    QUOTES,
    Distilled,
    Entry,
    Link,
    Node,
    among,
    insert,
    node_id,
    term_code,
)
from lemmasql.memory.words import clip, code, cues, terms, tokens, words
from lemmasql.memory.writing import rivals
from lemmasql.memory.writing.denials import claim_in
from lemmasql.memory.writing.heuristic import Draft
from lemmasql.memory.writing.rivals import Member

MOST_WARNINGS = 20
LONGEST_MEMORY = 900  # bytes, for a memory that is simply its event's text


def words_key(entry: Entry, draft: Draft) -> int:
    """A hash that is equal for texts which differ only in case, spacing and a final stop.

    The same words under two of the caller's keys are two memories, since either may be replaced alone.
    """
    folded, key = draft.text.casefold(), entry.details.get("key")
    return code(entry.scope, draft.kind, "".join(folded.split()).rstrip(".!"), words(folded), *([key] if key else []))


def key_slot(entry: Entry) -> tuple[int, int] | None:
    """The slot of the caller's key. Each different text is a side of its own."""
    if not (key := entry.details.get("key")):
        return None
    return code(entry.scope, "key", key), code(entry.text.split())


def claim_slot(entry: Entry, draft: Draft) -> tuple[int, int] | None:
    """The slot that a statement shares with its denial. What happened stays so, so an episode has none."""
    claim = claim_in(draft.text) if draft.kind != "episode" else None
    if not claim:
        return None
    speaker = [entry.details.get(name) for name in ("author", "source")] if claim.is_first_person else []
    return code(entry.scope, "claim", claim.statement, *speaker), int(claim.is_denied)


class Timelines:
    """The members of each slot, in the order of valid time."""

    def __init__(self) -> None:
        self._members = defaultdict[int, list[Member]](list)

    def add(self, member: Member) -> tuple[list[Member], list[Member]]:
        """Returns the members before it, and those after it."""
        members = self._members[member.slot]
        place = bisect_right(members, _when(member), key=_when)
        members.insert(place, member)
        return members[:place], members[place + 1 :]

    def members(self, slot: int) -> list[Member]:
        return self._members[slot]


def _when(member: Member) -> tuple[int, int]:
    return member.node.since, member.node.number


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
        self._slot_rows: list[tuple[int, int, int]] = []
        self._slots, self._tellings = Timelines(), Timelines()
        self._ends: dict[str, int] = {}
        self._by_id: dict[str, Node] = {}
        self._by_event = defaultdict[str, list[Node]](list)

    def fetch_rivals(self, cursor: Cursor, events: Sequence[tuple[Entry, Sequence[Draft]]]) -> None:
        """Reads what these events may end or be ended by. Call it once, before adding them."""
        drafts = [(entry, draft) for entry, drafts in events for draft in drafts]
        since = min((entry.observed for entry, _ in events), default=0)
        named = {entry.details.get("replaces") for entry, _ in events} | {draft.target for _, draft in drafts}
        targets = []
        if ids := sorted(map(str, filter(None, named))):
            owners = f"SELECT event FROM memory_node WHERE {among('id', ids)}"
            targets = ledger.nodes_where(cursor, f"{among('event', ids)} OR event IN ({owners})")
        for node in targets:
            self._by_id[node.id] = node
            self._by_event[node.event].append(node)
        keys = {words_key(entry, draft) for entry, draft in drafts if draft.text and draft.kind != "episode"}
        keys |= {node.key for node in targets if node.key and node.kind != "episode"}
        slots = [*(key_slot(entry) for entry, _ in events), *(claim_slot(*pair) for pair in drafts)]
        for timelines, members in (
            (self._tellings, rivals.with_words(cursor, keys, since)),
            (self._slots, rivals.in_slots(cursor, {slot for slot, _ in filter(None, slots)}, since)),
        ):
            for member in members:
                timelines.add(member)
                self._ends[member.node.id] = member.until

    def take_up(self, entry: Entry) -> None:
        """Makes `report` the one that counts this event."""
        self.report = self.reports.setdefault(entry.id if entry.id in self._watched else "", ProjectReport())
        self.report.events_seen += 1

    def warn(self, message: str) -> None:
        if len(self.report.warnings) < MOST_WARNINGS:
            self.report.warnings.append(message)

    # Nodes

    def add_triples(self, entry: Entry) -> None:
        """Adds a node for each triple, only to find and cite it. The rules decide which triples hold."""
        self._node(entry, 0, "episode", entry.text, "source", "")
        details = entry.details
        for position, text in enumerate(details.get("observed", ()), 1):
            since = details.get("starts", {}).get(str(position), entry.observed)
            self._node(entry._replace(observed=since), position, "fact", text, "triple", text.replace("_", " "))

    def add(self, entry: Entry, drafts: Sequence[Draft]) -> None:
        """The event's words are indexed once: as its passages, as a memory that has them all, or as its episode."""
        report, kept = self.report, [draft for draft in drafts if draft.op != "noop"]
        report.events_projected += 1
        report.source_token_estimate += tokens(entry.text)
        report.distillation_outputs += len(drafts)
        report.memories_nooped += len(drafts) - len(kept)
        whole = next((draft for draft in kept if draft.text.split() == entry.text.split()), None)
        parts = parts if len(parts := passages(entry.text)) > 1 else []
        key = f" {entry.details.get('key', '')}"  # a question may well use the key's words
        episode = None
        if not (whole and whole.kind == "episode" and len(kept) == 1):
            text = f"{entry.span_kind} {entry.name}: {entry.text}"
            episode = self._node(entry, 0, "episode", text, "source", "" if whole or parts else entry.text + key)
        speakers: list[tuple[Node, Draft]] = []
        for position, draft in enumerate(kept, 1):
            if not draft.text:
                assert episode
                speakers.append((episode, draft))
                continue
            is_clipped = draft is whole and parts and draft.kind != "episode"
            text = clip(draft.text, LONGEST_MEMORY) if is_clipped else draft.text
            searched = "" if draft is whole and parts else text + key
            speakers.append((self._node(entry, position, draft.kind, text, draft.op, searched, draft), draft))
            report.projected_memory_token_estimate += tokens(text)
        for position, part in enumerate(parts, len(kept) + 1):
            self._node(entry, position, whole.kind if whole else "episode", part, "passage", part + key)
        if episode and not speakers:  # a provider kept nothing, but the caller's `key` and `replaces` still apply
            speakers.append((episode, Draft("noop", "episode", "")))
        for node, draft in speakers:
            self._relate(entry, node, draft)

    def _node(
        self, entry: Entry, position: int, kind: Kind, text: str, op: str, searched: str, draft: Draft | None = None
    ) -> Node:
        """Adds a node, and indexes it under the terms of `searched`. A memory has the `draft` that it came from."""
        counts, number = Counter(terms(searched)), entry.number * NODES_PER_EVENT + position
        self._postings += ((number, term_code(entry.scope, term), count) for term, count in counts.items())
        node = Node(
            id=node_id(entry.id, position),
            number=number,
            scope=entry.scope,
            event=entry.id,
            kind=kind,
            text=text,
            op=op,
            cues=" ".join(cues(text[:LONGEST_MEMORY] if draft else searched)),
            since=entry.observed,
            known=entry.ingested,
            key=words_key(entry, draft) if draft else 0,
            length=len(counts),
            thread=code(entry.scope, entry.trace),
            seq=entry.seq,
        )
        self.nodes.append(node)
        self._by_id[node.id] = node
        self._by_event[entry.id].append(node)
        return node

    # Links

    def _relate(self, entry: Entry, node: Node, draft: Draft) -> None:
        """Links a memory to what it restates, to what it ends, and to a later memory that ends it."""
        ended: dict[str, bool] = {}  # for each memory that held until now, whether this one denies it
        is_restatement = bool(draft.text) and draft.kind != "episode" and self._restate(node, draft.target)
        named = [(older, False) for older in self._replaced_by(entry) if not node.key or older.key != node.key]
        if draft.target in self._by_id:  # in a rebuild, an erased target is not there
            named.append((self._by_id[draft.target], draft.op == "invalidate"))
        for older, is_denial in named:
            if older.id not in ended:
                self._supersede(node, older, is_denial)
                ended[older.id] = is_denial
        for slot, is_denial in ((key_slot(entry), False), (claim_slot(entry, draft), True)):
            for older in self._take_slot(node, *slot, is_denial) if slot else ():
                if older.id not in ended and self._supersede(node, older, is_denial):
                    ended[older.id] = is_denial
        for kind, target in draft.edges:
            self._link(node, kind, target, node.known)
        report = self.report
        report.stored_memories_touched += bool(draft.text) + len(ended)
        report.memories_added += bool(draft.text and not ended and not is_restatement)
        report.memories_updated += not all(ended.values()) or (is_restatement and not ended)
        report.memories_invalidated += sum(ended.values())

    def _restate(self, node: Node, target: str | None) -> bool:
        """Links the tellings of the same words into a chain. Returns whether the last one still held."""
        before, after = self._tellings.add(Member(node.key, 0, node))
        is_held = bool(before) and self._holds(before[-1].node, node.since)
        if before and before[-1].node.id != target:
            self._link(node, "restates", before[-1].node.id, before[-1].node.known)
        if after:
            self._link(after[0].node, "restates", node.id, node.known)
        return is_held

    def _replaced_by(self, entry: Entry) -> list[Node]:
        """The memories that the caller named in `replaces`, and any later telling of them that holds."""
        if not (id := entry.details.get("replaces")):
            return []
        named = self._by_id.get(id)
        nodes = [named] if named and named.op not in QUOTES else self._by_event[named.event if named else id]
        nodes = [node for node in nodes if node.scope == entry.scope]
        memories = [node for node in nodes if node.op not in QUOTES] or nodes[:1]
        if not memories:
            self.warn(f"{id} has no memory yet, so nothing was replaced")
        tellings = (member.node for node in memories if node.key for member in self._tellings.members(node.key))
        held = [node for node in tellings if node.event != entry.id and self._holds(node, entry.observed)]
        return list(dict.fromkeys([*held, *memories]))

    def _take_slot(self, node: Node, slot: int, side: int, is_denial: bool) -> Iterable[Node]:
        """Returns the earlier rivals to end: those that hold, and the last, which a `forget` may have reopened."""
        self._slot_rows.append((slot, side, node.number))
        before, after = self._slots.add(Member(slot, side, node))
        later = [member for member in after if member.side != side and member.node.event != node.event]
        if later:
            self._supersede(later[0].node, node, is_denial)
        return [
            member.node
            for member in before
            if member.side != side and member.node.event != node.event
            if member is before[-1] or self._holds(member.node, node.since)
        ]

    def _supersede(self, newer: Node, older: Node, is_denial: bool) -> bool:
        """Returns whether the older one held until then."""
        is_held = self._ends.get(older.id, NEVER) > newer.since
        self._link(newer, "supersedes", older.id, older.known)
        if is_denial:
            self._link(newer, "contradicts", older.id, older.known)
        self.revised.append(older)
        if is_held:
            self.warn(f'"{clip(older.text, 120)}" is superseded by "{clip(newer.text, 120)}"')
        return is_held

    def _holds(self, node: Node, at: int) -> bool:
        return node.since <= at < self._ends.get(node.id, NEVER)

    def _link(self, source: Node, kind: str, target: str, target_known: int) -> None:
        self.links.append(Link(source.id, kind, target, 1.0, source.since, max(source.known, target_known)))
        self.report.edges_added += 1
        if kind in ("supersedes", "restates"):
            self._ends[target] = min(source.since, self._ends.get(target, NEVER))

    def write(self, db: Database) -> None:
        insert(db, "memory_distilled", self.distilled)
        insert(db, "memory_node", self.nodes)
        insert(db, "memory_link", list(dict.fromkeys(self.links)))
        insert(db, "memory_slot", self._slot_rows, ("slot", "side", "node"))
        insert(db, "memory_term", self._postings, ("node", "term", "count"))
