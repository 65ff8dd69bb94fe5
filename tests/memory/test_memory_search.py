import random
import shutil
from datetime import date, datetime

import numpy
import pytest
from click.testing import CliRunner
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper

import lemmasql
from lemmasql.cli import lemmasql as command_line
from lemmasql.memory import Event, Memory
from lemmasql.memory.errors import ProviderError
from lemmasql.memory.models import QueryScope
from lemmasql.memory.passages import passages
from lemmasql.memory.providers.embeddings import OnnxEmbedder
from lemmasql.memory.providers.reranker import Reranker
from lemmasql.memory.recall.questions import days_in, period_in
from lemmasql.memory.recall.view import MOST_CLOSED, viewing
from lemmasql.memory.storage.rows import millis


def step(trace, seq, text, name="episode", observed=1000):
    return Event(
        source="test",
        trace_id=trace,
        span_id=f"{trace}-{seq}",
        seq=seq,
        span_kind="agent.turn",
        name=name,
        text=text,
        observed_at_unix_ms=observed,
        ingested_at_unix_ms=observed,
    )


def texts_for(memory, question):
    return [item.text for item in memory.query(question).evidence]


def test_a_word_counts_for_one_that_is_like_it(memory, model):
    memory = Memory(memory.db, embedder=model)
    for text in ("Tim bought a violin", "Tim bought a sofa", "Tim bought a kettle", "The invoice is overdue"):
        memory.remember(text)
    found = memory.query("Which instrument has Tim bought?").evidence
    assert found[0].text == "Tim bought a violin"
    assert found[1].score < 0.85 * found[0].score
    assert "The invoice is overdue" not in [item.text for item in found]


def test_an_identifier_is_like_no_other(memory, model):
    memory = Memory(memory.db, embedder=model)
    for text in ("svc13 logs to a file", "svc12 logs to syslog"):
        memory.remember(text)
    first, second = memory.query("Where does svc13 log?").evidence
    assert (first.text, second.score < first.score / 2) == ("svc13 logs to a file", True)


def test_each_word_is_embedded_once_however_its_memory_came(memory, model):
    memory.remember("Tim bought a violin")
    wiser = Memory(memory.db, embedder=model)
    wiser.manage()
    wiser.remember("Ada sold a Violin on port 8080")
    words = memory.db.sql("SELECT word FROM memory_word ORDER BY word").rows()
    assert words == [("ada",), ("bought",), ("memory",), ("port",), ("sold",), ("tim",), ("violin",)]


def test_steps_that_complete_each_other_beat_steps_that_repeat(memory):
    whole, repeating = ["backup started", "disk unplugged"], ["backup queued", "backup copied", "backup verified"]
    traces = {"a": whole, "b": repeating, "c": ["disk ordered"], "d": ["disk wiped"], "e": ["disk sold"]}
    memory.ingest(step(trace, n, text) for trace, said in traces.items() for n, text in enumerate(said, 1))
    assert sorted(texts_for(memory, "backup disk")[:2]) == whole


def test_an_answer_is_found_by_its_question(memory):
    said = ["Hello", "Where is the spare key?", "Under the mat", "Thanks", "Lunch soon", "Goodbye"]
    memory.ingest(step("t", n, text) for n, text in enumerate(said, 1))
    found = texts_for(memory, "spare key")
    assert "Under the mat" in found[:2]
    assert "Goodbye" not in found


def test_many_closed_matches_do_not_hide_the_open_ones(memory):
    texts = ["Billing is one of a great many services that run here, large and small", *["Billing"] * 60]
    memory.ingest(step(str(n), 1, text, "fact", observed=n) for n, text in enumerate(texts))
    with viewing(memory.db, QueryScope()) as view:
        found = view.numbered(sorted(view.match(["bill"], 2).parts))
    assert [row.node.text for row in found if row.by is None] == texts[:2]
    assert len(found) == 2 + MOST_CLOSED


