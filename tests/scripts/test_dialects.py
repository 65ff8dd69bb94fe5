"""A program in Soufflé's dialect compiles too."""

from pathlib import Path

import pytest
from helpers import run, run_script

import lemmasql

PROGRAMS = sorted((Path(__file__).parents[1] / "souffle" / "programs").glob("*.dl"))
ONLY_IN_A_RUN = {"selections"}  # It limits the size of a recursion, which no view can.


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
@pytest.mark.slow
def test_its_views_give_the_rows_of_a_run(program):
    if program.stem in ONLY_IN_A_RUN:
        with pytest.raises(lemmasql.Error, match="a compiled script, a proof and Spark cannot have it"):
            run_script(program)
    else:
        assert run_script(program) == run(program)
