"""Remembering, revising and answering."""

import random
import threading
from pathlib import Path

import pytest

import lemmasql
from lemmasql.memory import Event, Memory, QueryScope, Scope, is_internal
from lemmasql.memory.errors import ConflictError, RequestError
from lemmasql.memory.evaluation import reports, suites
from lemmasql.memory.models import RememberRequest
from lemmasql.memory.storage.ledger import entry_of
from lemmasql.memory.words import tokens
from lemmasql.memory.writing.heuristic import distil

SUBJECTS = ("Billing", "Search", "Mailer")
FORMS = ("{} listens on port {}", "{} now listens on port {}", "{} no longer listens on port {}", "{} logs to Disk{}")
SCOPES = [
    Scope(tenant_id="a", project_id="b/c"),
    Scope(tenant_id="a/b", project_id="c"),
    Scope(tenant_id="a", project_id="b", environment_id="c"),
    Scope(tenant_id="a", project_id="b"),
]


def event(number, text, observed=0, scope=SCOPES[0], name="state"):
    fields = {"source": "test", "trace_id": f"t{number // 3}", "span_id": "s", "seq": number % 3 + 1, "name": name}
    times = {"observed_at_unix_ms": observed, "ingested_at_unix_ms": 1000 + number}
    return Event(**dict(scope), **fields, **times, span_kind="tool.call", text=text)


def random_events(seed, count, scopes=SCOPES[:1]):
    rng = random.Random(seed)
    texts = (rng.choice(FORMS).format(rng.choice(SUBJECTS), rng.randrange(4)) for _ in range(count))
    return [event(n, text, rng.randrange(1000), rng.choice(scopes)) for n, text in enumerate(texts)]


def answers(memory, scope):
    times = ({}, {"as_of_unix_ms": 500}, {"known_at_unix_ms": 1020})
    asked = [
        (f"Which port does {subject} use?", QueryScope(**dict(scope), **time))
        for subject, time in zip(SUBJECTS, times, strict=True)
    ]
    return [memory.query(question, scope=scope, reconstruction_mode="force") for question, scope in asked]


@pytest.mark.slow
def test_the_suite_of_abilities_passes():
    report = reports.evaluate(suites.read_suite(Path(__file__).with_name("abilities.json")))
    assert {case["id"]: case["failure_reasons"] for case in report["case_reports"] if not case["passed"]} == {}
    assert report["cases"] >= 60 and len(report["ability_scores"]) == 6


def test_an_eval_fails_what_it_should():
    case = {"question": "billing", "events": [{"kind": "fact", "text": "Billing is up"}]}
    cases = [
        case | {"id": "half", "expected_answer_contains": ["UP"], "expected_evidence_absent": ["is up"]},
        case | {"id": "tier", "expected_answer_contains": ["up"], "expected_tier": "cue_seed"},
    ]
    cases[0]["baseline_full_context_score"] = 0.75
    report = reports.evaluate(suites.Suite.of(name="bad", cases=cases))
    assert [(case["score"], case["content_score"]) for case in report["case_reports"]] == [(0.5, 0.5), (0, 1)]
    assert (report["failed"], report["score"], report["context_saturation_gap"]) == (2, 0.25, 0.25)
    for wrong in ({"contract_version": 2}, {"extra": 1}, {"cases": [cases[0]] * 2}, {"cases": [case | {"id": "x"}]}):
        with pytest.raises(RequestError):
            suites.Suite.of(**{"name": "bad", "cases": cases} | wrong)


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("The prefix is known", "fact"),
        ("Do not use the mirror", "anti_memory"),
        ("The job FAILED again", "gotcha"),
        ("Run make first", "procedure"),
        ("The statement renews", "fact"),
        ("Billing now uses TLS", "state"),
    ],
)
def test_markers_are_whole_words(text, kind):
    assert distil(entry_of(event(0, text, name="tool"))).kind == kind


