"""Every example in a docstring runs, and every pass has one."""

import doctest
import inspect
from importlib import import_module
from pathlib import Path

import pytest
from stages import after

import lemmasql
from lemmasql.rewrite.preview import preview

PACKAGE = Path(lemmasql.__file__).parent
PASS_SIGNATURES = (["Logic", "PassContext", "Logic"], ["Stratum", "Editor", "PassContext", "None"])


def module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


WITH_EXAMPLES = [module_name(path) for path in sorted(PACKAGE.rglob("*.py")) if b">>> " in path.read_bytes()]


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_examples_print_what_they_show(name):
    module, flags = import_module(name), doctest.NORMALIZE_WHITESPACE  # so that a long rule can be wrapped
    outcome = doctest.testmod(module, extraglobs={"preview": preview, "after": after}, optionflags=flags, verbose=False)
    assert outcome.attempted and not outcome.failed


def test_every_pass_has_a_before_and_after():
    modules = [import_module(module_name(path)) for path in PACKAGE.glob("rewrite/*.py")]
    functions = {function for module in modules for _, function in inspect.getmembers(module, inspect.isfunction)}
    public = [function for function in functions if not function.__name__.startswith("_")]
    passes = [function for function in public if list(function.__annotations__.values()) in PASS_SIGNATURES]
    examples = "".join(function.__doc__ or "" for function in functions if ">>> preview(" in (function.__doc__ or ""))
    assert len(passes) > 10
    assert [function.__name__ for function in passes if function.__name__ not in examples] == []
