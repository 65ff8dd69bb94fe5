"""The engine's requests and replies. The memory's are in `lemmasql.memory.models`."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, Strict, StrictBool, StrictInt, WithJsonSchema, WrapValidator, model_validator

from lemmasql.display import instant
from lemmasql.errors import DataError
from lemmasql.memory.models import Model, Name, Text

EARLIEST_UNIX_TIME = 10**9  # in 2001; a lower number is more likely a year or a commit


def _being(wanted: str) -> WrapValidator:
    """One complaint, where pydantic has one for each member of a union."""

    def check(given: object, read: Callable[[object], object]) -> object:
        try:
            return read(given)
        except (ValueError, DataError):
            raise ValueError(f"must be {wanted}") from None

    return WrapValidator(check)


def _time(given: object, read: Callable[[object], datetime]) -> datetime:
    """Left to itself, pydantic takes 2026 and "20260301" for seconds into 1970."""
    if isinstance(given, int | float | Decimal) and given < EARLIEST_UNIX_TIME:
        raise ValueError
    return instant(datetime.fromisoformat(given) if isinstance(given, str) else read(given))


Time = Annotated[datetime, WrapValidator(_time), _being('a time, as in "2026-03-01T12:00Z"')]
CommitId = Annotated[StrictInt, Field(ge=0, lt=2**62)]
Moment = Annotated[
    CommitId | Time, _being("a commit's number or a time"), Field(description="A commit's number, or a time.")
]
Exact = Annotated[Decimal, Strict(), WithJsonSchema({"type": "number"})]
Cell = StrictBool | StrictInt | Exact | str | None
Value = Annotated[Cell, _being("a number, text, boolean or null")]
Row = Annotated[list[Cell] | dict[str, Cell], _being("a list or an object of numbers, texts, booleans and nulls")]
Rows = Annotated[list[Row], Field(min_length=1)]
Count = Annotated[int, Field(ge=1, le=10**9)]
Confidence = Annotated[float, Field(ge=0, le=1)]
Facts = Annotated[Text, Field(description="Facts as in a rule file.", examples=["edge(1, 2). edge(2, 3)."])]
Goal = Annotated[Text, Field(description="A rule body.", examples=["path(1, Y), not edge(1, Y)"])]
Fact = Annotated[Text, Field(description="One fact.", examples=["path(1, 3)"])]
Pattern = Annotated[
    Text,
    Field(description="Every base fact that matches its first atom, and any conditions.", examples=["edge(x: 1)"]),
]


class Edit(Model):
    """All or nothing. What is taken away goes first."""

    add: Facts | None = None
    insert: dict[Name, Rows] = Field(default={}, description="Rows by relation, as lists or by column name.")
    source: Name | None = Field(default=None, description="Who says what is added.")
    confidence: Confidence | None = None
    create: bool = Field(default=False, description="Make relations that do not exist from the facts.")
    retract: Facts | None = None
    delete: dict[Name, Rows] = Field(default={}, description="As `insert`.")
    retract_matching: Pattern | None = None
    retract_source: Name | None = Field(
        default=None, description="Withdraw only its word; with no facts, all that it said."
    )
    reason: Text | None = Field(default=None, description="For the log. `why-not` shows it for each fact removed.")
    valid_from: Time | None = Field(default=None, description="For rows. Facts carry their own intervals.")
    valid_to: Time | None = None

    @property
    def takes_away(self) -> bool:
        return bool(self.retract or self.delete or self.retract_matching or self.retract_source)

    @model_validator(mode="after")
    def _means_something(self) -> Self:
        adds = self.add or self.insert
        if not (adds or self.takes_away):
            raise ValueError("give `add`, `insert`, `retract`, `delete`, `retract_matching` or `retract_source`")
        if self.source and not adds:
            raise ValueError("`source` labels what is added; `retract_source` withdraws one source's word")
        has_text = self.add or self.retract or self.retract_matching
        if (self.valid_from or self.valid_to) and (has_text or not (self.insert or self.delete)):
            raise ValueError(
                "`valid_from` and `valid_to` are for rows; write a fact's as in `open(a) [2026-03-01, ...)`"
            )
        return self


class RuleSet(Model):
    name: Name = "main"
    rules: Annotated[Text, Field(examples=["input edge(x: int, y: int). path(X, Y) :- edge(X, Y)."])]


class Change(Model):
    gained: int
    lost: int


class Committed(Model):
    """If nothing changed, `commit` is the latest one."""

    commit: int
    time: datetime | None
    changed: bool
    changes: dict[str, Change]
    warnings: list[str]
    requests: int = Field(default=1, description="How many share this commit, and so its changes and warnings.")


class Catalog(Model):
    rules: dict[str, str] = Field(description="The text of each rule set.")
    relations: dict[str, dict[str, str]] = Field(description="The columns of each relation, with their types.")


class Paged(Model):
    limit: Count | None = Field(
        default=None, description="Without it, too many rows are an error rather than cut short."
    )


class Instant(Model):
    as_of: Time | None = Field(default=None, description="The instant at which facts are to hold. Now, by default.")
    known_at: Moment | None = None


class Query(Paged, Instant):
    goal: Goal
    values: dict[Name, Value] = Field(
        default={}, description="For the goal's `$name`s. Read a date with `date($name)`."
    )
    settings: dict[Name, Value] = Field(
        default={}, description="Other values for the rules' parameters, for this answer alone."
    )
    history: bool = Field(default=False, description="The answers of all time, with their intervals.")


class WhatIf(Paged):
    add: Facts | None = None
    retract: Facts | None = None
    retract_matching: Pattern | None = None
    goal: Goal | None = Field(default=None, description="Without it, the reply is what would change.")


class Changes(Paged):
    since: Moment | None = None
    between: tuple[Time, Time] | None = Field(
        default=None, description="Two instants of valid time, in place of `since`."
    )
    until: Moment | None = None
    relation: Name | None = Field(default=None, description="Only this one, with its own columns.")


class Why(Instant):
    fact: Fact
    all: bool = Field(default=False, description="Also the other ways in which each fact follows.")
    confidence: bool = False


class WhyNot(Instant):
    fact: Fact


class Table(Model):
    """Decimals, times and floats that are not finite are text."""

    model_config = ConfigDict(ser_json_inf_nan="strings")

    columns: list[str]
    rows: list[tuple[Any, ...]]
    truncated: bool
    warnings: list[str] = Field(default=[], description="Those that a what-if would give as a commit, if any.")


class Update(Table):
    """One commit, with the table that `/changes` gives for it."""

    commit: int
    time: datetime
    summary: str


class Explanation(Model):
    text: str = Field(description="The tree that the command line prints.")
    data: dict[str, Any]