@pytest.mark.parametrize("batch", [1, 100])
def test_what_is_said_again_ends_what_had_superseded_it(memory, batch):
    texts = ["Maria works at Bolt", "Maria no longer works at Bolt", "Maria works at Bolt"]
    memory.ingest([event(n, text, 100 * n) for n, text in enumerate(texts)], project=False)
    warnings = [warning for _ in texts for warning in memory.manage(batch).warnings]
    answer = memory.query("Where does Maria work?", scope=SCOPES[0])
    assert [item.text for item in answer.evidence] == texts[:1]
    assert warnings[-1] == answer.contradictions[0].summary == f'"{texts[1]}" is superseded by "{texts[2]}"'


def test_every_relation_is_known_to_be_internal_or_of_the_default_scope(memory):
    memory.init()
    assert {name for name in memory.db.relations() if not is_internal(name)} == {
        *("current", "current_canon", "current_day", "current_number"),
        *("alias", "alias_conflict", "same_as", "exclusive"),
    }
    assert not is_internal("memory_leak")


def test_a_key_fixes_one_text_in_one_scope(memory):
    first = memory.remember("Billing is up", idempotency_key="k")
    again = memory.remember("Billing is up", idempotency_key="k")
    assert (first.ingested, again.ingested, again.event_id) == (True, False, first.event_id)
    assert memory.remember("Billing is down", idempotency_key="k", environment_id="prod").ingested
    with pytest.raises(ConflictError, match="Billing is up"):
        memory.remember("Billing is down", idempotency_key="k")
    assert memory.stats().ledger_events == 2


def test_a_group_is_one_commit_and_each_reply_tells_only_its_own(memory):
    memory.remember("Vault listens on 1", tenant_id="other")
    memory.remember("Vault now listens on 2", tenant_id="other", project=False)
    commits = len(memory.db.log())
    requests = [RememberRequest(text=text, idempotency_key=key) for text, key in ("ax", "bx", "cy")]
    one, refused, other = memory.remember_all(requests)
    assert isinstance(refused, ConflictError) and len(memory.db.log()) == commits + 1
    assert [(reply.project.events_seen, reply.project.warnings) for reply in (one, other)] == [(1, [])] * 2
    assert memory.stats().pending_events == 0


def test_bad_requests_and_reads_leave_the_store_alone(memory):
    for fields in (
        {"text": " "},
        {"kind": "rumour"},
        {"tenant_id": " a"},
        {"observed_at_unix_ms": -1},
        {"text": "\ud800"},
    ):
        with pytest.raises(RequestError, match=next(iter(fields))):
            memory.remember(fields.pop("text", "a"), **fields)
    for fields in ({"max_tokens": 0}, {"modes": []}, {"scope": {"tenant": "a"}}):
        with pytest.raises(RequestError, match=next(iter(fields))):
            memory.query("a", **fields)
    assert memory.query("anything").answer.startswith("No matching memory")
    assert memory.stats().nodes == memory.manage().events_seen == 0 and memory.db.rules() == {}


def test_a_memory_outlasts_the_removal_of_its_rules(memory):
    memory.init()
    assert not memory.query("billing").evidence
    memory.db.remove_rules("memory")
    assert not memory.query("billing").evidence
    assert memory.remember("Billing is up").ingested and memory.query("billing").evidence


def test_a_revision_withdraws_what_rules_concluded(memory):
    memory.remember("Billing listens on port 80", key="port")
    memory.db.set_rules('use memory. plain(T) :- remembered(fact, T), ends_with(T, "port 80").')
    assert len(memory.db.query("plain(T)")) == 1
    assert "superseded" in memory.remember("Billing now listens on port 443", key="port").project.warnings[0]
    assert len(memory.db.query("plain(T)")) == 0 and memory.db.health().ok


def test_the_whole_answer_keeps_to_its_budget(memory):
    memory.ingest([*random_events(1, 30), event(99, "Billing port trouble. " + "Words. " * 400, 1)])
    for budget in (5, 6, 9, 14, 25, 60, 150, 2000):
        answer = memory.query("Billing port trouble for Zed and Mailer?", scope=dict(SCOPES[0]), max_tokens=budget)
        evidence = [text for item in answer.evidence for text in (item.text, item.snippet or "")]
        notes = [note.summary for note in (*answer.contradictions, *answer.stale_assumptions)]
        assert answer.token_estimate == sum(map(tokens, [answer.answer, *evidence]))
        assert answer.token_estimate + sum(map(tokens, notes + answer.suggested_next_queries)) <= budget
        assert len({item.text for item in answer.evidence}) == len(answer.evidence) >= (budget > 8)
        assert memory.context("Billing port", budget, SCOPES[0]).token_estimate <= budget


