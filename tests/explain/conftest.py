import pytest

import lemmasql


@pytest.fixture
def db():
    with lemmasql.connect(threads=1) as connection:
        yield connection


@pytest.fixture
def given(db):
    """Installs rules, and gives the connection."""

    def install(rules):
        db.set_rules(rules)
        return db

    return install
