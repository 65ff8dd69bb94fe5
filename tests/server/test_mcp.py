"""The tools, through the SDK's own client and the real command."""

import re
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib.resources import files

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, MCPError, StdioServerParameters
from serving import ENDLESS

import lemmasql
from lemmasql.memory import Memory

RULE = "controls_kernel_object(A) :- controls(A, X), points_to(X, Y), kernel_object(Y)."
GOAL = "controls_kernel_object(attacker)"


@contextmanager
def agent(db, *flags, mode="auto"):
    command = StdioServerParameters(command=sys.executable, args=["-m", "lemmasql", "mcp", "--db", str(db), *flags])
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(command, mode=mode)) as client:

        def call(tool, fails=False, **arguments):
            result = portal.call(client.call_tool, tool, arguments)
            [block] = result.content
            assert fails in (result.is_error, None), block.text
            return block.text

        call.client, call.tools = client, portal.call(client.list_tools).tools
        yield call


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    with agent(tmp_path_factory.mktemp("mcp") / "kb.duckdb", "--db-task-timeout-ms", "4000") as call:
        yield call


@pytest.mark.slow
def test_an_investigation_outlasts_its_server_and_is_shared(tmp_path):
    with agent(tmp_path / "kb.duckdb") as call:
        call("observe", facts="controls(attacker, object_a).", source="fuzzer log")
        call("observe", facts="points_to(object_a, object_b).", source="debugger")
        call("observe", facts="kernel_object(object_b)", source="slab dump")
        assert f"+ {GOAL}" in call("install_rules", rules=RULE)
        proof = call("why", fact=GOAL)
        assert all(source in proof for source in ("fuzzer log", "debugger", "slab dump"))
        assert f"- {GOAL}" in call("retract", facts="points_to(object_a, object_b).")
        assert call("query", goal=GOAL).startswith("false")
        assert "points_to(object_a, object_b)" in call("why_not", fact=GOAL)
        assert call("what_if", facts="points_to(object_a, object_b).", goal=GOAL).splitlines()[-1] == "true"
        assert "did not hold" in call("what_if", retract="points_to(object_a, object_z).")
        call("observe", facts="points_to(object_a, object_b).", source="debugger")
        call("observe", facts="points_to(object_a, object_b).", source="source review")
        assert GOAL not in call("retract", source="debugger")

    with agent(tmp_path / "kb.duckdb", mode="legacy") as first, agent(tmp_path / "kb.duckdb") as second:
        assert first("query", goal="controls_kernel_object(A)") == "A=attacker"
        proof = second("why", fact=GOAL)
        assert "source review" in proof and "debugger" not in proof
        since = int(re.match(r"commit=(\d+)", first("changes"))[1])
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda n: (first, second)[n % 2]("observe", facts=f"probe({n})."), range(8)))
        assert "whose word stands" in second("retract", facts="kernel_object(object_b).")
        assert first("query", goal=GOAL) == "true"
        second("retract", facts="kernel_object(object_b).", override=True)
        assert first("query", goal="N = count { probe(_) }") == "N=8"
        assert f"- {GOAL}" in first("changes", since=since)


def test_the_guide_works_as_written(call):
    guide = files("lemmasql.server.mcp").joinpath("guide.md").read_text()
    assert call.client.instructions == guide
    assert all(tool.description for tool in call.tools)
    examples = re.findall(r"`([^`]*\(.*?)`", guide)
    call("observe", facts=examples[0])
    assert "+ reach(attacker, 2)" in call("install_rules", rules="\n".join(examples[1:5]), id="guide")
    assert call("query", goal=examples[5]) == "O=object_b"
    assert "% id=guide" in call("batches")
    assert "guarded(object: text)" in call("dump")
    assert call("dump", pred="reach") == "reach(attacker, 2)."
    assert "- reach(attacker, 2)" in call("uninstall", id="guide")


