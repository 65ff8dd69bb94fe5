"""Text for a prompt: the facts that bear on a question, then the passages that they came from."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from lemmasql import Database
from lemmasql.memory.models import Context, QueryRequest, QueryScope
from lemmasql.memory.recall.answers import NO_MATCH, Budget
from lemmasql.memory.recall.meaning import Meaning
from lemmasql.memory.recall.premises import LEAST_COVERAGE, judge
from lemmasql.memory.recall.questions import Question, read_question
from lemmasql.memory.recall.ranking import Ranking, Scored, coverage, rank
from lemmasql.memory.recall.view import View, known_commit, viewing
from lemmasql.memory.storage.rows import moment
from lemmasql.memory.triples.lines import ALIAS, Line, Triple, parse_line
from lemmasql.memory.words import clip, excerpt, terms, tokens

FACTS_SHARE = 0.6
MOST_SUBJECTS = 12
MOST_MEMBERS = 30
MOST_SOURCES = 8
MOST_SUPERSEDED = 5
MORE = "(more did not fit)"


class Fact(NamedTuple):
    subject: str
    relation: str
    objects: list[str]

    def __str__(self) -> str:
        """Lists the objects, and gives their count if there are several."""
        shown = "; ".join(self.objects[:MOST_MEMBERS])
        more = f"; and {len(self.objects) - MOST_MEMBERS:,} more" if self.objects[MOST_MEMBERS:] else ""
        count = f" ({len(self.objects):,} in all)" if len(self.objects) > 1 else ""
        return f"{self.subject} --{self.relation}--> {shown}{more}{count}"


def context(db: Database, request: QueryRequest, meaning: Meaning | None) -> Context:
    question = read_question(request.question)
    with viewing(db, request.scope) as view:
        ranking = rank(view, question, meaning, (), 0)
        premise = judge(question, ranking)
        ranked = ranking.open if premise.is_supported else []
        sources = list(_sources(view, ranked[:MOST_SOURCES]))
    lines = {hit.node.id: parse_line(hit.node.text) for hit in ranked if hit.node.op == "triple"}
    current = _Current(db, request.scope, view.as_of, [line.triple.subject for line in lines.values()])
    matching = [current.shown(lines[hit.node.id]) if hit.node.id in lines else _note(hit, question) for hit in ranked]
    related = sorted(map(str, current.related), key=lambda fact: -coverage(question, fact, ranking.rarity))
    page = _Page(request.max_tokens)
    page.add("", [premise.caveat] if ranked else [NO_MATCH, premise.absence])
    page.reserve(request.max_tokens - max(int(FACTS_SHARE * request.max_tokens), 40))
    is_whole = page.add("Facts:", matching)
    page.add("Facts:", related)
    page.reserve(0)
    page.add("Facts:", [] if is_whole else [MORE])
    page.add("No longer true:", [] if premise.is_about_strangers else _superseded(question, ranking, ranked))
    page.add("Sources:", sources)
    return Context(text=page.text, token_estimate=tokens(page.text), search="hybrid" if meaning else "lexical")


def _note(scored: Scored, question: Question) -> str:
    return f"[{moment(scored.node.since):%Y-%m-%d}] {_brief(scored, question, 400)}"


def _superseded(question: Question, ranking: Ranking, ranked: Sequence[Scored]) -> list[str]:
    holding = {hit.node.text for hit in ranked}
    closed = [hit for hit in ranking.closed if hit.found.how == "supersedes" and hit.node.op != "source"]
    return [
        f"[until {moment(hit.found.until):%Y-%m-%d}] {_brief(hit, question, 160)}"
        for hit in closed[:MOST_SUPERSEDED]
        if hit.node.text not in holding and coverage(question, hit.node.text, ranking.rarity) >= LEAST_COVERAGE
    ]


def _sources(view: View, best: Sequence[Scored]) -> Iterator[str]:
    nodes = [hit.node for hit in best]
    sources = view.sources([node.number for node in nodes])
    quotable = view.quotable(nodes, sources)
    for node in nodes:
        if node.op == "triple":  # the rest of that submission may since have been retracted
            yield f"{node.event} [{moment(node.since):%Y-%m-%d}]: {node.text}"
        elif node.event in quotable:
            yield f"{node.event}: {excerpt(sources[node.number].text, frozenset(terms(node.text)), 300)}"


def _brief(scored: Scored, question: Question, most: int) -> str:
    text = scored.node.text
    return excerpt(text, frozenset(question.terms), most) if len(text.encode()) > most else clip(text, most)


class _Current:
    """All the triples that hold of some subjects, under their canonical names."""

    def __init__(self, db: Database, scope: QueryScope, as_of: int, subjects: Sequence[str]) -> None:
        self._aliases: dict[str, str] = {}
        self._objects = defaultdict[tuple[str, str], set[str]](set)
        self.related: list[Fact] = []  # those of the first few subjects
        if not subjects:
            return
        values, commit = {"scope": scope.key}, known_commit(db, scope)
        self._aliases = dict(db.query("alias_in($scope, Local, Canonical)", values, known_at=commit).rows())
        canonical = list(dict.fromkeys(self._aliases.get(name, name) for name in subjects))
        spellings = [*canonical, *(local for local, name in self._aliases.items() if name in canonical)]
        names = {f"n{n}": name for n, name in enumerate(spellings)}
        goal = f"current_in($scope, Subject, Relation, Object), Subject in [{', '.join('$' + name for name in names)}]"
        for row in db.query(goal, values | names, as_of=moment(as_of), known_at=commit):
            subject, relation, object = Triple(*row).canonical(self._aliases)
            self._objects[subject, relation].add(object)
        self.related = [
            Fact(subject, relation, sorted(objects))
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
        return str(Fact(subject, relation, sorted(objects))) if objects else ""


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
