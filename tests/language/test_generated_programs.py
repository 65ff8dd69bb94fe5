"""`run` equals clingo, and the compiled script equals both."""

from collections import Counter

import pytest
from generate import FEATURES, generate
from helpers import run, run_script, seeds
from oracle import expected

SEEDS = seeds(300)
BATCH = 25


@pytest.mark.parametrize("first", SEEDS[::BATCH])
@pytest.mark.slow
def test_run_and_script_agree_with_clingo(first):
    for seed in range(first, min(first + BATCH, SEEDS.stop)):
        program = generate(seed)
        rows, text = expected(program), program.text()
        assert run(text) == rows, f"seed {seed}\n{text}"
        assert run_script(text, tables=seed % 4 == 0) == rows, f"seed {seed}\n{text}"


def test_the_generator_reaches_the_whole_language():
    programs = [generate(seed) for seed in range(300)]
    features = Counter(feature for program in programs for feature in program.features)
    assert {feature for feature in FEATURES if features[feature] < 10} == set()
    relations = [rows for program in programs for rows in expected(program).values()]
    assert sum(map(bool, relations)) > 0.75 * len(relations)
    assert sum(len(rows) > 3 for rows in relations) > 0.4 * len(relations)
    kinds = Counter(kind for rows in relations for kind in {type(value).__name__ for row in rows for value in row})
    assert min(kinds[kind] for kind in ("int", "str", "Decimal", "NoneType")) >= 20
