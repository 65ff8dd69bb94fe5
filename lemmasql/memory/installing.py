"""The rule sets that make a store a memory."""

from __future__ import annotations

import re
from functools import cache
from importlib.resources import files

from lemmasql.api import Database, connect
from lemmasql.memory.errors import bad_request

RULE_SETS = {"memory": "memories.dl", "triples": "triples.dl"}
BY_SCOPE = "_by_scope"  # ends the name of a user's relation whose first column is a scope
INTERNAL = frozenset(
    {f"memory_{it}" for it in ("event", "distilled", "node", "link", "term", "vector", "end", "current")}
    | {f"{it}_in" for it in ("current", "alias", "alias_conflict", "exclusive")}
    | {"observed", "observed_if", "triple_rival", "triple_end"}
)


@cache
def rule_texts() -> dict[str, str]:
    folder = files("lemmasql.rules") / "memory"
    return {name: (folder / file).read_text(encoding="utf-8") for name, file in RULE_SETS.items()}


def install(db: Database) -> None:
    """Adds the rule sets, or brings them up to date."""
    present = db.rules()
    for name, text in rule_texts().items():
        if name in present and _first_input(text) != _first_input(present[name]):
            raise bad_request(f"the store has a rule set `{name}` of its own", "give that set another name")
    if stale := {name: text for name, text in rule_texts().items() if present.get(name) != text}:
        with db.transaction():
            for name, text in stale.items():
                db.set_rules(text, name)
            if "triples" not in present:
                db.insert("exclusive", [("works_at",)], source="memory")


def _first_input(rules: str) -> str | None:
    """Tells our rule sets from others."""
    found = re.search(r"^input (\w+)", rules, re.MULTILINE)
    return found[1] if found else None


def is_installed(db: Database) -> bool:
    return set(map(_first_input, rule_texts().values())) <= db.relations().keys()


@cache
def blank() -> Database:
    """Stands in for a store that has no memory yet, so that reading never changes a store."""
    install(db := connect(threads=1))
    return db


def is_internal(relation: str) -> bool:
    """Whether it has the rows of every scope. Any other relation belongs to the default scope."""
    return relation in INTERNAL or relation.endswith(BY_SCOPE)
