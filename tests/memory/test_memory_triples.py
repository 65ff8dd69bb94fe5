"""Triples, against a plain replay in Python."""

import random
import time
from datetime import date, datetime

import pytest

from lemmasql.memory import QueryScope, Scope
from lemmasql.memory.errors import RequestError
from lemmasql.memory.storage.rows import millis, moment, now
from lemmasql.memory.triples.lines import parse_line, parse_lines


def rows(memory, goal, **times):
    return memory.db.query(goal, **times).rows()


@pytest.mark.slow
def test_a_conclusion_stands_while_one_support_does(memory):
    first = memory.observe("attacker --controls--> a\na --points_to[0.5]--> b\nb --is--> kernel")
    memory.db.set_rules("owns(W) :- current(W, controls, X), current(X, points_to, Y), current(Y, is, kernel).")
    assert first.added == 3 and first.episode in str(memory.db.why("owns(attacker)"))
    assert memory.what_if("owns(W)", retract="a --points_to--> b").rows() == []
    memory.observe("attacker --controls--> c\nc --points_to--> b")
    assert memory.retract("a --points_to--> b\nx --y--> z").not_found == ["x --y--> z"]
    assert rows(memory, "owns(W)") == [("attacker",)]
    memory.retract("c --points_to--> b")
    assert rows(memory, "owns(W)") == [] and "c --points_to" not in memory.context("what does c point to").text
    assert memory.rebuild().events_seen == 4 and memory.integrity().ok


@pytest.mark.slow
def test_exclusive_values_follow_valid_time(memory):
    rng = random.Random(0)
    seen = [(rng.choice([100, 200, 300, 400, now() + 10**7]), rng.choice("ab"), rng.choice("xyz")) for _ in range(10)]
    for at, who, what in seen:
        memory.observe(f"{who} --state--> {what}\n{who} --likes--> {what}", at=at, exclusive=["state"])
    for instant in (50, 100, 250, 400, now()):
        held = sorted((row for row in seen if row[0] <= instant), key=lambda row: row[0])
        assert dict(rows(memory, "current(S, state, O)", as_of=moment(instant))) == {s: o for _, s, o in held}
        assert len(rows(memory, "current(S, state, O)", as_of=moment(instant))) == len({s for _, s, _ in held})
        assert set(rows(memory, "current(S, likes, O)", as_of=moment(instant))) == {row[1:] for row in held}


def test_replies_tell_what_each_line_did(memory):
    reply = memory.observe("Ada --works_at--> Acme\nAda --likes--> tea\nAda --likes--> tea\nAda --likes--> jam", at=100)
    assert (reply.added, reply.noop) == (3, 1) and "second value" in reply.notes[0]
    assert memory.observe("Ada --works_at--> Bolt", at=300).updated == 1
    assert "is history" in memory.observe("Ada --works_at--> Cord", at=200).notes[-1]
    text = memory.context("Where does Ada work?").text
    assert "works_at--> Bolt" in text.partition("No longer true")[0] and "jam; tea (2 in all)" in text
    assert "Acme" not in text.partition("No longer true")[0]


@pytest.mark.slow
def test_what_was_known_survives_a_retraction(memory):
    memory.observe("Ada --works_at--> Acme", at=100)
    memory.observe("Ada --works_at--> Bolt", at=200)
    then = QueryScope(known_at_unix_ms=now())
    time.sleep(0.002)
    memory.retract("Ada --works_at--> Bolt")
    assert [item.text for item in memory.query("Ada", scope=then).evidence] == ["Ada --works_at--> Bolt"]
    assert [item.text for item in memory.query("Ada").evidence] == ["Ada --works_at--> Acme"]
    assert "- Ada --works_at--> Bolt" in memory.context("Ada", scope=then).text
    assert not memory.query("Ada", scope={"known_at_unix_ms": 5}).evidence


