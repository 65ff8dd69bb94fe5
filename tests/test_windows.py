"""What Windows does differently, as far as Linux can imitate it. Replacing an open store is in store/test_files.py."""

import ntpath
import os

import pytest
from helpers import command

import lemmasql


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_a_pipe_gets_utf8_whatever_the_code_page(tmp_path, monkeypatch, encoding):
    monkeypatch.setenv("PYTHONIOENCODING", encoding)
    (tmp_path / "r.dl").write_text('a("日本"). b(X) :- a(X).', encoding="utf-8")
    assert "└─ a(" in (shown := command("why", 'b("日本")', "--rules", tmp_path / "r.dl").stdout)
    assert "日本" in shown


@pytest.mark.parametrize(
    ("main", "part"),
    [
        ('use graph. include "{}". q(X) :- p(X).', "p(1)."),
        ('#include "{}"\n.decl q(x: number) q(x) :- p(x).', ".decl p(x: number) p(1)."),
        ('.include "{}"\n.decl q(x: number) q(x) :- p(x).', ".decl p(x: number) p(1)."),
    ],
)
def test_rules_can_include_files_on_another_drive(tmp_path, monkeypatch, main, part):
    def relpath(path, start="."):
        """Only the folder `own` is on drive D."""
        path, start = os.path.abspath(path), os.path.abspath(start)
        drives = ["D:" if whole.startswith(str(tmp_path / "own")) else "C:" for whole in (path, start)]
        return ntpath.relpath(drives[0] + path, drives[1] + start).replace("\\", "/")

    (tmp_path / "own").mkdir()
    (tmp_path / "part.dl").write_text(part)
    monkeypatch.chdir(tmp_path / "own")
    monkeypatch.setattr(os.path, "relpath", relpath)
    with lemmasql.connect() as db:
        db.set_rules(main.format(tmp_path / "part.dl"))
        assert db.query("q(X)").rows() == [(1,)]
