"""A memory for agents: events, what is distilled from them, and cited answers. Its logic is in rules/memory."""

from lemmasql.memory.memory import Memory
from lemmasql.memory.models import Event, QueryScope, Scope
from lemmasql.memory.providers.command import Command
from lemmasql.memory.storage.rule_sets import RULE_SETS, is_internal

__all__ = ["RULE_SETS", "Command", "Event", "Memory", "QueryScope", "Scope", "is_internal"]
