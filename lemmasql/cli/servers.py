"""Commands that offer a store to other programs. Their libraries are extras, and are imported only to run."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import click

# This must be set before DuckDB loads. Its allocator otherwise keeps freed memory, which counts against `cap_memory`.
os.environ.setdefault("DUCKDB_JE_MALLOC_CONF", "retain:false")

from lemmasql.cli.destinations import check_into, into_options
from lemmasql.cli.memory_options import MemorySettings, memory_options
from lemmasql.cli.options import FILE, FOLDER
from lemmasql.cli.stores import StoreOptions, store_options
from lemmasql.display import memory_bytes
from lemmasql.server.errors import Refusal
from lemmasql.server.process_memory import cap_memory, collect_promptly

if TYPE_CHECKING:
    from socket import socket

    from lemmasql.memory import Command
    from lemmasql.server.http.access import Tokens
    from lemmasql.server.service import Limits, Service


def _number(name: str, default: int | None, help: str, least: int = 1) -> Callable[[Callable[..., Any]], Any]:
    def check(context: click.Context, option: click.Parameter, given: int | None) -> int | None:
        """The range is checked here, since as the option's type its long upper bound would show in the help."""
        return None if given is None else click.IntRange(least, 10**12).convert(given, option, context)

    shown = f"{help} [default: {default or 'all'}]"
    return click.option(name, type=int, callback=check, default=default, metavar="N", help=shown)


TIMEOUT = _number("--db-task-timeout-ms", 30_000, "Cancel a call that takes longer.")
MEMORY = click.option("--memory-limit", default="2GB", metavar="SIZE", help="Spill to disk past this. [default: 2GB]")


