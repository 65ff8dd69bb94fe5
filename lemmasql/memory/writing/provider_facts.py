"""The Datalog facts that a provider draws from an event. They are withdrawn when a memory of it is superseded."""

from __future__ import annotations

import json
from collections.abc import Iterator

from lemmasql.api import Database, connect
from lemmasql.errors import Error
from lemmasql.memory.models import DEFAULT_SCOPE
from lemmasql.memory.storage.rows import NODES_PER_EVENT
from lemmasql.memory.storage.rule_sets import BY_SCOPE, is_internal
from lemmasql.memory.writing.projection import Batch
from lemmasql.memory.writing.replies import Refusal, Reply

# The events that gave a superseded memory, or the same words before it, with their replies.
DISCREDITED = f"""
    memory_node(id: _Old, key: _Key, since: _Last), _Key in {{keys}}, memory_link(kind: supersedes, target: _Old),
    memory_node(key: _Key, since: _Since, event: Event, number: _Node), _Since <= _Last,
    memory_distilled(event: _Number, reply: Reply), _Number = _Node div {NODES_PER_EVENT}, Reply != null
"""


def admitted(db: Database, scope: str, text: str) -> str:
    """Returns the facts as they will be added, after trying them, so that a bad one cannot fail a commit."""
    try:
        facts = "\n".join(_placed(db, scope, text))
        db.what_if(add=facts, limit=0)
    except Error as error:
        raise Refusal(f"`facts`: {error}") from None
    return facts


def _placed(db: Database, scope: str, text: str) -> Iterator[str]:
    """`port(a, 80)` goes to `port_by_scope` if there is one. Otherwise only the default scope may say it."""
    declared = db.relations()
    with connect(threads=1) as alone:  # it reads them, and writes each in one plain form
        alone.add(text)
        given, facts = alone.relations(), alone.changes(0).rows()
    for _, name, fact in facts:
        if is_internal(name) or name == "exclusive":
            raise Refusal(f"`facts`: `{name}` belongs to the memory itself")
        if given[name] and given[name][0].name != "column_1":
            raise Refusal(f"`facts`: give `{name}` its values in order, with no column names")
        if name + BY_SCOPE in declared:
            yield f"{name}{BY_SCOPE}({json.dumps(scope, ensure_ascii=False)}, {fact.removeprefix(f'{name}(')}."
        elif scope == DEFAULT_SCOPE:
            yield f"{fact}."
        else:
            raise Refusal(f"`facts`: outside the default scope, `{name}` needs an input `{name}{BY_SCOPE}(scope, ...)`")


def are_at_stake(db: Database, batch: Batch) -> bool:
    """Whether the batch may add facts or discredit any."""
    any_facts = """FROM memory_distilled WHERE contains(reply, '"facts":') LIMIT 1"""
    return bool(batch.facts or (batch.revised and db.sql(any_facts)))


def write(db: Database, batch: Batch) -> None:
    """Adds the batch's facts and withdraws discredited ones. Call it in the transaction, after the batch's rows."""
    for event, facts in batch.facts.items():
        db.add(facts, source=event)
    keys = {
        node.key for node in (*batch.revised, *(node for node in batch.nodes if node.event in batch.facts)) if node.key
    }
    for event, reply in db.query(DISCREDITED.format(keys=sorted(keys))) if keys else ():
        if Reply.model_validate_json(reply).datalog:
            db.retract(source=event)
