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
    return {owner: comment for owner, span in first.items() if (comment := comment_above(span, logic.dialect))}


def comment_above(span: Span, dialect: str) -> str:
    source = span.document.text
    end = source.rfind("\n", 0, span.start)
    if not LEAD.fullmatch(source, end + 1, span.start):
        return ""
    lines: list[str] = []
    while end >= 0 and (found := COMMENT[dialect].fullmatch(source, (start := source.rfind("\n", 0, end)) + 1, end)):
        lines.append(found[1])
        end = start
    lines = lines[::-1] or (_block_ending_at(source, end) if dialect == "souffle" else [])
    return " ".join(filter(None, map(str.strip, lines)))


def _block_ending_at(source: str, end: int) -> list[str]:
    """The lines of a `/* */` comment that stands on lines of its own, less the stars that frame them."""
    if not source[source.rfind("\n", 0, max(end, 0)) + 1 : max(end, 0)].rstrip().endswith("*/"):
        return []
    start = source.rfind("/*", 0, end)
    if start < 0 or source[source.rfind("\n", 0, start) + 1 : start].strip():
        return []
    return [line.strip().strip("*") for line in source[start + 2 : end].rstrip()[:-2].split("\n")]
