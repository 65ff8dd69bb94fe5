"""Inputs and outputs that are read and written side by side, and fact files that are mostly repeats."""

import random
import threading

import duckdb
import pytest
from helpers import run

from lemmasql import RuleFile
from lemmasql.errors import DataError
from lemmasql.sources import side_by_side

NAMES = [f"r{number}" for number in range(12)]
COPIES = "".join(f".decl {name}(n: number, s: symbol)\n.input {name}\n.output {name}\n" for name in NAMES)
REPEATS = "".join(f"{number}\tclass {number}\n" * 50 for number in range(100))


def rule_file(folder, rules, files, threads=4):
    for name, content in {"rules.dl": rules, **{f"{name}.facts": text for name, text in files.items()}}.items():
        (folder / name).write_bytes(content.encode(errors="surrogateescape"))
    return RuleFile(folder / "rules.dl", facts=folder, threads=threads)


@pytest.mark.parametrize("threads", [1, 4])
def test_each_output_has_the_rows_of_its_own_input(tmp_path, threads):
    choose = random.Random(1).randrange
    rows = {name: [f"{choose(9)}\t{name}\n" for _ in range(size % 4 * 7)] for size, name in enumerate(NAMES)}
    rule_file(tmp_path, COPIES, {name: "".join(rows[name]) for name in NAMES}, threads).run().write(tmp_path / "out")
    written = {path.stem: path.read_text().splitlines(keepends=True) for path in (tmp_path / "out").iterdir()}
    assert written == {name: sorted(set(rows[name])) for name in NAMES}


def test_the_first_of_several_bad_files_is_reported(tmp_path):
    files = dict.fromkeys(NAMES, "x\tb\n") | {"r0": "1\ta\n", "r1": "1\ta\n" * 20_000 + "1.5\tb\n"}
    with pytest.raises(DataError, match=r"r1\.facts, line 20001"):
        rule_file(tmp_path, COPIES, files).run()


def test_no_file_is_written_if_one_of_them_fails(tmp_path):
    rules = COPIES + '.decl odd(s: symbol)\nodd("a").\n.output odd(rfc4180=true, delimiter="\\"")\n'
    with pytest.raises(DataError, match="cannot hold a quote"):
        rule_file(tmp_path, rules, dict.fromkeys(NAMES, "1\ta\n")).run().write(tmp_path / "out")
    assert not list((tmp_path / "out").iterdir())


def test_an_earlier_task_that_fails_later_still_gives_the_error():
    second_has_failed = threading.Event()

    def first(cursor):
        assert second_has_failed.wait(10)
        cursor.execute("SELECT error('first')").fetchall()

    def second(cursor):
        second_has_failed.set()
        raise ValueError("second")

    with duckdb.connect() as connection, pytest.raises(duckdb.Error, match="first"):
        side_by_side(connection, [first, second], 2)


COUNTED = (
    ".decl r(n: number, s: symbol)\n.input r\n.decl size(n: number)\n.output size\nsize(c) :- c = count : r(_, _).\n"
)


def test_repeats_are_not_stored_and_count_once(tmp_path):
    run = rule_file(tmp_path, COUNTED, {"r": REPEATS}).run()
    assert run["size"].head(None) == [(100,)]
    assert run.figures()["r"].rows == run._job.loaded["r"][1].rows == 100


@pytest.mark.parametrize("last", ["7.5\tclass\n", "7\n", "7\tclass \udcff\n"])
def test_a_bad_row_among_repeats_is_found_at_its_line(tmp_path, last):
    with pytest.raises(DataError, match="line 5001"):
        rule_file(tmp_path, COUNTED, {"r": REPEATS + last}).run()


def test_a_proof_cites_the_row_of_a_fact_among_repeats(tmp_path):
    rules = 'input r(n: int, s: text) from "r.facts" distinct.\nknown(N) :- r(N, _).\n'
    assert "row 101" in str(rule_file(tmp_path, rules, {"r": REPEATS}).why("known(2)"))


def test_repeats_that_would_make_a_total_ambiguous_are_still_refused(tmp_path):
    rules = 'input r(n: int, s: text) from "r.facts".\ntotal(sum(N)) :- r(N, _).\n'
    with pytest.raises(DataError, match="repeats a row"):
        rule_file(tmp_path, rules, {"r": REPEATS}).run()


@pytest.mark.parametrize("cell", ["Mid(bb0[3])", "[1, 2]", "[[1], 2]", "a[1][2, 3]"])
def test_only_a_comma_outside_brackets_ends_a_field(cell, tmp_path):
    (tmp_path / "r.facts").write_text(f"a[0],x\n{cell},y\n")
    (tmp_path / "p.dl").write_text('.decl r(a: symbol, b: symbol)\n.input r(delimiter=",")\n.output r')
    assert run(tmp_path / "p.dl", facts=tmp_path) == {"r": {("a[0]", "x"), (cell, "y")}}
