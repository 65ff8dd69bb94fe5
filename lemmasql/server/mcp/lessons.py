"""Errors and warnings in the agent's terms. The store words its remedies for the command line."""

from __future__ import annotations

import re
from collections.abc import Collection
from difflib import get_close_matches

from lemmasql.errors import MOST_SHOWN, Diagnostic
from lemmasql.memory import is_internal

CLOSE_SPELLING = 0.75
HINTS = {
    "unknown-relation": "`dump` lists the relations. To use a new one, observe its facts first, or declare it in the "
    "rules: `input name(column: text).`",
    "not-a-fact": 'Rules go in with `install_rules`. A capital starts a variable, so quote such a name: "Ada".',
    "derived-fact": "`why` lists what it rests on. Retract a triple as it was observed: `Ada --owns--> car`.",
    "does-not-hold": "Call `why_not` with the same fact.",
    "derived-relation": "Observe or retract the facts that it follows from. `current` follows from triples, such as "
    "`Ada --owns--> car`. If you meant a relation of your own, give it another name.",
    "not-temporal": "Give that declaration to `install_rules`, with the columns that `dump` shows, in place of any "
    "earlier one.",
    "reserved": "Read triples as `current(S, R, O)`, and notes by `context`.",
    "unknown-rules": "`batches` lists the ids.",
    "unknown-commit": "`changes` shows the latest commit's number.",
    "syntax": "Facts look like `owns(ada, car).`, rules like `rich(P) :- owns(P, _), not broke(P).`, goals like "
    "`owns(P, car)`, and triples like `Ada --owns--> car`.",
}
OPTION = r"(?<![\w-])--[a-z]+(?:-[a-z]+)*(?![\w\[-])"
COMMAND = re.compile(rf"{OPTION}|`(?:lemmasql|why-not|what-if|rules \w+|log`|run`|rebuild`|manage\b|health`|compact`)")
NAME = re.compile(r"\w+(?=[(`])")
ADVICE_TO_USE_AN_OPTION = re.compile(r"; (?:raise --limit to see them|--full shows them)$", re.MULTILINE)


def lesson(problems: Collection[Diagnostic], relations: Collection[str]) -> list[str]:
    shown = [str(_for_agent(problem, relations)) for problem in list(problems)[:MOST_SHOWN]]
    return [*shown, *dict.fromkeys(HINTS[problem.code] for problem in problems if problem.code in HINTS)]


def _for_agent(problem: Diagnostic, relations: Collection[str]) -> Diagnostic:
    remedy = problem.help if _is_usable(problem.help) else ""
    if problem.code == "unknown-relation" and (named := re.search(r"`(\w+)`", problem.message)):
        remedy = similar_name(named[1], relations)
    return problem._replace(help=remedy, notes=tuple(filter(_is_usable, problem.notes)))


def _is_usable(advice: str) -> bool:
    return not COMMAND.search(advice) and not any(map(is_internal, NAME.findall(advice)))


def similar_name(name: str, relations: Collection[str]) -> str:
    close = get_close_matches(name, [other for other in relations if other != name], 1, CLOSE_SPELLING)
    return f"did you mean `{close[0]}`?" if close else ""


def explanation(text: str) -> str:
    return ADVICE_TO_USE_AN_OPTION.sub("", text)
