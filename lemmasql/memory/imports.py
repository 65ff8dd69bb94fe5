"""Reads other programs' records as events: span JSONL, and the journals of beater.js."""

from __future__ import annotations

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from math import isfinite
from pathlib import Path
from typing import Any

from lemmasql.errors import Diagnostic
from lemmasql.memory.errors import RequestError
from lemmasql.memory.models import Event, Scope, kind_named
from lemmasql.memory.storage.rows import millis, now
from lemmasql.memory.words import clip, digest

LONGEST_EVENT = 2400  # bytes
LONGEST_LABEL = 490  # bytes
STATUS_CODES = {0: "unset", 1: "ok", 2: "error"}  # OpenTelemetry's
CORRECT = "correct it; nothing was imported"
SUCCESSES = frozenset({"completed", "complete", "succeeded", "success"})
FAILURES = frozenset({"failed", "error", "errored", "cancelled", "canceled"})
STEPS = """
    SELECT run_id, seq, kind, steps.status, request, result, tool_name, tool_use_id, attempt, started_at, finished_at,
        agent, input, runs.status AS run_status, runs.created_at AS run_created_at
    FROM steps LEFT JOIN runs ON runs.id = run_id ORDER BY runs.created_at, run_id, seq
"""
NOT_IN_PAYLOAD = frozenset({"run_id", "seq", "kind", "status", "started_at", "input"})

Location = str | os.PathLike[str]
Given = Mapping[str, str | None]


def _refusal(place: str, cause: str, remedy: str = CORRECT) -> RequestError:
    return RequestError(Diagnostic("import", f"{place}: {cause}", help=remedy))


@contextmanager
def _at(place: str, form: str = CORRECT) -> Iterator[None]:
    try:
        yield
    except RequestError as error:
        raise _refusal(place, error.diagnostics[0].message) from None
    except json.JSONDecodeError as error:
        raise _refusal(place, f"this is not JSON: {error.msg}, at character {error.pos + 1}", form) from None
    except RecursionError:
        raise _refusal(place, "it is nested too deeply") from None
    except (ValueError, OverflowError) as error:
        raise _refusal(place, str(error)) from None


def _chosen(scope: Given) -> dict[str, str]:
    chosen = {name: value for name, value in scope.items() if value is not None}
    Scope.of(**chosen)
    return chosen


# Spans


def span_events(path: Location, scope: Given) -> list[Event]:
    chosen, time, events = _chosen(scope), now(), []
    try:
        data = Path(path).read_bytes()
        text = data.decode(json.detect_encoding(data))
    except OSError as error:
        raise _refusal(str(path), error.strerror or "it cannot be read", "check the path") from None
    except UnicodeDecodeError as error:
        raise _refusal(
            f"{path}:{error.object[: error.start].count(10) + 1}", "this is not UTF-8", "save it as UTF-8"
        ) from None
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            with _at(f"{path}:{number}", "write each span whole on one line, with no list around them"):
                events.append(_span(json.loads(line), chosen, time))
    return events


def _span(span: object, scope: Given, time: int) -> Event:
    if not isinstance(span, dict):
        raise ValueError("each line must be one JSON object")
    attributes, content = _member(span, "attributes"), digest(json.dumps(span, sort_keys=True))
    kinds = (
        span.get("span_kind"),
        *_members(attributes, "openinference.span.kind", "beater.span.kind"),
        span.get("kind"),
    )
    kind = _first_text(kinds) or "agent.step"
    name, text = _memory_span(kind, [span], span.get("input"), span.get("output"))
    if not (text := text or " ".join(_flattened(span))).strip():
        raise ValueError("the span has no text")
    own = {name: _label(span[name]) for name in Scope.model_fields if span.get(name) is not None}
    own |= {} if span.get("seq") is None else {"seq": span["seq"]}
    ids = {name: content if span.get(name) is None else span[name] for name in ("trace_id", "span_id")}
    return Event.of(
        **{**own, **scope},
        **{name: _label(value) for name, value in ids.items()},
        source="beater-agents.canonical-jsonl",
        span_kind=clip(kind, LONGEST_LABEL),
        name=clip(name or _first_text([_label(span.get("name"))]) or kind, LONGEST_LABEL),
        status=_status(span.get("status")),
        text=clip(text, LONGEST_EVENT),
        payload=span,
        observed_at_unix_ms=_start_of(span, time),
        ingested_at_unix_ms=time,
    )


