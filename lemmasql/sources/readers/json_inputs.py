"""The inputs that a nested document calls for: one for each collection in it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

import duckdb

from lemmasql.errors import NOWHERE, DataError
from lemmasql.sources.names import column_name, name_key
from lemmasql.sources.readers.files import as_utf8, open_file
from lemmasql.sources.readers.json_documents import Documents
from lemmasql.sources.readers.json_nested import OUTER, leaves
from lemmasql.sources.readers.json_paths import shape_of
from lemmasql.sources.readers.json_shapes import Collection, Shape, collections_in
from lemmasql.sources.scan import Request, Workspace
from lemmasql.syntax.tree import Column
from lemmasql.syntax.types import INT, TEXT

MOST_INPUTS = 40
IDENTIFIERS = ("id", "uniqueid", "bomref", "ref", "uuid", "statementid", "key")


class Suggestion(NamedTuple):
    """`links` are columns that name a row and the rows around it. Those `left_out` are read by other inputs."""

    names: tuple[str, ...]
    path: str
    links: tuple[Column, ...] = ()
    left_out: frozenset[str] = frozenset()


def suggest_inputs(path: Path, options: dict[str, str]) -> tuple[list[Suggestion], list[str]]:
    """The inputs, and the paths of any further collections. A flat file has none, nor has one that cannot be read."""
    try:
        with duckdb.connect() as connection, Workspace(connection) as workspace:
            request = Request(path.name, None, options, NOWHERE, workspace)
            documents = shape_of(Documents(request, as_utf8(request, open_file(request, path))))
    except (DataError, OSError, EOFError, ValueError, RecursionError):
        return [], []
    found = [collection for collection in collections_in(documents) if _has_rows(collection.rows)]
    top = documents.items if documents.items and not documents.objects else documents
    is_flat = not any(member.members or member.arrays for member in top.members.values())
    if is_flat and not any(collection.is_map for collection in found) and top.objects:
        return [], []
    outermost = [collection.names for collection in found if collection.outer is None]
    apart = _collections_among(documents) | {
        column_name(leaf.name)
        for leaf in leaves(documents)
        if any(leaf.keys[: len(names)] == names for names in outermost)
    }
    has_own = any(column_name(leaf.name) not in apart for leaf in leaves(documents))
    is_nameless = documents.objects > 1 and found and not _identifier(documents)
    place = (Column("place", TEXT, locator="place"),) if is_nameless else ()
    own = [Suggestion((), "$", place, apart)] if has_own else []
    outer = {collection.outer.path for collection in found if collection.outer}
    inputs = [
        Suggestion(each.names, each.path, _links(each, documents, each.path in outer), _collections_among(each.rows))
        for each in found[:MOST_INPUTS]
    ]
    return [*inputs, *own] if documents.count == 1 else [*own, *inputs], [each.path for each in found[MOST_INPUTS:]]


def _has_rows(shape: Shape) -> bool:
    """Objects must have keys and no other values among them. For arrays of objects, the objects are the rows."""
    return shape.count == shape.objects and bool(shape.members) if shape.objects else not shape.holds_objects


def _collections_among(rows: Shape) -> frozenset[str]:
    """The columns that would hold only JSON text: collections, and objects that are always empty."""
    inner = (
        leaf for leaf in leaves(rows) if leaf.shape.holds_objects or (leaf.shape.objects and not leaf.shape.scalars)
    )
    return frozenset(column_name(leaf.name) for leaf in inner)


def _links(collection: Collection, documents: Shape, has_inner: bool) -> tuple[Column, ...]:
    """What names a row and each row around it, so that the inputs can be joined: a key, an id or else the place."""
    taken = {name_key(leaf.name) for leaf in leaves(collection.rows)}

    def unused(name: str) -> str:
        names = (f"{name}_{number}".removesuffix("_1") for number in count(1))
        return next(free for free in names if name_key(free) not in taken)

    links = []
    for levels, (rows, is_map) in enumerate(islice(_outwards(collection, documents), 4)):
        prefix, identifier = "".join(OUTER for _ in range(levels)), _identifier(rows)
        if is_map:
            links.append(Column(unused(f"{prefix}key"), TEXT, locator="key"))
        elif identifier and levels:
            links.append(Column(prefix + column_name(identifier), TEXT if rows.members[identifier].strings else INT))
        elif not identifier and (levels == 1 or (has_inner and not levels)):
            links.append(Column(unused(f"{prefix}place"), TEXT, locator="place"))
    return tuple(reversed(links))


def _outwards(collection: Collection | None, documents: Shape) -> Iterator[tuple[Shape, bool]]:
    while collection:
        yield collection.rows, collection.is_map
        collection = collection.outer
    if documents.objects > 1:
        yield documents, False


def _identifier(rows: Shape) -> str | None:
    always = {
        name_key(key): key
        for key, member in rows.members.items()
        if member.strings == rows.count or member.others == rows.count
    }
    return next((always[name] for name in IDENTIFIERS if name in always), None)
