"""Seeded random stratified programs, each written both in our language and in clingo's.

    program = generate(seed)
    program.text()                       # declarations, rules and facts
    program.rules_text()                 # without the facts
    program._replace(facts=edited)       # the same rules on other facts
    random_row(rng, program.inputs[name])

No program faults, and every recursion ends. For clingo, null is the symbol `null`, a decimal is its hundredths, and
a list is made of `cons` and `nil`.
"""

import json
from decimal import Decimal
from itertools import count, product
from random import Random
from typing import NamedTuple

TYPE_LINES = "type pair = {x: int, y: text}.\ntype chain = end | link(head: text, rest: chain).\n"


class Fields(tuple):
    """A record or variant, as the names and values that a result has for it. It also knows both of its spellings."""

    def spelt(self, ours, clingo):
        self.ours, self.clingo = ours, clingo
        return self


def pair(x, y):
    return Fields({"x": x, "y": y}.items()).spelt(f'{{y: "{y}", x: {x}}}', f'pair({x}, "{y}")')


def chain(*heads):
    stored, text = {"tag": "end", "head": None, "rest": None}, "end"
    for head in reversed(heads):
        stored, text = {"tag": "link", "head": head, "rest": stored}, f'link("{head}", {text})'
    rest = stored["rest"] and json.dumps(stored["rest"], separators=(",", ":"))
    return Fields((stored | {"rest": rest}).items()).spelt(text, text)


VALUES = {
    "pair": [pair(0, "a"), pair(0, "B"), pair(1, "a"), pair(2, "it's")],
    "chain": [chain(), chain("a"), chain("B"), chain("a", "B"), chain("b", "a", "B")],
    "int": [0, 1, 2, 3, 4, -1],
    "text": ["a", "b", "c", "B", "it's"],
    "decimal": [Decimal(text) for text in ("0.25", "1.50", "2.00", "-0.75")],
    "list(int)": [(), (0,), (1,), (1, 0), (1, 2), (2, 1, 0)],
}
NUMBERS = ("int", "decimal")
COLUMN_TYPES = ["int"] * 6 + ["text"] * 2 + ["int?", "text?", "decimal"]
STRUCTURED_TYPES = ["list(int)", "pair", "chain"] * 2 + ["list(int)?", "pair?", "chain?"]
# How we and clingo write a structure, with its type and those of its parts.
STRUCTURES = [
    ("[{} | {}]", "cons({}, {})", "list(int)", ("int", "list(int)")),
    ("[{}, {}]", "cons({}, cons({}, nil))", "list(int)", ("int", "int")),
    ("{{x: {}, y: {}}}", "pair({}, {})", "pair", ("int", "text")),
    ("link({}, {})", "link({}, {})", "chain", ("text", "chain")),
]
FEATURES = {
    *("linear", "non-linear", "mutual", "closure", "symmetric", "recursive min", "recursive max", "superseded"),
    *("negation", "nested negation", "disjunction", "head aggregate", "pooled aggregate", "body aggregate", "rank"),
    *("arithmetic", "comparison", "constant", "repeated variable", "named columns", "long body", "null test"),
    "nested recursion",
}


class Rule(NamedTuple):
    head: str
    text: str
    clingo: str


class Program(NamedTuple):
    """`inputs` and `derived` give the types of each relation's columns. An input's are called c0, c1, ..."""

    inputs: dict[str, tuple[str, ...]]
    derived: dict[str, tuple[str, ...]]
    rules: tuple[Rule, ...]
    facts: dict[str, set[tuple]]
    features: frozenset[str]

    def declarations(self, suffix=""):
        """`suffix` goes before each full stop, as in " temporal"."""
        columns = {name: [f"c{n}: {type}" for n, type in enumerate(types)] for name, types in self.inputs.items()}
        lines = (f"input {name}({', '.join(typed)}){suffix}.\n" for name, typed in columns.items())
        types = TYPE_LINES if "structured" in self.features else ""
        return types + "".join(lines).replace("decimal", "decimal(6, 2)")

    def rules_text(self):
        return self.declarations() + "".join(f"{rule.text}\n" for rule in self.rules)

    def facts_text(self):
        return "".join(f"{fact(name, row)}.\n" for name, rows in self.facts.items() for row in sorted(rows, key=repr))

    def text(self):
        return self.rules_text() + self.facts_text()

    def clingo(self):
        facts = (f"{atom(name, map(encoded, row))}." for name, rows in self.facts.items() for row in rows)
        return "\n".join([*(rule.clingo for rule in self.rules), *facts])


