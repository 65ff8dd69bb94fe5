"""Checks each step of a proof by interpreting its written rule in plain Python.

It shares only the parser with lemmasql. Negations and aggregates are judged on a `model` from elsewhere, and a rule's
own atoms on nothing but the step's premises.
"""

import operator
from collections import Counter, defaultdict
from functools import cache
from itertools import product

from lemmasql.explain.answers import Proof
from lemmasql.explain.steps import Total
from lemmasql.syntax.parse import parse
from lemmasql.syntax.tree import Aggregate, Atom, Call, Const, Not, Or, Rank, Var
from lemmasql.syntax.tree import Test as Comparison
from lemmasql.syntax.walk import variables, walk

OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "abs": abs,
    "negate": operator.neg,
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "div": lambda a, b: int(a / b),
    "mod": lambda a, b: a - b * int(a / b),
}
FOLDS = {
    "count": len,
    "count_distinct": lambda values: len(set(values)),
    "sum": sum,
    "min": lambda values: min(values, default=None),
    "max": lambda values: max(values, default=None),
}
NULL = Const(None)


@cache
def rule_of(text):
    return parse(text).rules[0]


def value(term, env):
    if not isinstance(term, Call):
        return env[term] if isinstance(term, Var) else term.value
    args = [value(arg, env) for arg in term.args]
    if term.function in ("=", "!=") and NULL in term.args:
        return OPERATORS[term.function](*args)
    return None if None in args else OPERATORS[term.function](*args)


def conjunctions(body):
    choices = [
        [each for arm in item.arms for each in conjunctions(arm)] if isinstance(item, Or) else [(item,)]
        for item in body
    ]
    return [sum(choice, ()) for choice in product(*choices)]


def fold(function, args, envs):
    values = [value(args[0], env) if args else 1 for env in envs]
    return FOLDS[function]([cell for cell in values if cell is not None])


class Solver:
    """A solution is its values, the facts that it read, and for each aggregate the facts that its solutions read."""

    def __init__(self, model):
        self.model = model

    def solutions(self, body, facts, env):
        found = defaultdict(list)
        for literals in conjunctions(body):
            outer = {*env, *variables(literals, subqueries=False)}
            ordered = sorted(literals, key=lambda literal: not isinstance(literal, Atom))
            for solution in self.extend(ordered, facts, outer, env, frozenset(), ()):
                found[frozenset(solution[0].items())].append(solution)
        return list(found.values())  # the same values may come by several arms

    def extend(self, pending, facts, outer, env, read, totals):
        if not pending:
            yield env, read, totals
            return
        literal = next(item for item in pending if self.is_ready(item, outer, env))
        rest = [other for other in pending if other is not literal]
        for more, fact, total in self.satisfy(literal, facts, env):
            yield from self.extend(rest, facts, outer, more, read | fact, totals + total)

    def is_ready(self, literal, outer, env):
        unknown = (variables(literal) & outer) - env.keys()
        binds = isinstance(literal, Comparison) and literal.term.function == "=" and NULL not in literal.term.args
        return (
            isinstance(literal, Atom)
            or not unknown
            or (binds and len(unknown) == 1 and unknown & set(literal.term.args))
        )

    def satisfy(self, literal, facts, env):
        if isinstance(literal, Atom):
            for row in facts[literal.relation]:
                if (more := matched(literal, row, env)) is not None:
                    yield more, {(literal.relation, row)}, ()
        elif isinstance(literal, Not):
            yield from [] if self.solutions(literal.body, self.model, env) else [(env, set(), ())]
        elif isinstance(total := literal.term.args[-1], Aggregate):
            inner = self.solutions(total.bodies[0], self.model, env)
            if (result := fold(total.function, total.args, [arms[0][0] for arms in inner])) is not None:
                yield env | {literal.term.args[0]: result}, set(), (inner,)
        elif unknown := [arg for arg in literal.term.args if isinstance(arg, Var) and arg not in env]:
            [source] = [arg for arg in literal.term.args if arg is not unknown[0]]
            yield env | {unknown[0]: value(source, env)}, set(), ()
        elif value(literal.term, env):
            yield env, set(), ()


def matched(atom, row, env):
    args = dict(zip([int(name[1:]) for name in atom.columns] or range(len(row)), atom.args, strict=True))
    env = dict(env)
    for position, cell in enumerate(row):
        arg = args.get(position) or Var(f"{atom.span.start}.{position}")
        if isinstance(arg, Var) and arg not in env:
            env[arg] = cell
        elif cell is None or value(arg, env) != cell:
            return None
    return env


