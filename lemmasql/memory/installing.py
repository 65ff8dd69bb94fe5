"""The rule sets that make a store a memory."""

from __future__ import annotations

import re
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING

from lemmasql.memory.errors import bad_request

if TYPE_CHECKING:
    from lemmasql.api import Database

RULE_SETS = {"memory": "memories.dl", "triples": "triples.dl"}
SCOPED = frozenset({"observed", "observed_if", "current_in", "alias_in", "alias_conflict_in", "exclusive_in"})


@cache
def rule_texts() -> dict[str, str]:
    folder = files("lemmasql.rules") / "memory"
    return {name: (folder / file).read_text(encoding="utf-8") for name, file in RULE_SETS.items()}


def install(db: Database) -> None:
    """Adds the rule sets, or brings them up to date."""
    present = db.rules()
    for name, text in rule_texts().items():
        if name in present and _inputs(text)[0] not in _inputs(present[name]):
            raise bad_request(f"the store has a rule set `{name}` of its own", "give that set another name")
    if stale := {name: text for name, text in rule_texts().items() if present.get(name) != text}:
        with db.transaction():
            for name, text in stale.items():
                db.set_rules(text, name)
            if "triples" not in present:
                db.insert("exclusive", [("works_at",)], source="memory")


def is_own(relation: str) -> bool:
    """Whether the memory's rules declare it as an input."""
    return any(relation in _inputs(text) for text in rule_texts().values())


def _inputs(rules: str) -> list[str]:
    return re.findall(r"^input (\w+)", rules, re.MULTILINE)


def is_installed(db: Database) -> bool:
    return all(map(db.relations().__contains__, (_inputs(text)[0] for text in rule_texts().values())))


@cache
def blank() -> Database:
    """Stands in for a store that has no memory yet, so that reading never changes a store."""
    from lemmasql.api import connect

    install(db := connect(threads=1))
    return db


def is_internal(relation: str) -> bool:
    """Whether it is bookkeeping, which a list of conclusions is better without."""
    return relation.startswith(("memory_", "triple_")) or relation in SCOPED