@pytest.mark.slow
def test_other_scopes_change_nothing(memory):
    events = random_events(2, 80, SCOPES)
    memory.ingest(events)
    for number, scope in enumerate(SCOPES):
        memory.observe(f"Billing --port--> {number}\nBilling --alias_of--> B{number}", scope, 10, ["port"][:number])
    for number in (0, 2):
        scope = SCOPES[number]
        with lemmasql.connect(threads=1) as db:
            alone = Memory(db)
            alone.ingest(given for given in events if given.label == scope.label)
            alone.observe(f"Billing --port--> {number}\nBilling --alias_of--> B{number}", scope, 10, ["port"][:number])
            assert alone.stats() == memory.stats(scope) and alone.aliases(scope=scope) == memory.aliases(scope=scope)
            for own, shared in zip(answers(alone, scope), answers(memory, scope), strict=True):
                assert own.evidence and own.answer == shared.answer and own.contradictions == shared.contradictions
                assert [item.score for item in own.evidence] == [item.score for item in shared.evidence]
                assert {span.tenant_id for span in shared.cited_spans} == {scope.tenant_id}
    ends = "memory_link(source: A, target: B), memory_node(id: A, scope: S), memory_node(id: B, scope: T), S {} T"
    assert memory.db.query(ends.format("=")) and not memory.db.query(ends.format("!="))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.slow
def test_batches_and_rebuilds_give_the_same_answers(memory, seed):
    memory.ingest(random_events(seed, 40), project=False)
    while memory.manage(seed * 6 + 3).events_seen:
        pass
    before, commits = answers(memory, SCOPES[0]), len(memory.db.log())
    assert memory.rebuild().events_projected == 40 and len(memory.db.log()) == commits
    memory.db.delete("memory_node", memory.db.relation("memory_node").arrow().slice(0, 30))
    assert not memory.integrity().ok and memory.repair().orphan_terms and memory.integrity().ok
    memory.rebuild(17)
    assert answers(memory, SCOPES[0]) == before


@pytest.mark.slow
def test_the_order_of_arrival_does_not_change_what_held_when(memory):
    texts = ["The pool size is 0", *(f"The pool size changed to {n}" for n in range(1, 6))]
    for seed in range(4):
        order, scope = random.Random(seed).sample(range(6), 6), Scope(project_id=f"p{seed}")
        fields = {"key": "pool size", "project": False, **dict(scope)}
        memory.remember_all([RememberRequest(text=texts[at], observed_at_unix_ms=100 * at, **fields) for at in order])
        while memory.manage(seed + 2).events_seen:
            pass
    periods = memory.db.sql("""
        SELECT DISTINCT text, epoch_ms(valid_from), epoch_ms(valid_to)
        FROM memory_current JOIN memory_node USING (id) WHERE op != 'source' ORDER BY 2
    """)
    assert periods.rows() == [(text, 100 * n, 100 * n + 100 if n < 5 else None) for n, text in enumerate(texts)]


def test_writers_that_share_a_store_lose_nothing(memory):
    def write(name):
        own = Memory(memory.db)
        for number in range(3):
            own.remember(f"{name} wrote {number}")

    threads = [threading.Thread(target=write, args=(name,)) for name in SUBJECTS]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert memory.db.sql("SELECT count(DISTINCT number) FROM memory_event").rows() == [(9,)]
    assert memory.stats().active_fact_nodes == 9


def test_a_model_finds_what_shares_no_word(memory, model):
    for text in ("My puppy chews every shoe", "The invoice is overdue"):
        memory.remember(text)
    assert (memory.query("dog behaviour").search, memory.query("dog behaviour").evidence) == ("lexical", [])
    wiser = Memory(memory.db, embedder=model)
    wiser.manage()
    answer = wiser.query("dog biting footwear")
    assert (answer.search, [item.text for item in answer.evidence]) == ("hybrid", ["My puppy chews every shoe"])
    assert not wiser.query("dog biting footwear", scope={"tenant_id": "other"}).evidence
