"""Puts compiled models into a dbt project's folder, and touches no file there that lemmasql did not write."""

from __future__ import annotations

from pathlib import Path

from lemmasql.atomic import Drafts
from lemmasql.errors import DataError, Diagnostic
from lemmasql.sql.script.dbt import MARK, project_files, starting_files
from lemmasql.sql.script.outline import Portable


def write_project(program: Portable, folder: Path) -> list[Path]:
    """The files that an earlier compilation wrote, and this one does not, are removed."""
    files = {folder / name: text for name, text in project_files(program, folder).items()}
    try:
        for path in (path for path in files if path.exists() and not _is_ours(path)):
            message = f"{path} exists, and lemmasql did not write it"
            raise DataError(Diagnostic("file", message, help="move it, or choose another folder"))
        if not (folder / "dbt_project.yml").exists():
            starting = {folder / name: text for name, text in starting_files(program).items()}
            files |= {path: text for path, text in starting.items() if not path.exists()}
        earlier = [path for kind in ("models", "tests") for path in (folder / kind / program.name).glob("*.*")]
        with Drafts() as drafts:
            for path, text in files.items():
                drafts.add(path).write_text(text, encoding="utf-8")
            drafts.publish()
        for path in (path for path in earlier if path not in files and _is_ours(path)):
            path.unlink()
    except OSError as error:
        message = f"cannot write the dbt project {folder}: {error.strerror}"
        raise DataError(Diagnostic("file", message, help="choose a folder that you can write to")) from None
    return list(files)


def _is_ours(path: Path) -> bool:
    return path.is_file() and MARK.encode() in path.read_bytes().partition(b"\n")[0]
