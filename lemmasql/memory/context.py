"""Text for a prompt: the facts that bear on a question, then the passages that they came from."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from lemmasql.memory.answers import NO_MATCH, Budget
from lemmasql.memory.lines import ALIAS, Triple, parse_line
from lemmasql.memory.models import Context, QueryRequest
from lemmasql.memory.premises import judge, listed
from lemmasql.memory.questions import Question, read_question
from lemmasql.memory.ranking import Meaning, Scored, coverage, rank
from lemmasql.memory.rows import moment
from lemmasql.memory.search import known_commit, viewing
from lemmasql.memory.words import clip, excerpt, terms, tokens

if TYPE_CHECKING:
    from lemmasql.api import Database

FACTS_SHARE = 0.6
MOST_SUBJECTS = 12
MOST_MEMBERS = 30
MOST_SOURCES = 8
MOST_SUPERSEDED = 5


class Fact(NamedTuple):
    subject: str
    relation: str
    objects: list[str]

    def __str__(self) -> str:
        """A count never comes without its members."""
        shown = "; ".join(self.objects[:MOST_MEMBERS])
        more = f"; and {len(self.objects) - MOST_MEMBERS:,} more" * (len(self.objects) > MOST_MEMBERS)
        count = f" ({len(self.objects):,} in all)" * (len(self.objects) > 1)
        return f"{self.subject} --{self.relation}--> {shown}{more}{count}"


def context(db: Database, request: QueryRequest, meaning: Meaning | None) -> Context:
    question = read_question(request.question)
    with viewing(db, request.scope) as view:
        ranking = rank(view, question, meaning, (), 0)
        premise = judge(question, ranking)
        ranked = ranking.open if premise.is_supported else []
        sources = view.sources([it.node.number for it in ranked[:MOST_SOURCES]])
        quotable = view.quotable([it.node for it in ranked[:MOST_SOURCES]], sources)
    lines = {it.node.id: parse_line(it.node.text) for it in ranked if it.node.op == "triple"}
    facts, aliases = _facts(db, request, view.as_of, [line.triple for line in lines.values()])
    page = _Page(request.max_tokens)
    if not ranked:
        page.add("", NO_MATCH)
    if note := premise.caveat or (
        premise.unknown and not ranked and f"Nothing mentions {listed(premise.unknown, 'or')}."
    ):
        page.add("", note)
    page.reserve(request.max_tokens - max(int(FACTS_SHARE * request.max_tokens), 40))
    for it in ranked:
        if (line := lines.get(it.node.id)) is None:
            page.add("Facts:", f"- [{moment(it.node.since):%Y-%m-%d}] {_brief(it, question, 400)}")
        elif line.condition or line.triple.relation == ALIAS:
            page.add("Facts:", f"- {line}")
        elif fact := facts.get((aliases.get(line.triple.subject, line.triple.subject), line.triple.relation)):
            page.add("Facts:", f"- {fact}")
    for fact in sorted(facts.values(), key=lambda it: -coverage(question, str(it), ranking.rarity)):
        page.add("Facts:", f"- {fact}")
    page.reserve(0)
    superseded = [it for it in ranking.closed if it.found.how == "supersedes" and it.node.op != "source"]
    for it in [] if premise.is_about_strangers else superseded[:MOST_SUPERSEDED]:
        if coverage(question, it.node.text, ranking.rarity) >= 0.3 and all(it.node.text != o.node.text for o in ranked):
            page.add("No longer true:", f"- [until {moment(it.found.until):%Y-%m-%d}] {_brief(it, question, 160)}")
    for it in [it for it in ranked if it.node.number in sources]:
        source = sources[it.node.number].text
        if it.node.op == "triple":  # the rest of that submission may since have been retracted
            page.add("Sources:", f"- {it.node.event} [{moment(it.node.since):%Y-%m-%d}]: {it.node.text}")
        elif it.node.event in quotable:
            page.add("Sources:", f"- {it.node.event}: {excerpt(source, frozenset(terms(it.node.text)), 300)}")
    return Context(text=page.text, token_estimate=tokens(page.text), search="hybrid" if meaning else "lexical")


def _brief(scored: Scored, question: Question, most: int) -> str:
    text = scored.node.text
    return excerpt(text, frozenset(question.terms), most) if len(text.encode()) > most else clip(text, most)


def _facts(
    db: Database, request: QueryRequest, as_of: int, found: Sequence[Triple]
) -> tuple[dict[tuple[str, str], Fact], dict[str, str]]:
    """All that is current of the subjects found, under their canonical names, and the aliases."""
    if not found:
        return {}, {}
    scope, commit = {"scope": request.scope.key}, known_commit(db, request.scope)
    aliases = dict(db.query("alias_in($scope, Local, Canonical)", scope, known_at=commit).rows())
    subjects = list(dict.fromkeys(aliases.get(it.subject, it.subject) for it in found))[:MOST_SUBJECTS]
    names = {f"n{n}": it for n, it in enumerate([*subjects, *(it for it in aliases if aliases[it] in subjects)])}
    goal = f"current_in($scope, Subject, Relation, Object), Subject in [{', '.join('$' + it for it in names)}]"
    members = defaultdict[tuple[str, str], set[str]](set)
    for subject, relation, object in db.query(goal, scope | names, as_of=moment(as_of), known_at=commit):
        if relation != ALIAS:
            members[aliases.get(subject, subject), relation].add(aliases.get(object, object))
    return {key: Fact(*key, sorted(its)) for key, its in members.items()}, aliases


class _Page:
    def __init__(self, max_tokens: int) -> None:
        self._budget, self._reserved = Budget(max_tokens), 0
        self._sections: dict[str, dict[str, None]] = {}

    def reserve(self, amount: int) -> None:
        self._budget.left += self._reserved - max(0, amount)
        self._reserved = max(0, amount)

    def add(self, heading: str, line: str) -> None:
        if line not in self._sections.get(heading, ()) and self._budget.take(
            line, heading * (heading not in self._sections)
        ):
            self._sections.setdefault(heading, {})[line] = None

    @property
    def text(self) -> str:
        return "\n\n".join("\n".join(filter(None, [heading, *its])) for heading, its in self._sections.items())