@pytest.mark.slow
def test_triples_aliases_and_context(call):
    call("install_rules", rules='at_acme(P) :- current_canon(P, works_at, "Acme").')
    assert "added=1" in call("observe", facts="Ada --works_at--> Initech", ts="2020-01-01")
    assert "line 2" in call("observe", facts="Ada --works_at--> Acme\nnot a triple", fails=True)
    reply = call("observe", facts="Ada --works_at--> Acme", ts="2022-01-01")
    assert "updated=1" in reply and '+ at_acme("Ada")' in reply
    assert "observed(" not in reply and "triple_" not in reply and "current_canon" not in reply
    assert (
        '- current("Ada", works_at, "Initech") [2022-01-01, ...)' in reply
        and '+ current("Ada", works_at, "In' not in reply
    )
    assert call("query", goal='current("Ada", works_at, F)', as_of="2021-01-01") == 'F="Initech"'
    assert "Ada --alias_of--> Ada Lovelace" in call("canonicalize", facts="Ada --alias_of--> Ada Lovelace")
    assert call("what_if", facts="Bob --works_at--> Acme", goal="at_acme(P)") == 'P="Ada Lovelace"\nP="Bob"'
    call("remember", text="Ada prefers tea to coffee")
    context = call("context", query="Where does Ada work, and what does she prefer?")
    assert "Acme" in context and "tea" in context
    assert 'current("Ada", works_at, "Acme") [2022-01-01' in call("dump", pred="current")
    assert "retracted=1" in call("retract", facts="Ada --works_at--> Acme")
    assert call("query", goal="at_acme(P)").startswith("no solutions")


def test_a_source_is_cited_for_triples_and_facts_alike(call):
    call("observe", facts="parser --leaks--> buffer", source="valgrind")
    assert "observed=1" in call("observe", facts="memory_leak(lexer).", source="valgrind")
    assert "from valgrind" in call("why", fact="parser --leaks--> buffer")
    reply = call("retract", source="valgrind")
    assert "- memory_leak(lexer)" in reply and "- current(parser, leaks, buffer)" in reply


@pytest.mark.slow
def test_another_scope_changes_no_reply(tmp_path):
    """Two stores differ only in what another tenant holds, and are asked the same."""
    replies = []
    for secret in ("", "SECRET"):
        with lemmasql.connect(tmp_path / f"kb{secret}.duckdb") as db:
            memory, acme = Memory(db), {"tenant_id": "acme"}
            memory.remember(f"The ceo plans a sale {secret}", **acme)
            lines = f"ceo --plans--> sale\nceo --alias_of--> {secret}" if secret else "x --y--> z"
            event = memory.observe(lines, acme, source=f"board{secret}").episode
            relations = db.relations()
        calls = [
            *(("dump", {"pred": name}) for name in relations),
            *(
                ("query", {"goal": f"N = count {{ {name}({columns[0].name}: _) }}"})
                for name, columns in relations.items()
            ),
            *((tool, {"fact": "current(ceo, plans, sale)"}) for tool in ("why", "why_not")),
            ("why", {"fact": "current_in(S, ceo, plans, sale)"}),
            ("what_if", {"facts": "a --b--> c", "goal": "observed(object: O)"}),
            ("what_if", {"facts": 'exclusive_in("acme/default", plans).'}),
            ("install_rules", {"rules": "told(T) :- memory_event(text: T)."}),
            ("install_rules", {"rules": "warn told: memory_node(text: T)."}),
            ("install_rules", {"rules": "use memory. told(T) :- (remembered(_, T) ; mentions(_, T) ; maps_to(_, T))."}),
            ("why_not", {"fact": "told(sale)"}),
            *(("retract", {"source": label}) for label in ("boardSECRE", f"board{secret} ({event})")),
            *((tool, {}) for tool in ("changes", "canonicalize", "dump")),
            ("forget", {"id": "event_0"}),
            ("context", {"query": "What does the ceo plan?"}),
        ]
        with agent(tmp_path / f"kb{secret}.duckdb") as call:
            texts = [call(tool, fails=None, **arguments) for tool, arguments in calls]
        replies.append([re.sub(r"\d{4}-\d\d-\d\d[ \d:.]*|`board.*`", "", text) for text in texts])
    assert replies[0] == replies[1]


@pytest.mark.slow
def test_changes_are_not_crowded_out_by_the_memory(tmp_path):
    with lemmasql.connect(tmp_path / "kb.duckdb") as db:
        Memory(db).remember(" ".join(f"w{n}" for n in range(101_000)), tenant_id="acme")
        db.add("owns(ada, car).", create=True)
    with agent(tmp_path / "kb.duckdb") as call:
        assert call("changes").splitlines()[1:] == ["+ exclusive(works_at)", "+ owns(ada, car)"]


