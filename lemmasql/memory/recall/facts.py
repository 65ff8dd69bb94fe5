"""Searches the facts and conclusions of the store's own relations by the words of a question.

They have no index, as any commit may change them. DuckDB picks each relation's most promising rows in one scan, and
those few are then scored here.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from math import log
from typing import Any, NamedTuple

from lemmasql import Database, Fact, RuleError, StoreError
from lemmasql.memory.models import DEFAULT_SCOPE, FoundFact, QueryScope
from lemmasql.memory.recall.dates import dated
from lemmasql.memory.recall.questions import ASKING, Question
from lemmasql.memory.storage.rows import instant, lent, millis, moment, now
from lemmasql.memory.storage.rule_sets import BY_SCOPE, OF_LIBRARY, OF_TRIPLES, is_internal
from lemmasql.memory.words import clip, terms
from lemmasql.sql import text as sql

MOST_FACTS = 12  # each costs a proof
MOST_ENDED = 4
MOST_READ = 40  # rows of each relation
MOST_WORDS = 16  # of the question
MOST_SOURCES = 6
LONGEST_FACT = 600  # bytes
LEAST_COVERAGE = 0.3  # of the question
LEAST_SHARE = 0.6  # of the best fact's score
PART_OF_A_NAME = 0.3  # what `object` counts for, when the question has `object_a`
HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|_")


class Candidate(NamedTuple):
    fact: Fact
    terms: frozenset[str]
    since: int | None
    ended: int | None  # when it ceased to hold, if it has


class FactSearch(NamedTuple):
    """`known` has the question's terms that any fact has. `ended` has facts that once held, each with its end."""

    facts: Sequence[FoundFact] = ()
    known: frozenset[str] = frozenset()
    has_more: bool = False
    ended: Sequence[tuple[str, int]] = ()


def search_facts(db: Database, question: Question, scope: QueryScope) -> FactSearch:
    wanted = list(dict.fromkeys(question.words.values()))[:MOST_WORDS]
    candidates = list(_candidates(db, [term for stems in wanted for term in stems], scope)) if wanted else []
    if not candidates:
        return FactSearch()
    holders = Counter(stems for stems in wanted for candidate in candidates if stems[0] in candidate.terms)
    wanted = [stems for stems in wanted if holders[stems] or stems[0] not in ASKING] or wanted
    weights = {stems: log(2 + len(candidates) / holders[stems]) if holders[stems] else 1.0 for stems in wanted}

    def score(candidate: Candidate) -> float:
        return sum(weight * _share(stems, candidate) for stems, weight in weights.items()) / sum(weights.values())

    named = {stems[0] for word, stems in question.words.items() if word in question.names and holders[stems]}
    ranked = sorted((found for found in candidates if not named or named & found.terms), key=score, reverse=True)
    least = max(LEAST_COVERAGE, LEAST_SHARE * score(ranked[0]))
    fitting = [candidate for candidate in ranked if score(candidate) >= least]
    kept = [candidate for candidate in fitting if candidate.ended is None]
    holding = {str(candidate.fact) for candidate in kept}
    ended = [
        (str(found.fact), found.ended)
        for found in fitting
        if found.ended is not None and str(found.fact) not in holding
    ]
    facts = [_proved(db, candidate, score(candidate), scope) for candidate in kept[:MOST_FACTS]]
    known = frozenset(term for term in question.terms if any(term in candidate.terms for candidate in candidates))
    return FactSearch(facts, known, len(kept) > MOST_FACTS, ended[:MOST_ENDED])


def _share(stems: tuple[str, ...], candidate: Candidate) -> float:
    if stems[0] in candidate.terms:
        return 1.0
    return PART_OF_A_NAME * sum(part in candidate.terms for part in stems[1:]) / max(1, len(stems) - 1)


def _candidates(db: Database, asked: Sequence[str], scope: QueryScope) -> Iterator[Candidate]:
    relations = {
        name: columns
        for name, columns in db.relations().items()
        if name.endswith(BY_SCOPE)
        or (scope.label == DEFAULT_SCOPE and not is_internal(name) and name not in OF_TRIPLES | OF_LIBRARY)
    }
    past: dict[str, Any] = {}
    for name in relations if scope.known_at_unix_ms is not None else ():
        with suppress(RuleError, StoreError):  # the store did not have this relation yet
            table = db.relation(name, known_at=moment(scope.known_at_unix_ms or 0)).arrow()
            past |= {name: table} if table.num_columns == len(relations[name]) > 0 else {}
    if not (names := list(relations if scope.known_at_unix_ms is None else past)):
        return
    with db.cursor() as cursor, ExitStack() as stack:
        for name in names:
            table = stack.enter_context(lent(cursor, past[name])) if past else sql.name(name)
            values = [column.name for column in relations[name] if not column.valid]
            heading = _terms_in(
                " ".join([name, *(value for value in values if not re.fullmatch(r"column_\d+", value))])
            )
            query = _promising(table, len(values), len(values) < len(relations[name]), name, heading, asked, scope)
            for since, ended, *row in cursor.execute(query).fetchall():
                shown = " ".join(map(str, row[1:] if name.endswith(BY_SCOPE) else row))
                yield Candidate(Fact(name, tuple(row)), heading | _terms_in(shown[: 10 * LONGEST_FACT]), since, ended)


