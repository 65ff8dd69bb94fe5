"""Fact edits, rule edits, reopening and upkeep in any order, against clingo."""

import tempfile
from pathlib import Path
from random import Random

from generate import fact, generate
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule
from oracle import expected
from test_generated_edits import STRATEGIES, edit, stored

import lemmasql

SEEDS = st.integers(0, 10**6)


class Edits(RuleBasedStateMachine):
    @initialize(seed=SEEDS, strategy=st.sampled_from(list(STRATEGIES)))
    def start(self, seed, strategy):
        self.folder = tempfile.TemporaryDirectory()
        self.path, self.forced = Path(self.folder.name, "store.duckdb"), STRATEGIES[strategy]
        self.db = lemmasql.connect(self.path, forced=self.forced)
        self.program = generate(seed)
        self.all_rules, self.history = self.program.rules, {}
        with self.db.transaction():
            self.db.set_rules(self.program.rules_text())
            self.db.add(self.program.facts_text())
        self.check()

    def check(self):
        wanted = expected(self.program)
        assert stored(self.db, wanted) == wanted
        self.history[self.db.log(1).rows()[0][0]] = wanted | self.program.facts

    @rule(seed=SEEDS)
    def edit_facts(self, seed):
        for step in range(2):
            self.program = edit(self.db, Random(seed + step), self.program)
            self.check()

    @rule(seed=SEEDS)
    def edit_rules(self, seed):
        """Leaves out some rules. If the rest are not a program, the store must stay as it was."""
        rng = Random(seed)
        kept = {
            each.head: each for each in self.all_rules
        }.values()  # without any rule, a relation is not empty but gone
        optional = [
            each for each in self.all_rules if each.head[0] in "pr" and each.head[1].isdigit() and each not in kept
        ]
        gone = rng.sample(optional, min(len(optional), rng.randint(0, 2)))
        program = self.program._replace(rules=tuple(each for each in self.all_rules if each not in gone))
        try:
            self.db.set_rules(program.rules_text())
            self.program = program
        except lemmasql.RuleError:
            assert gone
        self.check()

    @rule(strategy=st.sampled_from(list(STRATEGIES)), upkeep=st.sampled_from(["release", "compact", "rebuild"]))
    def reopen(self, strategy, upkeep):
        getattr(self.db, upkeep)()
        self.db.close()
        self.db = lemmasql.connect(self.path, forced=STRATEGIES[strategy])
        self.check()

    @rule(seed=SEEDS)
    def look_back(self, seed):
        first, last = sorted(Random(seed).choices(list(self.history), k=2))
        before, after = self.history[first], self.history[last]
        assert stored(self.db, before, known_at=first) == before
        signs = [change for change, _, _ in self.db.changes(first, last)]
        assert signs.count("gained") == sum(len(after[name] - before[name]) for name in after)
        assert signs.count("lost") == sum(len(before[name] - after[name]) for name in after)

    @rule()
    def suppose(self):
        for name, rows in self.program.facts.items():
            if rows:
                self.db.what_if(retract=fact(name, min(rows, key=repr)))
                break
        self.check()

    def teardown(self):
        if hasattr(self, "db"):
            problems = self.db.health().problems
            self.db.close()
            self.folder.cleanup()
            assert not problems


TestEdits = Edits.TestCase
TestEdits.settings = settings(
    max_examples=8, stateful_step_count=8, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)
