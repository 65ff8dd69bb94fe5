"""Mutates rule files and data files, and reports whatever ends in neither a result nor a clean error.

python tests/analyst/fuzz.py rules|souffle|readers --seconds 600 --seed 1
"""

import argparse
import gzip
import io
import re
import shutil
import sys
import tempfile
import threading
import traceback
import zipfile
from contextlib import chdir
from functools import cache
from itertools import count
from pathlib import Path
from random import Random
from time import monotonic

from lemmasql import sources
from lemmasql.engine.database import worded
from lemmasql.engine.options import Options
from lemmasql.errors import Error
from lemmasql.job import Job
from lemmasql.rule_file import RuleFile
from lemmasql.syntax.parse import parse

ROOT = Path(__file__).parent.parent.parent
EXAMPLES = ROOT / "rules" / "examples"
OPTIONS = Options(threads=1, memory_limit="500MB", recursion_limit=200)
PATIENCE = 2  # seconds: a mutant may well ask for a billion rows
TOKEN = re.compile(rb'"[^"\n]*"|\d+(?:[.-]\d+)*|\w+|\s+|:-|.', re.DOTALL)
RAW_MESSAGE = re.compile(r"error\[internal\]|\b(Binder|Parser|Catalog|Conversion|Invalid Input|INTERNAL|IO) Error")
ODD = [
    *b"( ) [ ] { } , ; . : :- ! = _ - \" ' \\ % # $ .. ... null true not 0 -1 0.5 1e999 NaN 007 1,234 1.234,5".split(),
    *b'9223372036854775808 0.00000000000000000000000000000000000001 2026-02-30 01/02/03 0000-00-00 "" {} []'.split(),
    *(b"\0", b"\xff", b"\r", b"\n", b"\t", b"\\ud800", b"9" * 50, b"x" * 3000, b"9999-12-31 23:59:60+99:99"),
    *(character.encode() for character in "\ufeff\u00a0\u2028“”é²٣😀"),
]
COLUMNS = [
    "",
    "(id: int, payer: text, amount: decimal, day: date, note: text?)",
    "(n: row, id: float?, amount: decimal(9, 2)?, day: timestamp?)",
]
READER_OPTIONS = ["header: false", "skip: 1", "footer: 1", 'decimal: ","', 'dates: "excel"', 'null: "acme"']


def mutated(data, corpus, rng):
    """A word most often gives way to one of its own kind, so that many mutants get past the parser."""
    tokens, donor = TOKEN.findall(data), TOKEN.findall(rng.choice([data, rng.choice(corpus)]))
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        solid = [n for n, token in enumerate(tokens) if not token.isspace()] or [0]
        at, start = rng.choice(solid), rng.randrange(len(donor))
        alike = [token for token in donor if _kind(token) == _kind(b"".join(tokens[at : at + 1]))] or ODD
        match rng.randrange(12):
            case 0:
                del tokens[at : at + rng.randint(1, 4)]
            case 1:
                tokens[at:at] = donor[start : start + rng.randint(1, 12)]
            case 2:
                tokens[at:at] = tokens[at : at + rng.randint(1, 4)] * rng.choice([1, 2, 200])
            case 3:
                tokens[at : at + 1] = [rng.randbytes(1)] if rng.random() < 0.7 else []
            case 4:
                del tokens[at:]
            case 5 | 6:
                tokens[at : at + rng.randint(0, 1)] = [rng.choice(ODD)]
            case _:
                tokens[at : at + 1] = [rng.choice(alike)]
    return b"".join(tokens)


def _kind(token):
    return token[:1].isupper(), token[:1].islower(), token[:1].isdigit(), token[:1] == b'"'


@cache
def rule_corpus():
    pages = "".join(page.read_text(encoding="utf-8") for page in sorted((ROOT / "docs").glob("*.md")))
    texts = re.findall(r"(?s)```prolog[^\n]*\n(.*?)```", pages)
    texts += [path.read_text(encoding="utf-8") for path in sorted((ROOT / "rules").glob("**/*.dl"))]
    return [re.sub(r"(?m)^%.*\n", "", text).encode() for text in texts if ".decl" not in text]


@cache
def souffle_corpus():
    return [path.read_bytes() for path in sorted((ROOT / "tests" / "souffle" / "programs").glob("*.dl"))]


@cache
def data_corpus():
    job = Job(parse(f'input p from "{(EXAMPLES / "payments" / "payments.csv").as_posix()}". output p.'))
    table, loaded = job.loaded["p"]
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, suffix) for suffix in ("csv", "tsv", "json", "jsonl", "parquet", "xlsx")]
        sources.write(job.connection, [sources.Export(f"FROM {table}", loaded.columns, p, p.name) for p in paths])
        files = {path.name: path.read_bytes() for path in paths}
    return files | {"facts": files["tsv"].partition(b"\n")[2]}


