"""Drives Chromium through the explorer's jobs. One browser serves all of them."""

import csv
import json
import shutil
import subprocess
import sys
from random import Random

import pytest
from exploring import exploring, sanctions_store
from playwright.sync_api import expect, sync_playwright
from serving import TOKEN, serving

import lemmasql

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not BROWSER, reason="needs Chromium")]
PATIENCE = 60_000  # milliseconds
MARKUP = "<img src=x onerror='window.hit = 1'><script>window.hit = 2</script>&amp;\"\\ #?%20"
PLACES = [(number, f"town {number % 7}", 2**62 + number) for number in range(1, 251)]


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def page(browser):
    """No test may leave an error in a script, break the page's policy, or make it ask anything of another host."""
    faults = []

    def check_message(message):
        if message.type in ("error", "warning") and not message.text.startswith("Failed to load resource"):
            faults.append(message.text)

    with browser.new_context(viewport={"width": 1366, "height": 768}) as context:
        context.set_default_timeout(PATIENCE)
        context.on("weberror", lambda error: faults.append(error.error.stack))
        context.on("console", check_message)
        context.on("request", lambda sent: "http://127.0.0.1:" in sent.url or faults.append(sent.url))
        yield context.new_page()
    assert not faults


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = sanctions_store(tmp_path_factory.mktemp("explored") / "store.duckdb")
    with lemmasql.connect(path) as db, db.transaction(reason=MARKUP):
        rules = f"input place(id: int, town: text, code: int).\n% {MARKUP}\ninput note(said: text).\n"
        db.set_rules(rules + f"echo(Text) :- note(Text), Text != {json.dumps(MARKUP * 2)}.", "more")
        db.insert("place", PLACES)
        db.insert("note", [(MARKUP,), ("=1+1",)], source=MARKUP)
    return path


@pytest.fixture(scope="module")
def url(store):
    before = store.read_bytes()
    with exploring("--db", store) as explored:
        yield explored.url
    assert store.read_bytes() == before and list(store.parent.iterdir()) == [store]


def column(page, position=0):
    return page.locator(f".ag-row [col-id=c{position}]")


def cell(page, text):
    return page.get_by_role("gridcell", name=text, exact=True)


def relation(page, name):
    return page.locator(f"#relations a[data-key='{name}']")


def ask(page, goal):
    page.get_by_label("Ask a goal").fill(goal)
    page.keyboard.press("End")
    page.keyboard.press("Enter")


def test_from_the_graph_to_rules_and_sql(page, url):
    page.goto(url)
    expect(page.locator(".box[data-key=payment]")).to_contain_text("6 rows")
    expect(page.locator(".arrow.aggregate")).to_have_count(2)
    page.locator(".box[data-key=breach]").click()
    expect(column(page, 1)).to_have_text(["cobalt", "ember"])
    page.get_by_role("link", name="Rules", exact=True).click()
    expect(page.locator("figure")).to_contain_text("sanctions.dl:13breach(Id, Payee, Amount) :- payment(")
    page.get_by_role("link", name="SQL", exact=True).click()
    expect(page.locator("pre.sql")).to_contain_text("FROM payment")
    page.locator(".tabs").get_by_text("Graph").click()
    expect(page.locator(".box .title")).to_have_text(["breach", "payment", "blocked"])
    page.get_by_role("link", name="2 steps").click()
    expect(page.locator(".box")).to_have_count(5)


