import pytest

RULES = """\
input edge(a: int, b: int) from "edges.csv".
param start: int = 1.
reach(B) :- edge($start, B).
reach(B) :- reach(A), edge(A, B).
never loop: edge(A, A).
"""


@pytest.fixture
def play(cli, save):
    def run(steps, rules='include "r.dl".'):
        save("in/r.dl", RULES)
        save("in/r.story", f"{rules}\nstory A title\n{steps}\n")
        return cli("test")

    return run


def test_given_facts_stand_in_for_files_that_are_not_there(play):
    done = play(
        "given edge(1, 2).\n  edge(2, 3).\nexpect reach\n  2 % near\n\n% far\n  3\nset start = 2\nexpect reach\n  3"
    )
    assert (done.exit_code, done.stdout) == (0, "ok    in/r.story: A title\n\n1 passed\n")


def test_each_story_starts_afresh_from_files_beside_it(play, save):
    save("in/edges.csv", "a,b\n1,2\n")
    steps = "retract edge(1, 2).\nexpect not reach(_)\nstory B\nexpect reach(2)\nstory C\ngiven\nexpect not edge(_, _)"
    assert play(steps).stdout.endswith("\n3 passed\n")


def test_the_difference_is_shown_and_later_stories_still_run(play):
    done = play("given edge(1, 2). edge(1, 5).\nexpect reach(N)\n  2\n  3\nstory B\ngiven\nexpect not reach(1)")
    assert done.exit_code == 1
    assert done.stdout == (
        "FAIL  in/r.story: A title\n\n"
        "      error[expectation]: 1 row missing (-), 1 unexpected (+)\n"
        "       --> in/r.story:4:8\n"
        "      4 | expect reach(N)\n"
        "        |        ^^^^^^^^\n"
        "          N\n"
        "        - 3\n"
        "        + 5\n\n"
        "ok    in/r.story: B\n\n"
        "1 passed, 1 failed\n"
    )


@pytest.mark.parametrize(
    ("steps", "cause", "place"),
    [
        ("expect reach(3)", "does not hold", "4:8"),
        ("expect not reach(2)", "does not hold", "4:8"),
        ("expect reach(N)", "no rows", "4:8"),
        ("expect reach(N), N > 5", "no rows", "4:8"),
        ("expect reach", "no rows", "4:8"),
        ("expect reach(2), % and\n  reach(3)", "does not hold", "4:8"),
        ("expect reach\n  Bolt", 'in quotes: "Bolt"', "5:3"),
        ("set strat = 2\nexpect reach(2)", "did you mean `start`", "4:5"),
        ("expect not raech(9)", "did you mean `reach`", "4:12"),
        ("expect raech\n  2", "did you mean `reach`", "4:8"),
        ("expect edge\n  1 2", "not a row of 2 values", "5:3"),
        ("expect reach\n  X", "not a row of 1 value", "5:3"),
        ("expect reach(2)\n  expect reach(3)", "not a row", "5:3"),
        ("expect", "error[syntax]", "4:7"),
        ("exepct reach(3)", "did you mean `expect`", "4:1"),
        ("expect reach\n2", "indent", "5:1"),
        ("add edge(2, 3).", "checks nothing", "2:1"),
        ("add edge(2, 3).\n  edge(3 4).\nexpect reach(2)", "error[syntax]", "5:10"),
        ("retract edge(7, 8).\nexpect reach(2)", "did not hold", "4:9"),
        ("add edge(2, 3).\nrefused loop", "was not refused", "5:1"),
        ("add edge(2, 2).\nrefused other", "another reason", "5:9"),
        ("expect reach(2)\nrefused loop", "needs a change", "5:1"),
        ("expect reach(2)\ngiven edge(5, 6).", "too late", "5:1"),
        ("expect reach(2)\nset strat = 2", "did you mean", "5:5"),
        ("set start = 2\n  expect reach(9)\nexpect not reach(2)", "takes one line", "4:1"),
        ("set start = two\nexpect reach(2)", "two", "4:5"),
    ],
)
def test_what_fails_and_where(play, steps, cause, place):
    done = play(f"given edge(1, 2).\n{steps}")
    assert done.exit_code == 1
    assert cause in done.stdout
    assert f"in/r.story:{place}\n" in done.stdout


def test_an_open_end_is_shown_as_it_is_written(play):
    assert "+ a, 2026-03-01 00:00:00, ...\n" in play("expect p\n  b, ..., ...", "p(a) [2026-03-01, ...).").stdout


def test_a_refused_change_leaves_nothing(play):
    assert play("given\nadd edge(1, 2). edge(2, 2).\nrefused loop\nexpect not reach(_)").exit_code == 0
    assert play("given edge(2, 2).\nrefused loop").exit_code == 0


@pytest.mark.parametrize(
    ("fact", "same", "other"),
    [
        ("1.50", "1.5", "1.51"),
        ("1e-1", "0.1", "0.10000001"),
        ("-1", "-1.0", '"-1"'),
        ("true", "true", "1"),
        ('"a, b % ..."', "“a, b % ...”", '"a, b"'),
        ('"null"', '"null"', "null"),
        ("2026-03-01 00:00", "2026-03-01", "2026-03-01 00:01"),
        ("[1, 2]", "[1, 2]", "[2, 1]"),
    ],
)
def test_values_compare_by_meaning(play, fact, same, other):
    rules = "q(1). q(2). p(list(X)) :- q(X)." if "[" in fact else f"p({fact})."
    done = play(f"expect p\n  {same}\nstory B\nexpect p\n  {other}", rules)
    assert done.stdout.startswith("ok"), done.stdout
    assert "1 row missing (-), 1 unexpected (+)" in done.stdout


def test_parameters_are_read_as_their_types(play):
    steps = 'set who = "50% \\"off\\"" % a remark\nset today = 2026-03-01\nexpect p\n  "50% \\"off\\"", 2026-03-01'
    done = play(steps, "param who: text. p($who, $today).")
    assert done.exit_code == 0, done.stdout


def test_intervals(play):
    steps = "given on(a) [2026-03-01, ...).\nexpect lit\n  a, 2026-03-01, ...\nexpect not lit(a) at 2026-02-01"
    done = play(steps, "input on(x: text) temporal. lit(X) :- on(X).")
    assert done.exit_code == 0, done.stdout


def test_rules_in_souffles_dialect(play, save):
    save("in/s.dl", ".decl e(x: number)\n.input e\n.decl p(x: number)\n.output p\np(x + 1) :- e(x).\n")
    done = play("given e(1).\nexpect p\n  2", '#include "s.dl"')
    assert done.exit_code == 0, done.stdout


def test_a_story_saved_on_windows(cli, save):
    save("w.story", 'p(“é”).\r\nstory A\r\nexpect p\r\n\t"é"\r\n\r\nexpect not p(b)\r\n'.encode("utf-16"))
    assert cli("test", "w.story").exit_code == 0


def test_running_no_story_is_no_success(cli, play, save):
    assert "no .story file" in cli("test").stderr
    assert play("given\nexpect not reach(_)").exit_code == 0
    assert cli("test", "in/r.dl", "-k", "TITLE").exit_code == 0
    assert cli("test", "-k", "other").exit_code == 1
    save("plain.dl", "p(1).")
    assert cli("test", "plain.dl").exit_code == 1
