"""The options that choose a memory's providers and its embedding model."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any, NamedTuple

import click

if TYPE_CHECKING:
    from lemmasql import Database
    from lemmasql.memory import Command, Memory

BY_COMMAND = "provider-command"
BUILT_IN = {"distiller": "heuristic", "reconstructor": "deterministic"}
TIMEOUTS_MS = {"distiller": 25_000, "reconstructor": 6_000}  # four steps fit in a server's 30 seconds


class MemorySettings(NamedTuple):
    distiller: Command | None = None
    reconstructor: Command | None = None
    max_repairs: int = 1
    embedder: str | None = None
    reranker: str | None = None

    def open(self, db: Database, cancelled: Callable[[], bool] = lambda: False) -> Memory:
        from lemmasql.memory import Memory

        return Memory(db, cancelled=cancelled, **self._asdict())


def _options() -> list[Callable[[Any], Any]]:
    options = []
    for role, own in BUILT_IN.items():
        timeout = {"type": click.IntRange(1, 10**9), "default": TIMEOUTS_MS[role], "show_default": True}
        options += [
            click.option(f"--{role}", type=click.Choice([own, BY_COMMAND]), help=f"[default: {own}]"),
            click.option(f"--{role}-command", metavar="PROGRAM", help=f"The provider to run as the {role}."),
            click.option(f"--{role}-arg", multiple=True, metavar="TEXT", help="An argument for it; repeatable."),
            click.option(f"--{role}-timeout-ms", metavar="MS", help="For each call.", **timeout),  # type: ignore[arg-type]
        ]
    return [
        *options,
        click.option(
            "--distiller-max-repairs",
            type=click.IntRange(0, 10),
            default=1,
            show_default=True,
            help="After a bad reply.",
        ),
        click.option(
            "--embedder",
            envvar="LEMMASQL_EMBEDDER",
            metavar="MODEL",
            help="An ONNX model's folder or hub name, or '' for none. [default: $LEMMASQL_EMBEDDER, else the store's]",
        ),
        click.option(
            "--reranker",
            metavar="MODEL",
            help="A cross-encoder's folder or hub name, or '' for none. [default: the store's]",
        ),
    ]


def _command(role: str, given: dict[str, Any]) -> Command | None:
    choice, program, arguments, timeout = (
        given.pop(role + suffix) for suffix in ("", "_command", "_arg", "_timeout_ms")
    )
    if not program and (choice == BY_COMMAND or arguments):
        raise click.UsageError(f"name the provider with --{role}-command")
    if program and choice == BUILT_IN[role]:
        raise click.UsageError(f"--{role}-command needs --{role} {BY_COMMAND}")
    if not program:
        return None
    from lemmasql.memory import Command

    return Command((program, *arguments), timeout)


def memory_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options to a command, which receives them together as `settings`."""

    @wraps(command)
    def gathered(distiller_max_repairs: int, embedder: str | None, reranker: str | None, **given: Any) -> None:
        providers = [_command(role, given) for role in BUILT_IN]
        command(settings=MemorySettings(providers[0], providers[1], distiller_max_repairs, embedder, reranker), **given)

    for option in reversed(_options()):
        gathered = option(gathered)
    return gathered
