"""What each tool takes. A class's docstring is what the model reads of its tool."""

from __future__ import annotations

from typing import Annotated

from pydantic import Field

from lemmasql.memory.models import Model, Name, Question, Text
from lemmasql.server import models
from lemmasql.server.models import Confidence, Count, Moment, Time

ROWS = 100  # by default
Statements = Annotated[Text, Field(description="Facts, as `owns(ada, car).`, or lines of `Ada --owns--> car`.")]


class Observe(Model):
    """Records facts or triples, and lists the conclusions gained and lost. A new relation needs no declaration."""

    facts: Statements
    source: Name | None = Field(
        default=None, description="Where they come from, for `why` to cite: a file, a test, a URL."
    )
    confidence: Confidence | None = Field(default=None, description="Of facts. A triple has its own: `--owns[0.8]-->`.")
    ts: Time | None = Field(default=None, description="When triples became true. Now, by default.")
    exclusive: list[Name] = Field(
        default=[], description="Relations of triples in which a new value supersedes the old."
    )


class Retract(Model):
    """Withdraws facts or triples that were wrong, and lists the conclusions that go with them."""

    facts: Statements | None = None
    source: Name | None = Field(default=None, description="Withdraw only its word; with no `facts`, all that it said.")


class Remember(Model):
    """Keeps a note in prose, for `context` to find."""

    text: Text


class Query(models.Query):
    """Answers a rule body, with a line for each solution."""

    limit: Count = ROWS


class Why(models.Why):
    """Proves a fact that holds: the rules used, down to each observation and its source."""


class WhyNot(models.WhyNot):
    """For a fact that does not hold, shows what each rule lacks."""


class WhatIf(Model):
    """Supposes `facts` held and `retract` did not. Answers `goal`, or lists what would change. Saves nothing."""

    facts: Statements | None = None
    retract: Statements | None = None
    goal: models.Goal | None = None
    limit: Count = ROWS


class InstallRules(Model):
    """Adds a batch of rules, which apply to past and future facts. They can read no file and run no SQL."""

    rules: Annotated[Text, Field(examples=["exposed(H) :- runs(H, S), not patched(S)."])]
    id: Name | None = Field(default=None, description="A name for the batch. It replaces any batch of that name.")


class Uninstall(Model):
    """Removes a batch of rules, and all that only it derived."""

    id: Name


class Batches(Model):
    """Shows each batch of rules with its id."""


class Dump(Model):
    """Lists the relations with their columns, or the facts of one."""

    pred: Name | None = Field(default=None, description="A relation.")
    limit: Count = ROWS


class Canonicalize(Model):
    """Records that names in triples are one thing. Shows the aliases, their conflicts, and names that look alike."""

    facts: str = Field(default="", description="Lines of `local --alias_of--> canonical`. `retract` takes one back.")


class Context(Model):
    """The triples and notes that bear on a question, with their sources, within a budget."""

    query: Question
    budget_tokens: Annotated[int, Field(ge=50, le=100_000)] = 1000


class Changes(Model):
    """The facts gained (+) and lost (-) since a commit, by any writer, and the number of the latest commit."""

    since: Moment = 0
    limit: Count = 200