@pytest.mark.parametrize(
    ("question", "near", "far"),
    [
        ("on 2026-03-01", "2026-03-05", "2026-03-20"),
        ("in May 2025", "2025-05-31", "2026-05-10"),
        ("What broke in June?", "2019-06-10", "2019-08-01"),
        ("on 30 December", "2027-01-02", "2027-01-20"),
        ("on February 29th", "2024-02-29", "2025-02-28"),
    ],
)
def test_a_date_is_near_the_days_after_it(question, near, far):
    period = period_in(question)
    assert [period.is_near(millis(datetime.fromisoformat(day))) for day in (near, far)] == [True, False]


@pytest.mark.parametrize("question", ["May I deploy?", "what 3 may do", "on 30 February", "2026-13-01", "Ask April"])
def test_what_is_no_date(question):
    assert period_in(question) is None


def test_facts_and_conclusions_are_found_with_their_sources(memory):
    db = memory.db
    db.set_rules("input pointsTo(a: text, b: text). reaches(A, C) :- pointsTo(A, B), pointsTo(B, C).")
    db.add("pointsTo(object_a, object_b). up(db1) [2020-01-01, 2020-02-01).", source="debugger", create=True)
    before = millis(db.log(1).rows()[0][1]) + 1
    db.add("pointsTo(object_b, object_c). pointsTo(object_x, object_y).", source="review")
    text = memory.context("What does object_a point to?").text
    assert text.startswith("Facts:\n- pointsTo(object_a, object_b) (") and "from debugger" in text
    assert "object_x" not in text and db.rules().keys() == {"main"}
    found = memory.query("What does object_a reach?").facts[0]
    assert (found.fact, found.is_derived, found.sources) == (
        "reaches(object_a, object_c)",
        True,
        ["debugger", "review"],
    )
    assert "No longer true:\n- [until 2020-02-01" in memory.context("Was db1 up?").text
    for question, scope, expected in (
        ("Is db1 up?", {}, 0),
        ("Is db1 up?", {"as_of_unix_ms": millis(datetime(2020, 1, 5))}, 1),
        ("object_c", {"known_at_unix_ms": before}, 0),
        ("What does object_z point to?", {}, 0),
        ("What does object_a point to?", {"tenant_id": "other"}, 0),
    ):
        facts = memory.query(question, scope=scope).facts
        assert len(facts) == expected, (question, facts)


def test_a_long_text_is_quoted_as_one_passage(memory):
    filler = "The backup was discussed at length. " * 200
    memory.remember(f"{filler}The backup key is kept in the red safe. {filler}")
    memory.remember(f"{filler}Something else entirely.")
    memory.remember("The backup runs at two")
    found = texts_for(memory, "Where is the backup key kept?")
    assert "red safe" in found[0] and max(map(len, found)) <= 600 and len(found) <= 3
    assert memory.stats().active_fact_nodes == 3


@pytest.mark.parametrize("seed", range(20))
def test_passages_keep_every_character_in_order(seed):
    rng = random.Random(seed)
    text = "".join(rng.choices(["word ", "End. ", "\n", "\u6587", "x" * 70, "1. "], k=rng.randrange(1, 200))) + "."
    parts = passages(text, 50)
    assert "".join("".join(parts).split()) == "".join(text.split()) and all(0 < len(part) <= 50 for part in parts)


def test_triples_are_found_by_meaning(memory, model):
    memory = Memory(memory.db, embedder=model)
    memory.observe("user --owns--> Instant Pot\nuser --flew--> Swiss\nuser --reads--> novels")
    assert texts_for(memory, "kitchen gadget")[0] == "user --owns--> Instant Pot"
    assert texts_for(memory, "Which airline did I fly most?")[0] == "user --flew--> Swiss"
    assert texts_for(memory, "Kafka partition rebalancing") == []


def test_a_store_remembers_its_model(memory, model):
    memory.remember("My puppy chews every shoe")
    Memory(memory.db, embedder=model).init()
    assert memory.models == {"embedder": model.name} and texts_for(memory, "dog biting footwear") == [
        "My puppy chews every shoe"
    ]
    assert Memory(memory.db, embedder="").query("puppy").search == "lexical"
    Memory(memory.db, embedder="").init()
    assert memory.query("puppy").search == "lexical"