def rules(rng):
    return {"mutant.dl": mutated(rng.choice(rule_corpus()), rule_corpus(), rng)}


def souffle(rng):
    return {"mutant.dl": mutated(rng.choice(souffle_corpus()), souffle_corpus(), rng)}


def readers(rng):
    suffix, data = rng.choice(list(data_corpus().items()))
    if suffix == "xlsx" and rng.random() < 0.9:
        data = _with_mutated_member(data, rng)
    elif suffix in ("xlsx", "parquet"):
        data = _with_changed_byte(data, rng)
    else:
        data = mutated(data, [data], rng)
        if rng.random() < 0.1:
            data = data.decode(errors="replace").encode(rng.choice(["utf-16", "utf-16-be", "cp1252"]), "replace")
    if rng.random() < 0.05:
        data = rng.choice([gzip.compress(data, mtime=0), _with_changed_byte(gzip.compress(data, mtime=0), rng)])
    option = f" with ({rng.choice(READER_OPTIONS)})" if rng.random() < 0.2 else ""
    text = f'input p{rng.choice(COLUMNS)} from "mutant.{suffix}"{option}. output p.'
    return {"mutant.dl": text.encode(), f"mutant.{suffix}": data}


def _with_changed_byte(data, rng):
    at = rng.randrange(len(data))
    return data[:at] + rng.randbytes(1) + data[at + 1 :]


def _with_mutated_member(workbook, rng):
    target = rng.choice(["sheet1.xml"] * 5 + ["styles.xml", "workbook.xml"])
    with zipfile.ZipFile(io.BytesIO(workbook)) as old, zipfile.ZipFile(buffer := io.BytesIO(), "w") as new:
        for name in old.namelist():
            data = old.read(name)
            new.writestr(name, mutated(data, [data], rng) if name.endswith(target) else data)
    return buffer.getvalue()


TARGETS = {"rules": rules, "souffle": souffle, "readers": readers}


def attempt():
    job = Job(parse(Path("mutant.dl")), Path(), options=OPTIONS)
    done = threading.Event()

    def lose_patience():
        done.wait(PATIENCE)
        while not done.wait(0.01):  # DuckDB forgets an interrupt that comes between two statements
            job.connection.interrupt()

    (guard := threading.Thread(target=lose_patience)).start()
    try:
        evaluation = job.evaluate()
        with worded("showing the results"):
            for output in job.logic.outputs:
                job.connection.execute(f"FROM {evaluation.query(output.name)} LIMIT 100").fetchall()
        if all(loaded.portable for _, loaded in job.loaded.values()):
            RuleFile(Path("mutant.dl"), facts=Path(), threads=1).script()
    finally:
        done.set()
        guard.join()
        job.connection.close()


def outcome():
    """Either of the words `ran` and `refused`, or the account of a failure."""
    try:
        attempt()
    except Error as error:
        is_clean = str(error).encode() and not RAW_MESSAGE.search(str(error))
        return "refused" if is_clean else str(error)
    except KeyboardInterrupt:
        raise
    except BaseException:  # a panic in a Rust library is no Exception
        return traceback.format_exc(limit=-4)
    return "ran"


def fuzz(target, seeds, folder):
    """Gives each seed's files and outcome. The files are in `folder` while they run, in case the process dies."""
    for path in EXAMPLES.glob("*/*.csv"):
        shutil.copy(path, folder)
    with chdir(folder):
        for seed in seeds:
            files = TARGETS[target](Random(seed))
            for name, data in files.items():
                Path(name).write_bytes(data)
            yield seed, files, outcome()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0, help="the first one; each mutant takes the next")
    given = parser.parse_args()
    folder, started, tally = Path(tempfile.mkdtemp(prefix="fuzz-")), monotonic(), dict.fromkeys(["ran", "refused"], 0)
    for seed, files, result in fuzz(given.target, count(given.seed), folder):
        if result not in ("ran", "refused"):
            (kept := folder / str(seed)).mkdir()
            for name, data in files.items():
                (kept / name).write_bytes(data)
            print(f"FAILED {kept}\n{result}", flush=True)
            result = "failed"
        tally[result] = tally.get(result, 0) + 1
        if monotonic() - started > given.seconds:
            break
    print(f"{given.target}: {monotonic() - started:.0f} s, {tally}")
    if "failed" not in tally:
        shutil.rmtree(folder)
    return "failed" in tally


if __name__ == "__main__":
    sys.exit(main())