def test_a_fact_may_mention_an_arrow_and_a_new_name_is_pointed_out(call):
    call("observe", facts='note("a --> b"). % c --d--> e')
    assert call("dump", pred="note") == 'note("a --> b").'
    assert "new relation `notes` did you mean `note`?" in call("observe", facts="notes(a).")
    assert call("query", goal="X in 1..5", limit=2).startswith("X=1\nX=2\n... more")


@pytest.mark.parametrize(
    ("tool", "arguments", "lesson"),
    [
        ("observe", {"facts": "mixed(1).\nAda --likes--> jam"}, "separate calls"),
        ("forget", {"id": "event_0"}, "there is no memory"),
        ("forget", {"id": "event_0", "erase": True}, "`erase`: is not a field"),
        ("observe", {"fact": "a(1)."}, "`observe` takes facts, source"),
        ("observe", {"facts": "owns(Ada, car)."}, 'quote such a name: "Ada"'),
        ("observe", {"facts": "Ada owns a car"}, "`Ada --owns--> car`"),
        ("observe", {"facts": "Ada ---> car"}, "write a triple a line"),
        ("observe", {"facts": "a(1).", "exclusive": ["a"]}, "`exclusive` does not apply"),
        ("query", {"goal": "nowhere(X)"}, "`dump` lists the relations"),
        ("why", {"fact": "current(a, b, c)"}, "Call `why_not`"),
        ("install_rules", {"rules": 'input a from "a.csv".'}, "read no file"),
        ("install_rules", {"rules": 'input a from sql "SELECT 1".'}, "read no file or SQL"),
        ("install_rules", {"rules": f"slow(X, Y) :- {ENDLESS}."}, "was cancelled"),
        ("uninstall", {"id": "triples"}, "belongs to the memory"),
        ("retract", {}, "give `facts`"),
    ],
)
@pytest.mark.slow
def test_errors_teach_and_change_nothing(call, tool, arguments, lesson):
    before = call("changes", limit=1)
    assert lesson in call(tool, fails=True, **arguments)
    assert call("changes", limit=1) == before


@pytest.mark.slow
def test_work_that_no_interrupt_reaches_ends_the_server_and_frees_the_store(tmp_path):
    texts = ", ".join(f'replace(repeat("x", 90000 + N), "x", repeat("{pair}", 40))' for pair in ("ab", "ba"))
    with agent(tmp_path / "kb.duckdb", "--db-task-timeout-ms", "2000") as call:
        call("observe", facts="kept(1).")
        with pytest.raises(MCPError, match="closed"):
            call("install_rules", rules=f"alike(S) :- kept(N), S = jaro_winkler_similarity({texts}).")
    with lemmasql.connect(tmp_path / "kb.duckdb", wait=0) as db:
        assert db.relation("kept").rows() == [(1,)] and "alike" not in db.relations()


@pytest.mark.slow
def test_rules_have_a_memory_limit(tmp_path):
    with agent(tmp_path / "kb.duckdb", "--memory-limit", "100MB") as call:
        greedy = 'long(list(T)) :- X in 1..2000000, T = concat(repeat("x", 200), text(X)).'
        assert "memory ran out" in call("install_rules", fails=True, rules=greedy)
        if sys.platform == "linux":
            huge = 'N = length(replace(repeat("x", 100000), "x", repeat("y", 30000)))'
            assert "memory ran out" in call("query", fails=True, goal=huge)
        assert "observed=1" in call("observe", facts="small(1).")


def test_the_protocol_and_its_hints(call):
    with pytest.raises(MCPError, match="did you mean `observe`"):
        call("obsrve")
    writers = {tool.name for tool in call.tools if not tool.annotations.read_only_hint}
    assert writers == {tool.name for tool in call.tools if tool.annotations.destructive_hint} >= {"observe", "remember"}


