"""docs/errors.md is the catalogue of error codes: it has just those that the source can give."""

import ast
import re
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[2]
CODE = r"[a-z]+(?:-[a-z]+)*"


def literals(node):
    match node:
        case ast.Constant(str() as text) if re.fullmatch(CODE, text):
            yield text
        case ast.IfExp():
            yield from (*literals(node.body), *literals(node.orelse))
        case ast.Call(ast.Attribute(ast.Dict() as table, "get")):
            yield from (code for value in (*table.values, *node.args[1:]) for code in literals(value))


def codes_in(sources):
    """The literals that go to `Diagnostic`, to a parameter `code: str` of any function, or to a variable `code`."""
    nodes = [node for source in sources for node in ast.walk(ast.parse(source))]
    classes = {id(member): node.name for node in nodes if isinstance(node, ast.ClassDef) for member in node.body}
    positions, found = defaultdict(set, Diagnostic={0}), []
    for function in (node for node in nodes if isinstance(node, ast.FunctionDef)):
        args = [arg for arg in function.args.args if arg.arg != "self"]
        defaults = dict(zip(reversed(args), reversed(function.args.defaults), strict=False))
        for position, arg in enumerate(args):
            if arg.arg == "code" and getattr(arg.annotation, "id", "") == "str":
                positions[classes[id(function)] if function.name == "__init__" else function.name].add(position)
                found.append(defaults.get(arg))
    for node in nodes:
        match node:
            case ast.Call(ast.Name(name) | ast.Attribute(attr=name)) if name in positions:
                found += [arg for position, arg in enumerate(node.args) if position in positions[name]]
                found += [keyword.value for keyword in node.keywords if keyword.arg == "code"]
            case ast.Assign([ast.Name("code")], value):
                found.append(value)
            case ast.Assign([ast.Tuple([ast.Name("code"), *_])], ast.Tuple([value, *_])):
                found.append(value)
    return {code for node in found for code in literals(node)}


def test_codes_are_found_through_helpers():
    source = """
def refuse(message: str, code: str = "usual"): return Diagnostic(code, message)
class Refusal:
    def __init__(self, code: str): ...
refuse("message", "by-place"), refuse("message", code="by-name"), Refusal("yes" if x else "no"), other("word")
"""
    assert codes_in([source]) == {"usual", "by-place", "by-name", "yes", "no"}


def test_the_manual_lists_each_code_once_and_no_other():
    listed = re.findall(rf"^\| `({CODE})` \| \S", (ROOT / "docs" / "errors.md").read_text(encoding="utf-8"), re.M)
    used = codes_in(path.read_text(encoding="utf-8") for path in (ROOT / "lemmasql").rglob("*.py"))
    unlisted, unused = sorted(used - set(listed)), sorted(set(listed) - used)
    assert not unlisted and not unused, f"in docs/errors.md, add {unlisted} and remove {unused}"
    assert len(listed) == len(set(listed))
