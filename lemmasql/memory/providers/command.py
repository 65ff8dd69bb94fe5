"""Runs a provider: one JSON document in, and one out."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from lemmasql.errors import Diagnostic
from lemmasql.memory.errors import ProviderDownError, ProviderError, bad_request
from lemmasql.memory.words import clip, tokens

LARGEST_REPLY = 4 * 2**20  # bytes
DEFAULT_TIMEOUT_MS = 25_000
POLL_SECONDS = 0.02
UNAVAILABLE = 75  # the exit status with which a provider says that no call can succeed for now; EX_TEMPFAIL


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
        """Returns what the program printed. `poll` is called while it runs, and may raise to end it."""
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
        """The three streams are files rather than pipes, so the program never waits for us to read or write."""
        with TemporaryFile() as stdin, TemporaryFile() as stdout, TemporaryFile() as stderr:
            stdin.write(request)
            stdin.seek(0)
            try:
                process = subprocess.Popen(self.argv, stdin=stdin, stdout=stdout, stderr=stderr, start_new_session=True)
            except OSError as error:
                raise self._failure(f"cannot start: {error.strerror}") from None
            try:
                status = self._wait(process, [stdout, stderr], poll)
            finally:
                _kill_with_children(process)
            stdout.seek(0)
            stderr.seek(0)
            if status:
                said = clip(stderr.read()[-500:].decode(errors="replace"), 500)
                if status == UNAVAILABLE:
                    message, remedy = f"the provider is unavailable: {said}", "the events stay pending, for `manage`"
                    raise ProviderDownError(Diagnostic("provider", message, help=remedy))
                raise self._failure(f"ended with status {status}: {said}".removesuffix(": "))
            try:
                return stdout.read().decode("utf-8-sig")
            except UnicodeDecodeError:
                raise self._failure("replied with something other than UTF-8") from None

    def _wait(self, process: subprocess.Popen[bytes], outputs: list[IO[bytes]], poll: Callable[[], None]) -> int:
        """Waits in short steps, so that a cancellation or a flood of output ends the program early."""
        deadline = time.monotonic() + self.timeout_ms / 1000
        while process.returncode is None:
            poll()
            if time.monotonic() > deadline:
                raise self._failure(f"gave no reply within {self.timeout_ms:,} ms")
            with suppress(subprocess.TimeoutExpired):
                process.wait(POLL_SECONDS)
            if any(os.fstat(output.fileno()).st_size > LARGEST_REPLY for output in outputs):
                raise self._failure(f"wrote more than {LARGEST_REPLY:,} bytes")
        return process.returncode


def _kill_with_children(process: subprocess.Popen[bytes]) -> None:
    if os.name == "posix":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.wait()
