"""What each statement of the shell does."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from lemmasql import Database
from lemmasql.cli.edits import name_for
from lemmasql.cli.options import JobOptions, valid_time
from lemmasql.cli.shell.statements import Statement, split
from lemmasql.cli.stores import moment, print_result, reading, report_commit
from lemmasql.cli.terminal import print_diagnostics
from lemmasql.cli.why import paint
from lemmasql.display import one_line, printable
from lemmasql.errors import DataError, Diagnostic, Error, RuleError

OWN_RULES = "shell"  # the rule set that holds what is typed
BELONGS_IN_RULES = {"not-a-fact", "unknown-relation", "derived-relation", "untrusted"}  # the last, for an `include`
HELP = """\
edge(1, 2).                  add a fact
path(X, Y) :- edge(X, Y).    add a rule, an input or a constraint
? path(1, Y)                 ask; so do `?- path(1, Y).` and `path(1, Y)?`
why FACT                     its proof; --all, --confidence and --full may come first
why not FACT                 the nearest miss of each rule
retract FACTS                take facts back
source [LABEL]               who says the facts that follow
as-of [TIME]                 ask about that instant; with none, about now
known-at [TIME|COMMIT]       ask as the store was then; with none, as it is
rules                        list the rules
drop LINE|LABEL              remove a rule that was typed here
load FILE                    add a rule file, or read it again
relations, log, sql QUERY    look at the store
help, quit"""


class Shell:
    """A rule that reads a relation which does not exist yet waits for it, so clauses may come in any order."""

    def __init__(self, db: Database, options: JobOptions) -> None:
        self.db, self.options = db, options
        self.waiting: list[str] = []
        self.source: str | None = None
        self.times: dict[str, Any] = {}
        self.is_over = False
        self.commands: dict[str, Callable[[str], None]] = {
            "?": self.query,
            "why": self.why,
            "why-not": self.why_not,
            "retract": lambda facts: report_commit(db, db.retract(facts), None),
            "source": self.set_source,
            "as-of": lambda given: self.set_time("as_of", given),
            "known-at": lambda given: self.set_time("known_at", given),
            "rules": self.list_rules,
            "drop": self.drop,
            "load": self.load,
            "relations": lambda _: print_result(db.sql("FROM lemmasql.relations"), None),
            "log": lambda _: print_result(db.log(), None),
            "sql": lambda query: print_result(db.sql(query), None),
            "help": lambda _: click.echo(HELP),
            "quit": self.quit,
            "exit": self.quit,
        }

    def run_script(self, script: str) -> bool:
        """Goes on past a statement that fails. Gives whether none did."""
        outcomes = [self.run(statement, numbered=True) for statement in self.statements(script) if not self.is_over]
        return self.report_waiting() and all(outcomes)

    def statements(self, script: str) -> list[Statement]:
        return split(script, self.commands)

    def run(self, statement: Statement, numbered: bool = False) -> bool:
        is_sound = statement.command not in ("?", "why", "why-not") or self.report_waiting()
        try:
            if not statement.is_complete:
                message = f"`{printable(statement.text[:40])}` is not finished"
                raise RuleError(Diagnostic("syntax", message, help="close its brackets, and end it with a full stop"))
            self.commands.get(statement.command, self.tell)(statement.text)
        except Error as error:
            if numbered:
                click.echo(f"line {statement.line} of the script:", err=True)
            print_diagnostics(error)
            return False
        return is_sound

    # Telling

    def tell(self, clause: str) -> None:
        try:
            commit = self.db.add(clause, source=self.source, create=True)
        except RuleError as error:
            if error.diagnostics[0].code in BELONGS_IN_RULES:
                return self.define(one_line(clause))
            raise
        report_commit(self.db, commit, None)
        return self.retry_waiting()

    def define(self, clause: str) -> None:
        if self.waiting and not self.install([*self.waiting, clause]):
            self.waiting = []
        elif lacking := self.install([clause]):
            self.waiting.append(clause)
            problem = lacking.diagnostics[0]
            suggestion = f"; {problem.help}" if problem.help.endswith("?") else ""
            click.echo(f"waiting: {problem.message} yet{suggestion}", err=True)

    def install(self, clauses: list[str]) -> RuleError | None:
        """Gives the error if all that is wrong is a relation that may yet come."""
        try:
            self.set_lines(lambda lines: list(dict.fromkeys([*lines, *clauses])))
        except RuleError as error:
            if all(problem.code == "unknown-relation" for problem in error.diagnostics):
                return error
            raise
        return None

    def retry_waiting(self) -> None:
        waiting, self.waiting = self.waiting, []  # if they fail for another reason, they are dropped with the error
        if waiting and self.install(waiting):
            self.waiting = waiting

    def report_waiting(self) -> bool:
        """No answer is given as if rules that still wait were in force, so they are refused first."""
        waiting, self.waiting = self.waiting, []
        try:
            errors = {clause: self.install([clause]) for clause in waiting}
        except Error as error:
            errors = {"": RuleError(*error.diagnostics)}
        print_diagnostics(*filter(None, errors.values()))
        return not any(errors.values())

    def set_lines(self, change: Callable[[list[str]], list[str]]) -> None:
        with self.db.transaction() as commit:
            lines = change([line for line in self.db.rules().get(OWN_RULES, "").split("\n") if line])
            self.db.set_rules("\n".join(lines), OWN_RULES)
        report_commit(self.db, commit, None)

    def drop(self, given: str) -> None:
        def without(lines: list[str]) -> list[str]:
            labelled = re.compile(rf"((never|warn)\s+)?{re.escape(given)}\s*:(?!-)")
            kept = [line for number, line in enumerate(lines, 1) if str(number) != given and not labelled.match(line)]
            if len(kept) == len(lines):
                message = f"no rule typed here has the line or label `{printable(given)}`"
                raise DataError(Diagnostic("unknown-rules", message, help="`rules` lists them"))
            return kept

        self.set_lines(without)

    def load(self, given: str) -> None:
        path = Path(given.strip('"')).expanduser()
        file = self.options.rule_file(path)
        commit = self.db.set_rules(path, name_for(file, self.db.rules()), **reading(file))
        report_commit(self.db, commit, None)
        self.retry_waiting()

    def set_source(self, label: str) -> None:
        self.source = label.strip('"') or None

    # Asking

    def query(self, goal: str) -> None:
        print_result(self.db.query(goal, **self.times), None)

    def why(self, given: str) -> None:
        if negated := re.match(r"not\s+", given):
            return self.why_not(given[negated.end() :])
        flags = re.match(r"(?:--(?:all|confidence|full)\s+)*", given)
        words, fact = (flags[0].split(), given[flags.end() :]) if flags else ([], given)
        try:
            proof = self.db.why(fact, all="--all" in words, confidence="--confidence" in words, **self.times)
        except DataError as error:
            if error.diagnostics[0].code == "does-not-hold":
                return self.why_not(fact)
            raise
        return click.echo(proof.text("--full" in words, paint))

    def why_not(self, fact: str) -> None:
        click.echo(self.db.why_not(fact, **self.times).text(paint))

    def set_time(self, name: str, given: str) -> None:
        try:
            chosen = {name: moment(given) if name == "known_at" else valid_time(given)} if given else {}
        except (click.BadParameter, ValueError):
            message = f"`{printable(given)}` is not a time"
            raise DataError(Diagnostic("bad-value", message, help="write it as in 2026-03-01 10:14")) from None
        self.times = {other: value for other, value in self.times.items() if other != name} | chosen

    def list_rules(self, _: str) -> None:
        for name, text in self.db.rules().items():
            click.echo(paint(f"% {name}", "note"))
            for number, line in enumerate(text.rstrip().split("\n"), 1):
                click.echo(f"{paint(f'{number:>3}', 'note')}  {printable(line.expandtabs(4))}")

    def quit(self, _: str) -> None:
        self.is_over = True
