"""Runs a suite in a fresh store, and reports its scores and what they cost in tokens."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Sequence
from statistics import mean
from typing import Any

from lemmasql import Database, connect
from lemmasql.memory.evaluation.suites import Case, CaseReconstruction, Suite
from lemmasql.memory.memory import Memory
from lemmasql.memory.models import MODES, Answer, Event, ProjectReport, QueryRequest, QueryScope, Reconstruction
from lemmasql.memory.storage.ledger import scope_fields
from lemmasql.memory.storage.rows import DIRECT
from lemmasql.memory.words import clip, tokens

SCORE_KIND = "effective_expectation_pass_rate"
PROVIDER_COUNTS = [f"reconstruction_{name}" for name in Reconstruction.model_fields if name.startswith("provider_")]
Report = dict[str, Any]


def evaluate(
    suite: Suite, opener: Callable[[Database], Memory] = Memory, path: str | None = None, **overrides: Any
) -> Report:
    """`overrides` are fields of a query, which then apply to every case."""
    projected, cases = ProjectReport(), []
    with connect() as db:
        memory = opener(db)
        for number, case in enumerate(suite.cases):
            request = _request(suite, case, overrides)
            report = memory.ingest(_events(case, number, request.scope)).project or ProjectReport()
            started = time.perf_counter()
            answer = memory.query(request)
            latency = round((time.perf_counter() - started) * 1000)
            cases.append(_scores(case, answer) | _costs(case, request, answer, report) | {"latency_ms": latency})
            projected.add(report)
        stats = memory.stats().model_dump()
    source = {"suite_path": path, "suite": suite.source and suite.source.model_dump()}
    head = {"contract_version": suite.contract_version, "suite": suite.name, "source": source}
    tail = {"project": projected.model_dump(exclude={"warnings"}), "stats": stats, "case_reports": cases}
    return head | _totals(cases) | _economics(cases, projected) | tail


def _request(suite: Suite, case: Case, overrides: dict[str, Any]) -> QueryRequest:
    walk = case.reconstruction or CaseReconstruction()
    scope = QueryScope.of(
        tenant_id=case.tenant_id or suite.tenant_id,
        project_id=case.project_id or (suite.project_id if suite.shared_haystack else f"{suite.project_id}-{case.id}"),
        environment_id=case.environment_id or suite.environment_id,
        as_of_unix_ms=case.as_of_unix_ms,
        known_at_unix_ms=case.known_at_unix_ms,
    )
    fields = {
        "max_tokens": case.max_tokens,
        "reconstruction_mode": walk.mode,
        "max_reconstruction_steps": walk.max_steps,
        "max_reconstruction_tokens": walk.max_tokens,
    }
    fields |= {name: value for name, value in overrides.items() if value is not None}
    return QueryRequest.of(question=case.question, scope=scope, modes=case.modes, **fields)


def _events(case: Case, number: int, scope: QueryScope) -> Iterable[Event]:
    """Gives each event a trace of its own, so that none is found merely for standing beside another."""
    for position, event in enumerate(case.events):
        yield Event.of(
            **scope_fields(scope),
            **event.model_dump(exclude={"kind", "key"}),
            source=DIRECT,
            payload={"key": event.key},
            trace_id=f"eval-{number}-{position}",
            span_id="write",
            span_kind="memory.write",
            name=event.kind,
        )


def _scores(case: Case, answer: Answer) -> Report:
    texts = {
        "answer": [answer.answer],
        "evidence": [text for item in answer.evidence for text in (item.text, item.snippet) if text],
        "stale": [stale.summary for stale in answer.stale_assumptions],
        "contradiction": [revision.summary for revision in answer.contradictions],
    }
    checks, reasons = [], []
    for field, expected in case.expectations:
        _, part, wish = field.split("_")
        holder = next((text for text in texts[part] if expected.casefold() in text.casefold()), None)
        matched = (holder is None) == (wish == "absent")
        checks.append({"field": field, "expected": expected, "matched": matched, "matched_text": holder})
        reasons += [] if matched else [f"the {part} {'lacks' if holder is None else 'holds'} {expected!r}"]
    content = 1 - len(reasons) / len(checks)
    if is_gated := case.expected_tier not in (None, answer.tier_used):
        reasons.append(f"the tier is {answer.tier_used}, and not {case.expected_tier}")
    return {
        "id": case.id,
        "ability": case.ability,
        "question": case.question,
        "passed": not reasons,
        "score_kind": SCORE_KIND,
        "score": 0.0 if is_gated else content,
        "content_score": content,
        "baseline_full_context_score": case.baseline_full_context_score,
        "hard_gate_failed": is_gated,
        "checks_total": len(checks),
        "checks_matched": sum(check["matched"] is True for check in checks),
        "checks_failed": sum(check["matched"] is False for check in checks),
        "expectations": checks,
        "failure_reasons": reasons,
    }


def _costs(case: Case, request: QueryRequest, answer: Answer, projected: ProjectReport) -> Report:
    walk = (answer.reconstruction or Reconstruction(mode=request.reconstruction_mode, reason="")).model_dump()
    walk |= {"reason": walk["reason"] or None, "steps": walk.pop("steps_used"), "tokens": walk.pop("tokens_spent")}
    kept = ("events_projected", "events_skipped", "source_token_estimate", "projected_memory_token_estimate")
    return {
        **request.scope.model_dump(),
        "max_tokens": request.max_tokens,
        "modes": request.modes or list(MODES),
        "tier_used": answer.tier_used,
        "routing_reason": answer.routing.reason,
        "routing_confidence": answer.routing.confidence,
        "routed_modes": answer.routing.routed_modes,
        **{f"reconstruction_{name}": value for name, value in walk.items()},
        "token_estimate": answer.token_estimate,
        "answer_tokens": tokens(answer.answer),
        "evidence_tokens": sum(item.token_estimate for item in answer.evidence),
        "evidence_count": len(answer.evidence),
        "stale_assumption_count": len(answer.stale_assumptions),
        "contradiction_count": len(answer.contradictions),
        "source_events": len(case.events),
        **projected.model_dump(include={*kept, "stored_memories_touched"}),
        "evidence_node_ids": [item.node_id for item in answer.evidence],
        "evidence_texts": [item.text for item in answer.evidence],
        "answer_excerpt": clip(answer.answer, 400),
    }


def _total(cases: Sequence[Report], field: str) -> int:
    return sum(case[field] for case in cases)


def _grouped(cases: Sequence[Report], field: str) -> list[tuple[str, list[Report]]]:
    return [(key, [case for case in cases if case[field] == key]) for key in sorted({case[field] for case in cases})]


def _tally(cases: Sequence[Report]) -> Report:
    return {"cases": len(cases), "passed": _total(cases, "passed"), "score": mean(case["score"] for case in cases)}


def _totals(cases: Sequence[Report]) -> Report:
    compared = [case for case in cases if case["baseline_full_context_score"] is not None]
    baseline = mean(case["baseline_full_context_score"] for case in compared) if compared else None
    return {
        **_tally(cases),
        "failed": len(cases) - _total(cases, "passed"),
        "score_kind": SCORE_KIND,
        **{name: _total(cases, name) for name in ("checks_total", "checks_matched", "checks_failed")},
        "baseline_full_context_score": baseline,
        "context_saturation_gap": None if baseline is None else max(0.0, baseline - _tally(compared)["score"]),
        "ability_scores": [{"ability": ability, **_tally(group)} for ability, group in _grouped(cases, "ability")],
    }


def _economics(cases: Sequence[Report], projected: ProjectReport) -> Report:
    source, kept = projected.source_token_estimate, projected.projected_memory_token_estimate
    touched = max(1, projected.stored_memories_touched)
    tiers = [
        {
            "tier": tier,
            "requests": len(group),
            "latency_ms_sum": _total(group, "latency_ms"),
            "tokens_into_context": _total(group, "evidence_tokens"),
        }
        for tier, group in _grouped(cases, "tier_used")
    ]
    return {
        "source_tokens_per_stored_memory": source / touched,
        "projected_tokens_per_stored_memory": kept / touched,
        "projected_to_source_token_ratio": kept / max(1, source),
        "query_latency_ms_sum": _total(cases, "latency_ms"),
        "tokens_into_context_total": _total(cases, "evidence_tokens"),
        **{
            f"{part}_tokens_total": _total(cases, f"{part}_tokens") for part in ("answer", "evidence", "reconstruction")
        },
        **{name: _total(cases, name) for name in PROVIDER_COUNTS},
        "tier_metrics": tiers,
    }
