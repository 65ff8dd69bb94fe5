"""How valid time appears in the tree.

`job(P, F) [From, To)` in a body is an atom of `job#timeline`, which has two more columns and does not itself vary
with time. An interval on a head is a test in the body, which holds at the instants inside it.
"""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, date, datetime, time
from typing import Generic, NamedTuple, TypeVar

from lemmasql.errors import NOWHERE, DataError, Diagnostic, RuleError, Span
from lemmasql.syntax.tree import Call, Column, Const, Interval, Literal, Term, Test
from lemmasql.syntax.types import BOUND

DURING = "#during"  # its ends are known to be in order
LIMIT = "#limit"  # a rule computes its ends, so they may not be
INSIDE = "#inside"  # an instant, then the ends between which it lies
VALID = (Column("valid_from", BOUND, valid=True), Column("valid_to", BOUND, valid=True))


class OpenEnd(datetime):
    """Orders as the first or last instant in Python, and is an infinity in SQL."""

    def __str__(self) -> str:
        return "-infinity" if self.year == 1 else "infinity"


BEGINNING, END = OpenEnd(1, 1, 1), OpenEnd(9999, 12, 31, 23, 59, 59, 999_999)
ALWAYS = Interval(BEGINNING, END)


def is_temporal(columns: Sequence[Column]) -> bool:
    return bool(columns) and columns[-1].valid


def without_time(columns: Sequence[Column]) -> tuple[Column, ...]:
    return tuple(column for column in columns if not column.valid)


T = TypeVar("T")


class Timed(NamedTuple, Generic[T]):
    """The parts of a temporal row, or of anything else that has an item for each column of one."""

    values: tuple[T, ...]
    start: T
    end: T

    @property
    def ends(self) -> tuple[T, T]:
        return self.start, self.end


def split_interval(row: Sequence[T]) -> Timed[T]:
    """This is the one place that knows where the interval stands among the columns."""
    *values, start, end = row
    return Timed(tuple(values), start, end)


def distinctly_named(columns: Sequence[Column]) -> tuple[Column, ...]:
    """A column of the user's own keeps the name of an end, as it does in SQL."""
    taken = {column.name for column in without_time(columns)}
    return tuple(own._replace(name=f"{own.name}_2") if own.valid and own.name in taken else own for own in columns)


def limits(literal: Literal) -> tuple[Term, ...]:
    """The two ends, if the literal is the interval of a head."""
    match literal:
        case Test(Call(function, ends)) if function in (DURING, LIMIT):
            return ends
    return ()


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


def today() -> date:
    """The value of `$today`, which is the same on every machine."""
    return now().date()


def instant(value: object) -> datetime:
    """A date means its midnight, and a time with no zone is in UTC."""
    if not isinstance(value, date):
        message = f"{value!r:.60} is {type(value).__name__}, not a time"
        raise DataError(Diagnostic("type", message, help="give a date or a datetime"))
    if not isinstance(value, datetime):
        return datetime.combine(value, time())
    if isinstance(value, OpenEnd):
        return value
    try:
        utc = value if value.utcoffset() is None else value.astimezone(UTC)
        return datetime.combine(utc.date(), utc.time())
    except (ValueError, OverflowError):
        raise DataError(Diagnostic("date", f"there is no such time as {value}", help="check the year")) from None


def interval(start: object, end: object, span: Span = NOWHERE) -> Interval:
    """None is an open end, and so are the first and last `datetime`, which is how DuckDB hands Python one."""
    ends = (
        open_end if given is None or instant(given) == open_end else instant(given)
        for given, open_end in zip((start, end), ALWAYS, strict=True)
    )
    found = Interval(*ends)
    if found.start > found.end:
        message = f"the interval {show_interval(*found)} ends before it starts"
        raise RuleError(Diagnostic("interval", message, span, "give the earlier time first"))
    return found


def constant_interval(ends: Sequence[Term], span: Span) -> Interval | None:
    values = [end.value for end in ends if isinstance(end, Const)]
    for end in ends:
        if isinstance(end, Const) and not isinstance(end.value, date | None):
            raise not_a_time(end)
    return interval(values[0], values[1], span) if len(values) == len(ends) else None


def not_a_time(term: Term) -> RuleError:
    remedy = "give a date or a timestamp without quotes, as in 2026-03-01 10:14, or `...` for an open end"
    return RuleError(Diagnostic("type", f"`{term.span.text[:60]}` is not a time", term.span, remedy))


def today_at(clock: str) -> datetime:
    """In the local zone. Raises `ValueError` if there is no such time."""
    return instant(
        datetime.combine(date.today(), time.fromisoformat(clock.zfill(8 if clock.count(":") > 1 else 5))).astimezone()
    )


def typed_clock(clock: str, span: Span, is_typed: bool) -> datetime:
    if not is_typed:
        remedy = f"in a file, give the day too: {date.today()} {clock.zfill(5)}"
        raise RuleError(Diagnostic("date", f"{clock} does not say which day", span, remedy))
    try:
        return today_at(clock)
    except ValueError as error:
        raise RuleError(Diagnostic("date", f"there is no such time: {error}", span, "write it as in 14:05")) from None


def show_end(end: datetime | None) -> str:
    """DuckDB hands Python an infinity as the first or last `datetime`."""
    if end is None or end in ALWAYS:
        return "..."
    if end.time() == time():
        return str(end.date())
    return end.isoformat(" ", "auto" if end.second or end.microsecond else "minutes")


def show_interval(start: datetime | None, end: datetime | None) -> str:
    """
    >>> show_interval(datetime(2026, 3, 1, 10, 14), END)
    '[2026-03-01 10:14, ...)'
    """
    return f"[{show_end(start)}, {show_end(end)})"
