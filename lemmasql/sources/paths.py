"""Which files a source names."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from lemmasql.errors import DataError, Diagnostic, did_you_mean
from lemmasql.sources.scan import Request, listed
from lemmasql.syntax.tree import Declaration, Source

SUFFIXES = ("csv", "tsv", "parquet", "jsonl", "json", "xlsx", "facts")


class LocalFile(NamedTuple):
    """A file that one of an input's sources names. `source` is that one's position among them."""

    source: int
    path: Path
    label: str

    @property
    def key(self) -> str:
        return f"{self.source} {self.path}"


def suffix_of(path: Path) -> str:
    return path.name.lower().removesuffix(".gz").rpartition(".")[2]


def is_in_s3(location: str) -> bool:
    return location[:5].lower() == "s3://"


def literal(path: Path) -> str:
    """The pattern that matches only this path."""
    return glob.escape(str(path.absolute()))


def matching(pattern: str) -> list[Path]:
    """The files that match, except the lock file that Excel keeps beside an open workbook."""
    found = map(Path, sorted(set(glob.glob(pattern, recursive=True))))
    return [path for path in found if path.is_file() and not path.name.startswith("~$")]


def pattern_in(folder: Path, location: str) -> str:
    return os.path.join(literal(folder), os.path.expanduser(location))


def _paths_named(folder: Path, location: str) -> list[Path]:
    """The file of exactly that name or, if there is none, the files that the name matches as a pattern."""
    path = (folder / os.path.expanduser(location)).absolute()
    return [path] if path.exists() else matching(pattern_in(folder, location))


def files_named(request: Request, folder: Path, location: str) -> list[Path]:
    """As `_paths_named`, but there must be some."""
    path = (folder / os.path.expanduser(location)).absolute()
    if path.is_dir():
        help = f'name its files with a pattern, as in "{location.rstrip("/")}/**/*.csv"'
        raise request.fault("missing-file", f"{location} is a folder", help)
    if files := _paths_named(folder, location):
        return files
    problem = "no file matches" if glob.escape(location) != location else "there is no file"
    raise request.fault("missing-file", f"{problem} {location}", _near(path, f"looked in {path.parent}"))


def label_of(path: Path, source: Source) -> str:
    """How messages and ledgers name a file: from the folder of the rules, else as it was written or matched."""
    if source.kind == "file" and path.is_relative_to(source.folder.absolute()):
        return str(path.relative_to(source.folder.absolute()))
    is_matched = path != (source.folder / os.path.expanduser(source.location)).absolute()
    return str(path) if is_matched else source.location


def sources_of(declaration: Declaration, facts: Path | None) -> list[Source]:
    """Each with the folder that it is read from."""
    sources = declaration.sources or (() if facts is None else (source_in(facts, declaration),))
    return [source._replace(folder=facts or Path()) if source.kind == "facts" else source for source in sources]


def local_files(declaration: Declaration, facts: Path | None) -> list[LocalFile] | None:
    """The files that an input reads, in order. None unless all its sources are plain files on this machine."""
    files = []
    for position, source in enumerate(sources_of(declaration, facts)):
        if source.kind not in ("file", "facts") or is_in_s3(source.location):
            return None
        try:
            paths = _paths_named(source.folder, source.location)
            if not paths or not all(path.is_file() for path in paths):
                return None
        except (OSError, ValueError):  # loading words what is wrong with the name
            return None
        files += [LocalFile(position, path, label_of(path, source)) for path in paths]
    return files


def matched_folders(path: Path, source: Source) -> list[str]:
    """The folders of a file that its pattern does not spell out."""
    spelt = (source.folder / os.path.expanduser(source.location)).absolute().parts
    return [folder for folder in path.parent.parts if folder not in spelt]


def source_in(folder: Path, declaration: Declaration) -> Source:
    """The file in the facts folder that is named after an input with no `from`."""
    names = _usual_names(declaration)
    found = [name for name in names if (folder / name).exists()]
    if len(found) == 1:
        return Source("file", str(folder / found[0]))
    if found:
        message = f"{folder} has several files for `{declaration.name}`: {listed(found)}"
        raise DataError(Diagnostic("ambiguous-source", message, declaration.span, "keep one, or name it with `from`"))
    help = f"add {names[0]}, or a file of that name ending in .{', .'.join(SUFFIXES[1:])}"
    message = f"{folder} has no file for `{declaration.name}`"
    raise DataError(Diagnostic("missing-file", message, declaration.span, _near(folder / names[0], help)))


def source_patterns(declarations: Iterable[Declaration], facts: Path | None) -> Iterator[str]:
    """Patterns for all that the inputs read, or would read if it were there."""
    for declaration in declarations:
        if facts and declaration.is_input and not declaration.sources:
            yield from (literal(facts / name) for name in _usual_names(declaration))
        for source in declaration.sources:
            folder = (facts or Path()) if source.kind == "facts" else source.folder
            if source.database:
                database = literal(folder / os.path.expanduser(source.database))
                yield from (database, f"{database}.wal", f"{database}-wal")
            elif is_in_s3(source.location):
                yield source.location
            elif source.kind in ("file", "facts"):
                yield from (literal(folder / os.path.expanduser(source.location)), pattern_in(folder, source.location))


def _usual_names(declaration: Declaration) -> list[str]:
    return [f"{declaration.name}.{suffix}{zipped}" for suffix in SUFFIXES for zipped in ("", ".gz")]


def _near(path: Path, otherwise: str) -> str:
    return did_you_mean(path.name, glob.glob("*", root_dir=path.parent), otherwise)
