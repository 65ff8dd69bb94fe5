"""Lets goals and facts name Soufflé's relations, such as `VarPointsTo` or `basic.Subtype`, which they cannot parse.

Each such name is swapped for one of the same length that does parse, so that places in the text stay as they were.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from string import ascii_lowercase
from typing import Any, cast

from lemmasql.store.dating import When
from lemmasql.store.facts import parse_facts
from lemmasql.store.history import State

TEXT_OR_CALL = re.compile(r'"(?:[^"\\]|\\.)*"|(?<![\w?])((?:[^\W\d]|\?)[\w?]*(?:\.[\w?]+)*)(?=\()')


def _is_foreign(name: str) -> bool:
    return not name.isidentifier() or name[0].isupper() or name[0] == "_"


def with_plain_names(text: str) -> tuple[str, dict[str, str]]:
    """The text with the names swapped, and the name that each new one stands for.

    >>> with_plain_names('basic.Sub(X, "Kept(1)"), Edge(X), edge(X)')
    ('basic_Sub(X, "Kept(1)"), adge(X), edge(X)', {'basic_Sub': 'basic.Sub', 'adge': 'Edge'})
    """
    taken, swapped = set(re.findall(r"\w+", text)), dict[str, str]()

    def plain(found: re.Match[str]) -> str:
        name = found[1]
        if not name or not _is_foreign(name):
            return found[0]
        if name not in swapped:
            starts = (start for start in name[0].lower() + ascii_lowercase if start in ascii_lowercase)
            spellings = (start + re.sub(r"\W", "_", name[1:]) for start in starts)
            swapped[name] = next((spelling for spelling in spellings if spelling not in taken), name)
            taken.add(swapped[name])
        return swapped[name]

    return TEXT_OR_CALL.sub(plain, text), {new: name for name, new in swapped.items()}


def for_goal(state: State, goal: str) -> tuple[State, str]:
    """The goal as it can be parsed, and the store with its relations under the names that the goal then has."""
    plain, names = _swapped(goal, state.relations)
    return cast(State, _Renamed(state, names)) if names else state, plain


def parse_stored_facts(text: str, relations: Collection[str]) -> dict[tuple[str, When | None], list[Any]]:
    plain, names = _swapped(text, relations)
    return {(names.get(name, name), when): rows for (name, when), rows in parse_facts(plain).items()}


def _swapped(text: str, relations: Collection[str]) -> tuple[str, dict[str, str]]:
    """A text that names some other relation is left as it is, so that its error quotes what was typed."""
    if isinstance(text, str) and any(map(_is_foreign, relations)):
        plain, names = with_plain_names(text)
        if all(name in relations for name in names.values()):
            return plain, names
    return text, {}


class _Renamed:
    def __init__(self, state: State, names: Mapping[str, str]) -> None:
        self._state, self._names, self.layout, self.today = state, names, state.layout, state.today
        self.relations = {**state.relations, **{new: state.relations[name] for new, name in names.items()}}

    def tables(self, names: Iterable[str]) -> dict[str, str]:
        own = {name: self._names.get(name, name) for name in names}
        stored = self._state.tables(own.values())
        return {name: stored[real] for name, real in own.items()}
