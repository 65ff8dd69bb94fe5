"""A program in Soufflé's dialect compiles too."""

from pathlib import Path

import pytest
from helpers import run, run_script

PROGRAMS = sorted((Path(__file__).parents[1] / "souffle" / "programs").glob("*.dl"))


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
def test_its_views_give_the_rows_of_a_run(program):
    assert run_script(program) == run(program)