def read_by(parts):
    return {(part.relation, part.row) for part in parts if isinstance(part, Proof)}


def is_fold(term):
    return isinstance(term, Call) and term.function in FOLDS


class Checker(Solver):
    """`base` has the base facts. The relations in `improving` hold a recursive `min` or `max`."""

    def __init__(self, rules, base, derived, improving=()):
        super().__init__(defaultdict(set, {**base, **derived}))
        self.rules, self.base, self.improving = rules, base, improving

    def check(self, proof):
        for step in proof.steps():
            assert all(premise.height < step.height for premise in step.premises), "a proof must be finite"
            assert step.superseded == (step.row not in self.model[step.relation]), step.fact
            if step.rule is None:
                assert step.row in self.base.get(step.relation, ()) and step.sources and not step.parts, step.fact
            else:
                assert step.rule.text in self.rules and rule_of(step.rule.text).head.relation == step.relation
                is_total = any(map(is_fold, rule_of(step.rule.text).head.args)) and step.relation not in self.improving
                assert self.is_total(step) if is_total else self.follows(step), f"{step.fact} does not follow:\n{step}"

    def follows(self, step):
        rule, premises = rule_of(step.rule.text), defaultdict(set)
        for relation, row in read_by(step.parts):
            premises[relation].add(row)
        head = [arg.args[0] if is_fold(arg) else arg for arg in rule.head.args]
        solutions = (
            self.ranked(rule)
            if any(isinstance(node, Rank) for node in walk(rule))
            else self.solutions(rule.body, premises, {})
        )
        return any(
            tuple(value(arg, solution[0]) for arg in head) == step.row
            and all(solution[0].get(Var(name), cell) == cell for name, cell in step.bindings.items())
            and self.shows(step.parts, solution)
            for arms in solutions
            for solution in arms
        )

    def shows(self, parts, solution):
        """Whether the parts are just the facts that the solution read, and all the solutions of its aggregates."""
        _, read, totals = solution
        shown = [part for part in parts if isinstance(part, Total)]
        return read == read_by(parts) and len(shown) == len(totals) and all(map(self.lists, shown, totals))

    def lists(self, total, solutions):
        listed = total.contributions
        is_sound = all(any(self.shows(each.parts, arm) for arms in solutions for arm in arms) for each in listed)
        is_whole = all(any(self.shows(each.parts, arm) for each in listed for arm in arms) for arms in solutions)
        return is_sound and is_whole and total.solutions == len(listed) == len(solutions)

    def is_total(self, step):
        [total], solutions, offers = step.parts, [], Counter()
        for rule in (rule for rule in map(rule_of, self.rules) if rule.head.relation == step.relation):
            [(position, function)] = [(n, arg) for n, arg in enumerate(rule.head.args) if is_fold(arg)]
            for arms in self.solutions(rule.body, self.model, {}):
                if all(n == position or value(arg, arms[0][0]) == step.row[n] for n, arg in enumerate(rule.head.args)):
                    solutions.append(arms)
                    offers[value(function.args[0], arms[0][0]) if function.args else 1] += 1
        if function.function in ("min", "max", "count_distinct"):  # arms that coincide cannot change these
            solutions = [[arm for arms in solutions for arm in arms]] * len(total.contributions)
        shown = [each.offers[0] for each in total.contributions if each.offers[0] is not None]
        result = FOLDS["sum" if function.function == "count" else function.function](shown)
        return result == step.row[position] and self.lists(total, solutions)

    def ranked(self, rule):
        [(place, rank)] = [
            test.term.args
            for test in rule.body
            if isinstance(test, Comparison) and isinstance(test.term.args[-1], Rank)
        ]
        early = tuple(literal for literal in rule.body if place not in variables(literal))
        [bound] = [test.term for test in rule.body if place in variables(test) and test.term.function == "<="]
        solutions, [key] = self.solutions(early, self.model, {}), rank.keys
        ahead = operator.gt if rank.descending[0] else operator.lt
        for arms in solutions:
            own = arms[0][0]
            rivals = [env[key] for (env, *_), *_ in solutions if all(env[var] == own[var] for var in rank.groups)]
            number = 1 + sum(rival is not None and (own[key] is None or ahead(rival, own[key])) for rival in rivals)
            yield [(env | {place: number}, *rest) for env, *rest in arms if value(bound, {place: number})]
