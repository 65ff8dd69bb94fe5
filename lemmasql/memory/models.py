"""The requests and replies that Python, the command line, MCP and HTTP share."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from lemmasql.memory.errors import bad_request, described

LONGEST_TEXT = 1_000_000  # characters
LONGEST_QUESTION = 10_000
LONGEST_NAME = 500
LONGEST_REASON = 2000
ALL_EVENTS = 10**9  # as a limit
LAST_MS = 253_402_300_799_999  # the end of the year 9999
SMALLEST_BUDGET = 5  # tokens, which "No matching memory." takes
STILL_PENDING = "it is recorded, but will not be found until `lemmasql memory manage` has distilled it"

Kind = Literal["fact", "episode", "procedure", "state", "gotcha", "anti_memory", "tag", "topic", "entity_cue"]
Mode = Literal["semantic", "episodic", "procedural", "gotcha", "state"]
Tier = Literal["cue_seed", "activation", "active_reconstruction"]
ReconstructionMode = Literal["off", "auto", "force"]

KINDS: tuple[Kind, ...] = get_args(Kind)
MODES: tuple[Mode, ...] = get_args(Mode)
KIND_NAMES: dict[str, Kind] = {
    **{kind: kind for kind in KINDS},
    "semantic": "fact",
    "episodic": "episode",
    "procedural": "procedure",
    "runbook": "procedure",
    "workflow": "procedure",
    "failure": "gotcha",
    "anti-memory": "anti_memory",
    "antimemory": "anti_memory",
}


def kind_named(name: object) -> Kind | None:
    return KIND_NAMES.get(name.strip().lower()) if isinstance(name, str) else None


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be blank")
    return text


def _unpadded(text: str) -> str:
    if text != text.strip():
        raise ValueError("must not start or end with a space")
    return text


Text = Annotated[str, Field(max_length=LONGEST_TEXT), AfterValidator(_filled)]
Question = Annotated[str, Field(max_length=LONGEST_QUESTION), AfterValidator(_filled)]
Name = Annotated[str, Field(max_length=LONGEST_NAME), AfterValidator(_filled), AfterValidator(_unpadded)]
Reason = Annotated[str, Field(max_length=LONGEST_REASON), AfterValidator(_filled)]
Millis = Annotated[int, Field(ge=0, le=LAST_MS)]
Position = Annotated[int, Field(ge=1, lt=2**62)]
Budget = Annotated[int, Field(ge=SMALLEST_BUDGET, le=10**7)]
Steps = Annotated[int, Field(ge=1, le=64)]
Modes = Annotated[list[Mode], Field(min_length=1)]
AnyKind = Annotated[Kind, BeforeValidator(lambda name: kind_named(name) or name)]


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    @classmethod
    def of(cls, **fields: Any) -> Self:
        """As the constructor, but a bad field raises a `lemmasql.Error`."""
        try:
            return cls(**fields)
        except ValidationError as error:
            raise bad_request(described(error)) from None


class Scope(Model):
    tenant_id: Name = "local"
    project_id: Name = "default"
    environment_id: Name | None = None

    @classmethod
    def given(cls, scope: AnyScope) -> Self:
        if not isinstance(fields := _fields(scope), Mapping):
            raise bad_request(f"{scope!r:.60} is no scope", 'give its fields, as in {"tenant_id": "acme"}')
        return cls.of(**fields)

    @property
    def label(self) -> str:
        """The scope as rules see it: `local/default`, or `acme/ops/prod`. No two scopes have the same."""
        parts = (part for part in (self.tenant_id, self.project_id, self.environment_id) if part is not None)
        return "/".join(json.dumps(part, ensure_ascii=False) if re.search('[/"]', part) else part for part in parts)


AnyScope = Scope | Mapping[str, Any] | None  # a scope, its fields, or the default
DEFAULT_SCOPE = "local/default"


def _fields(scope: object) -> object:
    return {} if scope is None else scope.model_dump(exclude_none=True) if isinstance(scope, Scope) else scope


class QueryScope(Scope):
    as_of_unix_ms: Millis | None = None
    known_at_unix_ms: Millis | None = None


# Writing


class CitedSpan(Model):
    tenant_id: str
    project_id: str
    trace_id: str
    span_id: str
    seq: int


class Event(Scope):
    """An entry of the ledger. Its scope, trace, span and `seq` identify it."""

    id: str | None = None
    source: Name
    trace_id: Name
    span_id: Name
    seq: Position = 1
    span_kind: Name
    name: Name
    status: Name = "ok"
    text: Text
    payload: Any = None
    observed_at_unix_ms: Millis
    ingested_at_unix_ms: Millis

    @property
    def span(self) -> CitedSpan:
        return CitedSpan(**{name: getattr(self, name) for name in CitedSpan.model_fields})


class RememberRequest(Scope):
    kind: AnyKind = "fact"
    text: Text
    key: Name | None = Field(default=None, description="What it is about. It ends the earlier memory with this key.")
    replaces: Name | None = Field(default=None, description="The id of an event or a memory, which it ends.")
    source: Name | None = Field(default=None, description="Where it comes from, for answers to cite.")
    author: Name | None = Field(default=None, description="Who records it.")
    idempotency_key: Name | None = None
    observed_at_unix_ms: Millis | None = None
    project: bool = True


class RestoreRequest(Scope):
    id: Name = Field(description="Of an event, or of one memory.")
    reason: Reason | None = None
    author: Name | None = None


class ForgetRequest(RestoreRequest):
    erase: bool = Field(default=False, description="Also remove its words from the store, for good.")


class Forgetting(Model):
    """The reply to `forget` and `restore`. `ids` has the one asked for, and the other tellings of the same memory.

    `commit` is None if nothing changed.
    """

    ids: list[str]
    commit: int | None = None
    erased: bool = False


class NoteChange(Model):
    """What happened to a note. `text` has its words or, if it was forgotten, restored or erased, the reason."""

    change: Literal["remembered", "replaced", "forgotten", "restored", "erased"]
    id: str
    commit: int
    text: str = ""
    source: str | None = None
    author: str | None = None


class ManageRequest(Model):
    limit: Annotated[int, Field(ge=1, le=ALL_EVENTS)] = 1000
    retry: bool = False


class ProjectReport(Model):
    events_seen: int = 0
    events_projected: int = 0
    events_skipped: int = 0
    memories_added: int = 0
    memories_updated: int = 0
    memories_invalidated: int = 0
    memories_nooped: int = 0
    edges_added: int = 0
    stored_memories_touched: int = 0
    source_token_estimate: int = 0
    projected_memory_token_estimate: int = 0
    distillation_outputs: int = 0
    distillation_provider_calls: int = 0
    distillation_provider_errors: int = 0
    distillation_schema_errors: int = 0
    distillation_repair_attempts: int = 0
    distillation_repair_successes: int = 0
    distillation_rejections: int = 0
    distillation_replayed_batches: int = 0
    distillation_input_tokens: int = 0
    distillation_output_tokens: int = 0
    distillation_elapsed_ms: int = 0
    warnings: list[str] = Field(default_factory=list)

    def add(self, other: ProjectReport) -> None:
        for name, value in other:
            setattr(self, name, getattr(self, name) + value)


class RememberResponse(Model):
    ingested: bool
    event_id: str
    project: ProjectReport | None = None
    pending_because: str | None = Field(default=None, description="Why it could not be distilled yet.")


class ImportCounts(Model):
    rows_seen: int
    rows_skipped: int = 0
    events_inserted: int
    events_duplicate: int


class ImportReport(Model):
    model_config = ConfigDict(serialize_by_alias=True)

    counts: ImportCounts = Field(serialization_alias="import")
    project: ProjectReport | None = None


# Reading


class QueryRequest(Model):
    question: Question
    scope: Annotated[QueryScope, BeforeValidator(_fields)] = Field(default_factory=QueryScope)
    max_tokens: Budget = 1200
    modes: Modes | None = None
    search_facts: bool = Field(default=True, description="Also search the facts and conclusions of the store's rules.")
    reconstruction_mode: ReconstructionMode = "off"
    max_reconstruction_steps: Steps = 4
    max_reconstruction_tokens: Annotated[int, Field(ge=1, le=10**7)] = 2000


class Evidence(Model):
    node_id: str
    kind: Kind
    text: str
    score: float
    token_estimate: int
    cited_spans: list[CitedSpan]
    observed_at_unix_ms: int
    snippet: str | None = None
    event_id: str = ""
    source: str | None = None
    may_be_replaced_by: str | None = Field(default=None, description="A later memory that seems to be about the same.")


class FoundFact(Model):
    """A fact of the store's own relations. `why` takes `fact` as it is, and proves it."""

    fact: str
    is_derived: bool
    sources: list[str] = Field(description="Of the fact or, if it is derived, of the base facts in its proof.")
    since_unix_ms: int | None = Field(default=None, description="The start of its interval, if it has one.")
    recorded_at_unix_ms: int | None = Field(default=None, description="When the last of those facts was added.")
    score: float


