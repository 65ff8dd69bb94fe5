"""When the base facts of a proof held, and when they became known, as bars in HTML."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime, timedelta
from html import escape
from typing import NamedTuple

from lemmasql.errors import counted
from lemmasql.explain.steps import Step
from lemmasql.syntax.intervals import show_end, show_interval
from lemmasql.syntax.show import printable

MOST_BARS = 60
MARGIN = 8  # Open ends run into a margin of so many per cent at each side.


class Bar(NamedTuple):
    fact: str
    start: datetime | None
    end: datetime | None
    note: str


def timeline(base: Sequence[Step], as_of: datetime | None) -> str:
    valid, known = [], []
    for fact, source in ((step.fact, source) for step in base for source in step.sources):
        if any(ends := (source.valid_from, source.valid_to)):
            valid.append(Bar(fact, *ends, show_interval(*ends)))
        if source.time:
            known.append(Bar(fact, source.time, None, f"since commit {source.commit}"))
    charts = _chart("When each base fact holds", valid, as_of) + _chart("When each became known", known, None)
    return charts and f"<h2>Timeline</h2>{charts}"


def _chart(title: str, every: Sequence[Bar], marker: datetime | None) -> str:
    bars = sorted(dict.fromkeys(every), key=lambda bar: bar.start or datetime.min)
    if not bars:
        return ""
    instants = [instant for bar in bars[-MOST_BARS:] for instant in (bar.start, bar.end, marker) if instant]
    first, last = min(instants), max(instants)

    def place(instant: datetime) -> float:
        return MARGIN + (100 - 2 * MARGIN) * ((instant - first) / (last - first or timedelta(seconds=1)))

    mark = f'<span class="marker" style="left:{place(marker):.2f}%"></span>' if marker else ""
    rows = []
    for fact, start, end, note in bars[-MOST_BARS:]:
        left, right = place(start) if start else 0, 100 - place(end) if end else 0
        kind = f"bar{'' if start else ' early'}{'' if end else ' late'}"
        track = f'<td class="track"><span class="{kind}" style="left:{left:.2f}%;right:{right:.2f}%"></span>{mark}</td>'
        rows.append(f'<tr><td><code>{escape(printable(fact))}</code></td>{track}<td class="note">{note}</td></tr>')
    ends = "".join(f"<span>{show_end(end.replace(microsecond=0))}</span>" for end in dict.fromkeys((first, last)))
    earlier = f"; {counted(len(bars) - MOST_BARS, 'earlier one')} not drawn" if len(bars) > MOST_BARS else ""
    caption = f"{title}, in UTC{earlier}" + (f". The line is at {show_end(marker)}" if marker else "")
    axis = f'<tr><td></td><td class="note"><div class="axis">{ends}</div></td><td></td></tr>'
    return f'<table class="timeline"><caption class="note">{caption}.</caption>{"".join(rows)}{axis}</table>'