def tiny_model(folder, seed, inputs, is_pooled):
    """An ONNX model that looks each token up in a random table."""
    table = numpy.random.default_rng(seed).normal(size=(30522, 8 + seed)).astype("float32")
    nodes = [helper.make_node("Gather", ["table", "input_ids"], ["states"])]
    nodes += [helper.make_node("ReduceMean", ["states"], ["pooled"], axes=[1], keepdims=0)] if is_pooled else []
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info(name, TensorProto.INT32, [None, None]) for name in ("input_ids", *inputs)],
        [helper.make_tensor_value_info("pooled" if is_pooled else "states", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(table, "table")],
    )
    (folder / "onnx").mkdir(exist_ok=True)
    built = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    (folder / "onnx/model.onnx").write_bytes(built.SerializeToString())
    shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json", local_files_only=True), folder)
    return folder


def test_other_onnx_models_work_or_are_refused_clearly(memory, model, tmp_path):
    model.embed(["fetches the tokenizer"])
    Memory(memory.db, embedder=tiny_model(tmp_path, 0, ["position_ids"], is_pooled=False)).remember("Billing is up")
    replaced = Memory(memory.db, embedder=tiny_model(tmp_path, 1, [], is_pooled=True))
    with pytest.raises(ProviderError, match="no longer the one"):
        replaced.query("billing")
    replaced.rebuild()
    assert texts_for(replaced, "billing") == ["Billing is up"]
    with pytest.raises(ProviderError, match="needs the input `pixel_values`"):
        OnnxEmbedder(tiny_model(tmp_path, 0, ["pixel_values"], is_pooled=False)).embed(["a"])


def test_the_reranker_gives_the_scores_of_its_model_card(reranker):
    texts = [
        "Berlin had a population of 3,520,031 registered inhabitants in an area of 891.82 square kilometers.",
        "Berlin is well known for its museums.",
    ]
    scores = Reranker(reranker).scores("How many people live in Berlin?", texts)
    assert scores == pytest.approx([8.607, -4.320], abs=0.01)


@pytest.mark.slow
def test_init_sets_up_both_models_and_the_reranker_puts_the_answer_first(tmp_path, model, reranker):
    assert CliRunner().invoke(command_line, ["memory", "init", "--db", str(tmp_path / "kb.duckdb")]).exit_code == 0
    with lemmasql.connect(tmp_path / "kb.duckdb") as db:
        memory, texts = (
            Memory(db),
            ["Berlin people live well.", "Berlin has 3.5 million people living in it, by the census."],
        )
        assert memory.models == {"embedder": model.name, "reranker": reranker}
        for text in reversed(texts):
            memory.remember(text, kind="episode")
        assert texts_for(Memory(db, reranker=""), "How many people live in Berlin?") == texts
        assert texts_for(memory, "How many people live in Berlin?") == texts[::-1]


@pytest.mark.parametrize(
    ("question", "first", "last"),
    [
        ("yesterday", 19, 20),
        ("last Friday", 13, 14),
        ("last weekend", 14, 16),
        ("10 days ago", 9, 11),
        ("last week", 9, 20),
    ],
)
def test_days_are_counted_back_from_a_friday(question, first, last):
    assert days_in(question, date(2026, 3, 20)) == (date(2026, 3, first), date(2026, 3, last))


def test_a_time_or_another_form_of_a_verb_finds_a_memory(memory):
    day = 86_400_000
    for text, time in (("We bought a smoker", 10 * day), ("The roof leaked", 29 * day)):
        memory.remember(text, observed_at_unix_ms=time)
    for question, text in (("What did we buy?", "We bought a smoker"), ("What happened yesterday?", "The roof leaked")):
        assert [item.text for item in memory.query(question, scope={"as_of_unix_ms": 30 * day}).evidence] == [text]
