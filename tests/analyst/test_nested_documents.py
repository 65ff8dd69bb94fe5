import json
from pathlib import Path

import duckdb
from helpers import run

import lemmasql

PLANT = {
    "site": "north",
    "machines": {
        "m.1": {"spec": {"power": 1.5}, "feeds": ["m.2"], "parts": [{"id": "p", "checks": [{"ok": True}]}]},
        "m.2": {"spec": {"power": 2}, "feeds": [], "parts": []},
    },
    "spares": {"m.3": {"spec": {"power": 3}, "feeds": []}},
}
RULES = """
input machine(id: key, spec_power: decimal) from "plant.json" with (path: "$.machines.*"),
    "plant.json" with (path: "$.spares.*").
strong(Id) :- machine(Id, Power), Power >= 2.
output strong.
"""


def test_init_proposes_an_input_for_each_collection(cli, save):
    save("plant.json", json.dumps(PLANT))
    assert cli("init", "plant.json").exit_code == 0
    assert run(Path("rules.dl")) == {
        "machines": {("m.1", 1.5, ("m.2",)), ("m.2", 2, ())},
        "spares": {("m.3", 3, ())},
        "machines_parts": {("m.1", "p")},
        "machines_parts_checks": {("m.1", "p", True)},
        "plant": {("north",)},
    }
    assert "    outer_outer_key: key,\n    outer_id: text,\n    ok: bool\n" in Path("rules.dl").read_text()


def test_init_links_rows_by_their_ids_or_else_by_their_places(cli, save):
    save("a.jsonl", '{"id": 7, "spans": [{"kind": "x", "ends": [{"n": 1}]}]}\n{"id": 8}\n')
    assert cli("init", "a.jsonl").exit_code == 0
    span = "a.jsonl line 1, $.spans[0]"
    assert run(Path("rules.dl")) == {"a": {(7,), (8,)}, "spans": {(7, span, "x")}, "spans_ends": {(7, span, 1)}}


def test_init_says_which_collection_it_cannot_read(cli, save):
    save("a.json", json.dumps({"good": [{"n": 1}], "odd": [{"day": "01/02/2026"}]}))
    assert cli("init", "a.json").exit_code == 0
    assert run(Path("rules.dl")) == {"good": {(1,)}}
    assert "% Left out: a.json, $.odd[0], column `day`" in Path("rules.dl").read_text()


def test_proofs_cite_the_place_even_after_the_file_has_changed(cli, save):
    save("plant.json", json.dumps(PLANT))
    save("r.dl", RULES)
    assert "plant.json $.spares['m.3']" in cli("why", "--rules", "r.dl", 'strong("m.3")').output
    assert cli("run", "r.dl", "--db", "s.duckdb").exit_code == 0
    save("plant.json", json.dumps({**PLANT, "machines": {"m.0": {"spec": {"power": 9}}, **PLANT["machines"]}}))
    assert cli("run", "r.dl", "--db", "s.duckdb").exit_code == 0
    Path("plant.json").unlink()
    assert "plant.json $.machines['m.2'], commit 1" in cli("why", "--db", "s.duckdb", 'strong("m.2")').output
    assert "plant.json $.machines['m.0'], commit 2" in cli("why", "--db", "s.duckdb", 'strong("m.0")').output
    assert "plant.json $.spares['m.3'], commit 1" in cli("why", "--db", "s.duckdb", 'strong("m.3")').output


def test_erasing_a_fact_erases_its_place(cli, save):
    save("plant.json", json.dumps(PLANT))
    save("r.dl", RULES)
    cli("run", "r.dl", "--db", "s.duckdb")
    save("plant.json", json.dumps({**PLANT, "machines": {"m.2": PLANT["machines"]["m.2"]}}))
    cli("run", "r.dl", "--db", "s.duckdb")
    with lemmasql.connect("s.duckdb") as db:
        db.erase({"machine": {"id": ["m.1"]}})
    with duckdb.connect("s.duckdb") as plain:
        kept = plain.sql('SELECT place FROM "lemmasql#meta".places ORDER BY ALL').fetchall()
    assert kept == [("$.machines['m.2']",), ("$.spares['m.3']",)]


def test_a_script_reads_a_staged_copy(cli, save):
    save("plant.json", json.dumps(PLANT))
    save("r.dl", RULES)
    assert "--stage" in cli("compile", "r.dl").output
    script = cli("compile", "r.dl", "--stage", "staged").stdout
    with duckdb.connect() as connection:
        assert connection.execute(script).execute("FROM strong ORDER BY ALL").fetchall() == [("m.2",), ("m.3",)]
