"""Explanations as a tree of text."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from lemmasql.explain.formats.outline import Line, ProofOutline, rules_in, why_not_lines
from lemmasql.explain.misses import Diagnosis
from lemmasql.explain.steps import Step
from lemmasql.explain.wording import one_line
from lemmasql.syntax.intervals import show_end
from lemmasql.syntax.show import printable

Paint = Callable[[str, str], str]  # It takes a text and its kind, and adds colour.


def plain(text: str, _kind: str) -> str:
    return text


def proof_tree(proof: Step, full: bool = False, paint: Paint = plain) -> str:
    return _drawn(list(ProofOutline(full).lines(proof)), proof, paint)


def why_not_tree(answer: Diagnosis, paint: Paint = plain) -> str:
    return _drawn(list(why_not_lines(answer)), answer, paint)


def _drawn(lines: Sequence[Line], subject: Step | Diagnosis, paint: Paint) -> str:
    """It works from the last line up, since a vertical bar is drawn only where a later sibling follows."""
    rows, continues = [], list[bool]()
    for line in reversed(lines):
        continues = (continues + [False] * line.depth)[: line.depth]
        branches = "".join("│  " if more else "   " for more in continues[:-1])
        if continues:
            branches += "├─ " if continues[-1] else "└─ "
            continues[-1] = True
        note = f"  {paint(f'({printable(line.note)})', 'note')}" if line.note else ""
        rows.append(paint(branches, "note") + paint(printable(line.text), line.kind) + note)
    rules = [(rule.place, rule.text) for rule in rules_in(lines)]
    width = max((len(place) for place, _ in rules), default=0)
    legend = [f"{paint(printable(place.ljust(width)), 'note')}  {printable(one_line(text))}" for place, text in rules]
    heading = [paint(f"as of {show_end(subject.as_of.replace(microsecond=0))} UTC", "note")] if subject.as_of else []
    return "\n".join([*heading, *reversed(rows), *(["", *legend] if legend else [])])
