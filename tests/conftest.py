"""Options and fixtures for all tests. Being here, this file also lets every folder import the modules beside it."""

import os
from collections import defaultdict

import pytest

pytest.register_assert_rewrite("helpers")

from recorded_souffle import Recordings  # noqa: E402


class NoSkips:
    """In CI a skip is a failure, since a test that never runs there protects nothing."""

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self):
        report = yield
        if report.skipped:
            report.outcome, report.longrepr = "failed", f"no test may skip under CI=true: {report.longrepr}"
        return report

    pytest_make_collect_report = pytest_runtest_makereport


def pytest_addoption(parser):
    parser.addoption("--record-souffle", action="store_true", help="Run the souffle on PATH, and record its outputs.")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: runs only under LEMMASQL_FULL=1, as in `make test-full`")
    if os.environ.get("CI") == "true":
        config.pluginmanager.register(NoSkips())


def pytest_collection_modifyitems(config, items):
    if config.getoption("--record-souffle"):
        kept = [item for item in items if "souffle" in item.fixturenames]
    elif os.environ.get("LEMMASQL_FULL") or os.environ.get("LEMMASQL_SEEDS") or "::" in " ".join(config.args):
        return
    else:
        kept = quick_selection(items)
    config.hook.pytest_deselected(items=list(set(items) - set(kept)))
    items[:] = kept


def quick_selection(items):
    """Leaves out the tests marked `slow`, and keeps a quarter of the seeds of each property test.

    A test takes its seed in a parameter named `seed`, or the first of a batch of seeds in one named `first`.
    """
    seeds = defaultdict(dict)

    def position(item):
        own = seeds[item.function]
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        seed = parameters.get("seed", parameters.get("first"))
        return own.setdefault(seed if isinstance(seed, int) else None, len(own))

    positions = {item: position(item) for item in items if not item.get_closest_marker("slow")}
    return [item for item, index in positions.items() if index < len(seeds[item.function]) / 4]


@pytest.fixture(scope="session")
def souffle(request):
    """`souffle(folder, *arguments)` leaves in a folder what Soufflé writes for the files that are there."""
    recordings = Recordings(is_recording=request.config.getoption("--record-souffle"))
    yield recordings.run
    recordings.save()
