"""A story file is rules, and then stories. Each step of a story starts a line, and may go on in indented lines."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lemmasql.errors import Diagnostic, Document, RuleError, Span, did_you_mean, raise_any
from lemmasql.syntax.files import DISK

SETUP = ("given", "facts")
CHANGES = (*SETUP, "set", "add", "retract")
VERBS = (*CHANGES, "expect", "refused")
ONE_LINE = ("story", "facts", "set", "refused")
TEXT = r'"(?:[^"\\\n]|\\.)*"|[“„”][^“”"\n]*[”“"]'
FIRST_STORY = re.compile(r"(?m)^story\b(?!\s*(\(|:-))")
STEP = re.compile(r"(?m)^([^\s%#]\S*)[ \t]*(.*(?:\n(?:[^\S\n].*|[%#].*|$))*)")


class Step(NamedTuple):
    verb: str
    span: Span  # of the verb
    rest: Span

    @property
    def words(self) -> str:
        return without_comments(self.rest.text)


def without_comments(text: str) -> str:
    return re.sub(rf"({TEXT})|[%#].*", r"\1", text).strip()


class Story(NamedTuple):
    title: str
    path: Path
    rules: Span
    steps: list[Step]


def read_stories(path: Path) -> list[Story]:
    document = DISK.read(path)
    if not (first := FIRST_STORY.search(document.text)):
        remedy = "after the rules, start a line with `story` and a title"
        raise RuleError(Diagnostic("story", f"there is no story in {path}", help=remedy))
    groups: list[list[Step]] = []
    for step in _steps(document, first.start()):
        if step.verb == "story" or not groups:
            groups.append([])
        groups[-1].append(step)
    raise_any([problem for heading, *steps in groups for problem in _problems(heading, steps)])
    rules = Span(document, 0, first.start())
    return [Story(heading.rest.text.partition("\n")[0].strip(), path, rules, steps) for heading, *steps in groups]


def _steps(document: Document, start: int) -> Iterator[Step]:
    for found in STEP.finditer(document.text, start):
        rest = Span(document, found.start(2), found.start(2) + len(found[2].rstrip()))
        yield Step(found[1].removesuffix(":"), Span(document, *found.span(1)), rest)


def _problems(heading: Step, steps: list[Step]) -> Iterator[Diagnostic]:
    """Whatever could let a story pass without its author's checks having run is an error."""

    def problem(step: Step, message: str, remedy: str) -> Diagnostic:
        return Diagnostic("story", message, step.span, remedy)

    for step in (heading, *steps):
        if step.verb in ONE_LINE and without_comments(step.rest.text.partition("\n")[2]):
            yield problem(step, f"`{step.verb}` takes one line", "start each step at the left margin")
    if all(step.verb in CHANGES for step in steps):
        yield problem(heading, "this story checks nothing", "add an `expect` step")
    has_begun = False
    for before, step in zip([heading, *steps], steps, strict=False):
        if step.verb not in VERBS:
            remedy = did_you_mean(step.verb, VERBS, f"start with one of {', '.join(VERBS)}, or indent the line")
            yield problem(step, f"`{step.verb[:40]}` is not a step", remedy)
        elif step.verb == "refused" and (before.verb not in CHANGES or not step.words):
            remedy = "put it under the change, with a word of the message, as in `refused self_owned`"
            yield problem(step, "`refused` needs a change and a reason", remedy)
        elif step.verb in SETUP and has_begun:
            yield problem(step, f"`{step.verb}` comes too late", "move it to the start of the story, or use `add`")
        elif step.verb == "set" and "=" not in step.words:
            yield problem(step, "`set` needs a name and a value", "write it as in `set threshold = 50`")
        has_begun |= step.verb in VERBS and step.verb not in (*SETUP, "set")
