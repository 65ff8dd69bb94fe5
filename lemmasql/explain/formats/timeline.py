"""When the base facts of a proof held, and when they became known, as bars in HTML."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime, timedelta
from html import escape
from typing import NamedTuple

from lemmasql.errors import counted
from lemmasql.explain.proof import Proof
from lemmasql.syntax.intervals import show_end, show_interval
from lemmasql.syntax.show import printable

MOST_BARS = 60
MARGIN = 8  # per cent at each side, into which open ends run


class Bar(NamedTuple):
    fact: str
    start: datetime | None
    end: datetime | None
    note: str


def timeline(base: Sequence[Proof], as_of: datetime | None) -> str:
    claims = [(step.fact, source) for step in base for source in step.sources]
    valid = [
        Bar(fact, it.valid_from, it.valid_to, show_interval(it.valid_from, it.valid_to))
        for fact, it in claims
        if it.valid_from or it.valid_to
    ]
    known = [Bar(fact, it.time, None, f"since commit {it.commit}") for fact, it in claims if it.time]
    charts = _chart("When each base fact holds", valid, as_of) + _chart("When each became known", known, None)
    return charts and f"<h2>Timeline</h2>{charts}"


def _chart(title: str, every: Sequence[Bar], marker: datetime | None) -> str:
    bars = sorted(dict.fromkeys(every), key=lambda bar: bar.start or datetime.min)
    if not bars:
        return ""
    instants = [it for bar in bars[-MOST_BARS:] for it in (bar.start, bar.end, marker) if it]
    first, last = min(instants), max(instants)

    def place(instant: datetime) -> float:
        return MARGIN + (100 - 2 * MARGIN) * ((instant - first) / (last - first or timedelta(seconds=1)))

    mark = f'<span class="marker" style="left:{place(marker):.2f}%"></span>' if marker else ""
    rows = []
    for fact, start, end, note in bars[-MOST_BARS:]:
        left, right = place(start) if start else 0, 100 - place(end) if end else 0
        kind = "bar" + " early" * (not start) + " late" * (not end)
        track = f'<td class="track"><span class="{kind}" style="left:{left:.2f}%;right:{right:.2f}%"></span>{mark}</td>'
        rows.append(f'<tr><td><code>{escape(printable(fact))}</code></td>{track}<td class="note">{note}</td></tr>')
    ends = "".join(f"<span>{show_end(it.replace(microsecond=0))}</span>" for it in dict.fromkeys((first, last)))
    earlier = f"; {counted(len(bars) - MOST_BARS, 'earlier one')} not drawn" * (len(bars) > MOST_BARS)
    caption = f"{title}, in UTC{earlier}" + f". The line is at {show_end(marker)}" * bool(marker)
    axis = f'<tr><td></td><td class="note"><div class="axis">{ends}</div></td><td></td></tr>'
    return f'<table class="timeline"><caption class="note">{caption}.</caption>{"".join(rows)}{axis}</table>'
