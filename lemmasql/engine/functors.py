"""Lets DuckDB call the Python functions that stand for a program's `.functor` declarations.

One function in DuckDB serves them all. It takes a functor's name and arguments as texts, and gives the result as text.
An exception gives null, like any other failure of a function: the plan may well have tried a row that a test rejects,
and it is for `analysis.faults` to say whether the failure matters.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from importlib.util import find_spec
from operator import index
from pathlib import Path
from traceback import extract_tb
from typing import Any

from duckdb import DuckDBPyConnection as Connection

from lemmasql.analysis.souffle_functions import FUNCTOR_FAILED
from lemmasql.errors import Diagnostic, EvaluationError, RuleError, did_you_mean, raise_any
from lemmasql.sql.functions.souffle import USER_FUNCTOR
from lemmasql.syntax.souffle.value_text import integer_range, rounded
from lemmasql.syntax.tree import Functor
from lemmasql.syntax.types import Type

REMEMBERED_CALLS = 100_000


class PythonFunctors:
    def __init__(self, functors: Sequence[Functor], path: Path | None) -> None:
        self.functors, self.path = {functor.name: functor for functor in functors}, path
        self.functions: dict[str, Callable[..., Any]] = {}
        self.last_failure = ""

    def register(self, connection: Connection) -> None:
        """Runs the file, unless the program calls no functor."""
        if not self.functors or self.functions:
            return
        if self.path and not find_spec("numpy"):
            message = "DuckDB needs numpy to call Python, and it is not installed"
            raise RuleError(Diagnostic("missing-library", message, help="pip install 'lemmasql[functors]'"))
        defined = {name: value for name, value in self._load().items() if callable(value)}
        raise_any([self._missing(functor, defined) for name, functor in self.functors.items() if name not in defined])
        self.functions = defined
        result = lru_cache(REMEMBERED_CALLS)(self._result)

        def call(texts: list[str | None] | None) -> str | None:
            try:
                return None if texts is None or None in texts else result(*texts)
            except (Exception, SystemExit) as error:
                name, *arguments = texts or [""]
                self.last_failure = f"{name}({', '.join(map(str, arguments))}) raised {self._described(error)}"
                return None

        types: Any = [connection.sqltype("VARCHAR[]")], connection.sqltype("VARCHAR")
        connection.create_function(USER_FUNCTOR, call, *types, null_handling="special")  # type: ignore[call-overload]

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Adds the exception to the error for a functor that failed."""
        try:
            yield
        except EvaluationError as error:
            if not (found := error.diagnostics[0]).message.startswith(FUNCTOR_FAILED):
                raise
            raise EvaluationError(found._replace(notes=(*found.notes, self.last_failure))) from None

    def _load(self) -> dict[str, Any]:
        import runpy

        try:
            return runpy.run_path(str(self.path)) if self.path else {}
        except (Exception, SystemExit) as error:
            message = f"cannot load the functors of {self.path}: {self._described(error)}"
            raise RuleError(Diagnostic("functor", message, help="give `--functors` a Python file that runs")) from None

    def _missing(self, functor: Functor, defined: dict[str, Any]) -> Diagnostic:
        remedy = f"write `def {functor.name}(...)` in a Python file, and pass that with `--functors FILE.py`"
        message = f"the functor `{functor.name}` has no definition" + (f" in {self.path}" if self.path else "")
        return Diagnostic("functor", message, functor.span, did_you_mean(functor.name, defined, remedy))

    def _described(self, error: BaseException) -> str:
        lines = [frame.lineno for frame in extract_tb(error.__traceback__) if frame.filename == str(self.path)]
        return f"{type(error).__name__}: {error}" + (f" ({self.path}:{lines[-1]})" if lines else "")

    def _result(self, name: str, *texts: str) -> str:
        functor = self.functors[name]
        return _as_text(self.functions[name](*map(_as_value, texts, functor.parameters)), functor.result)


def _bits(type: Type) -> int:
    return 32 if type.kind.endswith("32") else 64


def _as_value(text: str, type: Type) -> int | float | str:
    if type.kind.startswith("float"):
        return rounded(float(text), _bits(type))
    return text if type.kind == "text" else int(text)


def _as_text(value: Any, type: Type) -> str:
    """A whole number wraps around, as it would on its way out of C."""
    if isinstance(value, str) != (type.kind == "text"):
        raise TypeError(f"the result {value!r} is not of the declared type")
    if isinstance(value, str):
        return value.encode().decode()
    if type.kind.startswith("float"):
        return repr(rounded(value, _bits(type)))
    least = integer_range("unsigned" if type.kind.startswith("u") else "number", _bits(type)).start
    return str((index(value) - least) % 2 ** _bits(type) + least)
