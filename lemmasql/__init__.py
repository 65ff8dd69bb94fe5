"""Datalog compiled to SQL views on DuckDB."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lemmasql.api import Database, compile, connect, restore
    from lemmasql.errors import ConstraintError, DataError, Error, EvaluationError, RuleError
    from lemmasql.facts import Fact, read_facts
    from lemmasql.restricted import Restricted
    from lemmasql.results import Result
    from lemmasql.store.errors import StoreError
    from lemmasql.store.transaction import Commit

__all__ = [
    "Commit",
    "ConstraintError",
    "DataError",
    "Database",
    "Error",
    "EvaluationError",
    "Fact",
    "Restricted",
    "Result",
    "RuleError",
    "StoreError",
    "compile",
    "connect",
    "read_facts",
    "restore",
]


def __getattr__(name: str) -> Any:
    """Names are imported when first used, so that the command line starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'lemmasql' has no attribute {name!r}")
    homes = {"StoreError": "store.errors", "Fact": "facts", "read_facts": "facts", "Restricted": "restricted"}
    home = homes.get(name, "errors" if name.endswith("Error") else "api")
    return getattr(import_module(f"lemmasql.{home}"), name)


def load_ipython_extension(shell: Any) -> None:
    import_module("lemmasql.notebook").register(shell)


def __dir__() -> list[str]:
    return __all__
