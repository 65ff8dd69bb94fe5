"""On generated programs with structured values, every way to evaluate them equals clingo."""

from collections import Counter
from random import Random

import pytest
from generate import fact, generate, random_row
from helpers import frozen, run, run_script, seeds
from oracle import expected
from timelines import dated, with_intervals

import lemmasql
from lemmasql.rewrite.recipes import CHOICES


@pytest.mark.parametrize("seed", seeds(32))
def test_run_script_and_passes(seed):
    program = generate(seed, structured=True)
    rows, text = expected(program), program.text()
    assert run(text) == rows, text
    assert run_script(text) == rows, text
    assert run(text, dict.fromkeys(CHOICES, True) | {"loop": seed % 2 == 0}) == rows, text


@pytest.mark.parametrize("seed", seeds(8))
def test_a_store_and_its_proofs(seed):
    program, rng = generate(seed, structured=True), Random(seed)
    with lemmasql.connect(threads=1) as db:
        db.set_rules(program.rules_text())
        db.add(program.facts_text())
        for name in rng.sample(sorted(program.inputs), 3):
            gone, new = min(program.facts[name], key=repr), random_row(rng, program.inputs[name])
            db.retract(fact(name, gone))
            db.add(fact(name, new))
            program = program._replace(facts=program.facts | {name: program.facts[name] - {gone} | {new}})
        for name, rows in expected(program).items():
            assert set(frozen(db.relation(name).rows())) == rows, program.text()
            for row in sorted(rows, key=repr)[:1]:
                assert str(db.why(fact(name, row))).startswith(name)


@pytest.mark.parametrize("seed", seeds(8))
def test_time(seed):
    case = dated(seed, Random(seed), structured=True)
    assert with_intervals(run(case.text()), case.program) == case.expected(), case.text()


def test_the_generator_builds_and_matches():
    features = Counter(feature for seed in range(32) for feature in generate(seed, structured=True).features)
    assert min(features[feature] for feature in ("pattern", "built", "paths")) >= 5
