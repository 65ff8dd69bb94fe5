"""Follows links and shared words from the best evidence, to find memories that share no word with the question."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from pydantic import ValidationError

from lemmasql.memory.errors import ProviderError
from lemmasql.memory.models import Model, QueryRequest, Reconstruction
from lemmasql.memory.providers.command import Command, Usage
from lemmasql.memory.recall.questions import COMPOSITIONAL, Question
from lemmasql.memory.recall.ranking import Scored, best_first, is_relation
from lemmasql.memory.recall.view import View
from lemmasql.memory.words import terms_of_word, tokens

LOW_CONFIDENCE = 0.18
AMBIGUOUS = 0.03
MOST_OFFERED = 8
STARTS = 3


class Decision(Model):
    decision: Literal["accept", "prune", "stop"]
    node_id: str | None = None


class Reconstructor(NamedTuple):
    command: Command
    poll: Callable[[], None]


def reason_for(request: QueryRequest, evidence: Sequence[Scored]) -> str | None:
    if request.reconstruction_mode != "auto":
        return "forced" if request.reconstruction_mode == "force" else None
    if not evidence:
        return "empty_evidence"
    if evidence[0].score < LOW_CONFIDENCE:
        return "low_confidence"
    if len(evidence) > 1 and evidence[0].score - evidence[1].score <= AMBIGUOUS:
        return "ambiguous_evidence"
    return "compositional_query" if COMPOSITIONAL.search(request.question) else None


def reconstruct(
    view: View,
    request: QueryRequest,
    question: Question,
    evidence: Sequence[Scored],
    kinds: Sequence[str],
    report: Reconstruction,
    provider: Reconstructor | None,
) -> list[Scored]:
    """Returns the nodes that the walk accepts. Each is expanded next, so that a chain is followed to its end."""
    frontier, accepted, usage = list(evidence[:STARTS]), list[Scored](), Usage()
    seen = {hit.node.id for hit in frontier}
    while frontier and report.steps_used < request.max_reconstruction_steps:
        start, remaining = frontier.pop(0), request.max_reconstruction_tokens - report.tokens_spent
        offered = [
            hit
            for hit in _neighbours(view, question, start)
            if hit.node.id not in seen and tokens(hit.node.text) <= remaining and (not kinds or hit.node.kind in kinds)
        ][:MOST_OFFERED]
        report.expanded_node_ids.append(start.node.id)
        report.steps_used += 1
        if not offered:
            continue
        decision = Decision(decision="accept", node_id=offered[0].node.id)
        if provider:
            decision = _ask(provider, question, start, offered, remaining, report, usage)
        if decision.decision == "stop":
            break
        [chosen] = (hit for hit in offered if hit.node.id == decision.node_id)
        seen.add(chosen.node.id)
        if decision.decision == "prune":
            report.pruned_node_ids.append(chosen.node.id)
            frontier.insert(0, start)
        else:
            report.accepted_node_ids.append(chosen.node.id)
            report.tokens_spent += tokens(chosen.node.text)
            accepted.append(chosen)
            frontier.insert(0, chosen)
    for name, count in vars(usage).items():
        setattr(report, f"provider_{name}", count)
    return accepted


def _neighbours(view: View, question: Question, start: Scored) -> list[Scored]:
    """The nodes linked to `start`, and then those that share with it a cue which the question lacks."""
    node = start.node
    linked = {end for link in view.links([node.id]) if is_relation(link.kind) for end in (link.source, link.target)}
    cues = {term for cue in node.cues.split() for term in terms_of_word(cue)[:1]}.difference(question.terms)
    scores = view.match(sorted(cues), 4 * MOST_OFFERED).scores
    best = max(scores.values(), default=0.0) or 1.0
    shares = {found: 0.5 + 0.35 * scores[found.node.number] / best for found in view.numbered(sorted(scores))}
    shares |= dict.fromkeys(view.named(sorted(linked)), 0.9)
    return best_first(
        Scored(found, share * start.score, 0.0)
        for found, share in shares.items()
        if found.until > view.as_of and found.node.event != node.event and found.node.kind != "entity_cue"
    )


def _ask(
    provider: Reconstructor,
    question: Question,
    start: Scored,
    offered: Sequence[Scored],
    remaining: int,
    report: Reconstruction,
    usage: Usage,
) -> Decision:
    """Asks the provider which candidate to take. Any failure is counted, and stops the walk."""
    candidates = [
        {
            "node_id": hit.node.id,
            "kind": hit.node.kind,
            "text": hit.node.text,
            "score": round(hit.score, 4),
            "token_estimate": tokens(hit.node.text),
        }
        for hit in offered
    ]
    request = {
        "question": question.text,
        "step_index": report.steps_used - 1,
        "expanded_node_id": start.node.id,
        "remaining_tokens": remaining,
        "candidates": candidates,
    }
    try:
        decision = Decision.model_validate_json(provider.command.call(request, usage, provider.poll))
        if decision.node_id in ([None] if decision.decision == "stop" else [hit.node.id for hit in offered]):
            return decision
    except ProviderError:
        return Decision(decision="stop")
    except ValidationError:
        pass
    report.provider_schema_errors += 1
    return Decision(decision="stop")
