import pytest

import lemmasql
from lemmasql.memory import Memory


@pytest.fixture
def memory():
    with lemmasql.connect(threads=1) as db:
        yield Memory(db)