def test_aliases_in_conflict_are_not_applied(memory):
    memory.observe("Bob --works_at--> Acme\nBob Ray --works_at--> Bolt", at=100)
    assert memory.aliases().candidates == [("Bob", "Bob Ray")]
    assert memory.aliases("Bob --alias_of--> Bob Ray").applied == {"Bob": "Bob Ray"}
    assert rows(memory, "current_canon(S, works_at, O)") == [("Bob Ray", "Bolt")]
    reply = memory.aliases("Bob --alias_of--> Bob Lee")
    assert (reply.applied, reply.conflicts) == ({}, ["Bob"]) and len(rows(memory, "current(S, works_at, O)")) == 2
    memory.retract("Bob --alias_of--> Bob Lee")
    assert rows(memory, 'same_as("Bob Ray", Other)') == [("Bob",)]


def test_a_reply_and_a_context_know_of_aliases(memory):
    memory.observe("Bob --works_at--> Acme\nBob --alias_of--> Bob Ray")
    memory.observe("Rob --alias_of--> Robin\nRob --alias_of--> Robert")
    assert memory.observe("Bob Ray --works_at--> Bolt").notes == ["Bob Ray --works_at--> Bolt supersedes Acme"]
    assert memory.observe("Bob --works_at--> Bolt").noop == 1
    assert "Rob --alias_of--> Robin (in conflict" in memory.context("Who is Rob?").text


def test_a_context_has_every_match_or_says_that_there_are_more(memory):
    memory.observe("\n".join(f"P{n} --works_at--> Acme" for n in range(30)))
    whole, part = (memory.context("Who works at Acme?", budget).text for budget in (1000, 100))
    assert all(f"- P{n} --works_at--> Acme" in whole for n in range(30))
    assert "more did not fit" in part and "more did not fit" not in whole


def test_lines_as_models_write_them():
    kept, _ = parse_lines('1. Ada --works_at--> Acme Inc.\n- "Acme Inc." --in--> U.S.\n2) Ada --uses--> "v1.2".')
    assert list(map(str, kept)) == ["Ada --works_at--> Acme Inc", "Acme Inc --in--> U.S.", "Ada --uses--> v1.2"]
    assert [parse_line(str(line)) for line in kept] == kept


def test_conditions_numbers_and_dates(memory):
    memory.observe("site --closed--> yes if road --is--> icy\nroad --is--> icy if air --is--> cold\nair --is--> mild")
    memory.observe("launch --on--> 2026-03-01\naudit --on--> 2025-12-31\npool --size--> 12\npool --code--> 007")
    memory.db.set_rules("use memory. first(A) :- happened_before(A, _).")
    assert rows(memory, "current(site, closed, X)") == [] and rows(memory, "first(A)") == [("audit",)]
    assert memory.what_if("current(site, closed, X)", add="air --is--> cold").rows() == [("yes",)]
    assert "icy (which is not known to hold)" in memory.context("Is the site closed?").text
    assert rows(memory, "current_number(S, R, N)") == [("pool", "size", 12)]
    assert rows(memory, "current_day(launch, on, D)") == [(date(2026, 3, 1),)]


def test_scopes_keep_their_own_triples_and_proofs(memory):
    other = Scope(tenant_id="other")
    foreign = memory.observe("db --is--> up\ndb --is--> down\nnet --is--> up", other, exclusive=["is"])
    memory.observe("db --is--> up\ndb --is--> slow\napp --is--> up if net --is--> up")
    assert rows(memory, "current(S, is, O)") == [("db", "slow"), ("db", "up")]
    assert foreign.episode not in str(memory.db.why("current(db, is, up)"))
    assert memory.retract("net --is--> up").retracted == 0 and "down" not in memory.context("db").text


def test_what_is_exclusive_in_one_scope_is_not_in_another(memory):
    other, lines = (
        {"project_id": "other"},
        "Ada --likes--> tea\nAda --likes--> jam\nAda --works_at--> A\nAda --works_at--> B",
    )
    assert memory.observe(lines, other).updated == 1
    assert memory.observe(lines, exclusive=["likes"]).updated == 2
    memory.db.retract("exclusive(works_at).")
    assert rows(memory, 'current_in("local/other", _, _, O)') == [("B",), ("jam",), ("tea",)]
    assert rows(memory, "current(_, _, O)") == [("A",), ("B",), ("jam",)]


