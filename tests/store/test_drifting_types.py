"""After any edits to files, facts and rules, a store shows what a fresh run shows, though types drift meanwhile.

Values are compared as they print, so that 1.5, 1.50 and 1.5e0 differ.
"""

from pathlib import Path
from random import Random

import pytest
from helpers import run, seeds

import lemmasql

SEEDS = seeds(8)
BATCH = 4
STEPS = 5
# The cells of one column. The first are common, so that a rare one comes and goes, and takes a type with it.
NUMBERS = ["1", "2", "3", "1", "2", "3", "1.5", "2.50", "0.125", "7.0", "4.5e-3", "null", "null"]
DECIMALS = [cell for cell in NUMBERS if cell != "4.5e-3"]
TIMES = ["2020-01-01", "2020-01-02", "2020-01-01", "2020-01-02", "2020-01-03 10:30", "null"]
RULES = [
    "both(K, V) :- file(K, V){}. both(K, V) :- hand(K, V){}.",
    "value(V) :- file(_, V){}.",
    "shown(K, T) :- hand(K, V), T = text(V){}.",
    "keys(K) :- hand(K, V){}.",
    "uses(V, count()) :- file(_, V){}.",
    "latest(K, max(V)) :- hand(K, V){}.",
    "reach(K, V) :- hand(K, V){}. reach(L, V) :- reach(K, V), link(K, L). link(a, b). link(b, c).",
    "near(K, V) :- hand(K, V){}. near(b, V) :- near(a, V). "
    "far(K, V) :- file(K, V). far(c, W) :- far(K, _), near(K, W).",
]


class Case:
    """A file, facts added by hand, and rules that read both. Each of the two keeps a row with a plain value."""

    def __init__(self, rng):
        self.rng, self.cells = rng, rng.choice([NUMBERS, NUMBERS, DECIMALS, TIMES])
        is_declared = self.cells is DECIMALS
        columns, time = "(k: text, v: decimal?)" if is_declared else "", rng.choice(["", "", " temporal"])
        self.inputs = f'input file{columns} from "file.csv"{time}.' + (f" input hand{columns}." if is_declared else "")
        self.rows = {"file": {"z": self.cells[0]}, "hand": {"z": self.cells[0]}}
        self.chosen, self.guard = rng.sample(RULES, 2), ""

    def rules(self):
        lines = (f"{key},{cell.replace('null', '')}\n" for key, cell in self.rows["file"].items())
        Path("file.csv").write_text("k,v\n" + "".join(lines))
        return "\n".join([self.inputs, *(rule.replace("{}", self.guard) for rule in self.chosen)])

    def facts(self, keys):
        return " ".join(f"hand({key}, {self.rows['hand'][key]})." for key in keys)

    def edit(self, db):
        what = self.rng.choice(["file", "file", "hand", "hand", "rules"])
        if what == "rules":
            self.guard = "" if self.guard else ", V != null"
        else:
            rows, keys = self.rows[what], self.rng.sample("abc", self.rng.randint(1, 3))
            gone = [key for key in keys if key in rows]
            if what == "hand" and gone:
                db.retract(self.facts(gone))
            come = {key: self.rng.choice(self.cells) for key in keys if key not in gone or self.rng.random() < 0.3}
            self.rows[what] = {key: cell for key, cell in rows.items() if key not in gone} | come
            if what == "hand" and come:
                db.add(self.facts(come))
        if what != "hand":
            db.set_rules(self.rules())


def printed(rows):
    return sorted(map(repr, rows))


@pytest.mark.parametrize("first", SEEDS[::BATCH])
@pytest.mark.slow
def test_a_store_agrees_with_a_fresh_run_as_types_drift(first, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed in range(first, min(first + BATCH, SEEDS.stop)):
        case = Case(Random(seed))
        with lemmasql.connect(threads=1, forced={"incremental": seed % 3 > 0}) as db:
            db.add(case.facts("z"))
            db.set_rules(case.rules())
            for step in range(STEPS):
                case.edit(db)
                program = f"{case.rules()}\n{case.facts(case.rows['hand'])}"
                for name, rows in run(program).items():
                    assert printed(db.relation(name)) == printed(rows), f"seed {seed}, step {step}, {name}\n{case.rows}"