def generate(seed, plain=False, structured=False):
    """With `plain`, columns hold only `int` and `text`, and no nulls. With `structured`, they hold more types."""
    return _Generator(Random(seed), plain, structured).program()


def random_row(rng, types):
    return tuple(None if "?" in type and rng.random() < 0.3 else rng.choice(VALUES[kind(type)]) for type in types)


def fact(name, row):
    return atom(name, map(literal, row))


def atom(name, args):
    args = ", ".join(args)
    return f"{name}({args})" if args else name


def literal(value):
    if isinstance(value, Fields):
        return value.ours
    if isinstance(value, tuple):
        return f"[{', '.join(map(literal, value))}]"
    return "null" if value is None else f'"{value}"' if isinstance(value, str) else str(value)


def encoded(value):
    if isinstance(value, Fields):
        return value.clingo
    if isinstance(value, tuple):
        return f"cons({encoded(value[0])}, {encoded(value[1:])})" if value else "nil"
    return str(int(value * 100)) if isinstance(value, Decimal) else literal(value)


def kind(type):
    return type.rstrip("?")


def row_of(terms):
    return f"t({', '.join(terms)})"


class Way(NamedTuple):
    """One way through a body's disjunctions, in clingo, with the variables that tell its solutions apart."""

    literals: tuple[str, ...]
    variables: tuple[str, ...] = ()

    def __str__(self):
        return ", ".join(self.literals) or "#true"

    @property
    def solution(self):
        return row_of(f'"{name}", {name}' for name in sorted(set(self.variables)))


class Body:
    """A body as it grows. `scope` has the type of each variable that later literals may use."""

    def __init__(self, scope=()):
        self.scope, self.literals, self.choices = dict(scope), [], []

    def add(self, text, *ways):
        self.literals.append(text)
        self.choices.append(ways)

    def ways(self):
        return [
            Way(*(tuple(item for way in choice for item in way[field]) for field in (0, 1)))
            for choice in product(*self.choices)
        ]

    def of_kind(self, wanted):
        return [name for name, type in self.scope.items() if kind(type) == wanted]


