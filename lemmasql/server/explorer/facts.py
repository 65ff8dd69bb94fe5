"""Facts and times as the pages get them. Every value is sent as text, since JavaScript would round a long number."""

from __future__ import annotations

import re
from datetime import datetime, time, timedelta
from typing import Any

from lemmasql import Description
from lemmasql.display import Value, read_time, show_value

MOST_LISTED = 200  # facts gained, and facts lost, of one relation
LONGEST_CELL = 2000  # characters
WITH_INTERVAL = re.compile(r"(.*) \[([-\d:. ]+), ([-\d:. ]+)\)", re.DOTALL)


def time_text(moment: datetime) -> str:
    """
    >>> time_text(datetime(2026, 3, 1)), time_text(datetime(2026, 3, 1, 10, 14))
    ('2026-03-01', '2026-03-01 10:14:00')
    """
    return str(moment.date() if moment.time() == time() else moment)


def cell_text(value: Value) -> str | None:
    if value is None:
        return None
    text = value if isinstance(value, str) else time_text(value) if isinstance(value, datetime) else show_value(value)
    return text if len(text) <= LONGEST_CELL else f"{text[:LONGEST_CELL]}…"


def instant_within(start: object, end: object) -> str | None:
    """When to prove a fact that holds in this interval. None stands for now, which is best if it will do.

    >>> instant_within(datetime(2001, 1, 1), datetime(2002, 1, 1)), instant_within(None, datetime(2002, 1, 1))
    ('2001-01-01', '2001-12-31 23:59:59')
    """
    now = read_time("now")
    has_ended = isinstance(end, datetime) and end <= now
    if isinstance(start, datetime) and (has_ended or now < start):
        return time_text(start)
    return time_text(end - timedelta(seconds=1)) if isinstance(end, datetime) and has_ended else None


def first_facts(changes: Any, relation: str, change: str, described: Description | None) -> list[dict[str, Any]]:
    """The first facts that a relation has `gained`, or `lost`, in an Arrow table of (change, relation, fact)."""
    from pyarrow.compute import field

    own = changes.filter((field("relation") == relation) & (field("change") == change))
    texts = own["fact"][:MOST_LISTED].to_pylist()
    return [{"change": change, **_split(described.readable(text) if described else text)} for text in texts]


def _split(text: str) -> dict[str, Any]:
    if not (found := WITH_INTERVAL.fullmatch(text)):
        return {"fact": text, "interval": "", "when": None}
    ends = (datetime.fromisoformat(end) if re.match(r"\d{4}-", end) else None for end in found.group(2, 3))
    return {"fact": found[1], "interval": text[found.end(1) + 1 :], "when": instant_within(*ends)}
