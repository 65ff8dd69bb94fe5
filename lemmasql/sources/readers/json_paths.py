"""Picks rows out of JSON documents with a JSONPath, and keeps hold of what each row stands in."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from jsonpath import JSONPath, JSONPathEnvironment, JSONPathError, JSONPathMatch
from jsonpath.segments import JSONPathRecursiveDescentSegment, JSONPathSegment
from jsonpath.selectors import Filter, IndexSelector, NameSelector

from lemmasql.errors import DataError, did_you_mean
from lemmasql.sources.readers.json_documents import DEEPEST, Document, Documents, too_deep
from lemmasql.sources.readers.json_shapes import Shape, collections_in, step_to
from lemmasql.sources.scan import Request, listed, shown

SURVEYED_DOCUMENTS = 1000
TOKENS = {"ROOT": "`$`", "EOF": "the end", "RBRACKET": "`]`", "RPAREN": "`)`"}  # as the library's messages name them


class _Standard(JSONPathEnvironment):
    max_recursion_depth = DEEPEST + 1


class Row(NamedTuple):
    """`levels` has the row itself, and then what it stands in, outwards. `line` is that of its document."""

    levels: tuple[JSONPathMatch, ...]
    line: int

    def place(self, levels: int = 0) -> str:
        parts = self.levels[levels].parts
        path = "$" + "".join([step_to(part) if isinstance(part, str) else f"[{part}]" for part in parts])
        return f"line {self.line}, {path}".removesuffix(", $") if self.line else path


def key_of(match: JSONPathMatch) -> str | None:
    """The key under which a value stands. For an item of an array, it is the key of the array."""
    return next((part for part in reversed(match.parts) if isinstance(part, str)), None)


class Rows:
    """The rows that a path picks. The library takes one step at a time, so that we see what each step finds."""

    def __init__(self, request: Request, documents: Documents, path: str) -> None:
        self.request, self.documents, self.path = request, documents, path
        self.steps = _compiled(request, path).segments
        self.descends = [isinstance(step, JSONPathRecursiveDescentSegment) for step in self.steps]
        self.spreads = [
            not all(isinstance(selector, NameSelector | IndexSelector) for selector in step.selectors)
            for step in self.steps
        ]
        # A step with several names finds something even if one is misspelt, so those not yet met are kept.
        self._unmet = [_names_in(step) if len(step.selectors) > 1 else [] for step in self.steps]
        self._reached = 0  # how many steps have found something
        self._met_collection = False  # the step after those was given an array, an object or a null
        self._keys: dict[str, None] = {}  # the keys that this step could have named

    def __iter__(self) -> Iterator[Row]:
        for document in self.documents:
            value = document.value
            root = JSONPathMatch(filter_context={}, obj=value, parent=None, path="$", parts=(), root=value)
            yield from self._from(root, 0, (root,) if self.steps else (), document)

    def _from(
        self, at: JSONPathMatch, taken: int, outer: tuple[JSONPathMatch, ...], document: Document
    ) -> Iterator[Row]:
        if taken > self._reached:
            self._reached, self._met_collection, self._keys = taken, False, {}
        if taken == len(self.steps):
            yield Row((at, *outer), document.line)
            return
        if taken == self._reached:
            self._met_collection |= at.obj is None or isinstance(at.obj, dict | list)
            self._keys |= dict.fromkeys(
                islice(at.obj, 100) if isinstance(at.obj, dict) and len(self._keys) < 100 else ()
            )
        is_passed_through = self.spreads[taken] and taken + 1 < len(self.steps)
        for match in self.steps[taken].resolve([at]):
            holder = match.parent or at
            holder.children.clear()  # the library would keep every match for as long as the document
            if isinstance(holder.obj, str):  # and would take a slice of a string
                continue
            if match.parts[-1] in self._unmet[taken]:
                self._unmet[taken].remove(str(match.parts[-1]))
            around = (holder, *outer) if self.descends[taken] and holder is not outer[0] else outer
            yield from self._from(match, taken + 1, (match, *around) if is_passed_through else around, document)

    def warn_of_unmet_names(self) -> None:
        if unmet := [name for names in self._unmet for name in names]:
            message = f"{self.request.label} has no {listed(unmet)} for the path `{self.path}`"
            self.request.warn("no-match", message, "if that is to be expected, add `with (optional: true)`")

    def explain_absence(self) -> DataError | None:
        """After a pass that gave no rows: the error, unless the path led to collections that are empty."""
        request = self.request
        if self._reached == len(self.steps) or not any(True for _ in self.documents):
            return None
        step = self.steps[self._reached]
        if self.spreads[self._reached] and self._met_collection:
            if any(isinstance(selector, Filter) for selector in step.selectors):
                message = f"nothing in {request.label} passes the filter in `{self.path}`"
                request.warn("no-match", message, "if that is to be expected, add `with (optional: true)`")
            return None
        names = _names_in(step)
        help = "correct the path or, if the file may lack what it names, add `with (optional: true)`"
        notes = [paths_in(self.documents)]
        if names and self._keys:
            help = did_you_mean(names[0], self._keys, help)
            notes.insert(0, f"where it asks for {shown(names[0])}, the keys are {listed(list(self._keys))}")
        message = f"the path `{self.path}` matches nothing in {request.label}"
        return request.fault("no-match", message, help, tuple(filter(None, notes)))


def _names_in(step: JSONPathSegment) -> list[str]:
    return list(dict.fromkeys(selector.name for selector in step.selectors if isinstance(selector, NameSelector)))


def _compiled(request: Request, path: str) -> JSONPath:
    help = "write it like `$.parts[*]`, `$.nodes.*` or `$['odd-key'][?@.size > 1]`"
    try:
        compiled: Any = _Standard(strict=True).compile(path)
    except (JSONPathError, ValueError, RecursionError, re.error) as error:
        cause = str(getattr(error, "message", error)).splitlines()[0]
        cause = re.sub(r"'?TOKEN_(\w+)'?", lambda token: TOKENS.get(token[1], token[1].lower()), cause)
        raise request.fault("bad-option", f"{shown(path)} is not a JSONPath: {cause}", help) from None
    if not isinstance(compiled, JSONPath):
        raise request.fault("bad-option", f"{shown(path)} is not one JSONPath", help)
    return compiled


def shape_of(documents: Documents) -> Shape:
    return Shape(document.value for document in islice(documents, SURVEYED_DOCUMENTS))


def paths_in(documents: Documents, most: int = 12) -> str:
    """A note that lists the paths that would give rows, or nothing if there are none."""
    try:
        found = [f"`{collection.path}`" for collection in islice(collections_in(shape_of(documents)), most + 1)]
    except RecursionError:
        raise too_deep(documents.request) from None
    return f"paths that give rows are {', '.join(found[:most])}{', ...' if found[most:] else ''}" if found else ""