def test_sorting_filters_paging_download_and_back(page, url):
    page.goto(f"{url}#/relation/place")
    expect(page.locator(".total")).to_have_text("1\N{EN DASH}100 of 250 rows")
    expect(column(page, 2).first).to_have_text(str(2**62 + 1))
    page.get_by_role("button", name="Last page").click()
    expect(column(page).first).to_have_text("201")
    expect(page.get_by_role("button", name="Next page")).to_be_disabled()
    page.get_by_role("columnheader").get_by_text("id", exact=True).click()
    expect(column(page).first).to_have_text("1")
    page.get_by_role("columnheader").get_by_text("id", exact=True).click()
    expect(column(page).first).to_have_text("250")
    page.get_by_label("town Filter Input").fill("N 3")
    expect(page.locator(".total")).to_have_text("36 rows")
    page.get_by_label("id Filter Input").fill("> 220")
    wanted = [place for place in reversed(PLACES) if place[0] > 220 and place[1] == "town 3"]
    expect(column(page)).to_have_text([str(place[0]) for place in wanted])
    with page.expect_download() as download:
        page.get_by_text("Download CSV").click()
    assert list(csv.reader(download.value.path().read_text().splitlines()))[1:] == [
        list(map(str, row)) for row in wanted
    ]

    shared = page.context.new_page()
    shared.goto(page.url)
    expect(column(shared)).to_have_text([str(place[0]) for place in wanted])
    expect(shared.get_by_label("id Filter Input")).to_have_value("> 220")
    expect(shared.locator(".filtered")).to_contain_text("filtered by")
    shared.get_by_label("id Filter Input").fill("> many")
    expect(shared.get_by_role("alert")).to_contain_text("many")
    shared.get_by_label("id Filter Input").fill("> 999")
    expect(shared.locator(".notice:visible")).to_contain_text("No row passes the filters")
    shared.locator(".filtered").get_by_role("button", name="Clear").click()
    expect(shared.locator(".total")).to_contain_text("250 rows")
    shared.close()

    while "where." in page.url:
        page.go_back()
    expect(column(page).first).to_have_text("250")
    expect(page.get_by_label("town Filter Input")).to_have_value("")
    page.go_back()
    page.go_back()
    expect(column(page).first).to_have_text("201")


def test_a_row_gives_its_proof_as_a_tree_and_a_picture(page, url):
    page.goto(f"{url}#/relation/blocked")
    cell(page, "ember").click()
    proof = page.locator("#proof")
    expect(proof.locator(".verdict")).to_contain_text("from 2024-08-01 until 2025-06-01")
    for source in ("listings.csv row 1", "stakes.csv row 4", "from registry, commit 2", "sanctions.dl:9"):
        expect(proof.get_by_role("tree")).to_contain_text(source)
    expect(page.locator(".ag-row-selected [col-id=c0]")).to_have_text("ember")
    proof.get_by_role("link", name="Picture").click()
    wanted = {"listed(borealis)", "owns(borealis, cobalt, 60)", "owns(cobalt, dune, 100)", "owns(dune, ember, 70)"}
    expect(proof.locator(".box.base")).to_have_count(4)
    assert set(proof.locator(".box.base .title").all_text_contents()) == wanted
    page.go_back()
    expect(proof.get_by_role("tree")).to_be_visible()
    page.go_back()
    expect(proof).to_be_hidden()


def test_goals_answers_and_why_not(page, url):
    page.goto(url)
    ask(page, "breach(Id, Who, _), owns(Owner, Who, 70)")
    expect(page.locator("#proof h2")).to_have_text(["Why breach(7, ember, 5200.00)", "Why owns(dune, ember, 70)"])
    ask(page, "breach(3, dune, 950.5)")
    expect(page.locator("#view")).to_contain_text("No answer")
    expect(page.locator("#proof")).to_contain_text("refunded")
    ask(page, "payment(6, Who, _, _), blocked(Who)")
    expect(page.locator("#proof h2")).to_have_text("Why not blocked(fjord)")
    ask(page, "blocked(Party) at 2024-09-01")
    expect(page.get_by_text("To see a proof, ask for one fact")).to_be_visible()
    ask(page, "blokced(X)")
    expect(page.get_by_role("alert")).to_contain_text("Did you mean blocked?")


def test_tables_and_proofs_follow_the_sliders(page, url):
    page.goto(f"{url}#/relation/blocked")
    cell(page, "ember").click()
    verdict = page.locator(".verdict")
    page.get_by_label("Instant, in UTC").fill("2024-08-01")
    page.keyboard.press("Enter")
    expect(column(page)).to_have_text(["borealis", "cobalt", "dune", "ember"])
    expect(relation(page, "blocked").locator(".size")).to_have_text("4")
    page.get_by_role("slider", name="Valid time").press("ArrowLeft")
    expect(column(page)).to_have_text(["borealis", "cobalt", "dune"])
    expect(verdict).to_contain_text("Does not holdat 2024-06-01")
    page.get_by_role("slider", name="Valid time").press("ArrowRight")
    expect(verdict).to_contain_text("Holdsat 2024-08-01")
    page.get_by_role("slider", name="Commit").press("Home")
    expect(verdict).to_contain_text("Does not holdat 2024-08-01, as known at commit 1")
    expect(column(page)).to_have_text(["borealis", "cobalt", "dune"])
    expect(relation(page, "place")).to_have_count(0)
    page.get_by_role("button", name="Latest").click()
    page.get_by_label("Show all time").click()
    expect(column(page, 2)).to_have_count(5)


