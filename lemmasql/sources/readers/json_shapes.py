"""What many JSON values have in common, and the collections in them.

JSON has one kind of object for two uses. A record has the same few keys each time, which make columns. A map has data
for its keys, such as ids, and its values make rows. `Shape.is_map` tells them apart, but only where nothing is
declared: to propose paths, and to infer columns.
"""

from __future__ import annotations

import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from lemmasql.sources.readers.json_documents import DEEPEST

WIDEST_RECORD = 200
FIELD_NAME = re.compile(r"[@$#_]*[^\W\d]+\d{0,3}([-_ :]+[^\W\d]*\d{0,3})*")
PLAIN_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
ESCAPES = str.maketrans({"\\": "\\\\", "'": "\\'"} | {chr(code): f"\\u{code:04x}" for code in range(32)})


class Shape:
    """Counts the kinds of the values that stood in one place. `members` and `items` are the shapes inside them."""

    __slots__ = ("arrays", "items", "members", "objects", "others", "strings")

    def __init__(self, values: Iterable[Any] = ()) -> None:
        self.objects = self.arrays = self.strings = self.others = 0
        self.members: dict[str, Shape] = {}
        self.items: Shape | None = None
        for value in values:
            self.add(value)

    def add(self, value: Any, depth: int = 0) -> None:
        kind = type(value)
        if kind is str:
            self.strings += 1
        elif kind is not dict and kind is not list:
            self.others += value is not None
        elif depth >= DEEPEST:
            raise RecursionError
        elif kind is dict:
            self.objects += 1
            for key, member in value.items():
                if (shape := self.members.get(key)) is None:
                    shape = self.members[key] = Shape()
                shape.add(member, depth + 1)
        else:
            self.arrays += 1
            if value:
                self.items = self.items or Shape()
                for item in value:
                    self.items.add(item, depth + 1)

    @staticmethod
    def merged(shapes: list[Shape]) -> Shape:
        whole, members = Shape(), dict[str, list[Shape]]()
        for shape in shapes:
            whole.objects, whole.arrays = whole.objects + shape.objects, whole.arrays + shape.arrays
            whole.strings, whole.others = whole.strings + shape.strings, whole.others + shape.others
            for key, member in shape.members.items():
                members.setdefault(key, []).append(member)
        whole.members = {key: Shape.merged(alike) for key, alike in members.items()}
        items = [shape.items for shape in shapes if shape.items]
        whole.items = Shape.merged(items) if items else None
        return whole

    @property
    def scalars(self) -> int:
        return self.strings + self.others

    @property
    def count(self) -> int:
        return self.objects + self.arrays + self.scalars

    @property
    def holds_objects(self) -> bool:
        """Whether it is an array with objects in it, at any depth."""
        return bool(self.items and (self.items.objects or self.items.holds_objects))

    @property
    def is_list(self) -> bool:
        """Whether it is always an array of plain values."""
        return self.arrays == self.count > 0 and not (self.items and self.items.count > self.items.scalars)

    def is_map(self, stands_alone: bool = False) -> bool:
        """Keys are data if they do not look like names, or if they are many or rare and their values are alike.

        An object that `stands_alone`, outside any collection, has no others to show that its keys are rare.
        """
        values = [shape for shape in self.members.values() if shape.count]
        kinds = {(bool(shape.objects), bool(shape.arrays), bool(shape.scalars)) for shape in values}
        odd = sum(len(key) > 40 or not FIELD_NAME.fullmatch(key) for key in self.members)
        if len(values) > WIDEST_RECORD or (len(kinds) == 1 and 2 * odd > len(self.members)):
            return True
        if len(kinds) != 1 or len(values) < 2:
            return False
        presence = sum(shape.count for shape in values) / (len(values) * self.objects)
        if not values[0].objects:
            return len(values) > 20 and presence < 0.2
        keys = Counter(key for shape in values for key in shape.members)
        shared = sum(count for count in keys.values() if count > 1 and 2 * count > len(values))
        return 2 * shared > keys.total() and (stands_alone or presence <= 0.5)


class Collection(NamedTuple):
    """`names` are the keys on the way to it. `outer` is the collection whose rows hold it, if there is one."""

    path: str
    names: tuple[str, ...]
    rows: Shape
    is_map: bool
    outer: Collection | None


def collections_in(documents: Shape) -> Iterator[Collection]:
    """Every map, and every array of objects, with the outermost first."""
    waiting = deque[tuple[Shape, str, tuple[str, ...], Collection | None]]([(documents, "$", (), None)])
    while waiting:
        shape, path, names, outer = waiting.popleft()
        if shape.is_map(stands_alone=outer is None and documents.count == 1):
            found = Collection(f"{path}.*", names, Shape.merged(list(shape.members.values())), True, outer)
            yield found
            waiting.append((found.rows, found.path, names, found))
        else:
            members = shape.members.items()
            waiting += [(member, path + step_to(key), (*names, key), outer) for key, member in members]
        if shape.items and (shape.holds_objects or not (outer or documents.count > 1)):
            found = Collection(f"{path}[*]", names, shape.items, False, outer)
            yield found
            waiting.append((found.rows, found.path, names, found))


@lru_cache(maxsize=1 << 10)
def step_to(key: str) -> str:
    """The step of a JSONPath that picks a key.

    >>> print(step_to("name"), step_to("bom-ref"))
    .name ['bom-ref']
    """
    return f".{key}" if re.fullmatch(PLAIN_NAME, key) else f"['{key.translate(ESCAPES)}']"
