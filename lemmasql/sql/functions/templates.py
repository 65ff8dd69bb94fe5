"""What a table of templates looks like, and how a call finds its entry.

A template has `{0}`, `{1}`, ... for the arguments, `{all}` for all of them with commas between, and `@` for the name of
the function. Where the signature has a fault, the SQL may raise or give NULL; the caller turns the one into the other.
Where the signature `generates`, the SQL is a table with a row for each element.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

from lemmasql.analysis.signatures import Signature
from lemmasql.syntax.tree import Call

Template = str | Callable[[Call, Signature], str]
Templates = Mapping[tuple[str, str], Template]


def table(entries: Mapping[str, Template], prefix: str = "") -> Templates:
    """A key names some functions. After a colon it may give the kinds of parameters for which the entry is meant.

    >>> table({"floor ceil: float": "@({0})"})
    {('floor', 'float'): 'floor({0})', ('ceil', 'float'): 'ceil({0})'}
    """
    return {
        (prefix + name, key.partition(": ")[2]): sql.replace("@", name) if isinstance(sql, str) else sql
        for key, sql in entries.items()
        for name in key.partition(": ")[0].split()
    }


def template_of(call: Call, signature: Signature, templates: Templates) -> str:
    """The entry for these kinds of parameters, or else the one for the function as a whole."""
    kinds = ", ".join(parameter.kind for parameter in signature.parameters)
    found = templates.get((call.function, kinds)) or templates[call.function, ""]
    return found if isinstance(found, str) else found(call, signature)
