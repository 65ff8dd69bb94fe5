import random
from datetime import datetime

import pytest

from lemmasql.memory import Event, Memory
from lemmasql.memory.models import QueryScope, Scope
from lemmasql.memory.recall.questions import period_in
from lemmasql.memory.recall.view import MOST_CLOSED, viewing
from lemmasql.memory.storage.rows import millis
from lemmasql.memory.words import overlap, terms
from lemmasql.memory.writing import neighbours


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


def texts_for(memory, question):
    return [item.text for item in memory.query(question).evidence]


def test_a_word_counts_for_one_that_is_like_it(memory, model):
    memory = Memory(memory.db, embedder=model)
    for text in ("Tim bought a violin", "Tim bought a sofa", "Tim bought a kettle", "The invoice is overdue"):
        memory.remember(text)
    found = memory.query("Which instrument has Tim bought?").evidence
    assert found[0].text == "Tim bought a violin"
    assert found[1].score < 0.85 * found[0].score
    assert "The invoice is overdue" not in [item.text for item in found]


def test_an_identifier_is_like_no_other(memory, model):
    memory = Memory(memory.db, embedder=model)
    for text in ("svc13 logs to a file", "svc12 logs to syslog"):
        memory.remember(text)
    first, second = memory.query("Where does svc13 log?").evidence
    assert (first.text, second.score < first.score / 2) == ("svc13 logs to a file", True)


def test_each_word_is_embedded_once_however_its_memory_came(memory, model):
    memory.remember("Tim bought a violin")
    wiser = Memory(memory.db, embedder=model)
    wiser.manage()
    wiser.remember("Ada sold a Violin on port 8080")
    words = memory.db.sql("SELECT word FROM memory_word ORDER BY word").rows()
    assert words == [("ada",), ("bought",), ("port",), ("sold",), ("tim",), ("violin",)]


def test_steps_that_complete_each_other_beat_steps_that_repeat(memory):
    whole, repeating = ["backup started", "disk unplugged"], ["backup queued", "backup copied", "backup verified"]
    traces = {"a": whole, "b": repeating, "c": ["disk ordered"], "d": ["disk wiped"], "e": ["disk sold"]}
    memory.ingest(step(trace, n, text) for trace, said in traces.items() for n, text in enumerate(said, 1))
    assert sorted(texts_for(memory, "backup disk")[:2]) == whole


def test_an_answer_is_found_by_its_question(memory):
    said = ["Hello", "Where is the spare key?", "Under the mat", "Thanks", "Lunch soon", "Goodbye"]
    memory.ingest(step("t", n, text) for n, text in enumerate(said, 1))
    found = texts_for(memory, "spare key")
    assert "Under the mat" in found[:2]
    assert "Goodbye" not in found


def test_many_closed_matches_do_not_hide_the_open_ones(memory):
    texts = ["Billing is one of a great many services that run here, large and small", *["Billing"] * 60]
    memory.ingest(step(str(n), 1, text, "fact", observed=n) for n, text in enumerate(texts))
    with viewing(memory.db, QueryScope()) as view:
        found = view.numbered(sorted(view.match(["bill"], 2).parts))
    assert [row.node.text for row in found if row.by is None] == texts[:2]
    assert len(found) == 2 + MOST_CLOSED


@pytest.mark.parametrize(
    ("question", "near", "far"),
    [
        ("on 2026-03-01", "2026-03-05", "2026-03-20"),
        ("in May 2025", "2025-05-31", "2026-05-10"),
        ("What broke in June?", "2019-06-10", "2019-08-01"),
        ("on 30 December", "2027-01-02", "2027-01-20"),
        ("on February 29th", "2024-02-29", "2025-02-28"),
    ],
)
def test_a_date_is_near_the_days_after_it(question, near, far):
    period = period_in(question)
    assert [period.is_near(millis(datetime.fromisoformat(day))) for day in (near, far)] == [True, False]


@pytest.mark.parametrize("question", ["May I deploy?", "what 3 may do", "on 30 February", "2026-13-01", "Ask April"])
def test_what_is_no_date(question):
    assert period_in(question) is None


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
        assert {stored.node.text for stored in found[probe]} == {
            share[2] for share in sorted(shares)[-neighbours.MOST_FETCHED :]
        }
    assert any(found.values())
