"""Options and fixtures for all tests. Being here, this file also lets every folder import the modules beside it."""

import os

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
    def is_wanted(item):
        if config.getoption("--record-souffle"):
            return "souffle" in getattr(item, "fixturenames", ())
        return os.environ.get("LEMMASQL_FULL") or not item.get_closest_marker("slow")

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


@pytest.fixture(scope="session")
def souffle(request):
    """`souffle(folder, *arguments)` leaves in a folder what Soufflé writes for the files that are there."""
    recordings = Recordings(is_recording=request.config.getoption("--record-souffle"))
    yield recordings.run
    recordings.save()
