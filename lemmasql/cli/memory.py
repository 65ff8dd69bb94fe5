"""`lemmasql memory`: an agent's memory in a store."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lemmasql.cli.memory_options import MemorySettings, memory_options
from lemmasql.cli.options import FILE
from lemmasql.cli.stores import StoreOptions, store_options

if TYPE_CHECKING:
    from lemmasql.memory import Memory
    from lemmasql.memory.models import Answer, Model, ProjectReport

Command = Callable[..., None]
JSON = click.option("--json", "as_json", is_flag=True, help="The whole reply, as JSON.")
PROJECT = click.option("--no-project", is_flag=True, help="Leave the events pending, for `manage`.")
AS_OF = click.option("--as-of-unix-ms", type=int, metavar="MS", help="What held then. [default: now]")
KNOWN_AT = click.option("--known-at-unix-ms", type=int, metavar="MS", help="By what had been ingested then.")
REASON = click.option("--reason", metavar="TEXT", help="For the log, and for `why-not` to show.")
OBSERVED = click.option("--observed-at-unix-ms", type=int, metavar="MS", help="Since when it holds. [default: now]")


def scope_options(command: Command) -> Command:
    """The command receives those that were given as `scope`."""

    @click.option("--tenant", metavar="NAME", help="[default: local]")
    @click.option("--project", metavar="NAME", help="[default: default]")
    @click.option("--environment", metavar="NAME", help="[default: none]")
    @wraps(command)
    def gathered(tenant: str | None, project: str | None, environment: str | None, **given: Any) -> None:
        command(scope=_given(tenant_id=tenant, project_id=project, environment_id=environment), **given)

    return gathered


def budget_options(command: Command) -> Command:
    for option in (
        click.option("--max-reconstruction-tokens", type=int, help="[default: 2000]"),
        click.option("--max-reconstruction-steps", type=int, help="[default: 4]"),
        click.option("--reconstruction-mode", type=click.Choice(["off", "auto", "force"]), help="[default: off]"),
        click.option("--max-tokens", type=int, help="For the whole answer. [default: 1200]"),
    ):
        command = option(command)
    return command


def _given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


@contextmanager
def _opened(
    store: StoreOptions, settings: MemorySettings, writes: bool = False, create: bool = False
) -> Iterator[Memory]:
    with store.open(writes=writes or create, create=create) as db:
        yield settings.open(db)


def _print(reply: Model, projected: ProjectReport | None = None) -> None:
    for warning in projected.warnings if projected else ():
        _echo(f"warning: {warning}", err=True)
    click.echo(reply.model_dump_json(indent=2))


def _echo(text: str, err: bool = False) -> None:
    from lemmasql.display import printable

    click.echo("\n".join(map(printable, text.split("\n"))), err=err)


def _text(given: str) -> str:
    from lemmasql.memory.errors import bad_request

    try:
        return sys.stdin.buffer.read().decode("utf-8-sig") if given == "-" else given
    except UnicodeDecodeError:
        raise bad_request("standard input is not UTF-8", "save it as UTF-8") from None


class Shared(click.Group):
    """Lets the store's and providers' options come before the subcommand, as well as after it."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        start = 0
        while start < len(args) and args[start].startswith("--") and args[start] != "--help":
            start += 1 if "=" in args[start] else 2
        return super().parse_args(ctx, [*args[start : start + 1], *args[:start], *args[start + 1 :]])


@click.group(cls=Shared)
def memory() -> None:
    """Keep what an agent learns, and answer from what still holds."""


def subcommand(name: str | None = None) -> Callable[[Command], click.Command]:
    return lambda command: memory.command(name)(store_options(memory_options(command)))


@subcommand()
def init(store: StoreOptions, settings: MemorySettings) -> None:
    """Start a memory, in a new store or beside the rules of one.

    The store remembers --embedder and --reranker. If it has no model and lemmasql[memory] is installed, two small ones
    are downloaded.
    """
    from lemmasql.memory.errors import ProviderError
    from lemmasql.memory.providers.embeddings import DEFAULT_MODEL
    from lemmasql.memory.providers.model_files import can_run_models
    from lemmasql.memory.providers.reranker import DEFAULT_RERANKER

    with _opened(store, settings, create=True) as opened:
        opened.init()
        if settings.embedder is None and "embedder" not in opened.models and can_run_models():
            try:
                settings._replace(embedder=DEFAULT_MODEL).open(opened.db).init()
                if settings.reranker is None and "reranker" not in opened.models:
                    settings._replace(reranker=DEFAULT_RERANKER).open(opened.db).init()
            except ProviderError as error:
                _echo(f"warning: {error.diagnostics[0].message}", err=True)
        _echo(f"searching by {', '.join(['words', *opened.models.values()])}", err=True)
        _print(opened.stats())


