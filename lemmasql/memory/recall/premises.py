"""Whether memory supports what a question takes for granted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from lemmasql.memory.recall.questions import ASKING, MONTHS, TIME_WORDS, Question
from lemmasql.memory.recall.ranking import Ranking, coverage
from lemmasql.memory.words import terms, terms_of_word

LEAST_COVERAGE = 0.3  # of the question, by the best memory, if some of its words are in none
CLOSE_COSINE = 0.4
SAME_COSINE = 0.7  # so close that an unknown name may be another spelling
MOST_NAMED = 4


class Premise(NamedTuple):
    """`unknown` are the question's words that no memory has, and `caveat` is what the answer says of that."""

    is_supported: bool
    unknown: list[str]
    caveat: str = ""
    is_about_strangers: bool = False

    @property
    def absence(self) -> str:
        """What is said when nothing matches."""
        return f"Nothing mentions {listed(self.unknown, 'or')}." if self.unknown else ""


def judge(question: Question, ranking: Ranking, in_facts: frozenset[str] = frozenset()) -> Premise:
    """`in_facts` has the question's terms that the store's own relations have."""
    known = ranking.rarity.keys() | in_facts
    words = {word: stems for word, stems in question.words.items() if stems[0] not in ASKING or stems[0] in known}
    question = replace(question, words=words)
    unknown = [
        word
        for word, stems in words.items()
        if stems[0] not in known
        and not (len(stems) > 2 and known.issuperset(stems[1:]))
        and not (question.period and (word.lower() in MONTHS or word.lower() in TIME_WORDS or word[0].isdigit()))
    ]
    strangers = [name for name in question.names if name in unknown]
    best = ranking.open[:10]
    cosine = max((hit.cosine for hit in best), default=0.0)
    fitting = [*best, *(hit for hit in ranking.closed[:3] if hit.found.how == "supersedes")]
    covered = max((coverage(question, hit.node.text, ranking.rarity) for hit in fitting), default=0.0)
    if strangers and strangers == question.names and cosine < SAME_COSINE:
        return Premise(False, unknown, is_about_strangers=True)
    days = question.period and question.period.days
    covered = (
        1.0 if days and best and days.is_near(best[0].node.since) else covered
    )  # as for "What happened yesterday?"
    if not best or (unknown and not question.names and covered < LEAST_COVERAGE and cosine < CLOSE_COSINE):
        return Premise(False, unknown)
    if doubted := strangers or (unknown if cosine < SAME_COSINE else []):
        return Premise(True, unknown, f"No memory mentions {listed(doubted, 'or')}.")
    named = {terms_of_word(name)[0] for name in question.names} - in_facts
    if len(named) > 1 and not any(named <= set(terms(hit.node.text)) for hit in ranking.open):
        return Premise(True, unknown, f"No one memory mentions {listed(question.names, 'and')} together.")
    return Premise(True, unknown)


def listed(words: Sequence[str], joiner: str) -> str:
    *first, last = (f'"{word[:40]}"' for word in words[:MOST_NAMED])
    return f"{', '.join(first)} {joiner} {last}" if first else last
