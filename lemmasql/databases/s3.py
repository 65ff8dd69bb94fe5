"""Copies files from and to S3, or a service like it. They are read and written as local files, by the usual code."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow
from pyarrow import fs

from lemmasql.databases.address import failure
from lemmasql.errors import DataError, Diagnostic, did_you_mean
from lemmasql.syntax.passwords import masked

ADDRESS = re.compile(r"(?is)s3://(?P<bucket>[a-z0-9][a-z0-9._-]*)(?:/(?P<key>[^\0]*))?")
WILDCARD = re.compile(r"[*?[]")
LARGEST_COPY = 5 << 30  # bytes: S3 copies no larger object in one request


class Bucket:
    """The AWS library finds the credentials itself, in the environment or a profile."""

    def __init__(self, address: str, doing: str) -> None:
        self.doing = f"{doing} {masked(address)}"
        if not (parts := ADDRESS.fullmatch(address)):
            help = "write s3://bucket/key, and give keys in $AWS_ACCESS_KEY_ID and $AWS_SECRET_ACCESS_KEY"
            raise failure("bad-address", f"cannot {self.doing}: it is not the address of an object in S3", help)
        self.path = "/".join([parts["bucket"], *filter(None, (parts["key"] or "").split("/"))])
        endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
        region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
        with self.worded():
            region = region or ("us-east-1" if endpoint else fs.resolve_s3_region(parts["bucket"]))
            self.files = fs.S3FileSystem(region=region, endpoint_override=endpoint)

    @contextmanager
    def worded(self, note: str = "") -> Iterator[None]:
        try:
            yield
        except (OSError, pyarrow.ArrowException) as error:
            cause = re.split(r"operation: |\n", str(error))[1 if "operation: " in str(error) else 0]
            if "ACCESS_DENIED" in str(error):
                cause = "access is denied"
            help = "check the bucket, $AWS_ACCESS_KEY_ID, $AWS_SECRET_ACCESS_KEY, $AWS_REGION and $AWS_ENDPOINT_URL"
            notes = (note,) if note else ()
            raise DataError(
                Diagnostic("object-storage", f"cannot {self.doing}: {cause}", help=help, notes=notes)
            ) from None

    def matching(self) -> list[str]:
        """An object of that very name comes before those that it matches as a pattern."""
        parts = self.path.split("/")
        fixed = next((index for index, part in enumerate(parts) if WILDCARD.search(part)), len(parts) - 1) or 1
        is_deep = len(parts) > fixed + 1 or "**" in parts
        with self.worded():
            if not WILDCARD.search(self.path) and self.files.get_file_info(self.path).is_file:
                return [self.path]
            selector = fs.FileSelector("/".join(parts[:fixed]), recursive=is_deep, allow_not_found=True)
            listed = sorted(entry.path for entry in self.files.get_file_info(selector) if entry.is_file)
        return [self.path] if self.path in listed else [path for path in listed if _matches(path.split("/"), parts)]


def _matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    """As for files, `*` stays within one folder, `**` crosses any number, and neither matches a leading dot."""
    if not parts or not pattern:
        return not parts and list(pattern) in ([], ["**"])
    is_visible = not parts[0].startswith(".") or pattern[0].startswith(".")
    if pattern[0] == "**":
        return _matches(parts, pattern[1:]) or (is_visible and _matches(parts[1:], pattern))
    return is_visible and fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


def download(pattern: str, folder: Path) -> list[tuple[str, Path]]:
    """Copies the objects that match into a new folder. Returns the address of each, and its copy."""
    bucket = Bucket(pattern, "read")
    if not (paths := bucket.matching()):
        problem = "no object matches" if WILDCARD.search(pattern) else "there is no object"
        parent, _, last = bucket.path.rpartition("/")
        with bucket.worded():
            near = bucket.files.get_file_info(fs.FileSelector(parent or last, allow_not_found=True))
        help = 'check the bucket and the key; a folder needs a pattern, as in "s3://bucket/parts/*.parquet"'
        raise failure("missing-file", f"{problem} {pattern}", did_you_mean(last, [one.base_name for one in near], help))
    folder.mkdir()
    copies = []
    for index, path in enumerate(paths):
        # A key may hold anything, so the copy takes just the ending that tells its format.
        ending = re.search(r"(\.\w{1,10}){0,2}\Z", path, re.ASCII)
        copies.append((f"s3://{path}", folder / f"{index}{ending[0] if ending else ''}"))
        with bucket.worded(), bucket.files.open_input_file(path) as remote:
            remote.download(str(copies[-1][1]), buffer_size=1 << 24)
    return copies


@contextmanager
def uploading(address: str, read: Sequence[str] = ()) -> Iterator[Path]:
    """Yields a folder, whose files go under the address when the block ends. `read` has patterns that none may match.

    S3 has no transactions, and pyarrow completes an upload even when it is broken off. So each file is first uploaded
    under a hidden name, and only when all are whole does the server copy them into place.
    """
    bucket = Bucket(address, "write")
    files = bucket.files
    with TemporaryDirectory(prefix="lemmasql-") as folder, ExitStack() as cleanup:
        yield Path(folder)
        written = sorted(path for path in Path(folder).rglob("*") if path.is_file())
        targets = {path: f"{bucket.path}/{path.relative_to(folder).as_posix()}" for path in written}
        for target in targets.values():
            if any(_matches(target.split("/"), pattern[len("s3://") :].split("/")) for pattern in read):
                message = f"the rules read s3://{target}, so an output cannot replace it"
                raise failure("unwritable-output", message, "write to another folder")
        drafts = {}
        with bucket.worded():
            for path in written:
                if path.stat().st_size <= LARGEST_COPY:
                    drafts[path] = f"{bucket.path}/.lemmasql-{os.urandom(6).hex()}.tmp"
                    cleanup.callback(_remove, files, drafts[path])
                    _upload(path, files, drafts[path])
        in_order = sorted(written, key=drafts.__contains__)  # those with no draft are the likeliest to fail
        for index, path in enumerate(in_order):
            with bucket.worded(_state_of_folder(in_order[:index], path, is_copied=path in drafts)):
                if path in drafts:
                    files.copy_file(drafts[path], targets[path])
                else:
                    _upload(path, files, targets[path])


def _state_of_folder(replaced: list[Path], failing: Path, is_copied: bool) -> str:
    """What a failure to put a file in place leaves behind."""
    new = f"{', '.join(path.name for path in replaced)} replaced; " if replaced else ""
    doubt = "old or new" if is_copied else "cut short"
    return f"the folder may be a mix until a run succeeds: {new}{failing.name} may be {doubt}; any others are old"


def _upload(path: Path, files: fs.S3FileSystem, target: str) -> None:
    fs.copy_files(str(path), target, source_filesystem=fs.LocalFileSystem(), destination_filesystem=files)


def _remove(files: fs.S3FileSystem, path: str) -> None:
    with suppress(OSError):
        files.delete_file(path)
