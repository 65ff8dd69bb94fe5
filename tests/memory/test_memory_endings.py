"""What ends a memory, and what does not. The pairs of statements are model-labelled."""

import json
import lzma
import random
from pathlib import Path

import pytest

import lemmasql
from lemmasql.memory import Memory
from lemmasql.memory.errors import RequestError
from lemmasql.memory.models import RememberRequest
from lemmasql.memory.storage.rows import moment, now

PAIRS = json.loads(Path(__file__).with_name("pairs.json").read_text())
DAY = 86_400_000
STILL_TRUE = [
    ("Sam is allergic to peanuts.", "Sam is now also allergic to shellfish.", "What is Sam allergic to?"),
    (
        "The patient takes warfarin daily.",
        "The patient no longer takes ibuprofen daily.",
        "What does the patient take?",
    ),
    (
        "The parser has a heap overflow in read_header.",
        "The parser has a new heap overflow in read_footer.",
        "overflows",
    ),
    ("Admins can update user records.", "Admins can update billing records.", "What can admins update?"),
    ("The payments service is written in Go.", "Is the payments service now written in Rust?", "payments service"),
]
REPLACED = [
    ("I live in Berlin.", "I now live in Lisbon.", "Where do I live?"),
    ("Bob owns the billing service.", "Carol now owns the billing service.", "Who owns the billing service?"),
    ("The launch date is March 3.", "The launch date changed to April 7.", "When is the launch date?"),
    ("Tia weighs 61 kg.", "Tia is down to 58 kg.", "How much does Tia weigh?"),
]


def told(memory, pairs):
    """Tells each pair in a project of its own, a month apart, and asks its question."""
    memory.remember_all(
        [
            RememberRequest(text=text, project_id=f"p{number}", observed_at_unix_ms=now() - age * DAY)
            for number, pair in enumerate(pairs)
            for text, age in zip(pair, (40, 10), strict=False)
        ]
    )
    return [memory.query(pair[2], scope={"project_id": f"p{number}"}) for number, pair in enumerate(pairs)]


def held(memory, at=None):
    times = {} if at is None else {"as_of": moment(at)}
    rows = memory.db.query("memory_current(_Id), memory_node(id: _Id, text: T, op: _Op), _Op != source", **times)
    return {text for (text,) in rows}


@pytest.mark.slow
def test_a_guess_hides_nothing(memory):
    pairs = STILL_TRUE + PAIRS["both_stay_true"]
    for (first, *_), answer in zip(pairs, told(memory, pairs), strict=True):
        assert first in [item.text for item in answer.evidence] and not answer.stale_assumptions
    assert not memory.db.relation("memory_end")


@pytest.mark.slow
def test_the_newer_comes_first_and_the_older_says_so(memory):
    pairs = REPLACED + PAIRS["replacements"]
    answers = told(memory, pairs)
    older_first = [pair for pair, answer in zip(pairs, answers, strict=True) if answer.evidence[0].text == pair[0]]
    assert len(older_first) <= 2, older_first
    for answer in answers[: len(REPLACED)]:
        newer, older = answer.evidence
        assert (newer.may_be_replaced_by, older.may_be_replaced_by) == (None, newer.node_id)
        assert "10 days ago)\n" in answer.answer and "6 weeks ago; may have been replaced" in answer.answer


def test_a_later_memory_about_something_else_does_not_come_first(memory):
    pairs = [
        ("Search listens on port 7000", "Billing now listens on port 9090", "Which port does search listen on?"),
        ("The billing port is 80", "The billing timeout is 30", "What is the billing port?"),
        ("Billing listens on 80", "Billing logs to disk", "What does billing listen on?"),
        ("The billing port is 80", "The billing owner is Bob", "What is the billing port?"),
    ]
    for pair, answer in zip(pairs, told(memory, pairs), strict=True):
        assert (answer.evidence[0].text, answer.evidence[0].may_be_replaced_by) == (pair[0], None)


