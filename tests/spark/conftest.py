"""One Spark for all the tests here. Its two executors are processes, and it also serves Spark Connect on loopback.

LEMMASQL_SPARK=sc://127.0.0.1:PORT uses a server that is already running, which spares the start.
"""

import os
import socket

import pytest


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


@pytest.fixture(scope="session")
def spark():
    from pyspark.sql import SparkSession

    return SparkSession.builder.remote(os.environ["LEMMASQL_SPARK"]).create()
