"""Provider commands: small scripts, and the chat provider against a server on loopback."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import lemmasql
from lemmasql.memory import Command, Memory
from lemmasql.memory.errors import ProviderError, RequestError
from lemmasql.memory.models import RememberRequest
from lemmasql.memory.providers.chat import reply_to
from lemmasql.memory.providers.command import Usage
from lemmasql.memory.storage.ledger import direct_event, entry_of
from lemmasql.memory.writing.neighbours import neighbours

# The event's text is the reply to make, with TARGET for the first neighbour. After a `|` comes the repaired one.
ECHO = """
import json, sys
request = json.load(sys.stdin)
event = request["event"]
text = event["text"].split("|")[-(request["request"] == "repair")]
reply = json.loads(text.replace("TARGET", next((it["id"] for it in request["neighbors"]), "")))
span = {name: event[name] for name in ("tenant_id", "project_id", "trace_id", "span_id", "seq")}
facts = reply.pop("facts", "")
print(json.dumps({"memories": [{"cited_spans": [span]} | reply], "facts": facts}))
"""


def script(source, **fields):
    return Command([sys.executable, "-SI", "-c", source], **fields)


def said(op, text, **fields):
    return json.dumps({"op": op, "text": text, **fields})


@pytest.mark.slow
def test_bad_replies_are_repaired_or_set_aside_and_replayed(memory):
    memory = Memory(memory.db, distiller=script(ECHO))
    foreign = [{"tenant_id": "x", "project_id": "x", "trace_id": "x", "span_id": "x", "seq": 1}]
    for text in (
        said("add", "Billing listens on 80"),
        said("add", "Mail is up", cited_spans=foreign),
        said("add", "Mail is up", mood="good") + "|" + said("add", "Mail is up"),
        said("update", "Billing listens on 90", target_node_id="node_unknown"),
        "not JSON, so the script fails",
        said("update", "Billing listens on 443", target_node_id="TARGET"),
    ):
        memory.remember(text, project=False)
    report = memory.manage()
    assert (report.events_projected, report.distillation_rejections, report.distillation_provider_errors) == (3, 3, 1)
    assert (report.distillation_repair_attempts, report.distillation_repair_successes) == (3, 1)
    assert all(
        any(cause in warning for warning in report.warnings)
        for cause in ("only the event's span", "neighbours", "status 1")
    )
    before = memory.query("What does Billing listen on?")
    assert before.evidence[0].text == "Billing listens on 443" and "on 80" in before.contradictions[0].summary
    assert memory.manage().events_seen == 0 and memory.stats().set_aside_events == 3
    with pytest.raises(RequestError, match="no stored reply for 3"):
        Memory(memory.db, distiller=script("pass")).rebuild()
    commits, replayed = len(memory.db.log()), memory.rebuild()
    assert (replayed.distillation_replayed_batches, replayed.distillation_provider_calls) == (3, 0)
    assert len(memory.db.log()) == commits
    assert memory.manage(retry=True).events_skipped == 3 == Memory(memory.db).manage(retry=True).events_projected


def test_facts_cite_their_event_and_go_with_their_memory(memory):
    memory = Memory(memory.db, distiller=script(ECHO), max_repairs=0)
    memory.db.set_rules("input port(service: text, number: int). low(S) :- port(S, N), N < 100.")
    event = memory.remember(said("add", "Billing listens on 80", facts="port(billing, 80)")).event_id
    assert event in str(memory.db.why("low(billing)"))
    for facts, cause in (
        ("port(a, b)", "`facts`"),
        ("exclusive(likes)", "belongs to the memory"),
        ("a :- b", "not a fact"),
    ):
        assert cause in memory.remember(said("add", "Other", facts=facts)).project.warnings[0]
    memory.remember(said("update", "Billing listens on 443", target_node_id="TARGET", facts=["port(billing, 443)."]))
    assert memory.db.relation("port").rows() == [("billing", 443)]


def test_facts_go_when_a_later_telling_of_their_memory_is_superseded(memory):
    memory = Memory(memory.db, distiller=script(ECHO))
    memory.db.set_rules("input port(service: text, number: int).")
    memory.remember(said("add", "Billing listens on 80", facts="port(billing, 80)"), observed_at_unix_ms=100)
    memory.remember(said("add", "Billing listens on 80"), observed_at_unix_ms=200)
    assert len(memory.db.relation("port")) == 1
    memory.remember(said("update", "Billing listens on 443", target_node_id="TARGET"))
    assert len(memory.db.relation("port")) == 0
    memory.remember(said("add", "Billing listens on 80", facts="port(billing, 80)"), observed_at_unix_ms=50)
    assert len(memory.db.relation("port")) == 0


def test_facts_keep_to_their_scope(memory):
    memory = Memory(memory.db, distiller=script(ECHO), max_repairs=0)
    memory.db.set_rules("input port(service: text, number: int).")
    reply = memory.remember(said("add", "Billing listens on 80", facts="port(billing, 80)"), tenant_id="acme")
    assert "needs an input `port_by_scope" in reply.project.warnings[0] and not memory.db.relation("port")
    memory.db.set_rules("input port_by_scope(scope: text, service: text, number: int).", "scoped")
    memory.manage(retry=True)
    forged = said("add", "Mail is up", facts='port_by_scope("acme/default", mail, 25)')
    assert "belongs to the memory" in memory.remember(forged).project.warnings[0]
    assert memory.db.relation("port_by_scope").rows() == [("acme/default", "billing", 80)]


def test_others_write_while_a_provider_runs(memory):
    def cancelled():
        if not writes:
            writes.append(threading.Thread(target=Memory(memory.db).observe, args=("a --b--> c",)))
            writes[0].start()
            writes[0].join()
        return False

    writes = []
    memory.remember(said("add", "Mail is up"), project=False)
    assert Memory(memory.db, distiller=script(ECHO), cancelled=cancelled).manage().memories_added == 1
    memory.remember("More", project=False)
    with pytest.raises(lemmasql.Error, match="cancelled"):
        Memory(memory.db, distiller=script("import time; time.sleep(60)"), cancelled=lambda: True).manage()
    assert (memory.stats().triples, memory.stats().pending_events) == (1, 1)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (script("import time; time.sleep(60)", timeout_ms=100), "no reply within 100 ms"),
        (script("while True: print('x' * 100_000)"), "wrote more than"),
        (script("import os; os.write(1, bytes([255]))"), "UTF-8"),
        (Command(["/no/such/program"]), "cannot start"),
    ],
)
def test_a_command_that_misbehaves(command, cause):
    with pytest.raises(ProviderError, match=cause):
        command.call("x" * 300_000, Usage(), lambda: None)


@pytest.mark.parametrize(
    ("reply", "counts"),
    [
        ("{'decision': 'accept', 'node_id': first}", (1, 0, 0, 0)),
        ("{'decision': 'prune', 'node_id': first}", (0, 1, 0, 0)),
        ("{'decision': 'accept', 'node_id': 'other'}", (0, 0, 1, 0)),
        ("1 / 0", (0, 0, 0, 1)),
    ],
)
@pytest.mark.slow
def test_a_reconstructor_decides_and_cannot_fail_the_query(memory, reply, counts):
    memory.remember("invoicing runs on postgres")
    memory.remember("postgres pages noor")
    source = f"import json, sys; first = json.load(sys.stdin)['candidates'][0]['node_id']; print(json.dumps({reply}))"
    answer = Memory(memory.db, reconstructor=script(source)).query("invoicing", reconstruction_mode="force")
    walk = answer.reconstruction
    assert (
        len(walk.accepted_node_ids),
        len(walk.pruned_node_ids),
        walk.provider_schema_errors,
        walk.provider_errors,
    ) == counts
    assert len(answer.evidence) == 1 + counts[0]


def test_a_provider_may_revise_what_shares_no_word_with_the_event(memory):
    memory.remember("I live in Berlin.")
    update = said("update", "Moved to Lisbon last month.", target_node_id="TARGET")
    assert Memory(memory.db, distiller=script(ECHO)).remember(update).project.memories_updated == 1
    assert [item.text for item in memory.query("Where do I live?").evidence] == ["Moved to Lisbon last month."]


def test_neighbours_are_found_by_meaning_and_are_never_forgotten_ones(memory, model):
    memory = Memory(memory.db, embedder=model)
    texts = ["I live in Berlin.", "I rent a flat in Rome.", *(f"Invoice {n} is overdue" for n in range(40))]
    memory.forget(memory.remember_all([RememberRequest(text=text) for text in texts])[1].event_id)
    entry = entry_of(direct_event(RememberRequest(text="I moved to Lisbon last month.")))
    offered = [found.node.text for found in neighbours(memory.db, entry, model)]
    assert len(offered) == 24 and texts[0] in offered and texts[1] not in offered


def completion(content, ending="stop", **message):
    return 200, {"choices": [{"message": {"content": content, **message}, "finish_reason": ending}]}, {}


@pytest.fixture
def endpoint(monkeypatch):
    """Gives each of its `replies` in turn, and then the last again. `seen` has each request."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.seen.append((self.path, dict(self.headers), body))
            status, reply, headers = server.replies[min(len(server.seen), len(server.replies)) - 1]
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def chat(endpoint, *options):
    arguments = ["memory", "openai-provider", "--base-url", endpoint.url, "--model", "small", *options]
    return Command([sys.executable, "-m", "lemmasql", *arguments], 60_000)