def test_a_denial_ends_the_very_statement(memory):
    pairs = [
        ("object_a points to object_b", "object_a does not actually point to object_b"),
        ("The cache is warm.", "The cache isn\u2019t warm any more"),
        ("Guests can park here", "Guests cannot park here!"),
        ("Tests hang on Windows", "It is not true that tests hang on Windows."),
        ("Eve does not have a badge", "Eve now has a badge"),
        ("The job retries uploads", "Correction: the job doesn't retry uploads"),
    ]
    memory.remember_all([RememberRequest(text=first, kind="state") for first, _ in pairs])
    memory.remember_all([RememberRequest(text=second) for _, second in pairs])
    assert held(memory) == {second for _, second in pairs}


def test_one_speaker_does_not_deny_what_another_says_of_themselves(memory):
    for text, author in (("I own billing", "ada"), ("I own search", "bob"), ("I do not own billing", "bob")):
        memory.remember(text, author=author)
    memory.remember("I no longer own search", author="bob")
    assert held(memory) == {"I own billing", "I do not own billing", "I no longer own search"}


@pytest.mark.slow
def test_keys_and_forgetting_agree_with_a_plain_replay(memory):
    rng, notes, forgotten = random.Random(3), {}, set()
    for number, time in enumerate(rng.sample(range(100, 1000, 10), 12)):
        key = rng.choice("ab")
        notes[memory.remember(f"value {number}", key=key, observed_at_unix_ms=time).event_id] = time, key, number
        if number % 2:
            id = rng.choice(sorted(notes, key=notes.get))
            (memory.restore if id in forgotten else memory.forget)(id)
            forgotten ^= {id}
    for _ in range(2):
        for at in (300, 600, 2000):
            kept = sorted(note for id, note in notes.items() if id not in forgotten and note[0] <= at)
            assert held(memory, at) == set({key: f"value {number}" for _, key, number in kept}.values())
        memory.rebuild()


def test_the_same_words_under_two_keys_are_two_memories(memory):
    for text, key in (("It is 80", "billing port"), ("It is 80", "search port"), ("It is 443", "search port")):
        memory.remember(text, key=key)
    assert held(memory) == {"It is 80", "It is 443"}
    assert memory.query("billing").evidence[0].text == "It is 80"


def test_replaces_ends_one_memory_and_its_successor_answers_for_it(memory):
    first = memory.remember("The team tracks tickets in Jira", observed_at_unix_ms=1000).event_id
    memory.remember("The team tracks tickets in Jira", observed_at_unix_ms=2000)
    memory.remember("We went with Linear", replaces=first, observed_at_unix_ms=3000)
    answer = memory.query("Where does the team track tickets?")
    assert [item.text for item in answer.evidence] == ["We went with Linear"] and "Jira" in str(answer.contradictions)
    assert held(memory, 2500) == {"The team tracks tickets in Jira"}
    memory.remember("We always used Trello", replaces=answer.evidence[0].node_id, observed_at_unix_ms=500)
    assert held(memory) == {"We always used Trello"}
    for fields in ({"replaces": "event_0"}, {"replaces": first, "tenant_id": "other"}):
        with pytest.raises(RequestError, match="there is no memory"):
            memory.remember("More", **fields)


@pytest.mark.slow
def test_a_memory_of_the_first_release_opens_whole_and_a_rebuild_reopens_its_guesses(tmp_path):
    path = tmp_path / "old.duckdb"
    path.write_bytes(lzma.decompress(Path(__file__).with_name("format-1.duckdb.xz").read_bytes()))

    def texts(memory, question):
        return [item.text for item in memory.query(question).evidence]

    with lemmasql.connect(path, read_only=True) as db:
        memory = Memory(db)
        assert texts(memory, "Sam allergic") == ["Sam is now also allergic to shellfish."]
        assert "expired certificate" in texts(memory, "root cause")[0] and memory.stats().ledger_events == 11
        assert "Ada --works_at--> Bolt" in memory.context("Where does Ada work, and what does Ada like?").text
    with lemmasql.connect(path) as db:
        memory = Memory(db)
        memory.rebuild()
        assert "Sam is allergic to peanuts." in texts(memory, "Sam allergic")
        assert texts(memory, "Maria")[0] == "Maria no longer works at Bolt" and "Maria works at Bolt" not in held(
            memory
        )
        assert db.relation("port").rows() == [("billing", 443), ("mailer", 25)]
        assert memory.forget(memory.query("root cause").evidence[0].node_id, erase=True).erased
        assert memory.integrity().ok and db.health().ok