def _label(value: object) -> object:
    """An id or a name may be a whole number."""
    return str(value) if type(value) is int else value


def _status(value: object) -> str:
    """OpenTelemetry writes a status as a code, or as an object that has one.

    >>> [_status(value) for value in ("failed", 2, {"code": "STATUS_CODE_ERROR"}, {"status_code": "OK"}, 404, None)]
    ['failed', 'error', 'error', 'ok', '404', 'ok']
    """
    if isinstance(value, dict):
        code = next((code for code in _members(value, "code", "status_code", "statusCode") if code is not None), None)
        return _status(code).lower().removeprefix("status_code_")
    if isinstance(value, bool):
        return "ok" if value else "error"
    if isinstance(value, int):
        return STATUS_CODES.get(value, str(value))
    return clip(str(value or ""), LONGEST_LABEL) or "ok"


def _start_of(span: dict[str, Any], otherwise: int) -> int:
    for name in ("start_time_unix_ms", "start_time_ms", "timestamp_unix_ms", "start_time", "startTime", "timestamp"):
        if (value := span.get(name)) is not None:
            if (time := _millis(value, in_millis=name.endswith("_ms"))) is None:
                raise ValueError(f"`{name}` is {value!r:.60}, which is neither an RFC 3339 time nor a number")
            return time
    return otherwise


