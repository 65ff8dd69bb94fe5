"""Being here, this file lets tests in every folder import generate, oracle and helpers."""

import pytest

pytest.register_assert_rewrite("helpers")
