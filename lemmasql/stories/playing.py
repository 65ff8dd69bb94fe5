"""Plays a story on a store of its own, in memory."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from itertools import takewhile

from lemmasql.analysis.analyse import declared_parameters
from lemmasql.api import Database, connect
from lemmasql.errors import DataError, Diagnostic, Error, EvaluationError, RuleError, did_you_mean
from lemmasql.sources import parse_value
from lemmasql.stories.expecting import Mismatch, expect, placed
from lemmasql.stories.reading import SETUP, TEXT, Step, Story
from lemmasql.syntax.constants import unquote
from lemmasql.syntax.parse import parse
from lemmasql.syntax.tree import Value


def play(story: Story) -> None:
    """Raises at the first step that does not go as the story says. Paths are relative to the story's file."""
    setup = list(takewhile(lambda step: step.verb in (*SETUP, "set"), story.steps))
    rest = story.steps[len(setup) :]
    with chdir(story.path.parent), connect() as db:
        player = _Player(db, story, setup)
        with _outcome(next(iter(rest), None)):
            player.begin()
        for step, following in zip(rest, [*rest[1:], None], strict=True):
            with _outcome(following):
                player.take(step)


class _Player:
    def __init__(self, db: Database, story: Story, setup: Sequence[Step]) -> None:
        self.db, self.rules, self.setup = db, story.rules, setup
        self.given = [step for step in setup if step.verb == "given"]
        self.folder = next((_unquoted(step.words) for step in setup if step.verb == "facts"), None)
        self.settings: dict[str, Value] = {}
        with placed(self.rules, "<rules>"):
            self.program = parse(self.rules.text)

    def begin(self) -> None:
        """One commit, so that a constraint sees all that is given."""
        for declaration in self.program.declarations if self.given else ():
            if declaration.columns is None:
                name, span = declaration.name, declaration.span
                message = f"`{name}` takes its columns from its data, which a story with `given` does not read"
                raise RuleError(Diagnostic("story", message, span, "declare them: `lemmasql init` writes the line"))
        settings = dict(self.setting(step) for step in self.setup if step.verb == "set")
        with placed(self.rules, "<rules>"), self.db.transaction():
            self.set_rules(settings)
            for step in self.given:
                self.take(step)

    def set_rules(self, settings: dict[str, Value]) -> None:
        self.db.set_rules(self.rules.text, facts=self.folder, settings=settings, read_sources=not self.given)
        self.settings = settings

    def setting(self, step: Step) -> tuple[str, Value]:
        name, _, text = (part.strip() for part in step.words.removeprefix("$").partition("="))
        if name not in (parameters := declared_parameters(self.program)):
            remedy = did_you_mean(name, parameters, "declare it in the rules, with `param`")
            raise RuleError(Diagnostic("unknown-parameter", f"there is no parameter `{name}`", step.rest, remedy))
        with placed(step.rest, "<value>"):
            return name, parse_value(_unquoted(text), parameters[name].type)

    def take(self, step: Step) -> None:
        with placed(step.rest, "<facts>"):
            match step.verb:
                case "given" | "add" if step.words or step.verb == "add":
                    self.db.add(step.rest.text)
                case "retract":
                    for warning in self.db.retract(step.rest.text).warnings:
                        if warning.code == "not-there":
                            raise Mismatch(warning._replace(severity="error"))
                case "set":
                    self.set_rules(dict([*self.settings.items(), self.setting(step)]))
                case "expect":
                    expect(self.db, step)


@contextmanager
def _outcome(following: Step | None) -> Iterator[None]:
    """A change succeeds, unless the next step says that it is refused. An error in the story itself is no refusal."""
    if not following or following.verb != "refused":
        yield
        return
    try:
        yield
    except (EvaluationError, DataError) as error:
        if not _mentions(error, following.words):
            other = Diagnostic("expectation", "the change was refused for another reason", following.rest)
            raise Mismatch(other, *error.diagnostics) from None
    else:
        raise Mismatch(Diagnostic("expectation", "the change was not refused", following.span.to(following.rest)))


def _unquoted(text: str) -> str:
    return unquote(text) if re.fullmatch(TEXT, text) else text


def _mentions(error: Error, reason: str) -> bool:
    return any(_unquoted(reason) in problem.message for problem in error.diagnostics)
