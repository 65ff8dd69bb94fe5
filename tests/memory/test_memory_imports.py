"""Span files and journals, through the command line too."""

import json
import sqlite3
from contextlib import closing

import pytest
from click.testing import CliRunner

from lemmasql.cli import lemmasql
from lemmasql.memory.errors import RequestError
from lemmasql.memory.imports import journal_events, span_events

NINE = 1772442000000  # 2026-03-02 09:00 UTC
WRITE = {"trace_id": "t", "span_id": "s", "kind": "memory.write", "input": {"kind": "Runbook", "text": "Drain first"}}


def spans(tmp_path, *objects, encoding="utf-8"):
    path = tmp_path / "spans.jsonl"
    lines = (span if isinstance(span, str) else json.dumps(span, ensure_ascii=False) for span in objects)
    path.write_text("\r\n\r\n".join(lines), encoding=encoding)
    return path


def journal(tmp_path, *steps):
    path = tmp_path / "jour#nal?.db"
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("CREATE TABLE runs (id, agent, status, input, created_at, updated_at)")
        db.execute("INSERT INTO runs VALUES ('r7', 'ops', 'completed', 'tidy up', 5, 9)")
        columns = "run_id, seq, kind, status, request, result, tool_name, tool_use_id, attempt, started_at, finished_at"
        db.execute(f"CREATE TABLE steps ({columns})")
        db.executemany("INSERT INTO steps VALUES ('r7', ?, ?, ?, ?, ?, ?, NULL, 1, 6, 7)", steps)
    return path


def test_times_are_read_in_their_units(tmp_path):
    times = [
        "2026-03-02T10:00:00+01:00",
        "2026-03-02t09:00:00.000000000z",
        NINE / 1000,
        str(NINE),
        NINE * 1000,
        NINE * 10**6,
    ]
    events = span_events(spans(tmp_path, *({"name": "x", "start_time": time} for time in times)), {})
    assert [event.observed_at_unix_ms for event in events] == [NINE] * len(times)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_spans_become_events(tmp_path, encoding):
    read = {"span_kind": "memory.read", "input": {"query": "who?"}, "output": "Zoë\u2028B", "tenant_id": "own"}
    call = {
        "attributes": {"beater.span.kind": "tool.call"},
        "run_id": "x",
        "output": [{"ok": True}],
        "project_id": "own",
    }
    events = span_events(spans(tmp_path, WRITE, read, call, encoding=encoding), {"project_id": "p", "tenant_id": None})
    assert [(event.label, event.name, event.text) for event in events] == [
        ("local/p", "procedure", "Drain first"),
        ("own/p", "episode", "memory read question: who? answer: Zoë B"),
        ("local/p", "tool.call", "beater.span.kind: tool.call ok: true"),
    ]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{", "not JSON"),
        ("[1]", "one JSON object"),
        ("{}", "no text"),
        ('{"name": "a", "seq": 0}', "`seq`"),
        ('{"name": "a", "timestamp": "noon"}', "`timestamp`"),
        ('{"name": "a", "timestamp": 1e300}', "observed_at"),
        ('{"name": "\\ud800"}', ""),
        ("[" * 100_000, "nested"),
    ],
    ids=range(8),
)
def test_a_bad_line_is_named_and_nothing_is_imported(memory, tmp_path, line, cause):
    with pytest.raises(RequestError, match=f"spans.jsonl:3: .*{cause}"):
        memory.import_jsonl(spans(tmp_path, WRITE, line))
    assert memory.stats().ledger_events == 0


def test_a_journal_gives_its_finished_steps(memory, tmp_path):
    write = json.dumps({"input": WRITE["input"]})
    path = journal(
        tmp_path,
        (1, "llm_call", "FAILED", '{"prompt": "hi"}', '"timeout"', None),
        (2, "tool_call", "completed", write, None, "memory_write"),
        (3, "tool_call", "failed", write, None, "memory.write"),
        (4, "tool_call", "started", "{", None, "shell"),
    )
    assert [
        (event.span_id, event.span_kind, event.name, event.text, event.observed_at_unix_ms)
        for event in journal_events(path, {})[0]
    ] == [
        ("step-1", "llm.call", "ops:llm_call", "run input: tidy up request: prompt: hi result: timeout", 6000),
        ("step-2", "memory.write", "procedure", "Drain first", 6000),
    ]
    counts = {"rows_seen": 4, "rows_skipped": 2, "events_inserted": 2, "events_duplicate": 0}
    assert memory.import_beater_js(path).model_dump()["import"] == counts
    assert memory.import_beater_js(path).counts.events_duplicate == 2


def test_a_bad_journal_is_named(tmp_path):
    with pytest.raises(RequestError, match="run r7, seq 5: this is not JSON"):
        journal_events(journal(tmp_path, (5, "llm_call", "success", "{", None, None)), {})
    with pytest.raises(RequestError, match=r"no beater\.js journal"):
        journal_events(spans(tmp_path, WRITE), {})


def test_the_commands(tmp_path):
    def run(*arguments, status=0):
        result = CliRunner().invoke(lemmasql, ["memory", "--db", str(tmp_path / "m.duckdb"), *map(str, arguments)])
        assert result.exit_code == status, result.output
        return result

    assert "spans.jsonl:1" in run("import-jsonl", "--path", spans(tmp_path, "?"), status=1).stderr
    run("import-jsonl", "--path", spans(tmp_path, WRITE), "--no-project", "--tenant", "t")
    assert json.loads(run("stats").stdout)["pending_events"] == 1
    assert json.loads(run("manage").stdout)["memories_added"] == 1
    answer = json.loads(run("query", "how to drain", "--tenant", "t", "--json").stdout)
    assert answer["cited_spans"] == [
        {"tenant_id": "t", "project_id": "default", "trace_id": "t", "span_id": "s", "seq": 1}
    ]
    assert run("query", "how to drain").stdout.startswith("No matching memory")
    assert "--distiller-command" in run("manage", "--distiller", "provider-command", status=2).stderr
    assert "help: " in run("query", "drain", "--embedder", tmp_path, status=1).stderr


def test_any_status_that_a_tracer_writes_is_imported(tmp_path):
    statuses = [{"code": 2, "message": "disk full"}, {"status_code": "OK"}, {}, 1, 503, " done ", "", False]
    path = spans(tmp_path, *({"name": "x" * 600, "status": status, "tenant_id": 7} for status in statuses))
    events = span_events(path, {})
    assert [event.status for event in events] == ["error", "ok", "ok", "ok", "503", "done", "ok", "error"]
    assert "disk full" in events[0].text and events[0].tenant_id == "7"
