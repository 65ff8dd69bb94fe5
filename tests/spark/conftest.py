"""One Spark for the tests here. It runs in this process's JVM, and also serves Spark Connect on loopback.

LEMMASQL_SPARK=sc://127.0.0.1:PORT uses a server that is already running, and spares the start.
"""

import os
import shutil
import socket
from importlib.util import find_spec

import pytest

IS_INSTALLED = bool(find_spec("pyspark") and shutil.which("java"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Without Spark these tests take no time, and so even a quick run lists them as skipped."""
    for item in items:
        if IS_INSTALLED and "installed" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.slow)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Skipping here rather than in the fixture lists them all on one line."""
    if not IS_INSTALLED and "installed" in item.fixturenames:
        pytest.skip("the tests on Spark need Java and `pip install -e '.[spark]'`")


@pytest.fixture(scope="session")
def installed():
    """A test asks for this if it needs Spark."""


@pytest.fixture(scope="session")
def port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


@pytest.fixture(scope="session")
def address(spark, port):
    return os.environ.get("LEMMASQL_SPARK") or f"sc://127.0.0.1:{port}"


@pytest.fixture(scope="session")
def spark(installed, port, tmp_path_factory):
    from pyspark.sql import SparkSession

    from lemmasql.spark.connecting import PRIVATE, QUIET

    if running := os.environ.get("LEMMASQL_SPARK"):
        session = SparkSession.builder.remote(running).create()
    else:
        settings = {
            "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
            "spark.connect.grpc.binding.address": "127.0.0.1",
            "spark.connect.grpc.binding.port": port,
            "spark.driver.memory": "2g",
            "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=400m",
            "spark.sql.shuffle.partitions": 2,
            "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        }
        session = SparkSession.builder.master("local[2]").config(map=PRIVATE | QUIET | settings).getOrCreate()
    yield session
    session.stop()
