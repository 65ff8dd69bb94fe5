"""The shell at a terminal: history, completion, and statements of several lines."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress

import click
from platformdirs import user_state_path
from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

from lemmasql.cli.shell.commands import Shell
from lemmasql.display import function_names, hide_passwords
from lemmasql.errors import Error

KEYWORDS = ("input", "output", "never", "warn", "param", "include", "use")


class Names(Completer):
    def __init__(self, shell: Shell) -> None:
        self.starts = dict.fromkeys((*filter(str.islower, shell.commands), *KEYWORDS), "")
        self.functions = dict.fromkeys(function_names(), "function")
        self.relations: dict[str, str] = {}

    def refresh(self, shell: Shell) -> None:
        with suppress(Error):  # another process may have the store just now
            listed = shell.db.relations().items()
            self.relations = {
                name: ", ".join(f"{column.name}: {column.type}" for column in columns) for name, columns in listed
            }

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        word = document.get_word_before_cursor(pattern=re.compile(r"\w+"))
        is_first = not document.text_before_cursor.removesuffix(word).strip()
        for name, note in {**self.relations, **(self.starts if is_first else self.functions if word else {})}.items():
            if name.startswith(word):
                yield Completion(name, -len(word), display_meta=self.relations.get(name, note))


class _HistoryWithoutPasswords(FileHistory):
    def store_string(self, string: str) -> None:
        super().store_string(hide_passwords(string, remember=False))


def _history() -> History:
    """What was typed may be private, so only its owner can read the file."""
    with suppress(OSError):
        path = user_state_path("lemmasql", ensure_exists=True) / "history"
        path.touch(mode=0o600)
        return _HistoryWithoutPasswords(path)
    return InMemoryHistory()


def _keys(shell: Shell) -> KeyBindings:
    keys = KeyBindings()

    @keys.add("enter")
    def enter(event: KeyPressEvent) -> None:
        """An empty line sends even what is unfinished, so that there is always a way out."""
        buffer = event.current_buffer
        if buffer.text.endswith("\n") or all(statement.is_complete for statement in shell.statements(buffer.text)):
            buffer.validate_and_handle()
        else:
            buffer.insert_text("\n")

    return keys


def converse(shell: Shell, place: str) -> None:
    names = Names(shell)
    session: PromptSession[str] = PromptSession(
        "lemmasql> ",
        prompt_continuation="     ...> ",
        multiline=True,
        key_bindings=_keys(shell),
        history=_history(),
        completer=names,
        complete_while_typing=False,
    )
    click.echo(f"Facts and rules are kept in {place}. Type `help` for the commands.", err=True)
    while not shell.is_over:
        try:
            names.refresh(shell)
            shell.db.release()  # so that other commands can use the store while this one waits
            for statement in shell.statements(session.prompt()):
                shell.run(statement)
        except KeyboardInterrupt:
            click.echo("interrupted", err=True)
        except EOFError:
            break
    shell.report_waiting()
