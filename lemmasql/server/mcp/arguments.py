"""What each tool takes. A class's docstring is what the model reads of its tool."""

from __future__ import annotations

from typing import Annotated

from pydantic import Field

from lemmasql.memory.models import AnyKind, Model, Name, Question, Reason, Text
from lemmasql.server import models
from lemmasql.server.models import Confidence, Count, Moment, Time

ROWS = 100  # by default
Statements = Annotated[
    Text,
    Field(
        description="Facts, as `owns(ada, car).`, or lines of triples, as `Ada --owns--> car`, but not both. Each may "
        "have an interval in which it holds: `owns(ada, car) [2026-01-01, 2026-06-01).`, or `[2026-01-01, ...)`."
    ),
]
Source = Annotated[Name | None, Field(description="Where it comes from, to be cited: a file, a test, a URL, a person.")]
Pattern = Annotated[
    Text | None,
    Field(description="Every observed fact that matches, as `owns(ada, _)` or `owns(P, _), left(P)`."),
]
NoteId = Annotated[
    Name, Field(description="As `remember`, `context` and `changes` show it: `event_...` or `node_...`.")
]
AsOf = Annotated[
    Time | None, Field(description="What was true at this time, by all that is known now. Now, by default.")
]
KnownAt = Annotated[
    Moment | None,
    Field(description="What was believed at this commit's number or time, before later observations and retractions."),
]


class Observe(Model):
    """Records facts or triples, and lists the conclusions gained and lost. A new relation needs no declaration."""

    facts: Statements
    source: Source = None
    confidence: Confidence | None = Field(default=None, description="Of facts. A triple has its own: `--owns[0.8]-->`.")
    ts: Time | None = Field(default=None, description="When those with no interval became true.")
    exclusive: list[Name] = Field(
        default=[], description="Relations of triples in which a new value supersedes the old."
    )


class Retract(Model):
    """Withdraws facts or triples that were wrong or, with `ts`, ends them. Lists the conclusions that go with them."""

    facts: Statements | None = None
    matching: Pattern = None
    source: Name | None = Field(default=None, description="Withdraw only its word; on its own, all that it said.")
    reason: Reason | None = Field(default=None, description="Why, for `why_not` to show later.")
    ts: Time | None = Field(default=None, description="They were true until this time, and keep that past.")
    override: bool = Field(default=False, description="Also withdraw the word of other agents who observed them.")


class Remember(Model):
    """Keeps a note in prose, for `context` to find. Older notes stand unless `key` or `replaces` ends them."""

    text: Text
    key: Name | None = Field(
        default=None, description='What it is about, as "billing port". It ends the earlier note with this key.'
    )
    replaces: NoteId | None = None
    source: Source = None
    kind: AnyKind = Field(default="fact", description="An `episode` is something that happened, and stays so.")
    ts: Time | None = Field(default=None, description="When it became true, or happened. Now, by default.")


class Forget(Model):
    """Withdraws a note that was wrong, and what was concluded from it. A note that it had replaced holds again."""

    id: NoteId
    reason: Reason | None = None


class Restore(Model):
    """Brings back a note that was forgotten."""

    id: NoteId
    reason: Reason | None = None


class Query(models.Query):
    """Answers a rule body, a line for each solution: now, `as_of` a time, as `known_at` a commit, or in `history`."""

    as_of: AsOf = None
    known_at: KnownAt = None
    limit: Count = ROWS


class Why(models.Why):
    """Proves a fact that holds: the rules used, down to each observation and its source."""

    as_of: AsOf = None
    known_at: KnownAt = None


class WhyNot(models.WhyNot):
    """For a fact that does not hold, shows what each rule lacks, and when and why it was retracted."""

    as_of: AsOf = None
    known_at: KnownAt = None


class WhatIf(Model):
    """Supposes `facts` held and `retract` did not. Answers `goal`, or lists what would change. Saves nothing."""

    facts: Statements | None = None
    retract: Statements | None = None
    matching: Pattern = Field(default=None, description="Suppose that no fact matched this, as in `retract`.")
    goal: models.Goal | None = None
    as_of: AsOf = None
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
    """Searches in plain words. Gives the notes, triples, facts and conclusions that match, with dates and sources."""

    query: Question
    budget_tokens: Annotated[int, Field(ge=50, le=100_000)] = 1000
    as_of: AsOf = None
    known_at: KnownAt = None


class Changes(Model):
    """The facts and notes gained (+) and lost (-) since a commit, by any agent, and the latest commit's number."""

    since: Moment = 0
    limit: Count = 200
