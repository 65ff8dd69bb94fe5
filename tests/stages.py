"""Shows what one stage of analysis does, for the examples in its docstring."""

from lemmasql.analysis.analyse import CHECKS, REWRITES
from lemmasql.analysis.names import resolve_names
from lemmasql.analysis.parameters import parameter_values
from lemmasql.syntax.parse import parse
from lemmasql.syntax.show import show, with_distinct_names


def after(stage, text):
    """Prints the rules that the stage adds or changes."""
    program, problems = parse(text), []
    before, logic = {}, resolve_names(program, parameter_values(program, {})[0], problems)
    for step in (*CHECKS, *REWRITES) if stage is not resolve_names else ():
        before, logic = logic.relations, step(logic, problems) if step in CHECKS else step(logic)
        if step is stage:
            break
    assert not problems, problems
    for name, relation in logic.relations.items():
        old = [show(with_distinct_names(rule)) for rule in before[name].rules] if name in before else []
        for rule in relation.rules:
            if rule.body and show(with_distinct_names(rule)) not in old:
                print(show(with_distinct_names(rule)))
