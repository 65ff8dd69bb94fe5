"""Version numbers, ordered through a key: a text that sorts as the version does.

In a key, a number is its digits after a letter that says how many there are, so that 9 (`B9`) comes before 10 (`C10`).
Parts of varying length end in a character that sorts before all that could go on.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from lemmasql.analysis.signatures import Signature
from lemmasql.sql.functions.templates import Template
from lemmasql.syntax.tree import Call, Const

SEMVER = r"^[vV]?(\d+(?:\.\d+)*)(?:-([0-9A-Za-z.-]+))?(?:\+[0-9A-Za-z.-]+)?$"
PEP_440 = (
    r"^v?(?:(\d+)!)?(\d+(?:\.\d+)*)(?:[-_.]?(alpha|beta|preview|pre|rc|a|b|c)[-_.]?(\d*))?"
    r"(-\d+|[-_.]?(?:post|rev|r)[-_.]?\d*)?([-_.]?dev[-_.]?\d*)?(?:\+([a-z0-9]+(?:[-_.][a-z0-9]+)*))?$"
)
DEBIAN = r"^(?:(\d+):)?(\d[A-Za-z0-9.+~-]*?)(?:-([A-Za-z0-9.+~]+))?$"
# To one scheme `1.0-1` and `1.0a` come before `1.0`, and to another after it.
DISPUTED = r"^[\d.]+(-\d|[abc]$)"
# Semantic Versioning ignores what follows a `+`, which is where Debian counts its security updates.
BUILD = "[+]"
# A word, as in `2.0.M1` or `2.0-jre`, whose place no scheme of ours knows.
QUALIFIED = r"^[\d.]+[.-][A-Za-z]"
RELEASE = r"^[vV]?(\d+(?:\.\d+)*)"


def _let(name: str, value: str, body: str) -> str:
    return f"list_transform([{value}], lambda {name}: {body})[1]"


def _joined(name: str, values: str, body: str) -> str:
    return f"array_to_string(list_transform({values}, lambda {name}: {body}), '')"


def _number(digits: str) -> str:
    return f"chr(65 + length(ltrim({digits}, '0'))::INTEGER) || ltrim({digits}, '0')"


def _last_number(text: str) -> str:
    return _number(rf"regexp_extract({text}, '\d*$')")


def _release(numbers: str) -> str:
    """Zeros at the end count for nothing: 1.0 is 1.0.0."""
    return (
        _joined("digits", rf"string_split(regexp_replace({numbers}, '(\.0+)+$', ''), '.')", _number("digits"))
        + " || '!'"
    )


def _labels(text: str, numbers_first: bool) -> str:
    number, word = ("1", "2") if numbers_first else ("2", "1")
    own = rf"if(regexp_full_match(label, '\d+'), '{number}' || {_number('label')}, '{word}' || label || '!')"
    return _joined("label", f"string_split({text}, '.')", own)


def _parsed(version: str, pattern: str, key: Callable[..., str]) -> str:
    """`key` takes the pattern's groups. A version that does not match has no key."""
    names = [f"g{n}" for n in range(re.compile(pattern).groups)]
    body = key(*(f"parsed['{name}']" for name in names))
    found = _let("parsed", f"regexp_extract({version}, '{pattern}', {names})", body)
    return f"CASE WHEN regexp_matches({version}, '{pattern}') THEN {found} END"


def _semver(version: str) -> str:
    def key(release: str, early: str) -> str:
        return f"{_release(release)} || if({early} = '', '~', {_labels(early, numbers_first=True)})"

    return _parsed(version, SEMVER, key)


def _pep_440(version: str) -> str:
    def key(epoch: str, release: str, phase: str, number: str, post: str, dev: str, local: str) -> str:
        early = f"translate({phase}[1], 'pr', 'cc') || {_number(number)}"
        parts = [
            _number(epoch),
            _release(release),
            f"CASE WHEN {phase} != '' THEN {early} WHEN {dev} != '' AND {post} = '' THEN '0' ELSE 'z' END",
            f"if({post} = '', '0', '1' || {_last_number(post)})",
            f"if({dev} = '', '1', '0' || {_last_number(dev)})",
            f"if({local} = '', '', " + _labels(f"translate({local}, '-_', '..')", numbers_first=False) + ")",
        ]
        return " || ".join(parts)

    return _parsed(f"lower({version})", PEP_440, key)


def _debian(version: str) -> str:
    """Text and numbers alternate. In text, `~` comes first, then the end, then letters, and then other signs."""

    def runs(text: str) -> str:
        words = r"translate(regexp_extract(run, '^\D*'), '~+-.', '!|~¡')"
        return _joined("run", rf"regexp_extract_all({text}, '\D+\d*|\d+')", f"{words} || '#' || {_last_number('run')}")

    def key(epoch: str, upstream: str, revision: str) -> str:
        own = runs(f"coalesce(nullif({revision}, ''), '0')")
        return f"{_number(epoch)} || {runs(upstream)} || '#' || {own} || '#'"

    return _parsed(version, DEBIAN, key)


# A scheme also goes by the names that package URLs and advisories give to the ecosystems that use it.
SCHEMES = {
    ("semver", "npm", "cargo", "crates.io", "go", "golang"): _semver,
    ("pep440", "pypi"): _pep_440,
    ("debian", "deb", "ubuntu"): _debian,
}


def _key(call: Call, version: str) -> str:
    """The scheme is the call's last argument."""
    if isinstance(scheme := call.args[-1], Const):
        own = (key(version) for names, key in SCHEMES.items() if str(scheme.value).lower() in names)
        return next(own, "NULL::VARCHAR")
    arms = (f"WHEN lower({{{len(call.args) - 1}}}) IN {names} THEN {key(version)}" for names, key in SCHEMES.items())
    return f"CASE {' '.join(arms)} END"


def _order(key: Callable[[str], str]) -> str:
    keys = f"list_transform([{{0}}, {{1}}], lambda lemmasql_version: {key('trim(lemmasql_version)')})"
    return _let("sorted", keys, "(sorted[1] > sorted[2])::BIGINT - (sorted[1] < sorted[2])::BIGINT")


def _either(pattern: str) -> str:
    return f"(regexp_matches({{0}}, '{pattern}') OR regexp_matches({{1}}, '{pattern}'))"


def _compare(call: Call, _signature: Signature) -> str:
    if len(call.args) == 3:
        return _order(lambda version: _key(call, version))
    by_release = _order(lambda version: _release(f"nullif(regexp_extract({version}, '{RELEASE}', 1), '')"))
    orders = [_order(_semver), _order(_pep_440), _order(_debian), by_release]
    usual = "coalesce(orders[1], orders[2])"
    choice = (
        "CASE WHEN {0} = {1} THEN 0"
        " WHEN orders[1] != orders[2] THEN NULL"
        f" WHEN {usual} != orders[3] AND ({_either(DISPUTED)} OR {usual} = 0 AND {_either(BUILD)}) THEN NULL"
        f" WHEN {usual} IS NOT NULL THEN {usual}"
        f" WHEN NOT {_either(QUALIFIED)} THEN orders[3]"
        f" WHEN NOT {_either('[:!]')} THEN nullif(orders[4], 0) END"
    )
    return _let("lemmasql_orders", f"[{', '.join(orders)}]", choice.replace("orders[", "lemmasql_orders["))


VERSIONS: dict[str, Template] = {
    "version_compare": _compare,
    "version_key": lambda call, _: _key(call, "trim({0})"),
}
