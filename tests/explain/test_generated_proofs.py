"""On generated programs, a fact has a proof exactly when clingo derives it, and every step of the proof is sound."""

from contextlib import contextmanager
from copy import copy
from datetime import date
from random import Random

import pytest
from checker import Checker, rule_of
from generate import fact, generate, random_row
from helpers import seeds
from oracle import expected

import lemmasql
from lemmasql.analysis.goals import ANSWER, with_goal
from lemmasql.engine.options import Options
from lemmasql.job import Job
from lemmasql.rewrite.recipes import CHOICES
from lemmasql.syntax.parse import parse
from lemmasql.syntax.show import show_fact

MODES = [
    {},
    dict.fromkeys(CHOICES, True),
    dict.fromkeys(CHOICES, False),
    dict.fromkeys(CHOICES, True) | {"loop": False},
]


@pytest.fixture(autouse=True)
def shortcuts_for_large_proofs(request, monkeypatch):
    """Odd seeds take them at once."""
    if hasattr(request.node, "callspec") and request.node.callspec.params["seed"] % 2:
        monkeypatch.setattr("lemmasql.explain.why.search.SLICE_FROM", 0)
        monkeypatch.setattr("lemmasql.explain.why.search.WALK_AFTER", 2)


def checker_of(program):
    improving = [name for name in program.derived if name.startswith("best")]
    return Checker([rule.text for rule in program.rules], program.facts, expected(program), improving)


def some_facts(checker, program, rng, most=2):
    for name in program.derived:
        rows = sorted(checker.model[name], key=repr)
        yield from ((name, row) for row in rng.sample(rows, min(most, len(rows))))


@contextmanager
def store_of(program, forced={}):  # noqa: B006
    with lemmasql.connect(threads=1, forced=forced) as db:
        with db.transaction():
            db.set_rules(program.rules_text())
            db.add(program.facts_text())
        yield db


@pytest.mark.parametrize("seed", seeds(12))
def test_proofs_from_a_rule_file_under_every_optimisation(seed):
    program, rng = generate(seed), Random(seed)
    checker = checker_of(program)
    for name, row in list(some_facts(checker, program, rng, 1))[-2:]:
        rules = lemmasql.RuleFile(program.text(), threads=1, forced=MODES[seed % len(MODES)])
        proof = rules.why(fact(name, row), limit=None)
        assert (proof.relation, proof.row) == (name, row)
        checker.check(proof)


@pytest.mark.parametrize("seed", seeds("100:106"))
def test_proofs_after_edits_and_as_known_before_them(seed):
    program, rng = generate(seed), Random(seed)
    first = checker_of(program)
    with store_of(program, MODES[seed % len(MODES)] | {"incremental": True}) as db:
        for _ in range(2):
            facts = {name: set(rows) for name, rows in program.facts.items()}
            with db.transaction():
                for name, types in program.inputs.items():
                    gone, new = rng.choice(sorted(facts[name], key=repr)), random_row(rng, types)
                    facts[name] = facts[name] - {gone} | {new}
                    db.delete(name, [gone])
                    db.insert(name, [new])
            program = program._replace(facts=facts)
        checker = checker_of(program)
        for name, row in some_facts(checker, program, rng):
            checker.check(db.why(fact(name, row), limit=None))
        for name, row in list(some_facts(first, program, rng, 1))[-1:]:
            first.check(db.why(fact(name, row), known_at=1, limit=None))
        for name in program.derived:
            for row in sorted(first.model[name] - checker.model[name], key=repr)[:1]:
                with pytest.raises(lemmasql.DataError, match="does not hold"):
                    db.why(fact(name, row))
                assert db.why_not(fact(name, row), depth=1).removal.commit in (2, 3)


@pytest.mark.parametrize("seed", seeds("200:203"))
def test_alternatives_are_sound_and_the_table_agrees_with_the_proofs(seed):
    program, rng = generate(seed), Random(seed)
    checker = checker_of(program)
    with store_of(program) as db:
        for name, row in list(some_facts(checker, program, rng, 1))[-2:]:
            checker.check(db.why(fact(name, row), all=True, limit=None))
            table = db.base_facts(name).rows()
            assert {each[: len(row)] for each in table} == checker.model[name]
            cited = {each[len(row) + 1] for each in table if each[: len(row)] == row} - {None}
            heads = [rule_of(f"{text}.").head for text in cited]
            listed = {(head.relation, tuple(arg.value for arg in head.args)) for head in heads}
            assert listed == {(step.relation, step.row) for step in db.why(fact(name, row), limit=None).base_facts()}


@pytest.mark.parametrize("seed", [0, *seeds("300:304")])
def test_every_rule_is_blocked_by_something_that_really_fails(seed):
    program, rng = generate(seed), Random(seed)
    model = checker_of(program).model
    with store_of(program) as db:
        for name, types in program.derived.items():
            row = random_row(rng, types)
            answer = db.why_not(fact(name, row), depth=2)
            assert answer.holds == (row in model[name])
            written = [rule for rule in program.rules if rule.head == name]
            assert answer.holds or len(answer.misses) == len(written) or answer.similar
            assert all(miss.blockers for miss in answer.misses), answer
            for finding in (finding for miss in answer.misses for finding in miss.findings):
                if finding.text.partition("(")[0] in model and finding.outcome in ("holds", "missing"):
                    assert matches(finding.text, model) == (finding.outcome == "holds"), answer


