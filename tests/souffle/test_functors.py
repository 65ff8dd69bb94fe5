"""Each functor's SQL against Soufflé's recorded results, on edge values and seeded random ones."""

import itertools
import random

import duckdb
import pytest

from lemmasql.analysis.souffle_functions import SOUFFLE_FUNCTIONS
from lemmasql.sql.functions.duckdb import DUCKDB
from lemmasql.sql.functions.templates import template_of
from lemmasql.sql.text import type_name
from lemmasql.syntax.tree import Call, Var
from lemmasql.syntax.types import BOOL, FLOAT32, INT32, TEXT, UINT32

RANDOM = random.Random(32)
TYPES = {INT32: "number", UINT32: "unsigned", FLOAT32: "float", TEXT: "symbol"}
SAMPLES = {
    INT32: [
        0,
        1,
        -1,
        2,
        -7,
        31,
        32,
        33,
        65536,
        2**31 - 1,
        -(2**31),
        *(RANDOM.randrange(-(2**31), 2**31) for _ in "abcd"),
    ],
    UINT32: [0, 1, 2, 7, 31, 32, 65536, 2**31, 2**32 - 1, *(RANDOM.randrange(2**32) for _ in "abcd")],
    FLOAT32: [
        0,
        1,
        -1,
        0.1,
        0.5,
        2.5,
        -3.75,
        3e9,
        -3e9,
        1e30,
        3e38,
        "inf",
        "nan",
        *(RANDOM.uniform(-9, 9) for _ in "ab"),
    ],
    TEXT: ["a", "ab", "B", "é", "naïve", "12", "-12", "+7", " 5", "3.5x", "0x1F", "-0b101", "007", "1e3", "4000000000"],
}
SMALL = {INT32: [-3, -1, 0, 1, 2, 4, 7], UINT32: [0, 1, 2, 7], FLOAT32: [-1.5, -0.3, 0, 0.1, 1, 2.25]}
PATTERNS = r"""a.* .. . ..... [a-b]+ \d+ -?\d{2} (a|B) a{x} a{1,} [ (a a) *a (?:ab)? (?i)b \w+ ^a$ [^a] [[:digit:]]+ a]
    [b-a] a{2,1} 3\.5x a|| é""".split()  # noqa: SIM905
INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/", "mod": "%", "pow": "^"}
INFIX |= {word: word for word in ["band", "bor", "bxor", "bshl", "bshr", "bshru", "land", "lor", "lxor"]}
INFIX |= {sign: sign for sign in ["<", "<=", ">", ">=", "!="]}
# Soufflé crashes on what these refuse, so it is given only the rest.
MAY_REFUSE = {"div", "mod", "to_number", "to_unsigned", "to_float", "substr"}

# These serve boxed values, `ord` and `.functor`, and are tested through whole programs.
OUR_OWN = {"pack", "escape", "unescape", "capture", "parse_field", "presence", "starts_with"}
OUR_OWN |= {"ordinal", "ord_key", "position", "collision", "call"}
CASES = [
    (name, signature)
    for function, signatures in SOUFFLE_FUNCTIONS.items()
    if not (name := function.removeprefix("souffle.")).startswith(("read_", "write_"))
    and not name.endswith(("_constant", "_positive", "64"))
    and name not in OUR_OWN
    for signature in signatures
    if set(signature.parameters) <= set(TYPES)
]


def rows_for(name, parameters):
    if name == "range":
        return list(itertools.product(*(SMALL[type] for type in parameters)))
    if name == "substr":
        return list(itertools.product(SAMPLES[TEXT][:5], SMALL[INT32], SMALL[INT32]))
    if name == "mod":  # the processor traps on this one remainder, which is 0
        return [row for row in itertools.product(SAMPLES[parameters[0]], repeat=2) if row != (-(2**31), -1)]
    if name.endswith("match"):
        return list(itertools.product(PATTERNS, SAMPLES[TEXT]))
    return list(itertools.product(*(SAMPLES[type] for type in parameters)))


def written(name, args):
    if name.startswith("offer_"):
        return f"{name.removeprefix('offer_')} x : t(n, x)"
    if name in INFIX:
        return f" {INFIX[name]} ".join(args)
    return {"neg": "-", "not_match": "!match", "not_contains": "!contains"}.get(name, name) + f"({', '.join(args)})"


def by_duckdb(name, signature, rows):
    """The results as Soufflé prints them, by row number, and the numbers of the rows that fault."""
    args = [f"t.c{index}" for index in range(len(signature.parameters))]
    call = Call(f"souffle.{name}", tuple(map(Var, args)))
    value = template_of(call, signature, DUCKDB).format(*args, all=", ".join(args))
    value = f"ARRAY(FROM {value})" if signature.generates else value
    casts = [f"unnest(${index + 1})::{type_name(type)} AS c{index}" for index, type in enumerate(signature.parameters)]
    with duckdb.connect() as connection:
        columns = [list(map(str, column)) for column in zip(*rows, strict=True)]
        connection.execute(f"CREATE TABLE t AS SELECT {', '.join(casts)}", columns)
        result = connection.sql(f"SELECT {f'TRY({value})' if signature.fault else value} FROM t ORDER BY t.rowid")
        assert str(result.types[0]) == type_name(signature.result)
        values = [value for (value,) in result.fetchall()]
    results = set()
    for number, value in enumerate(values):
        for each in value if name == "range" else [] if value is None or value is False else [value]:
            results.add(f"{number}\t{each:.9g}" if isinstance(each, float) else f"{number}\t{each}")
    return results, {number for number, value in enumerate(values) if value is None}


def by_souffle(souffle, name, signature, rows, folder):
    args = [f"c{index}" for index in range(len(signature.parameters))]
    attributes = ", ".join(f"{arg}: {TYPES[type]}" for arg, type in zip(args, signature.parameters, strict=True))
    result = TYPES.get(signature.result.element or signature.result, "symbol")
    use = f'{written(name, args)}, r = "True"' if signature.result == BOOL else f"r = {written(name, args)}"
    (folder / "t.facts").write_text("".join("\t".join(map(str, row)) + "\n" for row in rows), encoding="utf-8")
    (folder / "p.dl").write_text(
        f".decl t(n: number, {attributes})\n.input t\n.decl out(n: number, r: {result})\n.output out\n"
        f"out(n, r) :- t(n, {', '.join(args)}), {use}.\n"
    )
    souffle(folder, "--no-preprocessor", "p.dl")
    return set((folder / "out.csv").read_text(encoding="utf-8").replace("-nan", "nan").splitlines())


@pytest.mark.parametrize(("name", "signature"), CASES, ids=[f"{n}-{s.parameters[0]}" for n, s in CASES])
def test_functor_agrees_with_souffle(name, signature, souffle, tmp_path):
    rows = rows_for(name, signature.parameters)
    ours, faulted = by_duckdb(name, signature, rows)
    assert not faulted or (name in MAY_REFUSE and len(faulted) < len(rows) * 0.7)
    accepted = [(number, *row) for number, row in enumerate(rows) if number not in faulted]
    theirs = by_souffle(souffle, name, signature, accepted, tmp_path)
    differing = [(rows[int(line.split("\t")[0])], line, line in ours) for line in sorted(ours ^ theirs)]
    assert not differing
    assert ours
