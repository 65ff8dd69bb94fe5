"""The rule sets that make a store a memory."""

from __future__ import annotations

import re
from functools import cache
from importlib.resources import files

from lemmasql.api import Database, connect
from lemmasql.memory.errors import bad_request

RULE_SETS = {"memory": "memories.dl", "triples": "triples.dl"}
FIRST_INPUT = re.compile(r"^input (\w+)", re.MULTILINE)
BY_SCOPE = "_by_scope"  # ends the name of a user's relation whose first column is a scope
WITNESSES = "memory_witness"  # which agent observed each fact; the MCP server keeps it
STORED = ("event", "distilled", "node", "link", "slot", "term", "vector", "word", "model", "forgotten")
INTERNAL = frozenset(
    {f"memory_{name}" for name in (*STORED, "withdrawn", "spared", "revised", "end", "current")}
    | {f"{name}_in" for name in ("current", "alias", "alias_conflict", "exclusive")}
    | {"observed", "observed_if", "observed_until", "triple_rival", "triple_end", WITNESSES}
)
# The relations of the default scope that only repeat its triples and memories in another form.
OF_TRIPLES = frozenset(
    {"current", "current_canon", "current_day", "current_number", "alias", "alias_conflict", "same_as", "exclusive"}
)
OF_LIBRARY = frozenset(
    {"remembered", "mentions", "derived_from", "contradicts", "stale", "maps_to", "members", "happened_before"}
)


@cache
def rule_texts() -> dict[str, str]:
    folder = files("lemmasql.rules") / "memory"
    return {name: (folder / file).read_text(encoding="utf-8") for name, file in RULE_SETS.items()}


def install(db: Database) -> None:
    """Adds the rule sets, or brings them up to date."""
    present = db.rules()
    for name, text in rule_texts().items():
        if name in present and not _is_ours(present[name], text):
            raise bad_request(f"the store has a rule set `{name}` of its own", "give that set another name")
    if stale := {name: text for name, text in rule_texts().items() if present.get(name) != text}:
        with db.transaction():
            for name, text in stale.items():
                db.set_rules(text, name)
            if "triples" not in present:
                db.insert("exclusive", [("works_at",)], source="memory")


def _is_ours(found: str, ours: str) -> bool:
    """Tells our rule set from a user's of the same name: every version of ours declares the same input first."""
    return FIRST_INPUT.findall(found)[:1] == FIRST_INPUT.findall(ours)[:1]


def is_installed(db: Database) -> bool:
    """This is not cached, because a store may be restored from a backup under a running server."""
    present = db.rules()
    return all(_is_ours(present.get(name, ""), text) for name, text in rule_texts().items())


@cache
def blank() -> Database:
    """Stands in for a store that has no memory yet, so that reading never changes a store."""
    install(db := connect(threads=1))
    return db


def readable(db: Database) -> Database:
    return db if is_installed(db) else blank()


def is_internal(relation: str) -> bool:
    """Whether the relation has the rows of every scope. Any other relation belongs to the default scope."""
    return relation in INTERNAL or relation.endswith(BY_SCOPE)