class Contradiction(Model):
    older_node_id: str
    newer_node_id: str
    summary: str


class StaleAssumption(Model):
    node_id: str
    summary: str
    invalidated_at_unix_ms: int | None = None


class Routing(Model):
    allowed_modes: list[Mode]
    routed_modes: list[Mode]
    reconstruction_modes: list[Mode] | None = None
    reason: str
    confidence: float


class Reconstruction(Model):
    mode: ReconstructionMode
    reason: str
    steps_used: int = 0
    tokens_spent: int = 0
    provider_calls: int = 0
    provider_errors: int = 0
    provider_schema_errors: int = 0
    provider_input_tokens: int = 0
    provider_output_tokens: int = 0
    provider_elapsed_ms: int = 0
    expanded_node_ids: list[str] = Field(default_factory=list)
    accepted_node_ids: list[str] = Field(default_factory=list)
    pruned_node_ids: list[str] = Field(default_factory=list)


class Answer(Model):
    answer: str
    evidence: list[Evidence]
    facts: list[FoundFact] = Field(default_factory=list)
    cited_spans: list[CitedSpan]
    contradictions: list[Contradiction]
    stale_assumptions: list[StaleAssumption]
    suggested_next_queries: list[str]
    unsupported_terms: list[str]
    token_estimate: int
    tier_used: Tier
    search: Literal["lexical", "hybrid"]
    routing: Routing
    reconstruction: Reconstruction | None = None


