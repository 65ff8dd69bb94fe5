"""A file is written whole or not at all, keeps its permissions, and leaves nothing behind."""

import errno
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from lemmasql import atomic

HOLD = """
import pathlib, runpy, sys
with runpy.run_path(sys.argv[1])["Drafts"]() as drafts:
    drafts.add(pathlib.Path(sys.argv[2])).write_text("held")
    print(flush=True)
    input()
    drafts.publish()
"""


def hold(path):
    """Starts a process that drafts `path`, and publishes it once it is sent a line."""
    command = [sys.executable, "-c", HOLD, atomic.__file__, path]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    process.stdout.readline()
    return process


def test_a_failure_keeps_the_old_files(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(ZeroDivisionError), atomic.Drafts() as drafts:
        drafts.add(tmp_path / "a").write_text("new")
        drafts.add(tmp_path / "b").write_text(str(1 / 0))
        drafts.publish()
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"a": "old"}


def test_the_drafts_of_a_killed_process_are_cleared_and_those_of_a_live_one_are_not(tmp_path):
    live, killed = hold(tmp_path / "live"), hold(tmp_path / "killed")
    killed.kill()
    killed.communicate()
    (tmp_path / ".lemmasql-notes.tmp").touch()
    assert len(os.listdir(tmp_path)) == 3
    atomic.write_text(tmp_path / "next", "")
    live.communicate(b"\n")
    assert sorted(os.listdir(tmp_path)) == [".lemmasql-notes.tmp", "live", "next"]
    assert (tmp_path / "live").read_text() == "held"


def test_writers_in_one_folder_do_not_harm_each_other(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: atomic.write_text(tmp_path / str(n), str(n)), range(400)))
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {str(n): str(n) for n in range(400)}


@pytest.mark.parametrize("mode", [0o600, 0o444, 0o664])
def test_owner_and_mode_are_kept_and_a_draft_is_private(tmp_path, mode):
    old, copy, link = tmp_path / "old", tmp_path / "copy", tmp_path / "link"
    old.touch()
    old.chmod(mode)
    link.symlink_to(old)
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), old.stat().st_gid)
    os.chown(old, *owner)
    os.utime(old, (0, 0))
    with atomic.Drafts() as drafts:
        for draft in (drafts.add(link), drafts.add(copy, like=old)):
            draft.write_text("new")
            assert draft.parent.stat().st_mode & 0o077 == 0
        drafts.publish()
    for file in (old, copy):
        found = file.stat()
        assert (found.st_mode & 0o777, found.st_uid, found.st_gid, file.read_text()) == (mode, *owner, "new")
        assert found.st_mtime > 0
    assert link.is_symlink()


@pytest.mark.parametrize("has_links", [True, False])
def test_a_taken_name_is_refused(tmp_path, monkeypatch, has_links):
    def refuse(*paths):
        raise OSError(errno.EPERM, "no hard links here")

    def create(text):
        with atomic.Drafts() as drafts:
            drafts.add(tmp_path / "a").write_text(text)
            drafts.publish(overwrite=False)

    if not has_links:
        monkeypatch.setattr(os, "link", refuse)
    create("first")
    with pytest.raises(FileExistsError):
        create("second")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"a": "first"}
