"""A short spell of the fuzzer, which fuzz.py runs for as long as it is asked."""

import fuzz
import pytest
from helpers import seeds

from lemmasql.errors import Diagnostic, Error


@pytest.mark.parametrize(("target", "number"), [("rules", 100), ("souffle", 50), ("readers", 30)])
@pytest.mark.slow
def test_mutants_run_or_are_refused_cleanly(target, number, tmp_path):
    outcomes = {seed: outcome for seed, _, outcome in fuzz.fuzz(target, seeds(number), tmp_path)}
    assert {seed: it for seed, it in outcomes.items() if it not in ("ran", "refused")} == {}
    assert "refused" in outcomes.values()


@pytest.mark.parametrize("error", [KeyError("x"), Error(Diagnostic("internal", "our SQL is wrong"))])
def test_the_fuzzer_knows_a_failure(error, monkeypatch):
    def attempt():
        raise error

    monkeypatch.setattr(fuzz, "attempt", attempt)
    assert str(error) in fuzz.outcome()