def test_replies_name_only_what_the_agent_can_use(call):
    assert "Gil" not in call("observe", facts="Gil --plays--> chess", source="club")
    replies = [
        call("why", fact="Gil --plays--> chess"),
        call("retract", facts='current("Gil", plays, chess).', fails=True),
        call("query", goal="calls(X)", fails=True),
        call("query", goal="observe(X)", fails=True),
        call("install_rules", rules="x(A) :- memory_nod(A).", fails=True),
        call("observe", facts="x(A) :- y(A).", fails=True),
        call("why", fact="current(no, such, thing)", fails=True),
        call("retract", facts="Gil --plays--> chess", reason="a namesake"),
        call("why_not", fact="Gil --plays--> chess"),
    ]
    assert "from club" in replies[0] and "a namesake" in replies[-1]
    unusable = r"observed[(`,;)]|current_in|memory_node|memory_event|`alias`|rules add|why-not|lemmasql"
    assert [reply for reply in replies if re.search(unusable, reply)] == []


def test_facts_end_at_a_time_and_what_was_believed_can_be_asked(call):
    commit = int(re.search(r"commit=(\d+)", call("observe", facts="exposed(db1).", ts="2026-03-01"))[1])
    call("retract", facts="exposed(db1).", ts="2026-03-09", reason="patched")
    assert call("dump", pred="exposed") == "exposed(db1) [2026-03-01, 2026-03-09)."
    assert call("query", goal="exposed(db1)", as_of="2026-04-01", known_at=commit) == "true"
    assert "exposed(db1)" in call("context", query="Is db1 exposed?", as_of="2026-04-01", known_at=commit)
    assert "exposed(column_1: text) temporal" in call("dump")
    assert call("what_if", retract="exposed(db1).", goal="exposed(db1)", as_of="2026-03-02").startswith("false")
    call("observe", facts="timeless(a).")
    assert "`install_rules`" in call("retract", facts="timeless(a).", ts="2026-03-09", fails=True)
    call("install_rules", rules="input timeless(column_1: text) temporal.")
    call("retract", facts="timeless(a).", ts="2026-03-09")
    assert call("dump", pred="timeless") == "timeless(a) [..., 2026-03-09)."
    assert "patched" in call("why_not", fact="exposed(db1)", as_of="2026-04-01")


@pytest.mark.slow
def test_two_agents_share_notes_and_keep_their_own_word(tmp_path):
    with agent(tmp_path / "kb.duckdb") as first, agent(tmp_path / "kb.duckdb", "--agent", "bea") as second:
        for statement in ("leaks(parser).", "lexer --leaks--> buffer"):
            goal = statement.rstrip(".")
            for call in (second, first):
                call("observe", facts=statement, source="valgrind")
                assert "observed by bea, whose word stands" in first("retract", facts=statement)
                assert first("query", goal=goal) == "true"
            first("retract", facts=statement, override=True)
            assert first("query", goal=goal).startswith("false")
        since = int(re.match(r"commit=(\d+)", first("changes"))[1])
        second("remember", text="The port is 80", key="port", source="wiki", kind="state", ts="2026-01-01")
        assert "remembered by bea from wiki: The port is 80" in first("changes", since=since)
        reply = first("remember", text="The port is 443", key="port")
        assert "The port is 80" in reply and "443" not in reply.split("\n", 1)[1].split(":", 1)[1]
        id = re.search(r"event_\w+", reply)[0]
        second("forget", id=id, reason="another host")
        assert "The port is 443" not in first("context", query="port") + first("changes", since=since)
        second("restore", id=id)
        assert "The port is 443 (from agent-" in first("context", query="port")
    with lemmasql.connect(tmp_path / "kb.duckdb") as db:
        db.erase({"leaks": {"column_1": ["parser"]}})
        assert not db.sql("FROM lemmasql.ledger WHERE contains(fact, 'parser')")


@pytest.mark.slow
def test_a_pattern_spares_the_word_of_another_agent(tmp_path):
    with agent(tmp_path / "kb.duckdb") as first, agent(tmp_path / "kb.duckdb") as second:
        first("observe", facts='owns(ada, car). owns(ada, "a van"). owns(bo, bike).')
        second("observe", facts="owns(ada, boat).")
        first("install_rules", rules="param who: text = ada. has(T) :- owns($who, T).")
        assert first("query", goal="has(T)", settings={"who": "bo"}) == "T=bike"
        assert first("what_if", matching="owns(ada, _)", goal="owns(P, _)") == "P=bo"
        assert "whose word stands" in first("retract", matching="owns(ada, _)")
        assert first("query", goal="has(T)") == "T=boat"
        assert "no observed fact matches" in first("retract", matching="owns(cy, _)")
        assert "reserved" in first("retract", matching="memory_event(id: _)", fails=True)
