import random

import pytest

from lemmasql.memory import Event, neighbours
from lemmasql.memory.models import Scope
from lemmasql.memory.words import overlap, terms


def step(trace, seq, text, name="episode", observed=1000):
    return Event(
        source="test",
        trace_id=trace,
        span_id=f"{trace}-{seq}",
        seq=seq,
        span_kind="agent.turn",
        name=name,
        text=text,
        observed_at_unix_ms=observed,
        ingested_at_unix_ms=observed,
    )


@pytest.mark.parametrize("least", [0.0, 0.12, 0.35, 0.5])
def test_neighbours_are_those_that_overlap_most(memory, least):
    rng, vocabulary = random.Random(1), [f"w{n}" for n in range(40)]
    drawn = (rng.choices(vocabulary, [1 / (n + 1) for n in range(40)], k=rng.randint(1, 14)) for _ in range(340))
    texts = list(dict.fromkeys(map(" ".join, drawn)))
    stored, kinds = texts[40:], ("fact", "state")
    memory.ingest(step("t", n, text, kinds[n % 2], observed=n) for n, text in enumerate(stored, 1))
    probes = [
        neighbours.Probe(Scope().key, frozenset(terms(text + " unheard" * (n % 2))), 200, (None, *kinds)[n % 3], least)
        for n, text in enumerate(texts[:40])
    ]
    with memory.db.cursor() as cursor:
        found = neighbours.open_then(cursor, probes)
    for probe in probes:
        shares = [
            (share, n, text)
            for n, text in enumerate(stored[:200], 1)
            if probe.kind in (None, kinds[n % 2])
            if (share := overlap(probe.terms, frozenset(terms(text)))) and share >= least
        ]
        assert {it.node.text for it in found[probe]} == {it[2] for it in sorted(shares)[-neighbours.MOST_FETCHED :]}
    assert any(found.values())
