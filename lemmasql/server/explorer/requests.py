"""What the pages ask for."""

from __future__ import annotations

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, PlainValidator

from lemmasql.display import read_time
from lemmasql.server.errors import Refusal

MOST_BOXES = 2000
MOST_ARROWS = 10_000
Count = Annotated[int, Field(ge=0, lt=2**53)]
Length = Annotated[float, Field(gt=0, le=2000)]


def _instant(given: object) -> datetime:
    """Pydantic by itself would take `2024` for a number of seconds since 1970."""
    try:
        return read_time(str(given))
    except ValueError:
        remedy = "write it like 2026-03-01, 2026-03-01 10:14 or now"
        raise Refusal("bad-request", f"`{given!s:.60}` is not a date or a time", remedy) from None


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class When(Strict):
    """Where the two sliders stand. With no `as_of` rows have their intervals, and a proof is of now."""

    as_of: Annotated[datetime, PlainValidator(_instant)] | None = None
    known_at: Count | None = None


class History(Strict):
    last: Annotated[int, Field(ge=1, le=100_000)]


class Relation(When):
    name: str


class Rows(When):
    """`source` is a relation or a goal, and `filters` has what was typed under each column's name."""

    source: str
    filters: dict[str, str] = {}
    order: list[str] = []
    offset: Count = 0
    limit: Annotated[int, Field(ge=1, le=1000)] = 100


class Hypothesis(Strict):
    add: str = ""
    strike: list[str] = []


class Why(When):
    fact: str
    all: bool = False
    limit: Annotated[int, Field(ge=1, le=5000)] = 50
    hypothesis: Hypothesis | None = None


class Changes(Strict):
    commit: Count
    relation: str | None = None


class Layout(Strict):
    """The width and height of each box, and arrows between their positions in that list."""

    boxes: Annotated[list[tuple[Length, Length]], Field(max_length=MOST_BOXES)]
    arrows: Annotated[list[tuple[Count, Count]], Field(max_length=MOST_ARROWS)]
    direction: Literal["LR", "BT"]