def test_a_source_withdraws_only_its_own_word(memory):
    memory.observe("db --is--> up\nnet --is--> up\napp --is--> up", source="probe")
    memory.observe("db --is--> up", source="pager")
    memory.observe("db --is--> up", {"tenant_id": "other"}, source="probe")
    assert "from probe" in str(memory.db.why("current(net, is, up)"))
    assert memory.retract("net --is--> up", source="pager").not_found == ["net --is--> up"]
    assert memory.retract(source="probe").retracted == 3
    assert rows(memory, "current_in(Scope, S, is, up)") == [("local/default", "db"), ("other/default", "db")]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("Ada likes tea", "subject --relation--> object"),
        ("she --likes--> tea", "pronoun"),
        ("Ada --Works At--> Acme", "lowercase"),
        ("Ada --likes[1.5]--> tea", "confidence"),
        ("Ada --born--> 2026-02-30", "not a date"),
        ("Ada --likes--> tea [2026-06-01, 2026-01-01)", "end after it starts"),
        ("Ada --likes--> tea [2026-01-01, 2026-06-01]", "not its end"),
        ("Ada --likes--> tea [2026-13-01, ...)", "not a time"),
        ("Ada --a--> b --c--> d", "one to a line"),
        (f"Ada --said--> {'word ' * 13}", "at most"),
    ],
)
def test_a_bad_line_is_rejected_with_its_reason(line, reason):
    kept, [rejected] = parse_lines(f"\ufeffuser --likes--> 茶\r\n\r\n{line}\r\n")
    assert [str(line) for line in kept] == ["user --likes--> 茶"] and rejected.line == 3 and reason in rejected.reason


@pytest.mark.slow
def test_a_triple_holds_in_its_interval_and_can_end_at_a_time(memory):
    memory.observe("Ada --likes--> tea [2026-01-01, 2026-06-01)\nAda --likes--> jam [2026-02-01 12:00, ...)")
    memory.observe("Ada --wears--> boots if road --is--> icy [2026-01-01, 2026-03-01)\nroad --is--> icy", at=0)
    assert memory.retract("Ada --likes--> jam [2026-04-01, ...)", reason="too sweet").retracted == 1
    assert rows(memory, 'current("Ada", _, O)', history=True) == [
        ("boots", datetime(2026, 1, 1), datetime(2026, 3, 1)),
        ("jam", datetime(2026, 2, 1, 12), datetime(2026, 4, 1)),
        ("tea", datetime(2026, 1, 1), datetime(2026, 6, 1)),
    ]
    assert "too sweet" in str(memory.db.why_not('current("Ada", likes, jam)', as_of=date(2026, 5, 1)))
    may = {"as_of_unix_ms": millis(datetime(2026, 5, 1))}
    assert [item.text[:19] for item in memory.query("What does Ada like?", scope=may).evidence] == [
        "Ada --likes--> tea "
    ]
    memory.retract("road --is--> icy", at=500)
    assert rows(memory, "current(road, is, X)", history=True) == [("icy", moment(0), moment(500))]
    commits = len(memory.db.log())
    assert memory.rebuild() and len(memory.db.log()) == commits


@pytest.mark.parametrize("lines", ["owns(ada, car).\nAda --likes--> tea", "owns(ada, car). Ada --likes--> tea"])
def test_facts_among_triples_save_nothing(memory, lines):
    with pytest.raises(RequestError, match="separate calls"):
        memory.observe(lines)
    assert memory.stats().triples == 0


def test_a_context_cites_the_source_of_a_triple(memory):
    memory.observe("parser --leaks--> buffer", source="valgrind")
    assert "- valgrind [" in memory.context("What does the parser leak?").text
    assert memory.query("parser").evidence[0].source == "valgrind"
