"""A password serves to connect, and is kept and shown nowhere."""

import json
from pathlib import Path

import pytest
from database_servers import PASSWORD, cli, slow

import lemmasql
from lemmasql.display import hide_passwords

RULES = 'input t(n: int) from table "t" in "{}". up(N + 1) :- t(N).\n% input u from table "u" in "{}".\noutput up.\n'


def assert_unseen(*printed):
    written = [path.read_bytes() for path in Path().rglob("*") if path.is_file() and path.suffix != ".dl"]
    assert not [text for text in [*written, *(text.encode() for text in printed)] if PASSWORD.encode() in text]


@pytest.fixture
def pg(pg):
    pg.sql("CREATE TABLE t AS SELECT 1 AS n")
    return pg


@pytest.mark.parametrize("place", ["login", slow("option"), slow("parameter"), slow("include")])
def test_no_command_keeps_or_shows_it(pg, place):
    address = pg.address
    if place == "parameter":
        address = f"postgres://127.0.0.1:{pg.port}/postgres?password={PASSWORD}&user=ann"
    Path("inner.dl").write_text(RULES.format(address, address))
    texts = {"include": 'include "inner.dl".', "option": "input t(n: int). up(N + 1) :- t(N). output up."}
    Path("rules.dl").write_text(texts.get(place, RULES.format(address, address)))
    source, store = ("--in", address) if place == "option" else (), ("--db", "store.duckdb")
    printed = [
        cli("run", "rules.dl", *source, *store, "--into", address, "--report", "report.json"),
        cli("explain", "rules.dl", *source, "--analyze", "--sql"),
        cli("compile", "rules.dl", *source, "--stage", "stage"),
        cli("compile", "rules.dl", *source, status=1),
        cli("why", "up(2)", "--rules", "rules.dl", *source),
        cli("why", "up(2)", *store),
        cli("sources", "t", *store),
        cli("log", *store),
        repr(pg.rows("lemmasql_published")),
    ]
    with lemmasql.connect("store.duckdb") as db:
        printed += [repr(db.rules()), repr(db.publish(address))]
        printed += [repr(db.sql('FROM "lemmasql#meta".definitions').rows())]
    assert pg.rows("up") == [(2,)]
    assert json.loads(Path("report.json").read_text())["published"] == {
        "up": {"inserted": 1, "deleted": 0, "whole": True}
    }
    assert_unseen(*printed)


@pytest.mark.parametrize(
    "rules",
    [
        'input t from table "absent" in "{}".',
        'input t from table "t" in "{}_absent".',
        'input t from table "t" in "{}?nonsense=1".',
        'input t from table "t" in "{}?%zz".',
        'input t from table "t" in "jdbc:{}".',
        'input t(n: date) from table "t" in "{}".',
        'input t from table "t" in "{}". a(X) :- t(Y).',
        'input t from table "t" in "{}.',
        'input t from table "t" in {}.',
        "input t from table \"t\" in '{}'.",
        'input t from table "t" inn "{}".',
        'input t from table "t" "{}".',
        'input t from "{}".',
        "// {}",
        'input t from table "t" in """{}_absent""".',
        'input t from table "t" in "sslmode=require password=' + PASSWORD + '".',
        'input t from table "t" in "host=127.0.0.1 password=' + PASSWORD + '".',
    ],
)
def test_no_error_shows_it(pg, rules):
    Path("rules.dl").write_text(rules.format(pg.address) + "\noutput t.")
    assert_unseen(cli("run", "rules.dl", "--report", "report.json", status=1))


@pytest.mark.parametrize(
    "password", ["p@ss/w:rd#1?", "100%", "a%40b", "12/34", "a@b?c=d", "12?a=b", "a&b=c d;é", 'a"b']
)
def test_a_password_need_not_be_escaped(pg, password):
    pg.sql(f"CREATE ROLE guest LOGIN SUPERUSER PASSWORD '{password.replace('%40', '@')}'")
    with lemmasql.connect() as db:
        db.set_rules(RULES.format(pg.address.replace(f"ann:{PASSWORD}", f"guest:{password}"), ""))
        assert "guest:***@127.0.0.1" in db.rules()["main"]
        assert db.relation("up").rows() == [(2,)]
        address = f"postgresql://127.0.0.1:{pg.port}/postgres?password={{}}&user=guest"
        assert db.publish(address.format(password)).database == address.format("***")