@subcommand()
@click.argument("text")
@click.option("--kind", default="fact", show_default=True, help="Or state, procedure, gotcha, anti_memory, episode.")
@click.option("--key", metavar="KEY", help="What it is about. It ends the earlier memory with this key.")
@click.option("--replaces", metavar="ID", help="The event or memory that it ends.")
@click.option("--source", metavar="LABEL", help="Where it comes from, for answers to cite.")
@click.option("--author", metavar="NAME", help="Who records it.")
@click.option("--idempotency-key", metavar="KEY", help="A repeat with this key is ignored.")
@OBSERVED
@PROJECT
@scope_options
def remember(
    text: str, no_project: bool, scope: dict[str, Any], store: StoreOptions, settings: MemorySettings, **fields: Any
) -> None:
    """Record TEXT. `-` reads it from standard input."""
    from lemmasql.memory.models import STILL_PENDING, RememberRequest

    request = RememberRequest.of(text=_text(text), project=not no_project, **scope, **fields)
    with _opened(store, settings, create=True) as opened:
        reply = opened.remember(request)
    if request.project and not reply.project:
        _echo(f"warning: {'; '.join(filter(None, [STILL_PENDING, reply.pending_because]))}", err=True)
    _print(reply, reply.project)


@subcommand()
@click.argument("id")
@REASON
@click.option("--erase", is_flag=True, help="Also remove its words from the store, for good.")
@scope_options
def forget(
    id: str, reason: str | None, erase: bool, scope: dict[str, Any], store: StoreOptions, settings: MemorySettings
) -> None:
    """Withdraw the event or memory ID, and what was concluded from it."""
    with _opened(store, settings, writes=True) as opened:
        _print(opened.forget(id, reason, scope=scope, erase=erase))


@subcommand()
@click.argument("id")
@REASON
@scope_options
def restore(id: str, reason: str | None, scope: dict[str, Any], store: StoreOptions, settings: MemorySettings) -> None:
    """Bring back the event or memory ID, which was forgotten."""
    with _opened(store, settings, writes=True) as opened:
        _print(opened.restore(id, reason, scope=scope))


@subcommand()
@click.option("--limit", default=1000, show_default=True, help="The most events to distil.")
@click.option("--retry", is_flag=True, help="Take up the events that were set aside.")
def manage(limit: int, retry: bool, store: StoreOptions, settings: MemorySettings) -> None:
    """Distil pending events into memories."""
    with _opened(store, settings, writes=True) as opened:
        report = opened.manage(limit, retry)
    _print(report, report)


@subcommand()
@click.argument("question")
@click.option(
    "--modes", "--mode", multiple=True, metavar="MODE,...", help="Of semantic, episodic, procedural, gotcha, state."
)
@budget_options
@AS_OF
@KNOWN_AT
@JSON
@scope_options
def query(
    question: str,
    modes: tuple[str, ...],
    as_of_unix_ms: int | None,
    known_at_unix_ms: int | None,
    as_json: bool,
    scope: dict[str, Any],
    store: StoreOptions,
    settings: MemorySettings,
    **budgets: Any,
) -> None:
    """Answer QUESTION from what holds, with citations."""
    scope |= _given(as_of_unix_ms=as_of_unix_ms, known_at_unix_ms=known_at_unix_ms)
    listed = [mode.strip() for given in modes for mode in given.split(",")] or None
    with _opened(store, settings) as opened:
        answer = opened.query(question, scope=scope, modes=listed, **_given(**budgets))
    if as_json:
        _print(answer)
    else:
        _print_answer(answer)


def _print_answer(answer: Answer) -> None:
    if answer.search == "lexical":
        remedy = "to search by meaning too, install lemmasql[memory] and run `lemmasql memory init`"
        click.echo(f"searched by words alone; {remedy}", err=True)
    _echo(answer.answer)
    for stale in answer.stale_assumptions:
        _echo(f"stale: {stale.summary}")
    for item in answer.evidence[:8]:
        for span in item.cited_spans[:1]:
            source = f", from {item.source}" if item.source else ""
            _echo(f"cites: {span.trace_id} {span.span_id} {span.seq} ({item.node_id}{source})")


@subcommand("import-jsonl")
@click.option("--path", required=True, type=FILE, help="Spans, one JSON object to a line.")
@PROJECT
@scope_options
def import_jsonl(
    path: Path, no_project: bool, scope: dict[str, Any], store: StoreOptions, settings: MemorySettings
) -> None:
    """Import spans: all of them, or none."""
    with _opened(store, settings, create=True) as opened:
        report = opened.import_jsonl(path, project=not no_project, **scope)
    _print(report, report.project)


@subcommand("import-beater-js")
@click.option("--journal", type=FILE, default=".beater/journal.db", show_default=True, help="It is only read.")
@PROJECT
@scope_options
def import_beater_js(
    journal: Path, no_project: bool, scope: dict[str, Any], store: StoreOptions, settings: MemorySettings
) -> None:
    """Import the finished steps of a beater.js journal: all of them, or none."""
    with _opened(store, settings, create=True) as opened:
        report = opened.import_beater_js(journal, project=not no_project, **scope)
    _print(report, report.project)


