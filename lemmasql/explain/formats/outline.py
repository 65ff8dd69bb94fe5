"""An explanation as indented lines, which a terminal and a page each draw in their own way."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from lemmasql.errors import counted
from lemmasql.explain.evidence import Removal
from lemmasql.explain.misses import Finding, Miss, WhyNot
from lemmasql.explain.proof import Absence, Citation, Condition, Contribution, Part, Proof, Total, WrittenRule
from lemmasql.syntax.intervals import show_end, show_interval
from lemmasql.syntax.show import show_value

TALLEST_NESTED = 12  # levels: a taller proof is listed step by step instead
LONGEST_WHOLE = 30  # steps of a chain
ENDS = 3  # steps shown at each end of a longer one
MOST_SOURCES = 3
OUTCOMES = {
    "holds": "holds",
    "missing": "missing",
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
    step: Proof | None = None
    rule: WrittenRule | None = None


class Chain(NamedTuple):
    steps: list[Proof]


class Link(NamedTuple):
    """A step of a chain. The premise that continues the chain is listed after it, not under it."""

    step: Proof


class Alternative(NamedTuple):
    proof: Proof


class Remark(NamedTuple):
    kind: str
    text: str


Item: TypeAlias = Part | Contribution | Chain | Link | Alternative | Remark


class ProofOutline:
    def __init__(self, full: bool) -> None:
        self.full = full
        self.shown: set[Proof] = set()
        self.coming: set[Proof] = set()  # in a chain, and not yet shown
        self.rules: dict[int, WrittenRule | None] = {}  # of the latest line at each depth

    def lines(self, root: Proof) -> Iterator[Line]:
        stack: list[tuple[int, Item]] = [(0, root)]
        while stack:
            depth, item = stack.pop()
            line, children = self.expand(item, depth)
            self.rules[depth] = line.rule
            yield line
            stack += ((depth + 1, child) for child in reversed(children))

    def expand(self, item: Item, depth: int) -> tuple[Line, Sequence[Item]]:
        match item:
            case Proof() if item in self.coming or (item in self.shown and (item.rule or item.alternatives)):
                return Line(depth, "repeat", item.fact, "see below" if item in self.coming else "see above", item), ()
            case Proof() if item.height > TALLEST_NESTED and depth and len(steps := self.chain(item)) > 2:
                return self.expand(Chain(steps), depth)
            case Proof() | Link():
                return self.step(item if isinstance(item, Proof) else item.step, depth)
            case Chain(steps):
                text = f"a chain of {counted(len(steps), 'step')}, from {steps[0].fact} down to {steps[-1].fact}"
                return Line(depth, "chain", text), self.links(steps)
            case Alternative(proof):
                note = _step_note(proof) + "; rests on this fact itself" * proof.circular
                return Line(depth, "alternative", "or", note, rule=proof.rule), proof.parts
            case Total(text, solutions, contributions):
                omitted = solutions - len(contributions)
                rest = [Remark("gap", f"{counted(omitted, 'more solution')}; raise --limit to see them")] * bool(
                    omitted
                )
                return Line(depth, "total", text, f"over {counted(solutions, 'solution')}"), [*contributions, *rest]
            case Contribution(offers, rule, parts):
                note = rule_name(rule) if rule and rule != self.rules[depth - 2] else ""
                return Line(
                    depth, "contribution", f"gives {', '.join(map(show_value, offers))}", note, rule=rule
                ), parts
            case Absence(text):
                return Line(depth, "absence", text, "checked absent"), ()
            case Condition(text):
                return Line(depth, "condition", text), ()
            case Remark(kind, text):
                return Line(depth, kind, text), ()

    def step(self, proof: Proof, depth: int) -> tuple[Line, Sequence[Item]]:
        self.coming.discard(proof)
        self.shown.add(proof)
        more = [Remark("gap", "further alternatives are not listed")] * proof.more_alternatives
        line = Line(
            depth, "derived" if proof.rule else "base", proof.fact, _step_note(proof, not depth), proof, proof.rule
        )
        return line, [*proof.parts, *map(Alternative, proof.alternatives), *more]

    def chain(self, top: Proof) -> list[Proof]:
        """Follows the tallest premise that has yet to be shown."""
        steps = [top]
        while True:
            fresh = (it for it in steps[-1].premises if it.rule and it not in self.shown and it not in self.coming)
            if not (tallest := max(fresh, key=lambda premise: premise.height, default=None)):
                return steps
            steps.append(tallest)

    def links(self, steps: list[Proof]) -> list[Item]:
        self.coming.update(steps)
        links: list[Item] = [Link(step) for step in steps]
        if self.full or len(steps) <= LONGEST_WHOLE:
            return links
        gap = Remark("gap", f"{counted(len(steps) - 2 * ENDS, 'more step')}; --full shows them")
        return [*links[:ENDS], gap, *links[-ENDS:]]


def rule_name(rule: WrittenRule) -> str:
    return f"by {rule.label}, {rule.place}" if rule.label else f"by {rule.place}"


def _step_note(proof: Proof, is_root: bool = False) -> str:
    notes = [rule_name(proof.rule)] if proof.rule else list(map(citation_text, proof.sources[:MOST_SOURCES]))
    notes += [counted(len(proof.sources) - MOST_SOURCES, "more source")] * (len(proof.sources) > MOST_SOURCES)
    notes += ["later improved on"] * proof.superseded
    if proof.rule and proof.confidence is not None and (is_root or proof.confidence < 1):
        notes.append(f"confidence {proof.confidence:.4g}")
    return "; ".join(notes)


def citation_text(citation: Citation) -> str:
    kind, source, row = citation[:3]
    if kind == "rules":
        parts = [f"{source}:{row}" if row else "in the rules"]
    else:
        parts = [f"{source} row {row:,}" if row else f"from {source}" if source else "added by hand"]
    parts += [f"commit {citation.commit}"] * (citation.commit is not None)
    parts += [f"confidence {citation.confidence:.4g}"] if citation.confidence is not None else []
    if citation.valid_from or citation.valid_to:
        parts.append(f"valid {show_interval(citation.valid_from, citation.valid_to)}")
    return ", ".join(parts)


def why_not_lines(answer: WhyNot) -> Iterator[Line]:
    note = "holds; `why` shows its proof" if answer.holds else "; ".join(["does not hold", *_absence_notes(answer)])
    yield Line(0, "derived" if answer.holds else "blocker", answer.fact, note)
    yield from _reasons(answer, 1)


def _absence_notes(answer: WhyNot) -> list[str]:
    notes = [_removal_text(answer.removal)] if answer.removal else []
    notes += [f"it holds {'again' if notes else 'only'} from {show_end(answer.holds_from)}"] * bool(answer.holds_from)
    return notes or ["no source gives it"] * answer.is_input


def _removal_text(removal: Removal) -> str:
    causes = [f"held until {show_end(removal.valid_to)}"] if removal.valid_to else []
    if removal.time:
        causes.append(f"was lost in commit {removal.commit} ({removal.summary}) at {removal.time:%Y-%m-%d %H:%M:%S}")
    return f"it {', and '.join(causes)}"


def _reasons(answer: WhyNot, depth: int) -> Iterator[Line]:
    yield from (Line(depth, "base", fact, "holds instead") for fact in answer.similar)
    for miss in answer.misses:
        yield Line(depth, "rule", rule_name(miss.rule), _miss_note(miss), rule=miss.rule)
        for finding in miss.findings:
            kind = {"holds": "base", "unreached": "gap"}.get(finding.outcome, "blocker")
            yield Line(depth + 1, kind, finding.text, _finding_note(finding))
            yield from _reasons(finding.cause, depth + 2) if finding.cause else ()


def _miss_note(miss: Miss) -> str:
    return counted(len(miss.blockers), "blocker") if len(miss.blockers) > 1 else ""


def _finding_note(finding: Finding) -> str:
    note = OUTCOMES[finding.outcome]
    if finding.instead:
        note += f"{' by' if finding.outcome == 'contradicted' else '; it is'} {' and '.join(finding.instead)}"
    return "; ".join([note, *(_absence_notes(finding.cause) if finding.cause else ())])


def rules_in(lines: Sequence[Line]) -> list[WrittenRule]:
    return sorted({line.rule for line in lines if line.rule}, key=lambda rule: (rule.file, rule.line, rule.text))
