"""What the benchmarks share: data, peers, and timing a whole process."""

import argparse
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import IO, NamedTuple

from platformdirs import user_cache_path

WORKLOADS = Path(__file__).parent / "workloads"
NAMES = sorted(path.stem for path in WORKLOADS.glob("*.dl"))
LEMMASQL = [sys.executable, "-m", "lemmasql"]

# An installed package has its bytecode, so a checkout may keep its own.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


class Run(NamedTuple):
    seconds: float
    megabytes: float


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES, metavar="NAME", help="workloads")
    parser.add_argument("--seed", type=int, default=3, help="of the generated data")
    parser.add_argument("--scale", type=float, default=1.0, help="of the generated data")
    parser.add_argument("--threads", type=int, default=os.cpu_count(), help="for both engines")
    parser.add_argument("--runs", type=int, default=3, help="of each command")
    parser.add_argument("--data", type=Path, default=user_cache_path("lemmasql-bench"), help="keeps generated data")
    return parser


def facts_of(name: str, args: argparse.Namespace) -> Path | None:
    """The workload's data, generated once. None where this machine cannot give it."""
    folder = args.data / f"{name}-seed{args.seed}-scale{args.scale:g}"
    if not folder.exists():
        draft = folder.with_name(folder.name + ".draft")
        options = ["--seed", str(args.seed), "--scale", str(args.scale)]
        done = subprocess.run([sys.executable, WORKLOADS / "generate.py", name, draft, *options], capture_output=True)
        if done.returncode or not any(path.stat().st_size for path in draft.iterdir()):
            print(f"{name}: skipped, as its data cannot be generated here", file=sys.stderr)
            return None
        draft.rename(folder)
    return folder


def timed(command: list[str | Path], timeout: float | None = None, printed: IO[bytes] | None = None) -> Run:
    """Wall time and peak resident memory. A command that fails, or outlasts the timeout, raises."""
    with tempfile.TemporaryFile() as errors:
        started = time.perf_counter()
        limit = ["timeout", "--foreground", str(timeout)] if timeout else []
        stdout = printed or subprocess.DEVNULL
        process = subprocess.Popen([*limit, *command], stdout=stdout, stderr=errors, env=ENVIRONMENT)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
        if timeout and process.returncode == 124:
            raise TimeoutError
        if process.returncode:
            errors.seek(0)
            sys.exit(f"{' '.join(map(str, command))} failed:\n{errors.read().decode()}")
    return Run(seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))


def median(runs: list[Run]) -> Run:
    return Run(sorted(run.seconds for run in runs)[len(runs) // 2], max(run.megabytes for run in runs))


def souffle_commands(program: Path, args: argparse.Namespace, compiled: bool = True) -> dict[str, list[str | Path]]:
    """Soufflé interpreted and compiled, each ready for -F and -D. Compiling is not timed, and is done once."""
    if not shutil.which("souffle"):
        return {}
    threads = f"-j{args.threads}"
    commands: dict[str, list[str | Path]] = {"interpreted": ["souffle", "-w", threads, program]}
    binary = args.data / f"{program.stem}-{hashlib.sha256(program.read_bytes()).hexdigest()[:8]}{threads}"
    if compiled and not binary.exists():
        args.data.mkdir(parents=True, exist_ok=True)
        subprocess.run(["souffle", "-w", threads, "-o", binary, program], capture_output=True)
    return commands | ({"compiled": [binary, threads]} if compiled and binary.exists() else {})


def digests(folder: Path) -> dict[str, tuple[int, int]]:
    """For each output file, its number of lines and a checksum that ignores their order.

    A process of its own computes them, as a child's peak memory starts from its parent's.
    """
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    with ProcessPoolExecutor(1) as pool:
        return {str(path.relative_to(folder)): pool.submit(_digest, path).result() for path in files}


def _digest(path: Path) -> tuple[int, int]:
    import duckdb

    lines = "read_csv(?, columns = {line: 'VARCHAR'}, delim = chr(1), quote = '', header = false, auto_detect = false)"
    return duckdb.execute(f"SELECT count(*), sum(hash(line)) FROM {lines}", [str(path)]).fetchall()[0]
