"""What a caller can set about evaluation."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

DEFAULT_RECURSION_LIMIT = 200_000


class Options(NamedTuple):
    """`forced` switches passes and strategies on or off by name, whatever the statistics say."""

    threads: int | None = None
    memory_limit: str | None = None
    recursion_limit: int = DEFAULT_RECURSION_LIMIT
    forced: Mapping[str, bool] = {}