@subcommand()
@click.argument("triples")
@click.option("--exclusive", multiple=True, metavar="RELATION", help="A subject has one object at a time for it.")
@click.option("--source", metavar="LABEL", help="Who says so, for proofs to cite.")
@OBSERVED
@scope_options
def observe(
    triples: str,
    exclusive: tuple[str, ...],
    source: str | None,
    observed_at_unix_ms: int | None,
    scope: dict[str, Any],
    store: StoreOptions,
    settings: MemorySettings,
) -> None:
    """Record TRIPLES, each a line such as `Ada --maintains--> parser`. `-` reads them from standard input."""
    lines = _text(triples)
    with _opened(store, settings, create=True) as opened:
        reply = opened.observe(lines, scope, observed_at_unix_ms, exclusive, source)
    _print(reply)
    sys.exit(1 if reply.rejected else 0)


@subcommand()
@click.argument("triples", default="")
@click.option("--source", metavar="LABEL", help="Withdraw only its word; with no TRIPLES, all that it said.")
@click.option("--at-unix-ms", "at", type=int, metavar="MS", help="End them then, and keep their past.")
@REASON
@scope_options
def retract(
    triples: str,
    source: str | None,
    scope: dict[str, Any],
    store: StoreOptions,
    settings: MemorySettings,
    **fields: Any,
) -> None:
    """Withdraw TRIPLES as wrong, with all that only they supported."""
    if not triples and not source:
        raise click.UsageError("give TRIPLES, --source, or both")
    lines = _text(triples)
    with _opened(store, settings, writes=True) as opened:
        reply = opened.retract(lines, scope, source, **fields)
    _print(reply)
    sys.exit(1 if reply.rejected else 0)


@subcommand()
@click.argument("question")
@click.option("--max-tokens", default=1000, show_default=True)
@AS_OF
@KNOWN_AT
@scope_options
def context(
    question: str, max_tokens: int, scope: dict[str, Any], store: StoreOptions, settings: MemorySettings, **times: Any
) -> None:
    """Print the facts that bear on QUESTION and their sources, for a prompt."""
    with _opened(store, settings) as opened:
        _echo(opened.context(question, max_tokens, scope | times).text)


@subcommand()
@scope_options
def stats(scope: dict[str, Any], store: StoreOptions, settings: MemorySettings) -> None:
    """Count the events and memories of the store, or of one scope."""
    with _opened(store, settings) as opened:
        _print(opened.stats(scope or None))


@subcommand()
@click.option("--batch-size", default=1000, show_default=True)
def rebuild(batch_size: int, store: StoreOptions, settings: MemorySettings) -> None:
    """Project the ledger again, replaying the providers' stored replies."""
    with _opened(store, settings, writes=True) as opened:
        _print(opened.rebuild(batch_size))


@subcommand("eval")
@click.option("--suite", required=True, type=FILE, help="JSON, in version 1 of the contract.")
@budget_options
def evaluate(suite: Path, store: StoreOptions, settings: MemorySettings, **overrides: Any) -> None:
    """Score a suite of cases. It runs in a store of its own."""
    from lemmasql.memory.evaluation import reports, suites

    report = reports.evaluate(suites.read_suite(suite), settings.open, str(suite), **overrides)
    click.echo(json.dumps(report, indent=2, ensure_ascii=False))
    if failed := [case["id"] for case in report["case_reports"] if not case["passed"]]:
        click.echo(f"{len(failed)} of {report['cases']} cases failed: {', '.join(failed[:20])}", err=True)
        sys.exit(1)


@memory.command("openai-provider")
@click.option(
    "--base-url", required=True, metavar="URL", help="Of an OpenAI-compatible endpoint, usually ending in /v1."
)
@click.option("--model", required=True, metavar="NAME")
@click.option("--api-key-env", metavar="VARIABLE", help="Holds the key. Without this, no key is sent.")
@click.option("--relations", metavar="TEXT", help="Invites Datalog facts over these, as in 'owns(person, service)'.")
def openai_provider(base_url: str, model: str, api_key_env: str | None, relations: str | None) -> None:
    """Act as a distiller or reconstructor command: read one request, and print a chat model's reply."""
    from lemmasql.memory.errors import ProviderDownError
    from lemmasql.memory.providers.chat import reply_to
    from lemmasql.memory.providers.command import UNAVAILABLE

    if api_key_env and not os.environ.get(api_key_env):
        raise click.UsageError(f"${api_key_env} is not set")
    try:
        request = dict(json.loads(_text("-")))
    except (ValueError, TypeError):
        raise click.UsageError("standard input must be one JSON object, as `manage` and `query` send") from None
    try:
        click.echo(reply_to(request, base_url, model, os.environ.get(api_key_env or ""), relations).encode())
    except ProviderDownError as error:
        _echo(error.diagnostics[0].message, err=True)
        sys.exit(UNAVAILABLE)
