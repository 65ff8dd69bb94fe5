"""The `test` command."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from textwrap import indent

import click

from lemmasql.errors import Diagnostic, Error, RuleError


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("-k", "--match", default="", metavar="TEXT", help="Play only the stories whose titles contain this.")
def test(paths: Sequence[Path], match: str) -> None:
    """Test rules with the .story files under PATHS, or here."""
    files = [file for path in paths or [Path()] for file in _story_files(path)]
    passes = [passed for file in dict.fromkeys(files) for passed in _play_file(file, match)]
    if not passes:
        raise RuleError(Diagnostic("story", f"no story has `{match}` in its title", help="leave out -k to see them"))
    failed = passes.count(False)
    click.echo(f"\n{sum(passes)} passed" + (f", {failed} failed" if failed else ""))
    if failed:
        raise click.exceptions.Exit(1)


def _story_files(path: Path) -> list[Path]:
    if not path.is_dir():
        beside = path.with_suffix(".story")
        return [beside if path.suffix == ".dl" and beside.exists() else path]
    found = (file for file in path.rglob("*.story") if not any(part[0] == "." for part in file.relative_to(path).parts))
    if files := sorted(found):
        return files
    raise RuleError(
        Diagnostic("story", f"there is no .story file under {path}", help="name a story file or its folder")
    )


def _play_file(path: Path, match: str) -> Iterator[bool]:
    from lemmasql.stories import play, read_stories

    try:
        stories = [story for story in read_stories(path) if match.casefold() in story.title.casefold()]
    except Error as error:
        yield _verdict(str(path), error)
        return
    for story in stories:
        try:
            play(story)
            yield _verdict(f"{path}: {story.title}")
        except Error as error:
            yield _verdict(f"{path}: {story.title}", error)


def _verdict(title: str, error: Error | None = None) -> bool:
    click.echo(f"{click.style('FAIL', fg='red', bold=True) if error else click.style('ok  ', fg='green')}  {title}")
    if error:
        click.echo(f"\n{indent(str(error), ' ' * 6)}\n")
    return not error