def test_the_chat_provider(memory, endpoint, monkeypatch):
    fenced = '```json\n{"memories": [{"op": "add", "text": "Billing listens on 7443"}]}\n```'
    endpoint.replies = [completion("Sure!"), completion(fenced)]
    monkeypatch.setenv("CHAT_KEY", "secret")
    memory = Memory(memory.db, distiller=chat(endpoint, "--api-key-env", "CHAT_KEY"))
    assert memory.remember("so, billing moved over to 7443 today").project.distillation_repair_successes == 1
    calls = [(path, headers["Authorization"], body["model"]) for path, headers, body in endpoint.seen]
    assert calls == [("/v1/chat/completions", "Bearer secret", "small")] * 2
    assert json.loads(endpoint.seen[1][2]["messages"][1]["content"])["raw_output"].strip() == "Sure!"
    [evidence] = memory.query("billing 7443").evidence
    assert (evidence.text, evidence.snippet) == ("Billing listens on 7443", "so, billing moved over to 7443 today")


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ((429, {"error": {"message": "slow down"}}, {"Retry-After": "30"}), "rate limit.*retry after 30 s: slow down"),
        ((401, {"error": {"message": "bad key secret"}}, {}), r"key is missing or wrong.*bad key \.\.\."),
        ((400, {"error": "context too long"}, {}), "400: context too long"),
        ((200, {"error": {"message": "upstream died"}}, {}), "reported an error: upstream died"),
        ((200, ["a list"], {}), "no chat completion"),
        (completion('{"memo', "length"), "cut off"),
        (completion(None, refusal="I cannot"), "refused: I cannot"),
    ],
)
def test_each_failure_of_an_endpoint_is_named(endpoint, reply, cause):
    endpoint.replies = [reply]
    with pytest.raises(ProviderError, match=cause):
        reply_to({}, endpoint.url, "small", "secret", None)
    assert len(endpoint.seen) == 1


def test_an_endpoint_with_no_json_mode_or_a_passing_fault_works_and_gets_no_credential(endpoint, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "secret")
    unsupported = 400, {"error": "'response_format.type' must be 'json_schema' or 'text'"}, {}
    endpoint.replies = [(503, {}, {"Retry-After": "0"}), unsupported, completion("{}")]
    assert reply_to({}, endpoint.url, "small", None, None) == "{}" and "response_format" not in endpoint.seen[2][2]
    assert "secret" not in str(endpoint.seen) and "Authorization" not in str(endpoint.seen)


def test_a_refused_key_stops_the_batch_and_leaves_its_events_pending(memory, endpoint):
    endpoint.replies = [(401, {"error": "no such key"}, {})]
    memory = Memory(memory.db, distiller=chat(endpoint))
    memory.remember("One", project=False)
    assert "401" in memory.remember("Two").pending_because
    with pytest.raises(ProviderError, match="no such key"):
        memory.manage()
    assert (len(endpoint.seen), memory.stats().pending_events, memory.stats().set_aside_events) == (2, 2, 0)