class _Generator:
    def __init__(self, rng, plain, structured):
        self.rng, self.numbers, self.structured = rng, count(1), structured
        self.types = [type for type in COLUMN_TYPES if not plain or type in ("int", "text")]
        self.types += STRUCTURED_TYPES if structured else []
        self.inputs = {"edge": ("int", "int"), "road": ("int", "int", "int")}
        self.inputs |= {f"in{n}": self.shape(1) for n in range(rng.randint(1, 3))}
        self.finished = dict(self.inputs)
        self.rules, self.helpers, self.features = [], [], {"structured"} if structured else set()

    def program(self):
        rng = self.rng
        strata = [self.plain, self.plain, self.recursion, self.recursion, self.closure, self.totals, self.totals]
        for _ in range(rng.randint(2, 4)):
            self.finished |= rng.choice([*strata, self.best_values, self.ranking])()
        if self.chance(0.25, "nested recursion"):
            self.finished |= self.nested_recursion()
        if self.structured and self.chance(0.3, "paths"):
            self.finished |= self.paths()
        facts = {
            name: {random_row(rng, types) for _ in range(rng.randint(3 * len(types), 6 * len(types)))}
            for name, types in self.inputs.items()
        }
        derived = {name: types for name, types in self.finished.items() if name not in self.inputs}
        rng.shuffle(self.rules)
        return Program(self.inputs, derived, tuple(self.rules), facts, frozenset(self.features))

    def fresh(self, stem):
        return f"{stem}{next(self.numbers)}"

    def chance(self, probability, feature=None):
        if (happens := self.rng.random() < probability) and feature:
            self.features.add(feature)
        return happens

    def shape(self, fewest=0):
        return tuple(self.rng.choices(self.types, k=max(fewest, self.rng.choice([0, 1, 1, 2, 2, 2, 2, 3]))))

    def constant(self, type):
        value = self.rng.choice(VALUES[kind(type)])
        return literal(value), encoded(value)

    def emit(self, name, head, body, clingo, last=()):
        literals = [*body.literals, *last]
        self.rng.shuffle(literals)
        text = f"{atom(name, head)} :- {', '.join(literals)}."
        self.rules.append(Rule(name, text, "\n".join([*self.helpers, *clingo])))
        self.helpers = []

    # Literals

    def read(self, body, name=None, types=None):
        """Adds an atom, which joins with what came before where it can."""
        name = name or self.rng.choice([*self.finished, *list(self.finished)[-2:]])
        ours, theirs, tests, variables = [], [], [], []
        must_join = bool(body.scope)
        for type in self.finished[name] if types is None else types:
            known = body.of_kind(kind(type))
            if known and (must_join or self.chance(0.12)):
                must_join, text = False, self.rng.choice(known)
                self.features |= {"repeated variable"} if text in ours else set()
                tests.append(f"{text} != null")
                term = text
            elif self.chance(0.07, "constant"):
                text, term = self.constant(type)
            else:
                variables.append(term := self.fresh("V"))
                text = "_" if self.chance(0.15) else term
                body.scope |= {} if text == "_" else {term: type}
            ours.append(text)
            theirs.append(term)
        if name in self.inputs and set(ours) != {"_"} and self.chance(0.15, "named columns"):
            ours = [f"c{n}: {text}" for n, text in reversed(list(enumerate(ours))) if text != "_"]
        body.add(atom(name, ours), Way((atom(name, theirs), *tests), tuple(variables)))

    def compare(self, body):
        if not body.scope:
            return self.read(body)
        left = self.rng.choice(list(body.scope))
        type, operator = body.scope[left], self.rng.choice(["=", "!=", "!=", "!=", "<", "<=", "<=", ">", ">=", ">="])
        if "?" in type and self.chance(0.5, "null test"):
            test = f"{left} {self.rng.choice(['=', '!='])} null"
            return body.add(test, Way((test,)))
        others = [(name, name) for name in body.of_kind(kind(type)) if name != left]
        ours, theirs = self.rng.choice([*others, self.constant(type)])
        self.features.add("comparison")
        tests = (f"{left} {operator} {theirs}", f"{left} != null", f"{theirs} != null")
        return body.add(f"{left} {operator} {ours}", Way(tests))

    def compute(self, body, is_recursive):
        """In a recursion, only a remainder is sure to end."""
        decimals = [] if is_recursive else body.of_kind("decimal")
        if not (numbers := decimals or body.of_kind("int")):
            return
        left, right, result = *self.rng.choices(numbers, k=2), self.fresh("V")
        forms = ["({} + {}) mod 5", "({} * {} + 1) mod 4", "({} - {}) div 2 mod 3"]
        form = self.rng.choice(["{} + {}", "{} * 2 - {}"] if decimals else forms)
        ours = form.format(left, right)
        theirs = ours.replace("mod", "\\").replace("div", "/")
        nullable = [name for name in {left: 0, right: 0} if "?" in body.scope[name]]
        ways = [(f"{result} = {theirs}",), *((f"{name} = null", f"{result} = null") for name in nullable)]
        text = self.rng.choice([f"{result} = {ours}", f"{ours} = {result}"])
        body.add(text, *(Way(way, (result,)) for way in ways))
        body.scope[result] = kind(body.scope[left]) + "?" * bool(nullable)
        self.features.add("arithmetic")

    def structure(self, body, may_build):
        """Matches a value that the body has, or builds one."""
        ours, theirs, type, part_types = self.rng.choice(
            [each for each in STRUCTURES if body.of_kind(each[2])] * 3 + STRUCTURES
        )
        known = [[name for name, own in body.scope.items() if own == part] for part in part_types]
        if body.of_kind(type) and self.chance(0.7, "pattern"):
            whole = self.rng.choice(body.of_kind(type))
            parts = [self.rng.choice(names) if names and self.chance(0.1) else self.fresh("V") for names in known]
        elif may_build and self.chance(1, "built"):
            whole = self.fresh("V")
            parts = [self.rng.choice(names or [""]) for names in known]
        else:
            return
        new = {
            name: own
            for name, own in zip([whole, *parts], [type, *part_types], strict=True)
            if name and name not in body.scope
        }
        terms = [(name, name) if name else self.constant(own) for name, own in zip(parts, part_types, strict=True)]
        ours, theirs = (form.format(*each) for form, each in zip((ours, theirs), zip(*terms, strict=True), strict=True))
        body.add(f"{whole} = {ours}", Way((f"{whole} = {theirs}",), tuple(new)))
        body.scope |= new

    def negate_atom(self, body):
        self.read(inner := Body(body.scope))
        ((way,), (text,)) = inner.ways(), inner.literals
        shared = [name for name in body.scope if f"{name} != null" in way.literals]
        self.helpers.append(f"{(found := atom(self.fresh('found'), shared))} :- {way}.")
        body.add(self.rng.choice(["not ", "!"]) + text, Way((f"not {found}",)))
        self.features.add("negation")

    def subquery(self, body):
        self.read(inner := Body(body.scope))
        for grow in (self.read, self.compare, self.negate_atom, self.disjoin):
            if self.chance(0.25):
                grow(inner)
        return inner

    def negate_body(self, body):
        inner = self.subquery(body)
        if self.chance(0.5, "nested negation"):
            self.negate_atom(inner)
        elements = "; ".join(f"1 : {way}" for way in inner.ways())
        body.add(f"not ({', '.join(inner.literals)})", Way((f"0 = #count {{ {elements} }}",)))

    def disjoin(self, body):
        """The arms may all give a value to one new variable."""
        arms, shared = [Body(body.scope) for _ in range(self.rng.randint(2, 3))], self.fresh("V")
        binds = self.chance(0.4)
        for arm in arms:
            self.rng.choice([self.read, self.read, self.compare, self.compare, self.negate_atom])(arm)
            if binds:
                value = self.rng.choice([name for name, type in arm.scope.items() if type == "int"] or ["1"])
                arm.add(f"{shared} = {value}", Way((f"{shared} = {value}",), (shared,)))
        text = " ; ".join(", ".join(arm.literals) for arm in arms)
        body.add(f"({text})", *(way for arm in arms for way in arm.ways()))
        body.scope |= {shared: "int"} if binds else {}
        self.features.add("disjunction")

    def fold(self, body):
        """An aggregate function, its argument and the type of its result."""
        value = self.rng.choice([*body.scope, ""])
        if not value or self.chance(0.2):
            return "count", "", "int"
        type = body.scope[value]
        function = self.rng.choice(["count", "count_distinct", "min", "max", *["sum"] * 3 * (kind(type) in NUMBERS)])
        return function, value, {"min": type, "max": type, "sum": kind(type)}.get(function, "int")

    def aggregate(self, body):
        inner, result = self.subquery(body), self.fresh("V")
        function, value, type = self.fold(inner)
        solutions = [(value or "1", way.solution, str(way)) for way in inner.ways()]
        literals = (f"{result} = {_folded(function, solutions)}", f"{result} != #sup", f"{result} != #inf")
        text = f"{result} = {function} {{ {value and value + ' : '}{', '.join(inner.literals)} }}"
        body.add(text, Way(literals, (result,)))
        body.scope[result] = kind(type)
        self.features.add("body aggregate")

    def body(self, recursive=()):
        """`recursive` has the name and types of each atom to read from the rule's own stratum."""
        body = Body()
        for name, types in recursive:
            self.read(body, name, types)
        length = 6 if self.chance(0.05, "long body") else self.rng.choice([1, 1, 2, 2, 3]) - bool(recursive)
        for position in range(length):
            self.read(body, self.rng.choice(["edge", "road"]) if position > 2 else None)
        if self.chance(0.3):
            self.compute(body, bool(recursive))
        if self.structured:
            self.structure(body, may_build=not recursive)
        for grow in (self.disjoin, self.aggregate, self.compare, self.negate_atom, self.negate_body):
            if self.chance(0.14) and not (recursive and grow == self.aggregate):
                grow(body)
        return body

    def head(self, body, types):
        """The arguments of a head, as we write them and as clingo does."""
        terms = []
        for type in types:
            fitting = [(name, name) for name, own in body.scope.items() if own in (type, kind(type))]
            terms.append(self.rng.choice([term for term in fitting if term not in terms] or [self.constant(type)]))
        return [ours for ours, _ in terms], [theirs for _, theirs in terms]

    def rule(self, name, types, body):
        ours, theirs = self.head(body, types)
        self.emit(name, ours, body, [f"{atom(name, theirs)} :- {way}." for way in body.ways()])

    def some_types(self, body, most):
        return tuple(self.rng.sample(list(body.scope.values()), min(most, len(body.scope))))

    def verbatim(self, text, clingo=None):
        self.rules.append(Rule(text.partition("(")[0], text, clingo or text))

    # Strata, each of which gives its new relations

    def plain(self):
        name, body = self.fresh("p"), self.body()
        self.rule(name, types := self.some_types(body, self.rng.choice([0, 1, 2, 2, 2, 3])), body)
        for _ in range(self.rng.randint(0, 2)):
            self.rule(name, types, self.body())
        return {name: types}

    def recursion(self):
        size = self.rng.choice([2, 2, 3]) if self.chance(0.4, "mutual") else 1
        members = {}
        for _ in range(size):
            name, body = self.fresh("r"), self.body()
            members[name] = self.some_types(body, self.rng.choice([1, 2, 2, 3]))
            self.rule(name, members[name], body)
        ring = list(members.items())
        for position, (name, types) in [*enumerate(ring), *self.rng.choices(list(enumerate(ring)), k=1)]:
            others = self.rng.choices(ring, k=self.rng.choice([0, 0, 0, 1, 1, 2]))
            self.features.add("non-linear" if others else "linear")
            self.rule(name, types, self.body([ring[position - 1], *others]))
        return members

    def closure(self):
        name = self.fresh("path")
        step = self.rng.choice([name for name, types in self.finished.items() if types == ("int", "int")])
        first, second = self.rng.choice([(name, step), (step, name), (name, name)])
        self.verbatim(f"{name}(X, Y) :- {step}(X, Y).")
        self.verbatim(f"{name}(X, Z) :- {first}(X, Y), {second}(Y, Z).")
        if self.chance(0.3, "symmetric"):
            self.verbatim(f"{name}(Y, X) :- {name}(X, Y).")
        self.features |= {"closure", "non-linear" if first == second else "linear"}
        return {name: ("int", "int")}

    def nested_recursion(self):
        """A recursion whose step reads the whole of another, alone or joined with an input."""
        (inner,), name = self.closure(), self.fresh("trip")
        step = self.rng.choice([f"{inner}(Y, Z)", f"{inner}(Y, W), road(W, Z, _)", f"road(Y, W, _), {inner}(W, Z)"])
        self.verbatim(f"{name}(X, X) :- {self.rng.choice(['edge(X, _)', 'road(X, _, _)'])}.")
        self.verbatim(f"{name}(X, Z) :- {name}(X, Y), {step}.")
        return {inner: ("int", "int"), name: ("int", "int")}

    def paths(self):
        name = self.fresh("walk")
        self.verbatim(f"{name}(X, [X]) :- edge(X, _).", f"{name}(X, cons(X, nil)) :- edge(X, _).")
        self.verbatim(
            f"{name}(Y, [Y | P]) :- {name}(X, P), edge(X, Y), Y != P[-1], length(P) < 3.",
            f"{name}(Y, cons(Y, cons(X, nil))) :- {name}(X, cons(X, nil)), edge(X, Y), Y != X.\n"
            f"{name}(Y, cons(Y, P)) :- {name}(X, P), P = cons(_, cons(F, nil)), edge(X, Y), Y != F.",
        )
        return {name: ("int", "list(int)")}

    def totals(self):
        name, body = self.fresh("total"), self.body()
        function, value, type = self.fold(body)
        groups = self.some_types(body, self.rng.choice([0, 1, 1, 2]))
        keys, position = [f"K{n}" for n in range(len(groups))], self.rng.randint(0, len(groups))

        def placed(terms, term):
            return [*terms[:position], term, *terms[position:]]

        offers = f"{name}_offer({row_of(keys)}, "
        exists = f"{offers}_, _), " * bool(groups or function in ("min", "max"))
        folded = f"{exists}N = {_folded(function, [('V', 'S', f'{offers}V, S)')])}"
        self.helpers.append(f"{atom(name, placed(keys, 'N'))} :- {folded}, N != #sup, N != #inf.")
        shared, own_type = self.helpers[-1:], body.scope.get(value)
        for number in range(2 if self.chance(0.3, "pooled aggregate") else 1):
            if number:
                body, self.helpers = self.body(), self.helpers + shared
            (value,), (offer,) = self.head(body, [own_type]) if own_type else ([""], ["1"])
            ours, theirs = self.head(body, groups)
            clingo = [
                f"{name}_offer({row_of(theirs)}, {offer}, t({number}, {w.solution})) :- {w}." for w in body.ways()
            ]
            self.emit(name, placed(ours, f"{function}({value})"), body, clingo)
        self.features.add("head aggregate")
        return {name: tuple(placed(groups, type))}

    def best_values(self):
        """clingo derives every value within the bound, and then keeps the best."""
        name, function = self.fresh("best"), self.rng.choice(["min", "max"])
        value, bound = ("C + {}", "<= 9") if function == "min" else ("C - {}", ">= -9")
        ours, theirs = value.format("abs(W)"), value.format("|W|")
        self.verbatim(
            f"{name}(X, {function}(C)) :- edge(X, C), X < 2.",
            f"{name}_any(X, C) :- edge(X, C), X < 2.\n"
            f"{name}_any(Y, N) :- {name}_any(X, C), road(X, Y, W), N = {theirs}, N {bound}.\n"
            f"{name}(X, N) :- {name}_any(X, _), N = #{function} {{ C : {name}_any(X, C) }}.",
        )
        self.features.add(f"recursive {function}")
        rest = f"{name}(X, C), road(X, Y, W), N = {{}}, N {bound}."
        if not self.chance(0.35, "superseded"):
            self.verbatim(f"{name}(Y, {function}(N)) :- {rest.format(ours)}", "% with the first rule")
            return {name: ("int", "int")}
        step = f"{name}_step"
        self.verbatim(f"{step}(Y, N) :- {rest.format(ours)}", f"{step}(Y, N) :- {rest.format(theirs)}")
        self.verbatim(f"{name}(Y, {function}(N)) :- {step}(Y, N).", "% with the first rule")
        return {name: ("int", "int"), step: ("int", "int")}

    def ranking(self):
        name, body = self.fresh("ranked"), self.body()
        while not body.scope:
            self.read(body)
        key, *groups = self.rng.sample(list(body.scope), min(len(body.scope), self.rng.randint(1, 2)))
        ours, theirs = self.head(body, types := self.some_types(body, 2))
        direction, sign = self.rng.choice([("", "<"), (" asc", "<"), (" desc", ">")])
        most, entry = self.rng.choice([2, 3, 1000]), f"{name}_entry({row_of(groups)}, "
        better = "; ".join(f"S : {entry}K, S), K != null, {test}" for test in (f"K {sign} {key}", f"{key} = null"))
        clingo = [f"{entry}{key}, {way.solution}) :- {way}." for way in body.ways()]
        place = f"Ahead = #count {{ {better} }}, Ahead < {most}"
        clingo += [f"{atom(name, [*theirs, 'Ahead + 1'])} :- {way}, {place}." for way in body.ways()]
        rank = f"R = rank {{ {key}{direction}{''.join(f' per {group}' for group in groups)} }}"
        self.emit(name, [*ours, "R"], body, clingo, [rank, f"R <= {most}"])
        self.features.add("rank")
        return {name: (*types, "int")}


def _folded(function, solutions):
    """A clingo aggregate over (value, identity, condition) triples, which skips nulls."""
    tuples = {"count": "{1}", "count_distinct": "{0}"}.get(function, "{0}, {1}")
    elements = (f"{tuples.format(value, row)} : {body}, {value} != null" for value, row, body in solutions)
    return f"#{function.partition('_')[0]} {{ {'; '.join(elements)} }}"