def _millis(value: object, in_millis: bool) -> int | None:
    """The size of a number tells its unit. A time with no zone is in UTC.

    >>> {_millis(it, False) for it in (1772442000, 1772442000e3, "1772442000000000", 1772442000 * 10**9)}
    {1772442000000}
    """
    if isinstance(value, str):
        try:
            value = int(value) if value.isdigit() else float(value)
        except ValueError:
            with suppress(ValueError):
                return millis(datetime.fromisoformat(str(value).strip().upper()))
    if isinstance(value, bool) or not isinstance(value, int | float) or not isfinite(value):
        return None
    if value >= 10**15:
        return int(value // (10**6 if value >= 10**18 else 10**3))
    return round(value * 1000 if 10**9 <= value < 10**12 and not in_millis else value)


# Journals


def journal_events(path: Location, scope: Given) -> tuple[list[Event], int]:
    """Returns the events, and the number of steps skipped because they are unfinished or failed writes."""
    chosen, time, events, skipped = _chosen(scope), now(), [], 0
    if not os.path.isfile(path):
        raise _refusal(str(path), "there is no such file", "a journal is usually at .beater/journal.db")
    try:
        with closing(sqlite3.connect(f"{Path(path).resolve().as_uri()}?mode=ro", uri=True)) as journal:
            journal.row_factory = sqlite3.Row
            steps = list(map(dict, journal.execute(STEPS)))
    except sqlite3.Error as error:
        raise _refusal(str(path), f"this is no beater.js journal ({error})", "check the path") from None
    for step in steps:
        with _at(f"{path}, run {step['run_id']}, seq {step['seq']}"):
            if event := _step(step, chosen, time):
                events.append(event)
            else:
                skipped += 1
    return events, skipped


def _step(step: dict[str, Any], scope: Given, time: int) -> Event | None:
    status, kind = str(step["status"]).strip().lower(), _step_kind(step)
    if status not in SUCCESSES and (status not in FAILURES or kind == "memory.write"):
        return None
    if step["agent"] is None:
        raise ValueError("its run is not in the journal")
    if not isinstance(step["started_at"], int | float):
        raise ValueError(f"`started_at` is {step['started_at']!r:.60}, and not Unix seconds")
    step |= {name: json.loads(str(step[name])) for name in ("request", "result") if step[name] is not None}
    name, text = _memory_span(kind, [step["request"], step["result"]], step["request"], step["result"])
    parts = {"run input": step["input"], "request": step["request"], "result": step["result"]}
    whole = " ".join(f"{label}: {shown}" for label, part in parts.items() if (shown := " ".join(_flattened(part))))
    return Event.of(
        **scope,
        source="beater.js.journal",
        trace_id=step["run_id"],
        span_id=step["tool_use_id"] or f"step-{step['seq']}",
        seq=step["seq"],
        span_kind=kind,
        name=name or step["tool_name"] or f"{step['agent']}:{step['kind']}",
        status=step["status"],
        text=clip(text or whole or kind, LONGEST_EVENT),
        payload={name: value for name, value in step.items() if name not in NOT_IN_PAYLOAD},
        observed_at_unix_ms=round(step["started_at"] * 1000),
        ingested_at_unix_ms=time,
    )


def _step_kind(step: dict[str, Any]) -> str:
    tool = str(step["tool_name"]).lower().replace("_", ".")
    if step["kind"] == "tool_call":
        return tool if tool in ("memory.read", "memory.write") else "tool.call"
    return "llm.call" if step["kind"] == "llm_call" else str(step["kind"])


# Both


def _member(value: object, name: str) -> Any:
    return value.get(name) if isinstance(value, dict) else None


def _members(value: object, *names: str) -> list[Any]:
    return [_member(value, name) for name in names]


def _first_text(values: Iterable[object]) -> str | None:
    return next((value.strip() for value in values if isinstance(value, str) and value.strip()), None)


def _flattened(value: object, key: str = "") -> Iterator[str]:
    """Yields the leaves of a JSON value as `key: value`, without ids and versions."""
    if isinstance(value, dict):
        for name, member in value.items():
            if not (name in ("id", "version") or name.endswith(("_id", "Id", "_version", "Version"))):
                yield from _flattened(member, name)
    elif isinstance(value, list):
        for member in value:
            yield from _flattened(member, key)
    elif value is not None and str(value).strip():
        shown = value if isinstance(value, str) else json.dumps(value, default=repr)
        yield f"{key}: {shown}" if key else shown


def _memory_span(kind: str, places: list[Any], asked: object, answered: object) -> tuple[str | None, str | None]:
    """The name and text of a span that wrote to a memory or read from one."""
    if kind == "memory.write":
        name = next(filter(None, (kind_named(named) for place in places for named in _kinds_in(place))), "fact")
        return name, _first_text(found for place in places for found in _texts_in(place))
    if kind == "memory.read":
        question = _first_text(_said(asked, "input", "question", "query", "input", "text"))
        answer = _first_text(_said(answered, "output", "answer", "summary", "output", "text"))
        said = [f"{label}: {part}" for label, part in (("question", question), ("answer", answer)) if part]
        return "episode", " ".join(["memory read", *said]) if said else None
    return None, None


def _said(value: object, wrapper: str, *names: str) -> list[object]:
    return [value, *_members(value, *names), *_members(_member(value, wrapper), *names)]


def _kinds_in(place: object) -> list[object]:
    inner = (
        named
        for part in _members(place, "input", "payload", "output")
        for named in _members(part, "kind", "memory_kind")
    )
    attributes = _members(_member(place, "attributes"), "beater.memory.kind", "memory.kind")
    return [*attributes, *inner, *_members(place, "memory_kind", "node_kind", "name", "kind")]


def _texts_in(place: object) -> list[object]:
    parts = (place, *_members(place, "input", "payload", "output"))
    return [found for part in parts for found in (part, *_members(part, "memory", "text", "content", "value"))]
