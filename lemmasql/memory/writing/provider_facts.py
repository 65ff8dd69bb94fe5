"""The Datalog facts that a provider draws from an event. They go if a memory of it is superseded or forgotten."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from lemmasql import Database, read_facts
from lemmasql.errors import Error
from lemmasql.memory.models import DEFAULT_SCOPE
from lemmasql.memory.storage.rows import NODES_PER_EVENT
from lemmasql.memory.storage.rule_sets import BY_SCOPE, is_internal
from lemmasql.memory.writing.projection import Batch
from lemmasql.memory.writing.replies import Refusal, Reply

WITH_FACTS = f"""
    memory_node(id: _Id, key: _Key, since: _Since, event: Event, scope: Scope, number: _Node), _Key != 0,
    memory_distilled(event: _Number, reply: Reply), _Number = _Node div {NODES_PER_EVENT}, Reply != null,
    contains(Reply, "\\"facts\\":")
"""
# A memory is also discredited when a later telling of the same words is superseded.
SUPERSEDED = "memory_node(id: _Old, key: _Key, since: _Last), _Since <= _Last, memory_end(_Old, _, supersedes, _, _)"
FORGOTTEN = "memory_end(_Id, _, forgotten, _, _)"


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
    for fact in read_facts(text):
        name = fact.relation
        if is_internal(name) or name == "exclusive":
            raise Refusal(f"`facts`: `{name}` belongs to the memory itself")
        if fact.columns:
            raise Refusal(f"`facts`: give `{name}` its values in order, with no column names")
        if name + BY_SCOPE in declared:
            yield f"{fact._replace(relation=name + BY_SCOPE, values=(scope, *fact.values))}."
        elif scope == DEFAULT_SCOPE:
            yield f"{fact}."
        else:
            raise Refusal(f"`facts`: outside the default scope, `{name}` needs an input `{name}{BY_SCOPE}(scope, ...)`")


def are_stored(db: Database) -> bool:
    """Whether any provider has given facts. Most stores have none, and are spared the queries below."""
    return bool(db.sql("""FROM memory_distilled WHERE contains(reply, '"facts":') LIMIT 1"""))


def _discredited(db: Database, keys: set[int] | None = None) -> dict[str, tuple[str, str]]:
    """The scope and the facts of each event whose facts must not stand, among the memories with these keys."""
    narrowing = "" if keys is None else f", _Key in {sorted(keys)}"
    goals = (f"{WITH_FACTS}, {cause}{narrowing}" for cause in (SUPERSEDED, FORGOTTEN))
    rows = (row for goal in goals for row in db.query(goal))
    found = {event: (scope, Reply.model_validate_json(reply).datalog) for event, scope, reply in rows}
    return {event: (scope, facts) for event, (scope, facts) in found.items() if facts}


def write(db: Database, batch: Batch) -> None:
    """Adds the batch's facts and withdraws discredited ones. Call it in the transaction, after the batch's rows."""
    for event, facts in batch.facts.items():
        db.add(facts, source=event)
    touched = [*batch.revised, *(node for node in batch.nodes if node.event in batch.facts)]
    if keys := {node.key for node in touched if node.key}:
        for event in _discredited(db, keys):
            db.retract(source=event)


@contextmanager
def following(db: Database, has_facts: bool) -> Iterator[None]:
    """Within a transaction, withdraws the facts that the enclosed changes discredit, and adds those they clear."""
    before = _discredited(db) if has_facts else {}
    yield
    after = _discredited(db) if has_facts else {}
    for event in after.keys() - before.keys():
        db.retract(source=event)
    for event in before.keys() - after.keys():
        scope, facts = before[event]
        db.add("\n".join(_placed(db, scope, facts)), source=event)
