import re

import pytest

import lemmasql

COST = "input part(item: text?, part: text, n: int). cost(bolt, 1). cost(I, sum(N * C)) :- part(I, P, N), cost(P, C)."


def cycle_in(parts):
    with lemmasql.connect() as db, pytest.raises(lemmasql.Error, match="depends on itself") as caught:
        db.set_rules(COST)
        db.insert("part", [(item, part, 1) for item, part in parts])
    return str(caught.value)


@pytest.mark.parametrize("above", ["a", "z", None])
def test_one_cycle_is_named_without_what_leads_to_it(above):
    error = cycle_in([(above, "m"), ("m", "n"), ("n", "o"), ("o", "m"), ("o", "bolt"), ("n", "x"), ("x", "x")])
    assert re.findall(r'Total = "cost\((\w*)\)", Needs = "cost\((\w*)\)"', error) == [
        ("m", "n"),
        ("n", "o"),
        ("o", "m"),
    ]


def test_a_long_cycle_is_named():
    assert "1,995 more" in cycle_in([("0", "bolt"), *((str(n), str((n + 1) % 2000)) for n in range(2000))])
