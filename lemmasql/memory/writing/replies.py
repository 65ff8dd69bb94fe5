"""Distils by a provider command: what it is sent, and which replies are accepted."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, ValidationError, model_validator

from lemmasql.memory.errors import described
from lemmasql.memory.models import LONGEST_TEXT, AnyKind, CitedSpan, Event, Model, ProjectReport
from lemmasql.memory.providers.command import Command, Usage
from lemmasql.memory.storage.ledger import event_of, scope_fields
from lemmasql.memory.storage.rows import NEVER, Entry, Node
from lemmasql.memory.words import clip, digest, tokens
from lemmasql.memory.writing.heuristic import Draft, Op

CONFIDENCE = 0.65


class RelationEdge(Model):
    kind: Literal["caused_by", "fixes", "before", "after", "part_of", "blocks", "enables"]
    target_node_id: str


class Proposal(Model):
    op: Op
    node_kind: AnyKind = "fact"
    text: Annotated[str, Field(max_length=LONGEST_TEXT)] = ""
    target_node_id: str | None = None
    relation_edges: list[RelationEdge] = Field(default_factory=list)
    cited_spans: Annotated[list[CitedSpan], Field(min_length=1)]

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        has_text, op = bool(self.text.strip()), self.op
        if op == "noop" and (self.target_node_id or self.relation_edges):
            raise ValueError("`noop` takes no target and no edges")
        if not has_text and (op in ("add", "update") or self.relation_edges):
            raise ValueError(f"this `{op}` needs a text")
        if not has_text and op == "invalidate" and not self.target_node_id:
            raise ValueError("`invalidate` needs a text or a target")
        if op == "add" and self.target_node_id:
            raise ValueError("`add` takes no target; `update` revises one")
        return self


class Reply(Model):
    memories: Annotated[list[Proposal], Field(min_length=1, max_length=200)]
    facts: str | list[str] = ""

    @property
    def drafts(self) -> list[Draft]:
        return [
            Draft(
                memory.op,
                memory.node_kind,
                " ".join(memory.text.split()),
                memory.target_node_id,
                tuple((edge.kind, edge.target_node_id) for edge in memory.relation_edges),
            )
            for memory in self.memories
        ]

    @property
    def datalog(self) -> str:
        listed = [self.facts] if isinstance(self.facts, str) else self.facts
        return "\n".join(fact.strip().removesuffix(".") + "." for fact in listed if fact.strip())


class Refusal(Exception):
    """Why a reply cannot be used."""


class Distiller(NamedTuple):
    command: Command
    max_repairs: int
    poll: Callable[[], None]

    @property
    def fingerprint(self) -> str:
        return f"command_{digest(*self.command.argv, self.max_repairs)}"

    def distil(
        self,
        entry: Entry,
        neighbours: Sequence[tuple[Node, int]],
        admit_facts: Callable[[str], str],
        report: ProjectReport,
    ) -> tuple[Reply, str]:
        """Returns the reply and its checked facts. Raises a Refusal if no repair helps, or a ProviderError."""
        event, usage = event_of(entry), Usage()
        request = {
            "request": "distill",
            "event": event.model_dump(),
            "neighbors": [_shown(event, *neighbour) for neighbour in neighbours],
        }
        try:
            for attempt in range(self.max_repairs + 1):
                report.distillation_repair_attempts += bool(attempt)
                raw = self.command.call(request, usage, self.poll)
                try:
                    reply = _accepted(raw, event, {node.id: node for node, _ in neighbours})
                    facts = reply.datalog and admit_facts(reply.datalog)
                except Refusal as refusal:
                    report.distillation_schema_errors += 1
                    request |= {"request": "repair", "raw_output": raw, "error": str(refusal)}
                else:
                    report.distillation_repair_successes += bool(attempt)
                    return reply, facts
            raise Refusal(request["error"])
        finally:
            report.distillation_provider_calls += usage.calls
            report.distillation_provider_errors += usage.errors
            report.distillation_input_tokens += usage.input_tokens
            report.distillation_output_tokens += usage.output_tokens
            report.distillation_elapsed_ms += usage.elapsed_ms


def _shown(event: Event, node: Node, until: int) -> dict[str, Any]:
    return {
        "id": node.id,
        **scope_fields(event),
        "kind": node.kind,
        "text": node.text,
        "canonical_key": f"{node.key:015x}",
        "created_at_unix_ms": node.known,
        "updated_at_unix_ms": node.known,
        "valid_from_unix_ms": node.since,
        "valid_to_unix_ms": None if until == NEVER else until,
        "confidence": CONFIDENCE,
        "token_estimate": tokens(node.text),
    }


def _accepted(raw: str, event: Event, offered: dict[str, Node]) -> Reply:
    try:
        reply = Reply.model_validate_json(raw)
    except ValidationError as error:
        raise Refusal(described(error)) from None
    for position, memory in enumerate(reply.memories):
        if cause := _fault(memory, event, offered):
            raise Refusal(f"`memories.{position}`: {cause}")
    return reply


def _fault(memory: Proposal, event: Event, offered: dict[str, Node]) -> str | None:
    if any(span != event.span for span in memory.cited_spans):
        return f"it may cite only the event's span, {event.span.model_dump_json()}"
    for target in filter(None, [memory.target_node_id, *(edge.target_node_id for edge in memory.relation_edges)]):
        if target not in offered:
            return f"`{clip(target, 60)}` is not one of the neighbours"
    if not memory.target_node_id:
        return "`update` needs a `target_node_id`; a new memory is an `add`" if memory.op == "update" else None
    older = offered[memory.target_node_id]
    if older.kind != memory.node_kind:
        return f"its `node_kind` must be that of its target, `{older.kind}`"
    return None
