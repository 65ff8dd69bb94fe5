"""Servers on loopback, started once for the tests that ask for them, and an empty database for each test."""

import os
from itertools import count

import pytest
from database_servers import DuckdbFile, Postgresql, SqliteFile, postgresql_server, s3_server

_serial = count()


@pytest.fixture(autouse=True)
def no_outside_settings(monkeypatch, tmp_path):
    """Whoever runs the tests may have a real server or account in their environment."""
    for variable in [variable for variable in os.environ if variable.startswith(("PG", "AWS_", "LEMMASQL_DB"))]:
        monkeypatch.delenv(variable)
    for variable in ("PGPASSFILE", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(variable, str(tmp_path / "absent"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def postgresql_port():
    with postgresql_server() as port:
        yield port


@pytest.fixture
def pg(postgresql_port):
    with Postgresql(postgresql_port) as database:
        yield database


@pytest.fixture
def sqlite(tmp_path):
    return SqliteFile(tmp_path / "shop.sqlite")


@pytest.fixture
def duck(tmp_path):
    return DuckdbFile(tmp_path / "shop.duckdb")


@pytest.fixture(params=["pg", "sqlite", "duck"])
def database(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def s3_endpoint():
    with s3_server() as endpoint:
        yield endpoint


@pytest.fixture
def bucket(s3_endpoint, monkeypatch, no_outside_settings):
    """An empty bucket, as boto3 gives it."""
    import boto3

    settings = {"ENDPOINT_URL": s3_endpoint, "ACCESS_KEY_ID": "tester", "SECRET_ACCESS_KEY": "static-key"}
    for variable, value in {**settings, "DEFAULT_REGION": "us-east-1"}.items():
        monkeypatch.setenv(f"AWS_{variable}", value)
    return boto3.Session().resource("s3", endpoint_url=s3_endpoint).create_bucket(Bucket=f"bucket-{next(_serial)}")