def test_a_commit_shows_what_was_gained_and_lost(page, url):
    page.goto(f"{url}#/commits")
    page.locator(".log").get_by_text("refunded").click()
    expect(page.locator(".change.lost .fact")).to_have_text(
        ["breach(3, dune, 950.5)", "payment(3, dune, 950.5, 2024-07-01)"]
    )
    page.locator(".change.lost").first.click()
    expect(page.locator("#proof")).to_contain_text("was lost in commit 3")
    page.locator(".log a[data-key='2']").click()
    page.locator(".change.gained", has_text="blocked(ember)").click()
    expect(page.locator(".verdict")).to_contain_text("Holdsat 2024-08-01, as known at commit 2")


def test_what_if(page, url):
    page.goto(f"{url}#/relation/owns")
    page.get_by_role("row").filter(has_text="ember").hover()
    page.locator(".ag-row-hover .strike-cell").click()
    expect(page.locator(".struck").first).to_have_text("dune")
    page.locator("#views").get_by_text("What if").click()
    expect(page.locator(".change.lost .fact")).to_have_text(
        ["blocked(ember)", "breach(7, ember, 5200)", "owns(dune, ember, 70)", "tainted_share(ember, 70)"]
    )
    page.get_by_label("Facts to add").fill("listed(fjord) [2025-01-01, ...).")
    page.get_by_role("button", name="Try").click()
    page.locator(".change.gained", has_text="breach(6, fjord, 310)").click()
    expect(page.locator(".verdict")).to_contain_text("Would hold")
    expect(page.get_by_role("tree")).to_contain_text("listed(fjord)")
    page.get_by_label("Facts to add").fill("owns(ada, cobalt, 90) [2020-01-01, ...).")
    page.get_by_role("button", name="Try").click()
    expect(page.get_by_role("alert")).to_contain_text("oversold")
    page.get_by_role("button", name="Start again").click()
    expect(page.locator("#view")).to_contain_text("Nothing is being tried")
    expect(page.locator(".caption")).to_contain_text("4 of 4")


def test_by_keyboard_alone(page, url):
    page.goto(url)
    expect(relation(page, "breach")).to_be_visible()
    press = page.keyboard.press
    press("r")
    page.keyboard.type("brea")
    press("Enter")
    expect(column(page, 1)).to_have_text(["cobalt", "ember"])

    def tab_to(selector):
        for _ in range(30):
            press("Tab")
            if page.evaluate("selector => document.activeElement.matches(selector)", selector):
                return
        pytest.fail(f"Tab never reaches {selector}")

    tab_to(".ag-header-cell")
    for key in ("ArrowDown", "ArrowDown", "ArrowDown", "Enter"):
        press(key)
    expect(page.locator("#proof h2")).to_have_text("Why breach(7, ember, 5200.00)")
    tab_to("[role=treeitem]")
    press("ArrowDown")
    press("x")
    expect(page.locator(".is-struck .fact")).to_have_text("payment(7, ember, 5200.00, 2024-11-12)")
    press("ArrowLeft")
    press("ArrowLeft")
    expect(page.get_by_role("treeitem")).to_have_count(1)
    press("Escape")
    expect(page.locator("#proof")).to_be_hidden()
    press("w")
    expect(page.locator(".change.lost")).to_have_count(2)
    press("/")
    page.keyboard.type("clos")
    expect(page.get_by_role("option")).to_have_text(["close_call(id, payee, cleared)"])
    page.wait_for_timeout(200)  # CodeMirror takes no key for a list that has only just opened
    press("Enter")
    press("Enter")
    expect(page.locator(".goal")).to_have_text("close_call(Id, Payee, Cleared)")


def test_light_and_dark(page, url):
    page.emulate_media(color_scheme="dark")
    page.goto(f"{url}#/relation/breach")
    expect(cell(page, "ember")).to_have_css("color", "rgb(227, 230, 238)")
    page.get_by_label("Switch between light and dark").click()
    page.reload()
    expect(cell(page, "ember")).to_have_css("color", "rgb(28, 33, 48)")


