"""`lemmasql explore`: a store or a rule file, in the browser."""

from __future__ import annotations

import ipaddress
import logging
import secrets
import sys
import time
import webbrowser
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

import lemmasql
from lemmasql.cli.options import FILE, JobOptions, job_options
from lemmasql.cli.servers import bind_address, needing_extra, url_of
from lemmasql.cli.stores import StoreOptions, reading, store_options

if TYPE_CHECKING:
    from lemmasql.server.explorer.subject import Subject

IDLE = 0.1  # seconds without a call, after which the file is let go
TIMEOUT = 25.0  # seconds for a call, and for holding the file; by default a writer waits longer than that
PRIVATE_TIMEOUT = 600.0  # the same for a store of our own, for which nobody else waits
MOST_CALLS = 32
MOST_DOWNLOADED = 10_000_000  # rows


@click.command()
@click.option("--rules", type=FILE, help="Explore this rule file in place of a store, and follow it as it is saved.")
@click.option("--bind", default="127.0.0.1:0", callback=bind_address, metavar="HOST:PORT", help="[default: any port]")
@click.option("--open/--no-open", "opens", default=None, help="Start the browser. [default: from a terminal]")
@store_options
@job_options
def explore(
    rules: Path | None, bind: tuple[str, int], opens: bool | None, store: StoreOptions, options: JobOptions
) -> None:
    """See the relations, their rows and their proofs in a browser. Nothing is changed."""
    _check_options(rules, options)
    with needing_extra("explore"):
        from lemmasql.server.explorer.pages import served_files
        from lemmasql.server.http import app, explorer_app

    served_files()
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    if not _is_loopback(bind[0]):
        raise click.UsageError("the explorer listens only on loopback; `lemmasql serve` offers it to other machines")
    with app.listen(*bind) as listener, ExitStack() as opened:
        subject = _rule_file(rules, options, opened) if rules else _store(store, options, opened)
        token = secrets.token_urlsafe(24)
        address = f"{url_of(bind[0], listener)}/explore/?token={token}"

        def announce() -> None:
            click.echo(f"exploring {rules or store.db}; Ctrl-C stops", err=True)
            click.echo(address)
            if sys.stdout.isatty() if opens is None else opens:
                _open_browser(address, opened)

        explorer_app.serve(subject, token, listener, announce)


def _check_options(rules: Path | None, options: JobOptions) -> None:
    if rules and click.get_current_context().get_parameter_source("db") == ParameterSource.COMMANDLINE:
        raise click.UsageError("--rules is explored without a store: leave out --db")
    reads = options.facts or options.database or options.settings or options.includes or options.macros
    if not rules and (reads or options.legacy or options.word_size != 32):
        raise click.UsageError("-F, --in, --set, -I, -M, --legacy and --word-size go with --rules: a store has its own")
    if options.functors:
        raise click.UsageError("--functors needs a batch run, which has no proofs: use `lemmasql run`")


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _store(store: StoreOptions, options: JobOptions, opened: ExitStack) -> Subject:
    from lemmasql.server.explorer.subject import Subject
    from lemmasql.server.explorer.trials import PrivateCopy
    from lemmasql.server.watchdog import ONE_TRY, Watchdog, retry_while_locked
    from lemmasql.server.workers import Workers

    def connect() -> lemmasql.Database:
        return lemmasql.connect(store.db, read_only=True, wait=ONE_TRY, trusted=False, **options.engine)

    db = opened.enter_context(retry_while_locked(connect, time.monotonic() + store.wait))
    opened.callback((workers := Workers(Watchdog(db, IDLE, longest_hold=TIMEOUT), MOST_CALLS, TIMEOUT)).close)
    copy = opened.enter_context(PrivateCopy(db, workers, PRIVATE_TIMEOUT, options.engine))
    return Subject(store.db, db, workers, MOST_DOWNLOADED, copy=copy)


def _rule_file(rules: Path, options: JobOptions, opened: ExitStack) -> Subject:
    from lemmasql.server.explorer.subject import Subject, WatchedRules
    from lemmasql.server.watchdog import Watchdog
    from lemmasql.server.workers import Workers

    db = opened.enter_context(lemmasql.connect(**options.engine))

    def patterns() -> list[str]:
        found: list[str] = []
        options.rule_file(rules).visit_files(found.append)
        return found

    def load() -> None:
        options.warn(*db.set_rules(rules, allow_empty=True, **reading(options.rule_file(rules))).warnings)

    (watched := WatchedRules(patterns, load)).load()
    opened.callback((workers := Workers(Watchdog(db, float("inf")), MOST_CALLS, PRIVATE_TIMEOUT)).close)
    return Subject(rules, db, workers, MOST_DOWNLOADED, rules=watched)


def _open_browser(address: str, opened: ExitStack) -> None:
    """Other users can see a browser's command line, so it is given a private file that leads to the address."""
    page = Path(opened.enter_context(TemporaryDirectory(prefix="lemmasql-explore-")), "open.html")
    page.write_text(f'<!doctype html><meta http-equiv="refresh" content="0; url={address}">', encoding="utf-8")
    # A browser that runs in the terminal would keep the call waiting, and with it the server.
    Thread(target=webbrowser.open, args=(page.as_uri(),), daemon=True).start()
