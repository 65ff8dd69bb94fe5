"""Dates as an answer shows them."""

from __future__ import annotations

from lemmasql.memory.storage.rows import moment

UNITS = (
    ("year", 365.25, 730),
    ("month", 30.44, 60),
    ("week", 7, 14),
    ("day", 1, 0),
)  # days in one; days from which used


def dated(unix_ms: int, now_ms: int) -> str:
    """A date in UTC with its distance from now, since a model is poor at working that out.

    >>> [dated(day * 86_400_000, 100 * 86_400_000) for day in (99, 90, 0, 121)]
    ['1970-04-10, yesterday', '1970-04-01, 10 days ago', '1970-01-01, 3 months ago', '1970-05-02, in 3 weeks']
    """
    day = moment(unix_ms).date()
    days = (moment(now_ms).date() - day).days
    if abs(days) < 2:
        return f"{day}, {('today', 'yesterday', 'tomorrow')[days]}"
    distance = next(f"{round(abs(days) / length)} {unit}s" for unit, length, least in UNITS if abs(days) >= least)
    return f"{day}, {distance} ago" if days > 0 else f"{day}, in {distance}"