def _terms_in(text: str) -> frozenset[str]:
    """Both `points_to` and `pointsTo` also have the term of "point"."""
    return frozenset([*terms(text), *terms(HUMP.sub(" ", text))])


def _promising(
    table: str,
    width: int,
    is_temporal: bool,
    name: str,
    heading: frozenset[str],
    asked: Sequence[str],
    scope: QueryScope,
) -> str:
    """The rows in which the most of the asked terms start a word. If the heading has one, any row will do."""
    values = [f"c{n}" for n in range(width)]
    text = f"lower(strip_accents(concat_ws(' ', {', '.join(values) or 'NULL'})))"
    # A stem is the start of its word, but for the `i` that stands for a final `y`.
    starts = [re.escape(term[:-1] if term.endswith("i") and len(term) > 3 else term) for term in dict.fromkeys(asked)]
    patterns = [sql.string(rf"(^|[^a-z0-9]){start}") for start in starts]
    whole = [f"contains(' ' || {text} || ' ', {sql.string(f' {term} ')})" for term in dict.fromkeys(asked)]
    points = " + ".join(f"({test})::INT" for test in (*(f"regexp_matches({text}, {p})" for p in patterns), *whole))
    anywhere = sql.string(f"(^|[^a-z0-9])({'|'.join(starts)})")
    tests = ["true" if heading.intersection(asked) else f"regexp_matches({text}, {anywhere})"]
    if name.endswith(BY_SCOPE):
        tests.append(f"c0::VARCHAR = {sql.string(scope.label)}" if values else "false")
    times = ["NULL::BIGINT", "NULL::BIGINT"]
    if is_temporal:
        time = instant(now() if scope.as_of_unix_ms is None else scope.as_of_unix_ms)
        tests.append(f"coalesce(since <= {time}, true)")
        times = ["epoch_ms(since)", f"if(until <= {time}, epoch_ms(until), NULL)"]
    columns = [*values, *(("since", "until") if is_temporal else ())] or ["holds"]
    return f"""
        SELECT {", ".join([*times, *values])}
        FROM {table} AS facts({", ".join(columns)}) WHERE {" AND ".join(tests)}
        ORDER BY {", ".join([f"{points} DESC", "2 DESC NULLS FIRST", *values])} LIMIT {MOST_READ}
    """


def _proved(db: Database, candidate: Candidate, score: float, scope: QueryScope) -> FoundFact:
    """Outside the default scope a conclusion cites nothing, as its proof may rest on the facts of other scopes."""
    as_of, known_at = (None if time is None else moment(time) for time in (scope.as_of_unix_ms, scope.known_at_unix_ms))
    try:
        proof = db.why(str(candidate.fact), as_of=as_of, known_at=known_at)
    except RuleError:  # a commit since the search has removed it
        return FoundFact(fact=str(candidate.fact), is_derived=False, sources=[], score=score)
    is_cited = scope.label == DEFAULT_SCOPE or not proof.rule
    citations = [citation for step in proof.base_facts() for citation in step.sources] if is_cited else []
    supported = max((millis(citation.time) for citation in citations if citation.time), default=None)
    return FoundFact(
        fact=str(candidate.fact),
        is_derived=bool(proof.rule),
        sources=list(dict.fromkeys(citation.source for citation in citations if citation.source))[:MOST_SOURCES],
        since_unix_ms=candidate.since,
        recorded_at_unix_ms=supported,
        score=round(score, 4),
    )


def fact_line(found: FoundFact, now_ms: int) -> str:
    notes = []
    if found.since_unix_ms is not None:
        notes.append(f"since {dated(found.since_unix_ms, now_ms)}")
    elif found.recorded_at_unix_ms is not None:
        notes.append(f"recorded {dated(found.recorded_at_unix_ms, now())}")
    sources = ", ".join(clip(source, 80) for source in found.sources)
    if found.is_derived:
        notes.append(f"derived from {sources}; `why` proves it" if sources else "derived; `why` proves it")
    elif sources:
        notes.append(f"from {sources}")
    return clip(found.fact, LONGEST_FACT) + (f" ({'; '.join(notes)})" if notes else "")