class Context(Model):
    """Text for a prompt."""

    text: str
    token_estimate: int
    search: Literal["lexical", "hybrid"]


# Triples


class Attribution(Model):
    """Where something comes from, who records it, and why."""

    source: Name | None = None
    author: Name | None = None
    reason: Reason | None = None


class RejectedLine(Model):
    line: int
    text: str
    reason: str


class Observation(Model):
    episode: str | None = None
    commit: int | None = None
    added: int = 0
    updated: int = 0
    noop: int = 0
    notes: list[str] = Field(default_factory=list)
    rejected: list[RejectedLine] = Field(default_factory=list)


class Retraction(Model):
    commit: int | None = None
    retracted: int = 0
    not_found: list[str] = Field(default_factory=list)
    kept: dict[str, list[str]] = Field(default_factory=dict, description="Triples that other authors still assert.")
    rejected: list[RejectedLine] = Field(default_factory=list)


class Aliases(Model):
    """`applied` maps each local name to its canonical one. `conflicts` are flagged, and not applied."""

    applied: dict[str, str]
    conflicts: list[str]
    candidates: list[tuple[str, str]]
    rejected: list[RejectedLine] = Field(default_factory=list)


# Upkeep


class Stats(Model):
    ledger_events: int = 0
    pending_events: int = 0
    set_aside_events: int = 0
    nodes: int = 0
    active_nodes: int = 0
    total_node_tokens: int = 0
    active_node_tokens: int = 0
    active_fact_nodes: int = 0
    active_episode_nodes: int = 0
    active_procedure_nodes: int = 0
    active_state_nodes: int = 0
    active_gotcha_nodes: int = 0
    active_anti_memory_nodes: int = 0
    active_tag_nodes: int = 0
    active_topic_nodes: int = 0
    active_entity_cue_nodes: int = 0
    edges: int = 0
    triples: int = 0
    audit_events: int = 0


class GraphIntegrity(Model):
    """Rows that point at an event or a memory which is not there."""

    orphan_nodes: int = 0
    orphan_edges: int = 0
    orphan_terms: int = 0
    orphan_vectors: int = 0

    @property
    def ok(self) -> bool:
        return not any(count for _, count in self)
