"""Tests of rules: facts, the rows that should follow, a change, and the rows that should follow then."""

from lemmasql.stories.playing import play
from lemmasql.stories.reading import Story, read_stories

__all__ = ["Story", "play", "read_stories"]
