"""Text for a prompt: the facts that bear on a question, then the passages that they came from."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import NamedTuple

from lemmasql import Database
from lemmasql.memory.models import Context, QueryRequest, QueryScope
from lemmasql.memory.recall.answers import without_repeats
from lemmasql.memory.recall.composing import MAY_BE_REPLACED, NO_MATCH, Budget
from lemmasql.memory.recall.dates import dated
from lemmasql.memory.recall.facts import FactSearch, fact_line, search_facts
from lemmasql.memory.recall.premises import LEAST_COVERAGE, judge
from lemmasql.memory.recall.questions import Question, read_question
from lemmasql.memory.recall.ranking import Models, Ranking, Scored, coverage, rank
from lemmasql.memory.recall.succession import newer_first
from lemmasql.memory.recall.view import Source, View, known_commit, viewing
from lemmasql.memory.storage.rows import QUOTES, moment
from lemmasql.memory.storage.rule_sets import readable
from lemmasql.memory.triples.lines import ALIAS, Line, Triple, stored_line
from lemmasql.memory.words import clip, excerpt, terms, tokens

FACTS_SHARE = 0.6
MOST_SUBJECTS = 12
MOST_MEMBERS = 30
MOST_SOURCES = 8
MOST_SUPERSEDED = 5
LONGEST_NOTE = 800  # bytes
MORE = "(more did not fit)"


class Members(NamedTuple):
    subject: str
    relation: str
    objects: list[str]

    def __str__(self) -> str:
        """Lists the objects, and gives their count if there are several."""
        shown = "; ".join(self.objects[:MOST_MEMBERS])
        more = f"; and {len(self.objects) - MOST_MEMBERS:,} more" if self.objects[MOST_MEMBERS:] else ""
        count = f" ({len(self.objects):,} in all)" if len(self.objects) > 1 else ""
        return f"{self.subject} --{self.relation}--> {shown}{more}{count}"


def context(db: Database, request: QueryRequest, models: Models) -> Context:
    question, memory = read_question(request.question, request.scope.as_of_unix_ms), readable(db)
    facts = search_facts(db, question, request.scope)
    with viewing(memory, request.scope) as view:
        ranking = rank(view, question, models, (), 0)
        premise = judge(question, ranking, facts.known)
        ranked = without_repeats(ranking.open) if premise.is_supported else []
        ranked = without_repeats(newer_first(ranked, question, ranking.faint))
        sources = view.sources([hit.node.number for hit in ranked[: request.max_tokens // 5]])
        quotes = list(_quotes(view, ranked[:MOST_SOURCES], sources))
    lines = {hit.node.id: stored_line(hit.node.text) for hit in ranked if hit.node.op == "triple"}
    current = _Current(memory, request.scope, view.as_of, [line.triple.subject for line in lines.values()])
    facts = FactSearch() if premise.is_about_strangers else facts
    found = [fact_line(fact, view.as_of) for fact in facts.facts]
    recalled = [
        current.shown(lines[hit.node.id]) if hit.node.id in lines else _note(hit, question, sources, view.as_of)
        for hit in ranked
    ]
    matching = [line for pair in zip_longest(found, recalled) for line in pair if line]
    related = sorted(map(str, current.related), key=lambda fact: -coverage(question, fact, ranking.rarity))
    page = _Page(request.max_tokens)
    page.add("", [premise.caveat] if matching else [NO_MATCH, premise.absence])
    page.reserve(request.max_tokens - max(int(FACTS_SHARE * request.max_tokens), 40))
    page.add("Facts:", [*matching, *related])
    page.reserve(tokens(f"- {MORE}"))
    page.add(
        "No longer true:", [] if premise.is_about_strangers else _superseded(question, ranking, ranked, view.as_of)
    )
    page.add(
        "No longer true:", [f"[until {dated(until, view.as_of)}] {clip(fact, 160)}" for fact, until in facts.ended]
    )
    page.add("Sources:", quotes)
    is_whole = page.add("Facts:", matching) and not (found and facts.has_more)
    page.reserve(0)
    page.add("Facts:", [] if is_whole else [MORE])
    return Context(text=page.text, token_estimate=tokens(page.text), search="hybrid" if models.meaning else "lexical")


def _note(hit: Scored, question: Question, sources: Mapping[int, Source], now_ms: int) -> str:
    """It ends with the id that `replaces` and `forget` take."""
    node, source = hit.node, sources.get(hit.node.number)
    notes = [
        *([MAY_BE_REPLACED] if hit.replaced_by else []),
        *([f"from {source.label}"] if source and source.label else []),
    ]
    is_drawn = source and node.op not in QUOTES and source.text.split() != node.text.split()
    notes.append(node.id if is_drawn else node.event)
    return f"[{dated(node.since, now_ms)}] {_brief(hit, question, LONGEST_NOTE)} ({'; '.join(notes)})"


def _superseded(question: Question, ranking: Ranking, ranked: Sequence[Scored], now_ms: int) -> list[str]:
    holding = {hit.node.text for hit in ranked}
    closed = [hit for hit in ranking.closed if hit.found.how == "supersedes" and hit.node.op != "source"]
    return [
        f"[until {dated(hit.found.until, now_ms)}] {_brief(hit, question, 160)}"
        for hit in closed[:MOST_SUPERSEDED]
        if hit.node.text not in holding and coverage(question, hit.node.text, ranking.rarity) >= LEAST_COVERAGE
    ]


def _quotes(view: View, best: Sequence[Scored], sources: Mapping[int, Source]) -> Iterator[str]:
    nodes = [hit.node for hit in best if hit.node.number in sources]
    quotable = view.quotable(nodes, sources)
    for node in nodes:
        source = sources[node.number]
        if node.op == "triple":  # the rest of that submission may since have been retracted
            yield f"{source.label or node.event} [{dated(node.since, view.as_of)}]: {node.text}"
        elif node.event in quotable:
            yield f"{source.label or node.event}: {excerpt(source.text, frozenset(terms(node.text)), 300)}"


def _brief(scored: Scored, question: Question, most: int) -> str:
    text = scored.node.text
    return excerpt(text, frozenset(question.terms), most) if len(text.encode()) > most else clip(text, most)


class _Current:
    """All the triples that hold of some subjects, under their canonical names."""

    def __init__(self, db: Database, scope: QueryScope, as_of: int, subjects: Sequence[str]) -> None:
        self._aliases: dict[str, str] = {}
        self._objects = defaultdict[tuple[str, str], set[str]](set)
        self.related: list[Members] = []  # those of the first few subjects
        if not subjects:
            return
        values, commit = {"scope": scope.label}, known_commit(db, scope)
        self._aliases = dict(db.query("alias_in($scope, Local, Canonical)", values, known_at=commit).rows())
        canonical = list(dict.fromkeys(self._aliases.get(name, name) for name in subjects))
        spellings = [*canonical, *(local for local, name in self._aliases.items() if name in canonical)]
        names = {f"n{n}": name for n, name in enumerate(spellings)}
        goal = f"current_in($scope, Subject, Relation, Object), Subject in [{', '.join('$' + name for name in names)}]"
        for row in db.query(goal, {**values, **names}, as_of=moment(as_of), known_at=commit):
            subject, relation, object = Triple(*row).canonical(self._aliases)
            self._objects[subject, relation].add(object)
        self.related = [
            Members(subject, relation, sorted(objects))
            for (subject, relation), objects in self._objects.items()
            if relation != ALIAS and subject in canonical[:MOST_SUBJECTS]
        ]

    def shown(self, line: Line) -> str:
        subject, relation, object = line.triple.canonical(self._aliases)
        objects = self._objects[subject, relation]
        if line.condition:
            return f"{line} ({'which holds' if object in objects else 'which is not known to hold'})"
        if relation == ALIAS:
            return str(line) if subject in self._aliases else f"{line} (in conflict, and not applied)"
        return str(Members(subject, relation, sorted(objects))) if objects else ""


class _Page:
    def __init__(self, max_tokens: int) -> None:
        self._budget, self._reserved = Budget(max_tokens), 0
        self._sections: dict[str, dict[str, None]] = {}

    def reserve(self, amount: int) -> None:
        self._budget.left += self._reserved - max(0, amount)
        self._reserved = max(0, amount)

    def add(self, heading: str, items: Iterable[str]) -> bool:
        """Adds the items that are new and that fit. Returns whether all fitted."""
        is_whole = True
        for line in (f"- {item}" if heading else item for item in items if item):
            if line in self._sections.get(heading, ()):
                continue
            if self._budget.take(line, "" if heading in self._sections else heading):
                self._sections.setdefault(heading, {})[line] = None
            else:
                is_whole = False
        return is_whole

    @property
    def text(self) -> str:
        return "\n\n".join("\n".join(filter(None, [heading, *lines])) for heading, lines in self._sections.items())
