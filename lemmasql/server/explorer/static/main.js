// Starts the page, shows the view that the address names, and follows the store as it changes.

import { go, here, hypothesis, linkTo } from "./address.js";
import { askView } from "./ask-view.js";
import { commitsView } from "./commits-view.js";
import { fill, html, number, refill } from "./dom.js";
import { GOALS, editor } from "./editor.js";
import { graphView } from "./graph-view.js";
import { proofPanel } from "./proof-panel.js";
import { failure, notice } from "./region.js";
import { relationView } from "./relation-view.js";
import { call, hasToken, keepToken, latestCommit, store } from "./server.js";
import { sidebar } from "./sidebar.js";
import { timeBar } from "./sliders.js";
import { whatIfView } from "./what-if-view.js";
import { tally } from "./widgets.js";

const PULSE = 1000; // milliseconds
const NEWS = 6000;
const COMMITS = 200;
const KEPT_THEME = "lemmasql theme";
const VIEWS = new Map(
  Object.entries({
    graph: graphView,
    relation: relationView,
    ask: askView,
    commits: commitsView,
    "what-if": whatIfView,
  }),
);

const part = (id) => document.getElementById(id);
const relations = sidebar(part("relations"));
const proof = proofPanel(part("proof"));
const time = timeBar(part("time"));
const goalBox = editor(part("ask"), {
  label: "Ask a goal",
  placeholder: "Ask a goal, or name a fact to explain",
  completions: GOALS,
  onSubmit: (goal) => goal && go(linkTo("ask", "", { goal: goal.replace(/\.$/, "") })),
});
let current = null;

function unknownView() {
  return {
    title: "Not found",
    element: notice("There is no such view", html("a", { href: linkTo("graph") }, "Go to the graph")),
    update() {},
    destroy() {},
  };
}

function render() {
  const { view, subject, params } = here();
  const argument = { relation: subject, ask: params.get("goal") ?? "" }[view];
  const key = JSON.stringify([view, argument]);
  if (key !== current?.key) {
    current?.destroy();
    current = Object.assign((VIEWS.get(view) ?? unknownView)(argument), { key });
    refill(part("view"), current.element);
  }
  document.title = `${current.title} · ${store.name}`;
  goalBox.follow(view === "ask" ? argument : "");
  drawViews(view);
  for (const shown of [current, proof, relations, time]) shown.update();
}

function drawViews(view) {
  const { add, strike } = hypothesis();
  const tried = strike.length + add.split("\n").filter((line) => line.trim()).length;
  const link = (name, ...label) =>
    html("a", { href: linkTo(name), "data-key": name, "aria-current": view === name && "page" }, label);
  refill(
    part("views"),
    link("graph", "Graph"),
    link("commits", "Commits"),
    link("what-if", "What if", tried > 0 && html("span.count", null, number(tried))),
  );
  part("brand").href = linkTo("graph");
}

function shortcut(event) {
  if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey || part("keys").open || !current) return;
  if (event.target.closest("input:not([type=range], [type=checkbox]), [contenteditable]")) return;
  const visit = (view) => () => {
    go(linkTo(view));
    part("view").focus();
  };
  const actions = {
    "/": goalBox.focus,
    r: relations.focus,
    g: visit("graph"),
    c: visit("commits"),
    w: visit("what-if"),
    "?": () => part("keys").showModal(),
    Escape: proof.close,
  };
  if (!Object.hasOwn(actions, event.key)) return;
  event.preventDefault();
  actions[event.key]();
}

function switchTheme() {
  const chosen = document.documentElement.style.colorScheme;
  const isDark = chosen ? chosen === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  document.documentElement.style.colorScheme = isDark ? "light" : "dark";
  localStorage.setItem(KEPT_THEME, document.documentElement.style.colorScheme);
}

function announce(commit) {
  const news = html(
    "a",
    { href: linkTo("commits", commit.id) },
    html("b", null, `Commit ${number(commit.id)}`),
    html("span", null, commit.summary),
    tally(commit),
  );
  fill(part("news"), news);
  setTimeout(() => news.remove(), NEWS);
}

function showProblem(content) {
  part("problem").hidden = !content;
  if (content?.textContent !== part("problem").textContent) fill(part("problem"), content);
}

function showAnew() {
  store.version += 1;
  part("subject").textContent = store.name;
  part("gate").hidden = true;
  part("frame").hidden = false;
  render();
}

/** The stamp is taken before the log is read, so a commit between the two is seen on the next beat. */
async function beat() {
  const { name, shared, stamp, day, problem } = await call("pulse");
  if (shared && location.search) keepToken();
  // A store that changes all the time would otherwise cancel a slow answer again and again.
  const isWaiting = document.querySelector("#frame:not([hidden]) [aria-busy]");
  if (stamp !== store.stamp && !isWaiting) {
    const [history, before] = [await call("history", { last: COMMITS }), latestCommit()];
    // The file also changes with no commit, as when DuckDB folds its log into it.
    const state = JSON.stringify([day, history.commits[0]]);
    const isNew = state !== store.state || part("frame").hidden;
    Object.assign(store, history, { name, stamp, state });
    if (current && latestCommit() > before) announce(store.commits[0]);
    if (isNew) showAnew();
  }
  showProblem(
    problem &&
      html(
        "div",
        null,
        html("strong", null, "The files have an error, so this is their last good state."),
        html("pre", null, problem),
      ),
  );
}

async function follow() {
  try {
    if (!document.hidden || !current) await beat();
  } catch (error) {
    if ([401, 403].includes(error.status)) return askForToken(error);
    if (current) showProblem(failure(error));
    else fill(part("gate"), failure(error));
  }
  setTimeout(follow, PULSE);
}

function askForToken(error) {
  const typed = html("input", {
    type: "password",
    "aria-label": "Token",
    placeholder: "Token",
    autocomplete: "off",
    required: true,
    pattern: "\\s*[!-~]+\\s*",
  });
  const onsubmit = (event) => {
    event.preventDefault();
    keepToken(typed.value.trim());
    follow();
  };
  const refusal =
    error.status === 403
      ? failure(error)
      : hasToken() && html("p.refused", { role: "alert" }, "That token is not valid here.");
  const advice = [
    "Open the address that ",
    html("code", null, "lemmasql explore"),
    " printed, or give a token of ",
    html("code", null, "lemmasql serve"),
    ".",
  ];
  fill(
    part("gate"),
    html("img", { src: "icon.svg", alt: "", width: 44 }),
    html("h2", null, "This store needs a token"),
    html("p", null, advice),
    html("form", { onsubmit }, typed, html("button.primary", null, "Open")),
    refusal,
  );
  store.stamp = null;
  part("gate").hidden = false;
  part("frame").hidden = true;
  typed.focus();
}

document.documentElement.style.colorScheme = localStorage.getItem(KEPT_THEME) ?? "";
part("theme").addEventListener("click", switchTheme);
part("help").addEventListener("click", () => part("keys").showModal());
part("skip").addEventListener("click", () => part("view").focus());
addEventListener("keydown", shortcut);
addEventListener("hashchange", () => current && render());
follow();