@contextmanager
def needing_extra(name: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise Refusal("missing-library", f"{error.name} is not installed", f"pip install 'lemmasql[{name}]'") from None


def _with_providers(limits: Limits, settings: MemorySettings) -> Limits:
    """Checks that a call's timeout leaves time for its providers, and works out how many steps fit in it."""
    from lemmasql.memory.models import QueryRequest

    def calls_in_time(role: str, provider: Command, least: int) -> int:
        calls = (round(limits.timeout * 1000) - 1) // provider.timeout_ms
        if calls < least:
            times = f", times {least} steps," if least > 1 else ""
            needed = f"{least * provider.timeout_ms:,} ms"
            raise click.UsageError(f"--{role}-timeout-ms{times} is {needed}, and must be below --db-task-timeout-ms")
        return calls

    if distiller := settings.distiller:
        calls_in_time("distiller", distiller, 1)
        limits = limits._replace(repairs=settings.max_repairs * distiller.timeout_ms / 1000)
    if reconstructor := settings.reconstructor:
        usual = QueryRequest.model_fields["max_reconstruction_steps"].default
        limits = limits._replace(steps=calls_in_time("reconstructor", reconstructor, usual))
    return limits


def _service(store: StoreOptions, limits: Limits, settings: MemorySettings) -> Service:
    from lemmasql.server.service import Service

    limits = _with_providers(limits, settings)
    collect_promptly()
    cap_memory(memory_bytes(limits.memory))
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    if not os.path.exists(store.db):
        click.echo(f"starting a new store, {store.db}", err=True)
    return Service(store.db, store.wait, limits, settings.open)


@click.command()
@click.option("--guide", is_flag=True, help="Print the guide that agents are given, and exit.")
@click.option("--agent", metavar="NAME", help="Who is using it, as other agents see. [default: a new name each time]")
@TIMEOUT
@MEMORY
@_number("--idle-ms", 100, "Let go of the file after this long without a call.", least=0)
@store_options
@memory_options
def mcp(
    guide: bool,
    agent: str | None,
    db_task_timeout_ms: int,
    memory_limit: str,
    idle_ms: int,
    store: StoreOptions,
    settings: MemorySettings,
) -> None:
    """Offer the store to an agent, by the Model Context Protocol on standard input and output."""
    with needing_extra("mcp"):
        from lemmasql.server.mcp import app
        from lemmasql.server.service import Limits

    if guide:
        click.echo(app.guide(), nl=False)
        return
    with _service(store, Limits(db_task_timeout_ms / 1000, idle_ms / 1000, memory_limit), settings) as service:
        app.serve(service, agent)


def bind_address(_context: click.Context, _option: click.Parameter, given: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{given}")
        if parts.hostname and parts.port is not None:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise click.BadParameter("write HOST:PORT, as in 127.0.0.1:8765 or [::1]:8765")


def url_of(host: str, listener: socket) -> str:
    return f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"


def _tokens(given: str | None, variable: str, file: Path | None, allow_none: bool) -> Tokens:
    from lemmasql.server.http.access import Actor, Tokens, read_tokens

    inherited = os.environ.pop(variable, "")  # or provider commands would inherit it too
    own = (inherited if given is None else given).strip()
    tokens = Tokens([*([(own, Actor("admin"))] if own else []), *(read_tokens(file) if file else [])])
    if not tokens and (file or not allow_none):
        raise click.UsageError(f"there is no token: set ${variable}, give --tokens FILE, or add --allow-no-auth")
    return tokens


@click.command()
@click.option("--bind", default="127.0.0.1:8765", callback=bind_address, metavar="HOST:PORT", show_default=True)
@click.option("--bearer-token", metavar="TOKEN", help="Reaches everything. Other users can see a command line.")
@click.option(
    "--bearer-token-env", default="LEMMASQL_TOKEN", metavar="NAME", show_default=True, help="Or take it here."
)
@click.option("--tokens", type=FILE, help="A TOML file of actors, each with its token and perhaps its tenants.")
@click.option("--allow-no-auth", is_flag=True, help="Start even with no token.")
@click.option("--backup-dir", type=FOLDER, help="[default: the store's name and .backups]")
@_number("--max-body-bytes", 1_048_576, "In a request.")
@_number("--max-rows", 100_000, "In a reply.")
@_number("--max-project-limit", 10_000, "Events that one `manage` distils.")
@_number("--max-query-tokens", 8000, "In an answer from memory.")
@_number("--max-audit-limit", 500, "Audit events in a reply.")
@_number("--max-requests-per-minute", 600, "For each actor; 0 for no limit.", least=0)
@_number("--max-concurrent-db-tasks", 32, "Calls running or waiting.")
@TIMEOUT
@_number("--upkeep-timeout-ms", 600_000, "The same for health, maintenance and backup.")
@MEMORY
@_number("--idle-ms", 1000, "Let go of the file after this long without a call.", least=0)
@_number("--audit-keep-days", None, "Prune older audit events.")
@_number("--audit-keep-events", None, "Prune all but this many.")
@into_options
@store_options
@memory_options
def serve(bind: tuple[str, int], store: StoreOptions, settings: MemorySettings, **flags: Any) -> None:
    """Serve the engine and its memory over HTTP."""
    with needing_extra("serve"):
        from lemmasql.server.http import app
        from lemmasql.server.http.context import Settings
        from lemmasql.server.service import Limits

    into, schema = flags.pop("into"), flags.pop("schema")
    check_into(into, schema)
    variable = flags.pop("bearer_token_env")
    flags["tokens"] = _tokens(flags.pop("bearer_token"), variable, flags["tokens"], flags.pop("allow_no_auth"))
    flags["backup_dir"] = Path(flags["backup_dir"] or f"{store.db}.backups").absolute()
    limits = Limits(
        timeout=flags.pop("db_task_timeout_ms") / 1000,
        idle=flags.pop("idle_ms") / 1000,
        memory=flags.pop("memory_limit"),
        tasks=flags.pop("max_concurrent_db_tasks"),
        rows=flags.pop("max_rows"),
    )
    with app.listen(*bind) as listener, _service(store, limits, settings) as service:
        if into:
            service.keep_published(into, schema, store.wait)
        news = f"serving {store.db} on {url_of(bind[0], listener)}"
        app.serve(service, Settings(**flags), listener, lambda: click.echo(news, err=True))
