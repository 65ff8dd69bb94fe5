"""An explanation as indented lines, which a terminal and a page each draw in their own way."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from lemmasql.errors import counted
from lemmasql.explain.misses import Diagnosis, Finding, Removal
from lemmasql.explain.steps import Absence, Citation, Condition, Contribution, Part, Step, Total, WrittenRule
from lemmasql.syntax.intervals import show_end, show_interval
from lemmasql.syntax.show import show_value

TALLEST_NESTED = 12  # A taller proof is listed as a chain of steps, rather than nested.
LONGEST_WHOLE = 30  # A chain with more steps is shown only by its ends.
ENDS = 3  # So many steps are shown at each end.
MOST_SOURCES = 3
OUTCOMES = {
    "holds": "holds",
    "missing": "missing",
    "null": "null joins with nothing",
    "contradicted": "blocked",
    "false": "false",
    "unreached": "not reached",
    "head": "its head has other values",
}


class Line(NamedTuple):
    """`step` is the proof that the line shows or, if its kind is `repeat`, refers to."""

    depth: int
    kind: str
    text: str
    note: str = ""
    step: Step | None = None
    rule: WrittenRule | None = None


class Chain(NamedTuple):
    steps: list[Step]


class Link(NamedTuple):
    """A step of a chain. The premise that continues the chain is listed after it, not under it."""

    step: Step


class Alternative(NamedTuple):
    proof: Step


class Remark(NamedTuple):
    kind: str
    text: str


Item: TypeAlias = Part | Contribution | Chain | Link | Alternative | Remark


class ProofOutline:
    def __init__(self, full: bool) -> None:
        self.full = full
        self.shown: set[Step] = set()
        self.coming: set[Step] = set()  # These are in a chain, and not yet shown.
        self.rules: dict[int, WrittenRule | None] = {}  # The rule of the latest line at each depth.

    def lines(self, root: Step) -> Iterator[Line]:
        stack: list[tuple[int, Item]] = [(0, root)]
        while stack:
            depth, item = stack.pop()
            line, children = self.expand(item, depth)
            self.rules[depth] = line.rule
            yield line
            stack += ((depth + 1, child) for child in reversed(children))

    def expand(self, item: Item, depth: int) -> tuple[Line, Sequence[Item]]:
        match item:
            case Step() if item in self.coming or (item in self.shown and (item.rule or item.alternatives)):
                return Line(depth, "repeat", item.fact, "see below" if item in self.coming else "see above", item), ()
            case Step() if item.height > TALLEST_NESTED and depth and len(steps := self.chain(item)) > 2:
                return self.expand(Chain(steps), depth)
            case Step() | Link():
                return self.step(item if isinstance(item, Step) else item.step, depth)
            case Chain(steps):
                text = f"a chain of {counted(len(steps), 'step')}, from {steps[0].fact} down to {steps[-1].fact}"
                return Line(depth, "chain", text), self.links(steps)
            case Alternative(proof):
                note = f"{_step_note(proof)}; rests on this fact itself" if proof.circular else _step_note(proof)
                return Line(depth, "alternative", "or", note, rule=proof.rule), proof.parts
            case Total(text, solutions, contributions):
                omitted = solutions - len(contributions)
                gap = Remark("gap", f"{counted(omitted, 'more solution')}; raise --limit to see them")
                line = Line(depth, "total", text, f"over {counted(solutions, 'solution')}")
                return line, [*contributions, gap] if omitted else contributions
            case Contribution(offers, rule, parts):
                note = rule_name(rule) if rule and rule != self.rules[depth - 2] else ""
                given = ", ".join(map(show_value, offers))
                return Line(depth, "contribution", f"gives {given}", note, rule=rule), parts
            case Absence(text):
                return Line(depth, "absence", text, "checked absent"), ()
            case Condition(text):
                return Line(depth, "condition", text), ()
            case Remark(kind, text):
                return Line(depth, kind, text), ()

    def step(self, proof: Step, depth: int) -> tuple[Line, Sequence[Item]]:
        self.coming.discard(proof)
        self.shown.add(proof)
        more = [Remark("gap", "further alternatives are not listed")] if proof.more_alternatives else []
        kind = "derived" if proof.rule else "base"
        line = Line(depth, kind, proof.fact, _step_note(proof, is_root=not depth), proof, proof.rule)
        return line, [*proof.parts, *map(Alternative, proof.alternatives), *more]

    def chain(self, top: Step) -> list[Step]:
        """Follow the tallest premise that has yet to be shown."""
        steps = [top]
        while True:
            fresh = (
                step for step in steps[-1].premises if step.rule and not (step in self.shown or step in self.coming)
            )
            if not (tallest := max(fresh, key=lambda premise: premise.height, default=None)):
                return steps
            steps.append(tallest)

    def links(self, steps: list[Step]) -> list[Item]:
        self.coming.update(steps)
        links: list[Item] = [Link(step) for step in steps]
        if self.full or len(steps) <= LONGEST_WHOLE:
            return links
        gap = Remark("gap", f"{counted(len(steps) - 2 * ENDS, 'more step')}; --full shows them")
        return [*links[:ENDS], gap, *links[-ENDS:]]


def rule_name(rule: WrittenRule) -> str:
    return f"by {rule.label}, {rule.place}" if rule.label else f"by {rule.place}"


def _step_note(proof: Step, is_root: bool = False) -> str:
    notes = [rule_name(proof.rule)] if proof.rule else list(map(citation_text, proof.sources[:MOST_SOURCES]))
    if len(proof.sources) > MOST_SOURCES:
        notes.append(counted(len(proof.sources) - MOST_SOURCES, "more source"))
    if proof.superseded:
        notes.append("later improved on")
    if proof.rule and proof.confidence is not None and (is_root or proof.confidence < 1):
        notes.append(f"confidence {proof.confidence:.4g}")
    return "; ".join(notes)


def citation_text(citation: Citation) -> str:
    kind, source, row = citation[:3]
    if kind == "rules":
        parts = [f"{source}:{row}" if row else "in the rules"]
    elif citation.place:
        parts = [f"{source} {citation.place}"]
    else:
        parts = [f"{source} row {row:,}" if row else f"from {source}" if source else "added by hand"]
    parts += [f"commit {citation.commit}"] if citation.commit is not None else []
    parts += [f"confidence {citation.confidence:.4g}"] if citation.confidence is not None else []
    if citation.valid_from or citation.valid_to:
        parts.append(f"valid {show_interval(citation.valid_from, citation.valid_to)}")
    return ", ".join(parts)


def why_not_lines(answer: Diagnosis) -> Iterator[Line]:
    note = "holds; `why` shows its proof" if answer.holds else "; ".join(["does not hold", *_absence_notes(answer)])
    yield Line(0, "derived" if answer.holds else "blocker", answer.fact, note)
    yield from _reasons(answer, 1)


def _absence_notes(answer: Diagnosis) -> list[str]:
    notes = [_removal_text(answer.removal)] if answer.removal else []
    if answer.holds_from:
        notes.append(f"it holds {'again' if notes else 'only'} from {show_end(answer.holds_from)}")
    return ["no source gives it"] if answer.is_input and not notes else notes


def _removal_text(removal: Removal) -> str:
    causes = [f"held until {show_end(removal.valid_to)}"] if removal.valid_to else []
    if removal.time:
        causes.append(f"was lost in commit {removal.commit} ({removal.summary}) at {removal.time:%Y-%m-%d %H:%M:%S}")
    return f"it {', and '.join(causes)}"


def _reasons(answer: Diagnosis, depth: int) -> Iterator[Line]:
    yield from (Line(depth, "base", fact, "holds instead") for fact in answer.similar)
    for miss in answer.misses:
        note = counted(len(miss.blockers), "blocker") if len(miss.blockers) > 1 else ""
        yield Line(depth, "rule", rule_name(miss.rule), note, rule=miss.rule)
        for finding in miss.findings:
            kind = {"holds": "base", "unreached": "gap"}.get(finding.outcome, "blocker")
            yield Line(depth + 1, kind, finding.text, _finding_note(finding))
            yield from _reasons(finding.cause, depth + 2) if finding.cause else ()


def _finding_note(finding: Finding) -> str:
    note = OUTCOMES[finding.outcome]
    if finding.instead:
        note += f"{' by' if finding.outcome == 'contradicted' else '; it is'} {' and '.join(finding.instead)}"
    return "; ".join([note, *(_absence_notes(finding.cause) if finding.cause else ())])


def rules_in(lines: Sequence[Line]) -> list[WrittenRule]:
    return sorted({line.rule for line in lines if line.rule}, key=lambda rule: (rule.file, rule.line, rule.text))
