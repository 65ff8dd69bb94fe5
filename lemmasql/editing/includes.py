"""Which files include which. A file that others include makes sense only as a part of them."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path

from lemmasql.errors import Span

# Group 1 is the path in an include of either dialect. Texts and comments are matched only to be stepped over. They
# need not end, since to look for an end from each start would take quadratic time.
INCLUDE = re.compile(
    r'(?:#[ \t]*|\b)include(?:\s|%.*)*+(?:"{3}|["“„”<])([^"“”>\n]+)["“”>]+'
    r'|"{3}[\s\S]*?(?:"{3,}|\Z)|"(?:[^"\\\n]++|\\.)*+"?|[%#].*|//.*|/\*[\s\S]*?(?:\*/|\Z)',
)
MOST_FOLDERS = 5000  # in one search for rule files
SKIPPED_FOLDERS = {"node_modules", "__pycache__", "site-packages"}


def normal(path: str | Path) -> Path:
    """One spelling for each path, also on Windows, where editors change the case of a drive's letter.

    Links to folders are followed. A link to a file is not, since the paths in that file start from where the link is.
    """
    folder, name = (path, "") if os.path.isdir(path) else os.path.split(path)
    with suppress(ValueError):  # for a character that no path can have
        folder = os.path.realpath(folder)
    return Path(os.path.normcase(os.path.join(folder, name)))


def rule_files(folder: Path) -> Iterator[Path]:
    for parent, folders, names in islice(os.walk(folder), MOST_FOLDERS):
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in SKIPPED_FOLDERS)
        yield from (normal(Path(parent, name)) for name in names if name.endswith(".dl"))


@lru_cache(128)
def includes_in(text: str) -> list[tuple[str, int, int]]:
    """Each path with its place, whatever `#if` stands around it."""
    return [(found[1], *found.span(1)) for found in INCLUDE.finditer(text) if found[1]] if "include" in text else []


def located(name: str, includer: Path, folders: Sequence[Path], exists: Callable[[Path], bool]) -> Path | None:
    return next((path for folder in (includer.parent, *folders) if exists(path := normal(folder / name))), None)


def include_at(span: Span) -> str | None:
    found = (name for name, start, end in includes_in(span.document.text) if start - 1 <= span.start <= end + 1)
    return next(found, None)


def reached(starts: Iterable[Path], edges: Callable[[Path], Iterable[Path]]) -> list[Path]:
    found = list(dict.fromkeys(starts))
    seen = set(found)
    for path in found:  # the loop also visits the paths that it appends
        fresh = [other for other in dict.fromkeys(edges(path)) if other not in seen]
        seen.update(fresh)
        found += fresh
    return found


def main_files(path: Path, included: Mapping[Path, Sequence[Path]]) -> list[Path]:
    """The files that lead to this one, and that no other includes. Those with the most parts come first."""
    includers: dict[Path, list[Path]] = defaultdict(list)
    for includer, parts in included.items():
        for part in parts:
            includers[part].append(includer)
    tops = [each for each in reached([path], includers.__getitem__) if not includers[each]] or [path]
    return sorted(tops, key=lambda top: (-len(reached([top], lambda each: included.get(each, ()))), top))
