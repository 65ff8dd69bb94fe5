"""Starts a session for a caller who has only an address."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING

from lemmasql.errors import Diagnostic, Error, EvaluationError
from lemmasql.spark.session import worded

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

QUIET = {"spark.log.level": "OFF", "spark.ui.showConsoleProgress": "false"}
# A Spark on this machine alone has no reason to listen to any other.
PRIVATE = {"spark.ui.enabled": "false", "spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1"}
FIRST_RETRIES = 4  # By default a client tries for ten minutes to reach a server that is not there.


def _missing(what: str, remedy: str) -> Error:
    return EvaluationError(Diagnostic("missing-library", f"running on Spark needs {what}", help=remedy))


@contextmanager
def connected(address: str, driver_memory: int | None = None) -> Iterator[SparkSession]:
    """`address` is a master, such as local[2] or spark://host:7077, or Spark Connect's sc://host."""
    if not find_spec("pyspark"):
        raise _missing("pyspark", "pip install 'lemmasql[spark]'")
    with worded("connecting"):
        session = _client(address) if address.startswith("sc://") else _driver(address, driver_memory)
    try:
        yield session
    finally:
        with suppress(Error), worded("disconnecting"):
            session.stop()


def _client(address: str) -> SparkSession:
    from pyspark.sql import SparkSession
    from pyspark.sql.connect.client.retries import DefaultPolicy

    session = SparkSession.builder.remote(address).create()
    policies = session.client.get_retry_policies()
    session.client.set_retry_policies([DefaultPolicy(max_retries=FIRST_RETRIES)])
    try:
        with worded("connecting"):
            session.conf.get("spark.app.name", None)
    except Error as error:
        session.client.close()
        remedy = "check the address, and that a Spark Connect server listens there"
        raise EvaluationError(Diagnostic("spark", "the Spark Connect server does not answer", help=remedy)) from error
    session.client.set_retry_policies(policies)
    return session


def _driver(master: str, memory: int | None) -> SparkSession:
    from pyspark.find_spark_home import _find_spark_home
    from pyspark.sql import SparkSession

    if not master.startswith(("local", "spark://", "k8s://", "yarn")):
        remedy = "give a master such as local[2] or spark://HOST:7077, or Spark Connect's sc://HOST"
        raise EvaluationError(Diagnostic("bad-address", "this is no address of Spark's", help=remedy))
    if not os.environ.get("JAVA_HOME") and not shutil.which("java"):
        raise _missing("Java", "install Java 17 or later, or use Spark Connect")
    settings = QUIET | ({"spark.driver.memory": f"{memory >> 20}m"} if memory else {})
    if master.startswith("local"):
        settings |= PRIVATE
        os.environ["SPARK_LOCAL_IP"] = PRIVATE["spark.driver.host"]
    if master.startswith("local-cluster"):  # Its executors are started from these.
        os.environ.setdefault("SPARK_HOME", _find_spark_home())
        os.environ.setdefault("SPARK_SCALA_VERSION", "2.13")
    return SparkSession.builder.master(master).appName("lemmasql").config(map={**settings}).getOrCreate()
