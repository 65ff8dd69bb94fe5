"""Counts what the server does. No label comes from a caller, so their number is bounded."""

from __future__ import annotations

from collections import defaultdict

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, Summary, generate_latest

from lemmasql.memory.models import Answer, ProjectReport, Reconstruction
from lemmasql.server.http import models
from lemmasql.server.workers import Workers

DISTILLATION = [name for name in ProjectReport.model_fields if name.startswith("distillation_")]
RECONSTRUCTION = [name for name in Reconstruction.model_fields if name.startswith("provider_")]
SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


class Metrics:
    def __init__(self, workers: Workers) -> None:
        self.workers, self.registry = workers, CollectorRegistry()
        registry = self.registry

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(name, meaning, labels, "lemmasql", registry=registry)

        self.requests = counter("requests", "Requests.", "route", "outcome")
        self.busy = counter("db_busy_requests", "Requests refused with 503.")
        self.late = counter("db_timeout_requests", "Requests cancelled with 504.")
        self.tokens = counter("query_tokens", "Tokens of evidence returned.", "tier")
        names = [*DISTILLATION, *(f"reconstruction_{name}" for name in RECONSTRUCTION)]
        self.providers = {name: counter(name, f"The sum of `{name}` over replies.") for name in names}
        self.seconds = Histogram("lemmasql_request_seconds", "Latency.", ["route"], registry=registry, buckets=SECONDS)
        self.queries = Summary("lemmasql_query_seconds", "Latency of memory queries.", ["tier"], registry=registry)
        Gauge("lemmasql_db_tasks", "Calls running or waiting.", registry=registry).set_function(lambda: workers.busy)
        held = Gauge("lemmasql_store_held", "1 while the server has the file.", registry=registry)
        held.set_function(lambda: workers.watchdog.is_held)
        ProcessCollector("lemmasql", registry=registry)

    def served(self, route: str, outcome: models.Outcome, status: int, seconds: float) -> None:
        self.requests.labels(route, outcome).inc()
        self.seconds.labels(route).observe(seconds)
        self.busy.inc(status == 503)
        self.late.inc(status == 504)

    def projected(self, report: ProjectReport | None) -> None:
        for name in DISTILLATION if report else ():
            self.providers[name].inc(getattr(report, name))

    def answered(self, answer: Answer, seconds: float) -> None:
        self.queries.labels(answer.tier_used).observe(seconds)
        self.tokens.labels(answer.tier_used).inc(sum(item.token_estimate for item in answer.evidence))
        for name in RECONSTRUCTION if answer.reconstruction else ():
            self.providers[f"reconstruction_{name}"].inc(getattr(answer.reconstruction, name))

    def text(self) -> bytes:
        return generate_latest(self.registry)

    def data(self) -> models.Metrics:
        found: dict[str, dict[tuple[str, ...], float]] = defaultdict(dict)
        for sample in (sample for metric in self.registry.collect() for sample in metric.samples):
            found[sample.name.removeprefix("lemmasql_")][tuple(sample.labels.values())] = sample.value
        requests = [
            {"route": route, "outcome": outcome, "count": count}
            for (route, outcome), count in sorted(found["requests_total"].items())
        ]
        tiers = [
            {
                "tier": tier[0],
                "requests": count,
                "latency_ms_sum": found["query_seconds_sum"][tier] * 1000,
                "tokens_into_context": found["query_tokens_total"][tier],
            }
            for tier, count in found["query_seconds_count"].items()
        ]
        return models.Metrics.of(
            requests=requests,
            db_busy_requests=found["db_busy_requests_total"][()],
            db_timeout_requests=found["db_timeout_requests_total"][()],
            db_tasks=self.workers.busy,
            store_held=self.workers.watchdog.is_held,
            providers={name: found[f"{name}_total"][()] for name in self.providers},
            tiers=tiers,
        )