@pytest.mark.parametrize(
    "address",
    [
        "host=127.0.0.1 password=a&{} user=ann",
        "host=127.0.0.1 password='a\\' {}' user=ann",
        "Server=127.0.0.1;Pwd={}",
        "postgresql:/ann:{}@127.0.0.1/shop.db",
        "postgresql//ann:{}@127.0.0.1/shop",
        "ann:{}@127.0.0.1/shop.db",
    ],
)
def test_another_form_of_address_is_refused_without_showing_it(address):
    Path("rules.dl").write_text("input t(n: int). output t.")
    Path("facts.dl").write_text("t(1). output t.")
    for rules, option in (("rules.dl", "--in"), ("facts.dl", "--into")):
        printed = cli("run", rules, option, address.format(PASSWORD), status=1)
        assert "is no database that lemmasql can reach" in printed
        assert_unseen(printed)


def test_comments_lose_it_and_macros_keep_their_values():
    kept = '#define HOME "https://bob:fact@host"\n% the password = what a user types\n'
    comment = '% was "host=db password={0} user=ann", then postgres://ann:{0}@db for ann@corp'
    assert hide_passwords(kept + comment.format(PASSWORD)) == kept + comment.format("***")


def test_a_wrong_password_is_named_as_the_cause(pg):
    Path("rules.dl").write_text("n(1). output n.")
    printed = cli("run", "rules.dl", "--into", pg.address.replace(PASSWORD, f"{PASSWORD}!"), status=1)
    assert "PGPASSWORD" in printed
    assert_unseen(printed)


def test_stored_rules_take_the_password_from_the_environment(pg, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    with lemmasql.connect() as db:
        db.set_rules(RULES.format(pg.address.replace(PASSWORD, "***"), ""))
        assert db.relation("up").rows() == [(2,)]


def test_an_address_that_is_a_fact_stays_as_it_is():
    with lemmasql.connect() as db:
        db.set_rules('leak("100% in", "postgresql://bob:fact@host/db"). output leak.')
        assert db.relation("leak").rows() == [("100% in", "postgresql://bob:fact@host/db")]


def test_a_query_about_passwords_stays_as_it_is(sqlite):
    sqlite.sql("CREATE TABLE t (password text); INSERT INTO t VALUES ('admin')")
    with lemmasql.connect() as db:
        db.set_rules("""input t from sql "SELECT * FROM t WHERE password = 'admin'".""", database=sqlite.address)
        assert db.relation("t").rows() == [("admin",)]


def test_an_untrusted_connection_reaches_no_database(sqlite):
    sqlite.sql("CREATE TABLE t (n int)")
    with lemmasql.connect(trusted=False) as db:
        for attempt in (
            lambda: db.set_rules(RULES.format(sqlite.address, "")),
            lambda: db.set_rules("input t(n: int).", database=sqlite.address),
            lambda: db.publish(sqlite.address),
        ):
            with pytest.raises(lemmasql.Error, match="untrusted"):
                attempt()


def test_untrusted_rules_do_not_inherit_a_database(sqlite):
    sqlite.sql("CREATE TABLE t (n int); CREATE TABLE secret (n int); INSERT INTO secret VALUES (7)")
    with lemmasql.connect() as db:
        db.set_rules("input t(n: int).", database=sqlite.address)
        db.set_rules("input secret(n: int). output secret.", trusted=False)
        assert db.relation("secret").rows() == []


@pytest.mark.parametrize("option", ["--db", "-F", "-D", "--report"])
def test_an_address_is_not_taken_for_a_path(option):
    Path("rules.dl").write_text("n(1).")
    address = f"postgresql://ann:{PASSWORD}@127.0.0.1/shop"
    with pytest.raises(lemmasql.Error) as caught:
        lemmasql.connect(address)
    assert_unseen(cli("run", "rules.dl", option, address, status=2), str(caught.value))
    assert [path.name for path in Path().iterdir()] == ["rules.dl"]
