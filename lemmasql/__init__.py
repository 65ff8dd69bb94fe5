"""Datalog compiled to SQL views on DuckDB."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lemmasql.api import Database, connect, restore
    from lemmasql.browsing.goal_parts import goal_parts
    from lemmasql.browsing.pages import Page
    from lemmasql.browsing.relations import Description
    from lemmasql.compile_to_sql import compile
    from lemmasql.databases.publishing import Publication
    from lemmasql.editing.descriptions import Section, Summary
    from lemmasql.editing.project import Project
    from lemmasql.engine.options import DEFAULT_RECURSION_LIMIT
    from lemmasql.errors import ConstraintError, DataError, Error, EvaluationError, RuleError, StoreError
    from lemmasql.explain.answers import Proof, WhyNot
    from lemmasql.facts import Fact, read_facts
    from lemmasql.first_rules import propose_rules
    from lemmasql.outputs import Output, Outputs
    from lemmasql.restricted import Restricted
    from lemmasql.results import Result
    from lemmasql.rule_file import RuleFile, Run
    from lemmasql.store.following import Subscription, Update
    from lemmasql.store.transaction import Commit
    from lemmasql.syntax.tree import Column

# Each name is imported from its module when it is first used, so that the command line starts quickly.
_HOMES = {
    **dict.fromkeys(("Database", "connect", "restore"), "api"),
    **dict.fromkeys(("ConstraintError", "DataError", "Error", "EvaluationError", "RuleError", "StoreError"), "errors"),
    **dict.fromkeys(("Fact", "read_facts"), "facts"),
    **dict.fromkeys(("Output", "Outputs"), "outputs"),
    **dict.fromkeys(("Proof", "WhyNot"), "explain.answers"),
    **dict.fromkeys(("RuleFile", "Run"), "rule_file"),
    **dict.fromkeys(("Subscription", "Update"), "store.following"),
    "Column": "syntax.tree",
    "Commit": "store.transaction",
    "compile": "compile_to_sql",
    "DEFAULT_RECURSION_LIMIT": "engine.options",
    "Description": "browsing.relations",
    "goal_parts": "browsing.goal_parts",
    "Page": "browsing.pages",
    "Project": "editing.project",
    **dict.fromkeys(("Section", "Summary"), "editing.descriptions"),
    "Publication": "databases.publishing",
    "Restricted": "restricted",
    "Result": "results",
    "propose_rules": "first_rules",
}
__all__ = [
    "DEFAULT_RECURSION_LIMIT",
    "Column",
    "Commit",
    "ConstraintError",
    "DataError",
    "Database",
    "Description",
    "Error",
    "EvaluationError",
    "Fact",
    "Output",
    "Outputs",
    "Page",
    "Project",
    "Proof",
    "Publication",
    "Restricted",
    "Result",
    "RuleError",
    "RuleFile",
    "Run",
    "Section",
    "StoreError",
    "Subscription",
    "Summary",
    "Update",
    "WhyNot",
    "compile",
    "connect",
    "goal_parts",
    "propose_rules",
    "read_facts",
    "restore",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lemmasql' has no attribute {name!r}")
    return getattr(import_module(f"lemmasql.{_HOMES[name]}"), name)


def load_ipython_extension(shell: Any) -> None:
    import_module("lemmasql.notebook").register(shell)


def __dir__() -> list[str]:
    return __all__
