"""Hexadecimal numbers, conversions that give null, version numbers and JSON."""

from datetime import date
from decimal import Decimal
from random import Random

import pytest
from helpers import refusal, run, run_script
from packaging.version import Version

from lemmasql.syntax.constants import quote

KERNEL = 0xFFFFFFFF81000000
DOCUMENT = quote('{"a": [{"n": 0.12345678901234567891}, {"n": "x1"}], "b": null, "c": -1e2, "d": "7"}')


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("0x1c0 + 0X1e", 478),
        ("0xffff_ffff_8100_0000 + 0x11", KERNEL + 17),
        ("0xffffffff81000fff div 4096 * 4096", KERNEL),
        ("to_hex(bitwise_and(0xffffffff81000fff, -4096))", "ffffffff81000000"),
        ('hugeint("0xffffffff81000001") - 1', KERNEL),
        ('int("0x1F")', 31),
        ('try_int("0xffffffff81000000")', None),
        ('[try_int("12"), try_int("1.6"), try_int(1.5), try_cast("x" as int)]', (12, None, None, None)),
        ('coalesce(try_date("soon"), try_date("2026-03-01"))', date(2026, 3, 1)),
        ('try_cast("1.25" as decimal(4, 1))', None),
        ('try_decimal("1.25", 2)', Decimal("1.25")),
        ('try_strptime("x", "%Y")', None),
        (f'json_extract_string({DOCUMENT}, "$.a[*].n")', ("0.12345678901234567891", "x1")),
        (f'json_extract({DOCUMENT}, "$.a")', '[{"n":0.12345678901234567891},{"n":"x1"}]'),
        (f'[json_extract({DOCUMENT}, "$.d"), json_extract_string({DOCUMENT}, "$.c")]', ('"7"', "-1e2")),
        (f'json_extract_string({DOCUMENT}, concat("$.", "missing"))', None),
        (f'json_extract_string({DOCUMENT}, "$.b")', None),
        (f"json_keys({DOCUMENT})", ("a", "b", "c", "d")),
        (f'json_array_length({DOCUMENT}, "$.a")', 2),
        (f'json_type({DOCUMENT}, "$.a")', "ARRAY"),
        ("to_json([a])", '["a"]'),
        ('version_compare("1.9.0", "v1.10")', -1),
        ('version_compare("1.0.0-rc.1", "1.0.0")', -1),
        ('version_compare("1.0.post1", "1.0")', 1),
        ('version_compare("1:1.0-1", "2.0-3ubuntu1")', 1),
        ('version_compare("1.1.1k", "1.1.1")', 1),
        ('version_compare("5.3.1.RELEASE", "5.10.0")', -1),
        ('[try_version_compare("1.0-1", "1.0"), try_version_compare("2.0.M1", "2.0")]', (None, None)),
        ('try_version_compare("1.0+deb11u2", "1.0+deb11u1")', None),
        ('try_version_compare("2.1+dfsg-2", "2.1+dfsg-1")', None),
        ('try_version_compare("1.2.3-r10", "1.2.3-r9")', None),
        ('try_version_compare("1.0-post1", "1.0")', None),
        ('version_compare("1.1+deb11u1", "1.0+deb11u2")', 1),
        ('version_compare("1.0+a", "1.0+b", "semver")', 0),
        (f'json_extract_string({DOCUMENT}, "$..n")', ("0.12345678901234567891", "x1")),
    ],
)
def test_values(expression, value):
    rules = f"p(X) :- X = {expression}."
    assert run(rules) == run_script(rules) == {"p": {(value,)}}


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("try_int(1 div 0)", "division by zero"),
        ("1.5 div 2", "cannot take"),
        ('json_exists("{}", "$..a")', "cannot take"),
        ('json_extract("{", "$.a")', "malformed JSON"),
        ('json_extract("{}", "$[")', "not a valid JSON path"),
        ('json_extract("{}", concat("$", "["))', "malformed JSON path"),
        ('version_compare("latest", "1.0")', "no known order"),
        ('version_compare("1.0", "1.1", maven)', "no known order"),
    ],
)
def test_refusals(expression, words):
    assert words in str(refusal(f"p(X) :- X = {expression}."))


def test_addresses_in_files(tmp_path):
    (path := tmp_path / "p.csv").write_text(f"at,size\n0xffffffff81000001,0x1c0\n{KERNEL},7\n")
    for type in ("hugeint", "decimal"):
        rules = f'input p(at: {type}, size: int) from "{path.as_posix()}". output p.'
        assert run(rules) == run_script(rules) == {"p": {(KERNEL + 1, 448), (KERNEL, 7)}}
    assert (str(KERNEL), "7") in run(f'input p from "{path.as_posix()}". output p.')["p"]
    assert "bad-value" in str(refusal(f'input p(at: int) from "{path.as_posix()}". output p.'))


def python_versions():
    rng = Random(0)
    parts = [["", "", "1!"], ["1", "1.0", "1.10", "1.9.2"], ["", "a1", "b", "rc2", "-RC.10"], ["", ".post1", "-2"]]
    parts += [["", ".dev", ".dev3"], ["", "", "+a.2", "+1"]]
    versions = sorted({"".join(map(rng.choice, parts)) for _ in range(60)})
    return {version: sum(Version(other) < Version(version) for other in versions) for version in versions}


def ascending(versions):
    return {version: number for number, equal in enumerate(versions.split()) for version in equal.split("=")}


SEMVER = "1.0.0-1 1.0.0-a 1.0.0-a.1 1.0.0-a.b 1.0.0-a-b 1.0.0-b.2 1.0.0-b.11 1.0.0=v1.0+7 1.0.1 1.9.0 1.10.0"
DEBIAN = "1.0~~ 1.0~~a 1.0~ 1.0-0~a 1.0=0:1.00-0 1.0-1 1.0-1u1 1.0-1+b1 1.0-10 1.0a 1.0+x 1.0-2-1 1.0.0 1.10 1:0.9"


@pytest.mark.parametrize(
    ("scheme", "places"), [("PyPI", python_versions()), ("npm", ascending(SEMVER)), ("debian", ascending(DEBIAN))]
)
def test_versions_in_order(scheme, places):
    facts = "".join(f'v("{version}", "{scheme}").' for version in places)
    rules = f"""
        order(A, B, version_compare(A, B, S)) :- v(A, S), v(B, S).
        newest(arg_max(A, version_key(A, "{scheme}"))) :- v(A, _).
    """
    found = run(facts + rules)
    assert found["order"] == {(a, b, (m > n) - (m < n)) for a, m in places.items() for b, n in places.items()}
    assert [places[version] for (version,) in found["newest"]] == [max(places.values())]
