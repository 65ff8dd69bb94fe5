"""Runs a provider: one JSON document in, and one out."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, NamedTuple

from lemmasql.errors import Diagnostic
from lemmasql.memory.errors import ProviderError, bad_request
from lemmasql.memory.words import clip, tokens

LARGEST_REPLY = 4 * 2**20  # bytes
DEFAULT_TIMEOUT_MS = 25_000
POLL_SECONDS = 0.02


@dataclass
class Usage:
    calls: int = 0
    errors: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    elapsed_ms: int = 0


class Command(NamedTuple):
    """A program and its arguments. No shell reads them."""

    argv: Sequence[str]
    timeout_ms: int = DEFAULT_TIMEOUT_MS

    def call(self, request: object, usage: Usage, poll: Callable[[], None]) -> str:
        """`poll` is called while it runs, and may raise to end it."""
        if isinstance(self.argv, str) or not self.argv:
            raise bad_request("a provider needs a list of its program and arguments", 'give ["python", "distil.py"]')
        sent, started = json.dumps(request), time.monotonic()
        usage.calls += 1
        usage.input_tokens += tokens(sent)
        try:
            reply = self._run(sent.encode(), poll)
        except ProviderError:
            usage.errors += 1
            raise
        finally:
            usage.elapsed_ms += round((time.monotonic() - started) * 1000)
        usage.output_tokens += tokens(reply)
        return reply

    def _failure(self, cause: str) -> ProviderError:
        return ProviderError(Diagnostic("provider", f"`{self.argv[0]}` {cause}", help="run the command by hand"))

    def _run(self, request: bytes, poll: Callable[[], None]) -> str:
        pipe, deadline = subprocess.PIPE, time.monotonic() + self.timeout_ms / 1000
        try:
            process = subprocess.Popen(self.argv, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True)
        except OSError as error:
            raise self._failure(f"cannot start: {error.strerror}") from None
        assert process.stdin and process.stdout and process.stderr
        reply, complaint = _Reader(process.stdout, process), _Reader(process.stderr, process)
        threading.Thread(target=_write, args=(process.stdin, request), daemon=True).start()
        try:
            while process.returncode is None:
                poll()
                if time.monotonic() > deadline:
                    raise self._failure(f"gave no reply within {self.timeout_ms:,} ms")
                with suppress(subprocess.TimeoutExpired):
                    process.wait(POLL_SECONDS)
        finally:
            _end(process)
        for reader in (reply, complaint):
            reader.join(max(1.0, deadline - time.monotonic()))
        if max(len(reply.data), len(complaint.data)) > LARGEST_REPLY:
            raise self._failure(f"wrote more than {LARGEST_REPLY:,} bytes")
        if process.returncode:
            said = clip(complaint.data[-300:].decode(errors="replace"), 300)
            raise self._failure(f"ended with status {process.returncode}{': ' * bool(said)}{said}")
        try:
            return reply.data.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise self._failure("replied with something other than UTF-8") from None


class _Reader(threading.Thread):
    """Reads while the process runs, so that it never waits on a full pipe, and ends it if it writes too much."""

    def __init__(self, stream: IO[bytes], process: subprocess.Popen[bytes]) -> None:
        super().__init__(daemon=True)
        self.stream, self.process, self.data = stream, process, b""
        self.start()

    def run(self) -> None:
        with self.stream:
            self.data = self.stream.read(LARGEST_REPLY + 1)
        if len(self.data) > LARGEST_REPLY:
            self.process.kill()


def _write(stream: IO[bytes], request: bytes) -> None:
    with suppress(OSError), stream:
        stream.write(request)


def _end(process: subprocess.Popen[bytes]) -> None:
    """With all that it started."""
    if os.name == "posix":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.wait()
