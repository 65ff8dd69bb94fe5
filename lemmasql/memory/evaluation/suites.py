"""Version 1 of the eval contract: a suite of cases, and its report."""

from __future__ import annotations

import os
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationError, model_validator

from lemmasql.memory.errors import bad_request, described
from lemmasql.memory.models import (
    AnyKind,
    Budget,
    Millis,
    Model,
    Modes,
    Name,
    Question,
    ReconstructionMode,
    Steps,
    Text,
    Tier,
)

Ability = Literal[
    "static_state_recall",
    "dynamic_state_tracking",
    "workflow_knowledge",
    "environment_gotcha",
    "premise_awareness",
    "compositional_reasoning",
    "other",
]
Expected = Annotated[list[Text], Field(default_factory=list)]


class SuiteSource(Model):
    name: str | None = None
    uri: str | None = None
    revision: str | None = None


class CaseEvent(Model):
    kind: AnyKind
    text: Text
    key: Name | None = None
    observed_at_unix_ms: Millis | None = None
    ingested_at_unix_ms: Millis | None = None


class CaseReconstruction(Model):
    mode: ReconstructionMode = "off"
    max_steps: Steps = 4
    max_tokens: Annotated[int, Field(ge=1)] = 2000


class Case(Model):
    id: Name
    question: Question
    events: Annotated[list[CaseEvent], Field(min_length=1)]
    ability: Ability = "other"
    tenant_id: Name | None = None
    project_id: Name | None = None
    environment_id: Name | None = None
    as_of_unix_ms: Millis | None = None
    known_at_unix_ms: Millis | None = None
    require_fresh: bool = False  # in the contract, though evidence is always fresh
    max_tokens: Budget = 1200
    modes: Modes | None = None
    reconstruction: CaseReconstruction | None = None
    baseline_full_context_score: Annotated[float, Field(ge=0, le=1)] | None = None
    expected_tier: Tier | None = None
    expected_answer_contains: Expected
    expected_evidence_contains: Expected
    expected_stale_contains: Expected
    expected_contradiction_contains: Expected
    expected_answer_absent: Expected
    expected_evidence_absent: Expected

    @property
    def expectations(self) -> list[tuple[str, str]]:
        return [(name, text) for name, texts in self if name.endswith(("_contains", "_absent")) for text in texts]

    @model_validator(mode="after")
    def _expects_something(self) -> Self:
        if not self.expectations:
            raise ValueError("a case needs at least one expected text")
        return self


class Suite(Model):
    contract_version: Literal[1] = 1
    name: Name
    source: SuiteSource | None = None
    tenant_id: Name = "local"
    project_id: Name = "eval"
    environment_id: Name | None = None
    shared_haystack: bool = False
    cases: Annotated[list[Case], Field(min_length=1)]

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if repeated := [id for id, count in Counter(case.id for case in self.cases).items() if count > 1]:
            raise ValueError(f"two cases have the id `{repeated[0]}`")
        for number, case in enumerate(self.cases):
            for position, event in enumerate(case.events):
                if event.observed_at_unix_ms is None:
                    event.observed_at_unix_ms = 1000 + 10_000 * number + 1000 * position
                if event.ingested_at_unix_ms is None:
                    event.ingested_at_unix_ms = event.observed_at_unix_ms
                if event.ingested_at_unix_ms < event.observed_at_unix_ms:
                    raise ValueError(f"event {position} of case `{case.id}` is ingested before it is observed")
        return self


def read_suite(path: str | os.PathLike[str]) -> Suite:
    try:
        return Suite.model_validate_json(Path(path).read_bytes().removeprefix("\ufeff".encode()))
    except OSError as error:
        raise bad_request(f"{path}: {error.strerror}", "check the path") from None
    except ValidationError as error:
        raise bad_request(f"{path}: {described(error)}", "a suite follows version 1 of the contract") from None
