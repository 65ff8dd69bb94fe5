"""Goals and facts can name the relations of a Soufflé program, which our own dialect could not declare."""

import pytest

import lemmasql

RULES = """
    .decl Edge(x: symbol) .decl edge(x: symbol) .decl Open() .input Edge, edge, Open
    .comp Part { .decl _Both(x: symbol) .decl seen(x: symbol) .input seen _Both(x) :- Edge(x), edge(x). }
    .init main = Part
    .output main._Both, main.seen"""


@pytest.fixture
def db():
    with lemmasql.connect() as db:
        db.set_rules(RULES)
        db.add('Edge("Edge(1)"). Edge(b). edge("Edge(1)"). edge(c). Open. main.seen(d)')
        yield db


def test_goals_facts_patterns_and_questions(db):
    assert db.page("main._Both(X), Edge(X), edge(X)").result.rows() == [("Edge(1)",)]
    assert db.query("Edge(Edge), not edge(Edge), Open()").rows() == [("b",)]
    assert db.query("main.seen(X)").rows() == [("d",)]
    assert [part.fact({"X": "b"}) for part in lemmasql.goal_parts("main._Both(X)")] == ["main._Both(b)"]
    assert [name for _, name, _ in db.what_if(retract='Edge("Edge(1)")')] == ["Edge", "main._Both"]
    assert db.what_if(retract="Open", matching="main.seen(_)").rows() == [
        ("lost", "Open", "Open"),
        ("lost", "main.seen", "main.seen(d)"),
    ]
    assert db.why("Open").fact == "Open" and db.why_not("main._Both(b)").fact == "main._Both(b)"


def test_a_rule_file_is_asked_in_the_same_way(tmp_path):
    (rules := tmp_path / "one.dl").write_text(".decl Node(x: number) Node(1). .output Node")
    assert lemmasql.RuleFile(rules).query("Node(X)").result().rows() == [(1,)]


def test_other_texts_read_as_before(db):
    assert list(map(str, lemmasql.read_facts("ready.edge(1).", db.relations()))) == ["ready", "edge(1)"]
    with pytest.raises(lemmasql.RuleError, match="starts with a lowercase letter"):
        db.add("Egde(1).")
    with pytest.raises(lemmasql.RuleError, match=r"did you mean `main\._Both`"):
        db.query("main.Both(X)")
    with pytest.raises(lemmasql.RuleError, match="syntax"):
        db.query("edge(X), edge(X.name)")


def test_such_a_name_does_not_open_the_way_to_a_hidden_relation(db):
    restricted = lemmasql.Restricted(db, lambda name: name == "edge")
    assert restricted.add("Edge(e).").changes["Edge"].gained == 1
    for ask in (restricted.query, restricted.what_if, restricted.matching):
        with pytest.raises(lemmasql.RuleError, match="`edge` is reserved"):
            ask("Edge(X), edge(Secret)")
