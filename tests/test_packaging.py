"""What a wheel holds."""

import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["tool"]["setuptools"]


def test_every_package_is_listed():
    found = {".".join(path.parent.relative_to(ROOT).parts) for path in (ROOT / "lemmasql").rglob("*.py")}
    assert set(SETTINGS["packages"]) == found | {"lemmasql.grammar", "lemmasql.rules"}


def test_every_file_that_is_not_python_is_listed():
    folders = {name: ROOT / folder for name, folder in SETTINGS["package-dir"].items()}
    listed = {
        path
        for package, patterns in SETTINGS["package-data"].items()
        for pattern in patterns
        for path in folders.get(package, ROOT / package.replace(".", "/")).glob(pattern)
    }
    found = {path for folder in folders.values() for path in folder.rglob("*") if path.is_file()}
    needed = {path for path in found if path.suffix not in (".py", ".pyc") and path.name[0] != "."}
    assert {path for path in needed - listed if "node_modules" not in path.parts} == set()