def test_users_text_stays_text(page, url):
    def check(selector):
        expect(page.locator(selector).filter(has_text="<img src=x").first).to_be_visible()
        assert page.evaluate("[window.hit, document.querySelector('img[src=x]')]") == [None, None]

    page.goto(f"{url}#/relation/note")
    check(".comment")
    with page.expect_download() as download:
        page.get_by_text("Download CSV").click()
    assert list(csv.reader(download.value.path().read_text().splitlines()))[1:] == [[MARKUP], ["'=1+1"]]
    relation(page, "echo").click()
    cell(page, MARKUP).click()
    check("li.base .note")
    page.reload()
    check("li.base .fact")
    page.get_by_role("link", name="Picture").click()
    check(".box")
    for address, selector in {
        "relation/echo?tab=rules": "pre",
        "relation/echo?tab=sql": "pre",
        "commits": ".change",
        "relation/<img src=x>": ".notice",
        "ask?goal=<img src=x>": ".failure",
        "what-if?strike=<img src=x>": ".failure",
    }.items():
        page.goto(f"{url}#/{address}")
        check(selector)


def test_new_commits_appear_while_another_process_writes(page, tmp_path):
    lemmasql.connect(path := tmp_path / "new.duckdb").close()
    with exploring("--db", path) as explored:
        page.goto(explored.url)
        expect(page.locator("#view")).to_contain_text("There are no relations yet")
        with lemmasql.connect(path, wait=10) as db:
            db.set_rules("input edge(x: int, y: int). path(X, Y) :- edge(X, Y).")
        relation(page, "path").click()
        expect(page.locator("#view")).to_contain_text("There are no rows")
        command = [sys.executable, "-m", "lemmasql", "add", "edge(1, 2).", "--db", path, "--wait", "10"]
        subprocess.run(command, check=True, capture_output=True)
        expect(column(page, 1)).to_have_text(["2"])
        expect(page.locator(".caption")).to_contain_text("2 of 2")

        with lemmasql.connect(path, wait=10):  # while the writer has the file, the page says that it waits
            relation(page, "edge").click()
            expect(page.locator("#view [aria-busy]").first).to_be_attached()
        expect(page.locator(".strike-cell")).to_have_count(1)
    expect(page.locator("#problem")).to_contain_text("The server does not answer")


def test_a_large_rule_file_is_a_map_and_is_followed_as_it_is_saved(page, tmp_path):
    random, rules = Random(1), tmp_path / "large.dl"
    bodies = {number: random.sample(range(number), 2) for number in range(20, 500)}
    lines = [f"r{number}(1)." for number in range(20)]
    lines += (f"r{number}(X) :- r{left}(X), r{right}(X)." for number, (left, right) in bodies.items())
    rules.write_text("\n".join(lines))
    with exploring("--rules", rules) as explored:
        page.goto(explored.url)
        expect(page.locator(".chip")).to_have_count(500)
        readers = {f"r{number}" for number, body in bodies.items() if 30 in body}
        page.locator(".chip[data-key=r30]").hover()
        assert set(page.locator(".chip.is-reader").evaluate_all("chips => chips.map(c => c.dataset.key)")) == readers
        page.locator(".chip[data-key=r30]").click()
        expect(page.locator(".box")).to_have_count(3 + len(readers))
        rules.write_text("r30(X) :- r1(X")
        expect(page.locator("#problem")).to_contain_text("large.dl:1")
        rules.write_text("r30(7).")
        expect(page.locator(".box")).to_have_count(1)
        expect(page.locator("#problem")).to_be_hidden()


def test_no_data_without_the_token(page, url):
    page.goto(url.partition("?")[0] + "#/relation/breach")
    expect(page.locator("#gate")).to_contain_text("This store needs a token")
    assert "breach" not in page.content()


def test_the_same_pages_under_serve(page, tmp_path):
    with serving(sanctions_store(tmp_path / "kb.duckdb")) as server:
        page.goto(f"{server.url}/explore#/relation/breach")
        for token in ("wrong", TOKEN):
            page.get_by_label("Token").fill(token)
            page.keyboard.press("Enter")
            expect(page.get_by_text("That token is not valid here")).to_be_visible(visible=token != TOKEN)
        cell(page, "ember").click()
        page.locator("li.base", has_text="payment(7").hover()
        page.locator("li.base", has_text="payment(7").get_by_text("Strike out").click()
        page.keyboard.press("w")
        page.locator(".change.lost").first.click()
        expect(page.locator(".verdict")).to_contain_text("Would not hold")
        assert len(server.rows("breach(Id, _, _)")) == 2
        server.post("engine/facts", add="listed(fjord) [2025-01-01, ...).")
        expect(relation(page, "breach").locator(".size")).to_have_text("3")
        page.goto(f"{server.url}/explore/?token={TOKEN}#/commits")
        expect(page).to_have_url(f"{server.url}/explore/#/commits")
