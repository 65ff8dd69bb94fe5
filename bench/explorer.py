"""Times how long a page of rows and a proof take to appear in the explorer, in Chromium, on `closure`.

Each time runs from the reader's action to the first frame that shows the result. The explorer has let go of the file
before each action, as it has when a person clicks. Needs the `dev` extra, and Chromium on PATH.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from functools import cache, partial
from pathlib import Path
from random import Random
from statistics import median

from harness import LEMMASQL, WORKLOADS, arguments, facts_of, timed
from playwright.sync_api import Page, sync_playwright

import lemmasql

PAGE = 100
PAUSE = 0.5  # seconds between actions
CELLS = "[...document.querySelectorAll('[row-index=\"0\"] [col-id^=c]')].map((cell) => cell.textContent).join()"
PROVED = "document.querySelector('#proof [role=treeitem] .fact')?.textContent"
# The clock starts in the page, at the event, so that the time which the driver takes is left out.
STOPWATCH = """([expression, wanted]) => {
    const shown = new Function(`return ${expression}`);
    window.stopwatch = new Promise((resolve) => {
        const start = (event) => {
            const stop = () => resolve(performance.now() - event.timeStamp);
            const look = () => requestAnimationFrame(shown() === wanted ? stop : look);
            look();
        };
        for (const kind of ["click", "hashchange"]) addEventListener(kind, start, { capture: true, once: true });
        setTimeout(() => resolve(null), 20_000);
    });
}"""


def milliseconds(page: Page, expression: str, wanted: str, action) -> float:
    time.sleep(PAUSE)
    page.evaluate(STOPWATCH, [expression, wanted])
    action()
    if (taken := page.evaluate("window.stopwatch")) is None:
        sys.exit(f"the page shows {page.evaluate(expression)!r}, not {wanted!r}")
    return taken


def visits(store: Path, runs: int, seed: int) -> dict[str, list[tuple[str, tuple[int, int]]]]:
    """The addresses for each kind of page, each with its first row as plain SQL gives it."""
    with lemmasql.connect(store, read_only=True) as db:
        [(total,)] = db.sql("SELECT count(*) FROM path")
        print(f"closure: {total:,} rows")
        nodes = Random(seed).sample([y for (y,) in db.sql("SELECT DISTINCT y FROM path ORDER BY y")], runs)
        last, numbers = -(-total // PAGE), range(runs)

        def numbered(number: int) -> tuple[str, str]:
            return f"page={number}", f"ORDER BY x, y LIMIT 1 OFFSET {(number - 1) * PAGE}"

        kinds = {
            "the first page": [numbered(1) for _ in numbers],
            "a next page": [numbered(2 + run) for run in numbers],
            "sorted the other way": [("sort=-y", "ORDER BY y DESC, x LIMIT 1") for _ in numbers],
            "filtered": [(f"where.y={node}", f"WHERE y = {node} ORDER BY x LIMIT 1") for node in nodes],
            "the last page": [numbered(last) for _ in numbers],
            "the middle page": [numbered(last // 2) for _ in numbers],
        }
        first_row = cache(lambda clauses: db.sql(f"FROM path {clauses}").rows()[0])
        return {kind: [(query, first_row(clauses)) for query, clauses in pages] for kind, pages in kinds.items()}


def check_proof(page: Page, x: int, y: int, edges: set[str]) -> None:
    """Its base facts must be edges that lead from x to y."""
    leaves = page.locator("#proof li.base .fact").all_text_contents()
    following = dict(tuple(map(int, leaf.removeprefix("edge(").removesuffix(")").split(","))) for leaf in leaves)
    for _ in leaves:
        x = following[x]
    if x != y or not leaves or not edges.issuperset(leaves):
        sys.exit(f"the proof is wrong: {leaves}")


def measure(page: Page, url: str, pages: dict, edges: set[str]) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {}
    page.goto(url)
    page.wait_for_selector(".box")
    for kind, own in pages.items():
        for query, (x, y) in own:
            page.evaluate("location.hash = '#/graph'")
            page.wait_for_selector(".box")
            visit = partial(page.evaluate, "address => { location.hash = address }", f"#/relation/path?{query}")
            times.setdefault(kind, []).append(milliseconds(page, CELLS, f"{x},{y}", visit))
            if kind == "filtered":
                click = page.locator(".ag-row[row-index='0'] .ag-cell").first.click
                times.setdefault("a proof", []).append(milliseconds(page, PROVED, f"path({x}, {y})", click))
                check_proof(page, x, y, edges)
    return times


def main() -> None:
    args = arguments(__doc__).parse_args()
    facts = facts_of("closure", args)
    edges = {"edge({}, {})".format(*line.split()) for line in (facts / "edge.facts").read_text().splitlines()}
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        store, threads = Path(folder, "closure.duckdb"), ["-j", str(args.threads)]
        timed([*LEMMASQL, "run", WORKLOADS / "closure.dl", "-F", facts, "-D", folder, "--db", store, *threads])
        pages = visits(store, args.runs, args.seed)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        command = [*LEMMASQL, "explore", "--db", store, *threads]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as explorer:
            try:
                times = measure(browser.new_page(), explorer.stdout.readline().strip(), pages, edges)
            finally:
                explorer.terminate()
    print("| What appears | Median (ms) | Slowest (ms) |\n|---|--:|--:|")
    for kind, taken in times.items():
        print(f"| {kind.capitalize()} | {median(taken):,.0f} | {max(taken):,.0f} |")


if __name__ == "__main__":
    main()
