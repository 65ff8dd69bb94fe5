"""What the rules' comments say of each relation."""

from __future__ import annotations

import re

from lemmasql.analysis.logic import Logic
from lemmasql.errors import NOWHERE, Span

COMMENT = {"lemmasql": re.compile(r"\s*[%#]+(.*)"), "souffle": re.compile(r"\s*//+(.*)")}
# This is all that may come before a statement's span on its line, for the line's comments to be that statement's.
LEAD = re.compile(r"\s*(input\s+|\.decl\s+|\w+\s*:\s*)?")


def comments_of(logic: Logic) -> dict[str, str]:
    """The comment lines directly above each relation's declaration, or its first rule or fact, joined into one.

    >>> from lemmasql.analysis.analyse import analyse
    >>> from lemmasql.syntax.parse import parse
    >>> comments_of(analyse(parse('''
    ...     % Not about anything.
    ...
    ...     edge(1, 2).
    ...     % Who can reach
    ...     % whom.
    ...     path(X, Y) :- edge(X, Y).
    ...     % One step more.
    ...     path(X, Z) :- path(X, Y), edge(Y, Z).''')))
    {'path': 'Who can reach whom.'}
    """
    spans: dict[str, list[tuple[bool, int, Span]]] = {}
    for relation in logic.relations.values():
        own = [relation.span] if relation.is_base or not relation.hidden else []
        for span in (*own, *(rule.origin.span for rule in relation.rules)):
            if span is not NOWHERE:
                spans.setdefault(relation.owner, []).append((not relation.input, span.start, span))
    first = {owner: min(own, key=lambda entry: entry[:2])[2] for owner, own in spans.items()}
    return {owner: comment for owner, span in first.items() if (comment := _above(span, COMMENT[logic.dialect]))}


def _above(span: Span, comment: re.Pattern[str]) -> str:
    source = span.document.text
    end = source.rfind("\n", 0, span.start)
    if not LEAD.fullmatch(source, end + 1, span.start):
        return ""
    lines: list[str] = []
    while end >= 0 and (found := comment.fullmatch(source, (start := source.rfind("\n", 0, end)) + 1, end)):
        lines.insert(0, found[1].strip())
        end = start
    return " ".join(filter(None, lines))