def matches(text, model):
    atom = rule_of(f"x :- {text}.").body[0]

    def fits(row):
        values = {}
        for arg, cell in zip(atom.args, row, strict=True):
            if hasattr(arg, "value") and arg.value != cell:
                return False
            if arg in values and not hasattr(arg, "value") and (cell is None or values[arg] != cell):
                return False
            values[arg] = cell
        return True

    return any(map(fits, model[atom.relation]))


@pytest.mark.parametrize("seed", seeds("400:410"))
def test_demand_gives_the_answers_of_full_evaluation(seed):
    program, rng = generate(seed), Random(seed)
    model = expected(program)
    for name, types in [(name, types) for name, types in program.derived.items() if len(types) > 1][-2:]:
        row, position = rng.choice([*sorted(model[name], key=repr), random_row(rng, types)]), rng.randrange(len(types))
        args = [fact("", [row[n]])[1:-1] if n == position else f"V{n}" for n in range(len(types))]
        asked = with_goal(parse(program.text()), f"{name}({', '.join(args)})")
        job = Job(asked, options=Options(threads=1, forced={"demand": True, "push": bool(seed % 2)}))
        answers = job.connection.execute(f"FROM {job.evaluate().query(ANSWER)}").fetchall()
        wanted = [other[:position] + other[position + 1 :] for other in model[name] if other[position] == row[position]]
        assert (set(answers), len(answers)) == (set(wanted), len(wanted))


RULES = ["p(X) :- e(X, _), not q(X).", "n(count()) :- p(_)."]
BASE = {"e": {(1, 2), (2, 3), (3, 3)}, "q": {(2,)}}


def tampered_proofs(proof):
    [total] = proof.totals
    step = total.contributions[0].parts[0]
    other = total.contributions[1].parts[0]
    changes = [
        (proof, "parts", (total._replace(contributions=total.contributions[:1]),)),
        (step, "parts", ()),
        (step, "parts", other.parts),
        (step, "rule", None),
        (step.premises[0], "row", (1, 9)),
    ]
    for original, field, value in changes:
        setattr(changed := copy(original), field, value)
        yield changed


def test_the_checker_refuses_a_proof_that_was_tampered_with():
    checker = Checker(RULES, BASE, {"p": {(1,), (3,)}, "n": {(2,)}})
    with lemmasql.connect() as db:
        db.set_rules(" ".join([*RULES, *(f"{show_fact(name, row)}." for name, rows in BASE.items() for row in rows)]))
        checker.check(proof := db.why("n(2)"))
    for wrong in tampered_proofs(proof):
        with pytest.raises(AssertionError):
            checker.check(wrong)


@pytest.mark.parametrize("seed", seeds("500:503"))
def test_proofs_at_an_instant_follow_from_the_facts_of_that_instant(seed):
    program, rng, days = generate(seed), Random(seed), [date(2026, 1, day) for day in range(1, 5)]
    spans = {
        (name, row): sorted(rng.sample(days, 2))
        for name, rows in program.facts.items()
        for row in sorted(rows, key=repr)
    }
    dated = "".join(f"{fact(*held)} [{start}, {end}).\n" for held, (start, end) in spans.items())
    held = {
        name: {row for row in rows if spans[name, row][0] <= days[1] < spans[name, row][1]}
        for name, rows in program.facts.items()
    }
    checker = checker_of(program._replace(facts=held))
    with lemmasql.connect(threads=1) as db:
        db.set_rules(program.declarations(" temporal") + "\n".join(rule.text for rule in program.rules) + dated)
        for name, row in list(some_facts(checker, program, rng, 1))[-2:]:
            checker.check(proof := db.why(fact(name, row), as_of=days[1], limit=None))
            for step in proof.base_facts():
                assert [step.sources[0].valid_from.date(), step.sources[0].valid_to.date()] == spans[
                    step.relation, step.row
                ]


@pytest.mark.parametrize("seed", seeds("600:603"))
def test_the_likeliest_proof_is_sound_and_no_alternative_beats_it(seed):
    program, rng = generate(seed), Random(seed)
    checker = checker_of(program)
    with lemmasql.connect(threads=1) as db, db.transaction():
        db.set_rules(program.rules_text())
        for name, rows in program.facts.items():
            for part, confidence in enumerate([0.5, 0.9]):
                db.insert(name, sorted(rows, key=repr)[part::2], confidence=confidence)
        for name, row in list(some_facts(checker, program, rng, 1))[-2:]:
            checker.check(proof := db.why(fact(name, row), all=True, confidence=True, limit=None))
            assert all(
                other.confidence <= step.confidence + 1e-12 for step in proof.steps() for other in step.alternatives
            )
