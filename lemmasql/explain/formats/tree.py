"""Explanations as a tree of text."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from lemmasql.explain.formats.outline import Line, ProofOutline, rules_in, why_not_lines
from lemmasql.explain.misses import WhyNot
from lemmasql.explain.proof import Proof
from lemmasql.explain.wording import one_line
from lemmasql.syntax.intervals import show_end
from lemmasql.syntax.show import printable

Paint = Callable[[str, str], str]  # takes a text and its kind


def _plain(text: str, _kind: str) -> str:
    return text


def proof_tree(proof: Proof, full: bool = False, paint: Paint = _plain) -> str:
    return _drawn(list(ProofOutline(full).lines(proof)), proof, paint)


def why_not_tree(answer: WhyNot, paint: Paint = _plain) -> str:
    return _drawn(list(why_not_lines(answer)), answer, paint)


def _drawn(lines: Sequence[Line], subject: Proof | WhyNot, paint: Paint) -> str:
    """From the bottom up, since a branch is drawn only as far as its last twig."""
    rows, continues = [], list[bool]()
    for line in reversed(lines):
        continues = (continues + [False] * line.depth)[: line.depth]
        branches = "".join("│  " if more else "   " for more in continues[:-1])
        if continues:
            branches += "├─ " if continues[-1] else "└─ "
            continues[-1] = True
        note = f"  {paint(f'({printable(line.note)})', 'note')}" if line.note else ""
        rows.append(paint(branches, "note") + paint(printable(line.text), line.kind) + note)
    rules = rules_in(lines)
    width = max((len(rule.place) for rule in rules), default=0)
    legend = [f"{paint(printable(it.place.ljust(width)), 'note')}  {printable(one_line(it.text))}" for it in rules]
    heading = [paint(f"as of {show_end(subject.as_of.replace(microsecond=0))} UTC", "note")] if subject.as_of else []
    return "\n".join([*heading, *reversed(rows), *[""] * bool(legend), *legend])
