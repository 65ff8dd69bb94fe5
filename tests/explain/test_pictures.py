"""The HTML page in a real browser, and the other pictures."""

import json
import os
import shutil
import subprocess
from datetime import date
from itertools import count

import pytest
from click.testing import CliRunner

from lemmasql.cli import lemmasql as cli
from lemmasql.syntax.constants import quote

HOSTILE = "<script>window.hit = 1</script><img src=x onerror='window.hit = 2'>&amp;\"\\"
BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--remote-debugging-pipe"),
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]


class Browser:
    """Speaks the DevTools protocol, which Chromium reads on descriptor 3 and writes on 4."""

    def __init__(self, folder):
        line = [
            "sh",
            "-c",
            'exec "$@" 3<&0 4>&1 >/dev/null',
            "sh",
            BROWSER,
            *FLAGS,
            f"--user-data-dir={folder / 'profile'}",
        ]
        self.process = subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        self.folder, self.numbers, self.session = folder, count(1), {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        self.call("Page.enable")

    def call(self, method, until=None, **params):
        request = {"id": next(self.numbers), "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        self.process.stdin.flush()
        while True:
            message = json.loads(b"".join(iter(self.next_byte, b"\0")))
            if message.get("method") == until if until else message.get("id") == request["id"]:
                return message.get("result")

    def next_byte(self):
        byte = self.process.stdout.read(1)
        assert byte, "Chromium ended"
        return byte

    def open(self, html):
        (path := self.folder / f"page{next(self.numbers)}.html").write_text(html, encoding="utf-8")
        self.call("Page.navigate", until="Page.loadEventFired", url=path.as_uri())

    def value(self, expression):
        return self.call("Runtime.evaluate", expression=expression, returnByValue=True)["result"].get("value")

    def visible(self):
        lines = "[...document.querySelectorAll('.tree code')]"
        return self.value(f"{lines}.filter(it => it.checkVisibility()).map(it => it.textContent)")

    def close(self):
        self.call("Browser.close")
        self.process.communicate(timeout=30)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not BROWSER:
        pytest.skip("there is no Chromium on PATH")
    yield (opened := Browser(tmp_path_factory.mktemp("browser")))
    opened.close()


@pytest.fixture
def hostile(given):
    db = given(f"input said(x: text) temporal. heard(X) :- said(X), X != {quote(HOSTILE + '!')}. news :- heard(_).")
    db.insert("said", [(HOSTILE,)], source=HOSTILE, valid=(date(2026, 1, 1), date(2026, 1, 11)))
    return db


def test_the_tree_folds_and_unfolds(browser, given):
    browser.open(given("a. b :- a. c :- b, a.").why("c").html())
    assert browser.visible() == ["c", "b", "a", "a"]
    browser.value("document.querySelectorAll('summary')[1].click()")
    assert browser.visible() == ["c", "b", "a"]
    browser.value("document.querySelector('[data-open=false]').click()")
    assert browser.visible() == ["c"]
    browser.value("document.querySelector('[data-open=true]').click()")
    assert browser.visible() == ["c", "b", "a", "a"]


def test_values_stay_text_in_every_page(browser, hostile):
    fact, when = f"heard({quote(HOSTILE)})", date(2026, 1, 2)
    proof, miss = hostile.why(fact, as_of=when), hostile.why_not(fact, as_of=date(2027, 1, 1))
    for html, scripts in [(proof.html(), 1), (miss.html(), 1), (proof._repr_html_(), 0), (miss._repr_html_(), 0)]:
        browser.open(html)
        assert browser.visible()[0] == fact
        assert browser.value("[window.hit, document.images.length, document.scripts.length]") == [None, 0, scripts]
        assert browser.value("performance.getEntriesByType('resource').length") == 0
    browser.open(proof.html())
    assert browser.value("document.title") == f"Why {fact}"
    assert f"from {HOSTILE}," in browser.value("document.body.innerText")


def test_the_timeline_is_to_scale(browser, given):
    db = given("a [2026-01-01, 2026-01-11). b [2026-01-06, 2026-01-21). c :- a, b.")
    browser.open(db.why("c", as_of=date(2026, 1, 8)).html())
    shapes = "document.querySelector('.timeline').querySelectorAll('.bar, .marker')"
    boxes = f"[...{shapes}].map(it => it.getBoundingClientRect())"
    (start, end), (marker, _), (later, last), _ = browser.value(f"{boxes}.map(it => [it.left, it.right])")
    day = (last - start) / 20
    assert [(x - start) / day for x in (end, later, marker)] == pytest.approx([10, 5, 7], abs=0.1)


def test_a_long_chain_starts_folded_and_links_to_its_steps(browser, given):
    browser.open(given("n(0). n(X + 1) :- n(X), X < 300.").why("n(300)").html())
    assert len(browser.visible()) < 10
    browser.value("document.querySelector('[data-open=true]').click()")
    assert {f"n({number})" for number in range(301)} <= set(browser.visible())
    targets = "[...document.links].map(it => [it.closest('.leaf'), document.querySelector(it.hash)])"
    assert (
        browser.value(f"{targets}.filter(([a, b]) => a.firstChild.textContent == b.firstChild.textContent).length")
        == 298
    )


def test_labels_cannot_escape_from_dot_or_steer_a_terminal(hostile):
    hostile.add("said(x) [2020-01-01, 2021-01-01)", source="\x1b[2J\n")
    assert "from \\x1b[2J\\n," in hostile.why("news", as_of=date(2020, 6, 1)).text()
    dot = hostile.why("news", as_of=date(2026, 1, 2)).dot()
    assert all(line.replace("\\\\", "").replace('\\"', "").count('"') % 2 == 0 for line in dot.splitlines())
    assert "&amp;amp;" in dot


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        (
            "e(1, 2). p(X) :- e(X, _). p(X) :- q(X). q(X) :- p(X), not e(_, X). n(count()) :- q(_). warn big: n(9).",
            "base facts\n  e\nstratum 1, recursive\n  p <- e, q\n  q <- p, not e\n"
            "stratum 2\n  n <- aggregate q\nstratum 3\n  warn big <- n\n",
        ),
        (
            ".decl E(x: number)\nE(1).\n.decl n(x: number)\nn(c) :- c = count : E(_).",
            "base facts\n  E\nstratum 1\n  n <- aggregate E\n",
        ),
    ],
)
def test_the_graph_of_relations(tmp_path, rules, expected):
    (path := tmp_path / "r.dl").write_text(rules)

    def drawn(*options):
        return CliRunner().invoke(cli, ["graph", str(path), *options], catch_exceptions=False).stdout

    assert drawn("--format", "text") == expected
    edges = expected.count("<-") + expected.count(", ") - expected.count(", recursive")
    assert drawn().count(" -> ") == drawn("--format", "mermaid").count(">") == edges
