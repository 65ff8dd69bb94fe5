"""Recognises a denial of one exact statement, which is the only way in which wording alone ends a memory.

Both "Billing listens on 80" and "Billing does not listen on 80 any more" make the claim `billing listens on 80`, the
first for it and the second against. Any other difference between two texts makes them different claims.
"""

from __future__ import annotations

import re
from typing import NamedTuple

LONGEST_CLAIM = 300  # characters
EMPHASIS = re.compile(r"\b(?:actually|really|in fact|after all|now|still|currently|any ?more|any longer)\b,?")
PREAMBLE = re.compile(r"^(?:correction|update|no)[:,] ")
DENIAL = re.compile(r"^it is (?:not true|no longer true|false) that |\b(?:does not (\w+)|do not |no longer |not )")
CONTRACTIONS = {
    "can't": "can not",
    "cannot": "can not",
    "won't": "will not",
    "n't": " not",
    "i'm": "i am",
    "we're": "we are",
    "it's": "it is",
}
# With one of these, a statement and its negation can both be true, or neither is asserted.
UNCERTAIN = re.compile(
    r"\?|^(?:a|an|he|she|it|they|this|that|these|those|his|her|its|their|there)\b|[.!;] |\b(?:if|whether|unless|when|"
    r"some\w*|often|always|usually|occasionally|many|most|several|few|one|only|just|also|may|might|could|maybe|perhaps|"
    r"said|says|claim\w*|think\w*|thought|believe\w*|and|or|but|because)\b"
)


class Claim(NamedTuple):
    statement: str
    is_denied: bool

    @property
    def is_first_person(self) -> bool:
        """Then it is another claim when someone else makes it."""
        return not {"i", "me", "my", "we", "us", "our"}.isdisjoint(self.statement.split())


def claim_in(text: str) -> Claim | None:
    """None for a text that is not one plain statement.

    >>> claim_in("object_a does not actually point to object_b")
    Claim(statement='object_a points to object_b', is_denied=True)
    >>> claim_in("Some workers do not use the GPU")
    """
    if len(text) > LONGEST_CLAIM:
        return None
    plain = text.casefold().replace("\u2019", "'")
    for short, long in CONTRACTIONS.items():
        plain = plain.replace(short, long)
    plain = PREAMBLE.sub("", " ".join(EMPHASIS.sub("", plain).split())).rstrip(".!, ")
    statement, denials = DENIAL.subn(lambda found: _third_person(found[1]) if found[1] else "", plain)
    if denials > 1 or not statement or UNCERTAIN.search(statement):
        return None
    return Claim(statement, denials == 1)


def _third_person(verb: str) -> str:
    if verb == "have":
        return "has"
    if re.search("[^aeiou]y$", verb):
        return f"{verb[:-1]}ies"
    return f"{verb}es" if verb.endswith(("s", "sh", "ch", "x", "z", "o")) else f"{verb}s"
