"""Writes files whole or not at all.

A file is first written as a draft, in a private folder beside its target, and then renamed into place. The process
that owns such a folder holds a lock in it. The system drops that lock when the process dies, however it dies, so the
next process can tell an abandoned folder from one that is in use, and removes only the former.
"""

from __future__ import annotations

import errno
import os
import re
import shutil
import stat
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

DRAFT_FOLDER = re.compile(r"\.lemmasql-[0-9a-f]{12}\.tmp")
# On Windows, a file that leaves a private folder would stay private, where it should inherit from its new folder.
FOLDER_MODE = 0o777 if sys.platform == "win32" else 0o700


class _Move(NamedTuple):
    draft: Path
    target: Path
    like: Path


class Drafts(ExitStack):
    """Files that are being written. Those that were not published are removed when the `with` block ends.

    Failures are `OSError`s, for the caller to word. One from `publish` has the target as its `filename`.
    """

    def __init__(self) -> None:
        super().__init__()
        self._folders: dict[Path, Path] = {}
        self._moves: list[_Move] = []

    def add(self, path: Path, like: Path | None = None) -> Path:
        """Returns an unused name under which to write `path`. Missing folders are made, and a link is written through.

        The file gets the owner and permissions of the one that it replaces or, if there is none, those of `like`.
        """
        target = Path(os.path.realpath(path))
        if target.is_dir():
            raise OSError(errno.EISDIR, "it is a folder", str(path))
        if target.parent not in self._folders:
            target.parent.mkdir(parents=True, exist_ok=True)
            clear_abandoned(target.parent)
            self._folders[target.parent] = self._make_folder(target.parent)
        draft = self._folders[target.parent] / f"draft-{len(self._moves)}.tmp"
        self._moves.append(_Move(draft, target, like if like and not target.exists() else target))
        return draft

    def _make_folder(self, parent: Path) -> Path:
        while True:
            folder = parent / f".lemmasql-{os.urandom(6).hex()}.tmp"
            folder.mkdir(FOLDER_MODE)
            self.callback(shutil.rmtree, folder, ignore_errors=True)
            # Until it is locked the folder looks abandoned. If another process clears it first, we make a new one.
            with suppress(FileNotFoundError, BlockingIOError):
                _lock(folder, self)
                return folder

    def publish(self, overwrite: bool = True) -> None:
        """Moves every draft into place. Without `overwrite`, raises `FileExistsError` if a target is taken.

        The drafts are never opened here, since closing one would drop the lock that DuckDB may hold on it.
        """
        for move in self._moves:
            if move.like.exists():
                copy_access(move.like, move.draft)
        try:
            self._move_all(overwrite)
        except KeyboardInterrupt:  # stopping halfway would mix old files with new ones
            self._moves = [move for move in self._moves if move.draft.exists()]
            self._move_all(overwrite)
            raise

    def _move_all(self, overwrite: bool) -> None:
        for draft, target, _ in self._moves:
            try:
                (os.replace if overwrite else _move_to_new_name)(draft, target)
            except OSError as error:
                raise OSError(error.errno, error.strerror, str(target)) from None

    def sync(self) -> None:
        """Makes the published names survive a loss of power. Whoever wrote the drafts must have synced their bytes."""
        for parent in self._folders:
            with suppress(OSError):  # Windows, and some network file systems, cannot sync a folder
                descriptor = os.open(parent, os.O_RDONLY)
                self.callback(os.close, descriptor)
                os.fsync(descriptor)


def write_text(path: Path, text: str) -> None:
    with Drafts() as drafts:
        drafts.add(path).write_text(text, encoding="utf-8")
        drafts.publish()


def clear_abandoned(parent: Path) -> None:
    """Removes the drafts that killed processes left in a folder, as far as we are allowed to."""
    with suppress(OSError):
        for name in filter(DRAFT_FOLDER.fullmatch, os.listdir(parent)):
            with suppress(OSError), ExitStack() as held:
                if not stat.S_ISDIR((parent / name).lstat().st_mode):
                    (parent / name).unlink()
                    continue
                if sys.platform == "win32":
                    (parent / name / "lock").unlink(missing_ok=True)  # this fails while the owner has the file open
                elif not _lock(parent / name, held):
                    continue
                shutil.rmtree(parent / name)


def _lock(folder: Path, held: ExitStack) -> bool:
    """Locks a folder until `held` closes. Returns False if its file system has no locks.

    Raises `BlockingIOError` if someone else has the lock, and `FileNotFoundError` if they have cleared the folder.
    """
    descriptor = os.open(folder / "lock", os.O_RDWR | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0), 0o600)
    held.callback(os.close, descriptor)
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise
        except OSError:
            return False
        if not os.fstat(descriptor).st_nlink:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(folder))
    return True


def copy_access(source: Path, draft: Path) -> None:
    """Copies owner, group, mode and access lists, as far as this user and this file system allow."""
    wanted = source.stat()
    if sys.platform != "win32":
        for owner, group in ((-1, wanted.st_gid), (wanted.st_uid, -1)):  # only root can give a file away
            with suppress(OSError):
                os.chown(draft, owner, group)
    with suppress(OSError):
        shutil.copystat(source, draft)
        os.utime(draft)
        if draft.stat().st_gid != wanted.st_gid:  # another group gets no more than everyone had
            draft.chmod(wanted.st_mode & (~stat.S_IRWXG | (wanted.st_mode & stat.S_IRWXO) << 3))


def _move_to_new_name(draft: Path, target: Path) -> None:
    """A hard link claims a name atomically. Where there are none, as on FAT, we look first and then rename."""
    try:
        os.link(draft, target)
    except OSError:
        if os.path.lexists(target):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST)) from None
        os.rename(draft, target)
    else:
        draft.unlink()
