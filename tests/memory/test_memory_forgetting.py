"""Forgetting, restoring and erasing."""

import json
import time

import duckdb
import pytest
from click.testing import CliRunner
from test_memory_providers import ECHO, said, script

import lemmasql
from lemmasql.cli import lemmasql as command_line
from lemmasql.memory import Memory
from lemmasql.memory.errors import RequestError
from lemmasql.memory.storage.rows import now


def texts(memory, question, **scope):
    return [item.text for item in memory.query(question, scope=scope, search_facts=False).evidence]


def tables_with(words, folder):
    """The file may hold a text compressed, so its bytes alone prove nothing."""
    with duckdb.connect(str(folder / "kb.duckdb"), read_only=True) as file:
        tables = file.execute("SELECT schema_name, table_name FROM duckdb_tables()").fetchall()
        contents = {name: str(file.execute('FROM "{}"."{}"'.format(*name)).fetchall()).lower() for name in tables}
    return [name for name, rows in contents.items() if words in rows]


@pytest.mark.slow
def test_forgetting_withdraws_conclusions_and_restoring_brings_them_back(memory):
    memory.remember("Billing listens on 80", key="port")
    memory.db.set_rules('use memory. secure(yes) :- remembered(_, T), ends_with(T, "443").')
    memory.remember("Billing listens on 443", key="port")
    id = memory.remember("Billing listens on 443", key="port").event_id
    before = now()
    time.sleep(0.002)
    assert len(memory.forget(id, reason="that was staging").ids) == 2 and memory.forget(id).commit is None
    answer = memory.query("Does billing listen on 443?")
    assert [item.text for item in answer.evidence] == ["Billing listens on 80"] and answer.unsupported_terms == ["443"]
    assert "that was staging" in str(memory.db.why_not("secure(yes)"))
    assert texts(memory, "billing", known_at_unix_ms=before) == ["Billing listens on 443"]
    memory.restore(id)
    assert texts(memory, "billing") == ["Billing listens on 443"] and memory.db.query("secure(yes)")
    changes = [change.change for change in memory.note_changes(0)]
    assert changes == ["remembered", "remembered", "replaced", "remembered", "forgotten", "restored"]
    with pytest.raises(RequestError, match="there is no memory"):
        memory.forget(id, scope={"tenant_id": "other"})


@pytest.mark.slow
def test_a_pending_event_and_triples_can_be_forgotten(memory):
    memory.forget(memory.remember("Mail is down", project=False).event_id)
    memory.manage()
    memory.observe("Ada --works_at--> Acme", at=100)
    episode = memory.observe("Ada --works_at[0.5]--> Bolt", source="rumour").episode
    memory.forget(episode)
    assert (texts(memory, "mail"), texts(memory, "Ada")) == ([], ["Ada --works_at--> Acme"])
    memory.restore(episode)
    assert "from rumour" in str(memory.db.why('current("Ada", works_at, "Bolt")'))


def test_a_providers_facts_follow_their_memory(memory):
    memory = Memory(memory.db, distiller=script(ECHO))
    memory.db.set_rules("input port(service: text, number: int).")
    memory.remember(said("add", "Billing listens on 80", facts="port(billing, 80)"))
    update = said("update", "Billing listens on 443", target_node_id="TARGET", facts="port(billing, 443)")
    id = memory.remember(update).event_id
    memory.forget(id)
    assert memory.db.relation("port").rows() == [("billing", 80)]
    memory.restore(id)
    assert memory.db.relation("port").rows() == [("billing", 443)]


@pytest.mark.slow
def test_erased_words_are_nowhere_in_the_files(tmp_path, model):
    with lemmasql.connect(tmp_path / "kb.duckdb") as db:
        memory = Memory(db, embedder=model)
        memory.remember("The vault code is unset", key="vault", observed_at_unix_ms=1)
        db.set_rules("use memory. input pin(word: text). loud(U) :- (remembered(_, T) ; mentions(_, T)), U = upper(T).")
        long = "The vault code is zeppelin. " + "Nothing else was said. " * 60 + "Again: zeppelin."
        ids = [memory.remember(long, key="vault", observed_at_unix_ms=2).event_id]
        memory.remember("The vault code was changed", key="vault", observed_at_unix_ms=3)
        memory.forget(ids[0], reason="zeppelin is secret")
        ids.append(memory.observe("Ada --hides--> zeppelin", exclusive=["hides"], source="zeppelin log").episode)
        memory.retract("Ada --hides--> zeppelin", at=now() + 9999, source="zeppelin log", reason="the zeppelin left")
        memory.retract("Ada --hides--> zeppelin", reason="there was no zeppelin")
        provided = said("add", "The pin is zeppelin", facts="pin(zeppelin)")
        ids.append(Memory(db, distiller=script(ECHO), embedder=model).remember(provided).event_id)
        ids.append(memory.remember("A pending zeppelin", project=False).event_id)
        assert db.query("memory_word(word: zeppelin)")
        for id in ids:
            memory.forget(id, reason="private", erase=True)
        with pytest.raises(RequestError, match="was erased"):
            memory.restore(ids[0])
        for _ in range(2):
            assert texts(memory, "vault code") == ["The vault code was changed"]
            assert texts(memory, "vault code", as_of_unix_ms=2) == ["The vault code is unset"]
            assert memory.integrity().ok and memory.stats().pending_events == 0
            memory.rebuild()
        assert db.health().ok
    assert tables_with("zeppelin", tmp_path) == [] and tables_with("was changed", tmp_path)
    assert not any(b"zeppelin" in path.read_bytes().lower() for path in tmp_path.iterdir())


def test_a_second_call_finishes_an_interrupted_erasure(tmp_path, model, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    with lemmasql.connect(tmp_path / "kb.duckdb") as db:
        memory = Memory(db, embedder=model)
        id = memory.observe("Ada --hides--> zeppelin").episode
        memory.retract("Ada --hides--> zeppelin")
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(lemmasql.Database, "erase", interrupt)
            memory.forget(id, erase=True)
        memory.forget(id, erase=True)
    assert tables_with("zeppelin", tmp_path) == []


def test_earlier_reasons_leave_the_ledger_with_what_they_were_given_for(memory):
    id, other = (memory.remember(text).event_id for text in ("The code is zeppelin", "The door is red"))
    memory.forget(other, reason="repainted")
    memory.forget(id, reason="zeppelin is secret")
    memory.restore(id, reason="zeppelin is public")
    memory.forget(id, reason="on request", erase=True)
    assert [change.text for change in memory.note_changes(0) if change.text] == ["repainted", "on request"]
    assert not memory.db.sql("FROM lemmasql.ledger WHERE contains(fact, 'zeppelin')")
    memory.restore(other)
    assert texts(memory, "door") == ["The door is red"]


@pytest.mark.slow
def test_the_command_line(tmp_path):
    def run(*arguments):
        result = CliRunner().invoke(command_line, ["memory", *arguments, "--db", str(tmp_path / "kb.duckdb")])
        assert result.exit_code == 0, result.output
        return result.stdout

    first = json.loads(run("remember", "The port is 80", "--source", "wiki"))["event_id"]
    second = json.loads(run("remember", "The port is 443", "--replaces", first, "--key", "port"))["event_id"]
    run("forget", second, "--reason", "wrong host")
    assert "The port is 80 (from wiki" in run("context", "port")
    run("restore", second)
    assert run("query", "port").startswith("- The port is 443")
    assert json.loads(run("forget", second, "--erase"))["erased"] and "443" not in run("query", "port")
