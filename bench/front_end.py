"""How the time from text to a plan grows with the program, and what `lemmasql check` takes on given ones.

Each shape is generated at sizes that double. Its figure is the most that doubling multiplied the processor time by.
"""

import argparse
import gc
import shlex
import sys
import time
from collections.abc import Callable
from itertools import pairwise

from harness import LEMMASQL, median, timed

from lemmasql.analysis.analyse import analyse
from lemmasql.compiler import Purpose, compile_logic, optimise
from lemmasql.plan.forecast import forecast
from lemmasql.rewrite.context import Unmeasured
from lemmasql.syntax.parse import parse

LARGE_INPUTS = Unmeasured(1_000_000, (0, 1_000_000), 10)
NATIVE = "input e(x: int, y: int).\np0(X, Y) :- e(X, Y).\n"
SOUFFLE = ".decl e(x: number, y: number)\n.input e\n.decl p0(x: number, y: number)\np0(x, y) :- e(x, y).\n"
DECL = ".decl p{n}(x: number, y: number)"
STEP = "p{n}(x, z) :- p{before}(x, y), e(y, z)."


def repeated(start: str, rule: str, end: str = "") -> Callable[[int], str]:
    def program(size: int) -> str:
        rules = (rule.format(n=n, before=n - 1) for n in range(1, size + 1))
        return start + "\n".join([*rules, end.format(last=size)])

    return program


SHAPES = {
    "chain": repeated(NATIVE, "p{n}(X, Z) :- p{before}(X, Y), e(Y, Z), not e(Z, X), X < {n}."),
    "one cycle": repeated(NATIVE, "p{n}(X, Z + 1) :- p{before}(X, Y), e(Y, Z).", "p0(X, Y) :- p{last}(X, Y)."),
    "one relation": repeated(NATIVE, "p0(X, Z div Y) :- p0(X, Y), e(Y, Z), X != {n}."),
    "closures": repeated(NATIVE, "p{n}(X, Z) :- (p{before}(X, Z) ; p{n}(X, Y), p{n}(Y, Z))."),
    "one web": repeated(NATIVE, "p{n}(X, Z) :- p{before}(X, Y), p0(Y, Z).", "p0(X, Y) :- p{last}(X, Y)."),
    "totals": repeated(NATIVE, "p{n}(X, sum(Y)) :- (p{before}(X, Y) ; e(Y, X))."),
    "shortest": repeated(NATIVE, "p{n}(Z, min(D)) :- (p{before}(Z, D) ; p{n}(Y, C), e(Y, Z), D = C + 1)."),
    "ranks": repeated(NATIVE, "p0_top(X, {n}) :- e(X, Y), rank {{ Y per X }} = {n}."),
    "constraints": repeated(NATIVE, "param k{n}: int = {n}. never e(X, $k{n}), X > 0."),
    "Soufflé chain": repeated(SOUFFLE, f"{DECL}\n{STEP}\n.output p{{n}}"),
    "Soufflé macros": repeated(SOUFFLE, f"#define D{{n}} {DECL}\nD{{n}}\n{STEP}"),
    "Soufflé components": repeated(
        SOUFFLE, ".comp C{n} {{ .decl r(x: number) r(x) :- e(x, {n}). }}\n.init c{n} = C{n}"
    ),
    "Soufflé inline": repeated(SOUFFLE, f"{DECL} inline\np{{n}}(x, y) :- e(x, y).\np0(x, y) :- p{{n}}(y, x)."),
    "Soufflé choice": repeated(SOUFFLE, f"{DECL} choice-domain x\n{STEP}"),
    "Soufflé eqrel": repeated(SOUFFLE, f"{DECL} eqrel\n{STEP}"),
    "Soufflé subsumption": repeated(SOUFFLE, f"{DECL}\n{STEP}\np{{n}}(x, a) <= p{{n}}(x, b) :- b < a."),
}


def seconds_for(shape: str, size: int) -> float:
    text = SHAPES[shape](size)
    gc.collect()
    started = time.process_time()
    logic = analyse(parse(text))
    forecast(optimise(compile_logic(logic, Purpose.RUN).logic, LARGE_INPUTS, {}), LARGE_INPUTS, {})
    seconds = time.process_time() - started
    if sum(len(relation.rules) for relation in logic.relations.values()) < size:
        sys.exit(f"{shape}: analysis has lost rules")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", choices=SHAPES, default=list(SHAPES), metavar="SHAPE")
    parser.add_argument("--sizes", nargs="+", type=int, default=[1000, 2000, 4000], help="in rules")
    parser.add_argument("--runs", type=int, default=2, help="of each; the fastest counts")
    parser.add_argument("--check", action="append", default=[], metavar="'FILE OPTIONS'", help="a program to check")
    args = parser.parse_args()
    gc.set_threshold(2_000_000)  # as the command line does
    print(f"{'shape':22}{''.join(f'{size:>9,}' for size in args.sizes)}   doubling")
    for shape in args.only:
        seconds_for(shape, 2)  # imports what the shape needs
        rounds = [[seconds_for(shape, size) for size in args.sizes] for _ in range(args.runs)]
        times = list(map(min, zip(*rounds, strict=True)))
        growth = max(later / earlier for earlier, later in pairwise(times))
        print(f"{shape:22}{''.join(f'{seconds:>8.2f}s' for seconds in times)}{growth:>10.2f}x", flush=True)
    for arguments in args.check:
        run = median([timed([*LEMMASQL, "check", *shlex.split(arguments)]) for _ in range(5)])
        print(f"check {arguments}: {run.seconds:.2f} s, {run.megabytes:.0f} MB")


if __name__ == "__main__":
    main()
