// The log, and what one commit gained and lost.

import { changed, here, hypothesis, linkTo, sliders } from "./address.js";
import { changedFacts, changedRelation } from "./changes.js";
import { html, number, roving, toSeconds } from "./dom.js";
import { Region, notice } from "./region.js";
import { call, latestCommit, shared, store } from "./server.js";
import { tally } from "./widgets.js";

const LISTED = 200; // commits at a time
const MOST_OPEN = 8; // relations
const MOST_FETCHED = 2000; // A relation with more changes than this is listed only when it is opened.

export function commitsView() {
  const [log, detail] = [
    new Region(html("nav.log", { "aria-label": "Commits", tabindex: -1 })),
    new Region(html("div.scroll.padded")),
  ];
  const chosen = () => Number(here().subject || sliders().known_at || latestCommit());
  const length = () =>
    Number(here().params.get("last")) || Math.max(LISTED, Math.ceil((latestCommit() - chosen() + 1) / LISTED) * LISTED);
  const commits = async () =>
    (length() > store.commits.length && latestCommit() > store.commits.length
      ? await shared("history", { last: length() })
      : store
    ).commits;
  roving(log.element, "a");

  async function drawLog() {
    const listed = await commits();
    const entry = (commit) =>
      html(
        "a",
        {
          href: linkTo("commits", commit.id, { last: here().params.get("last") }),
          "data-key": commit.id,
          "aria-current": commit.id === chosen() && "page",
          tabindex: commit.id === chosen() ? 0 : -1,
        },
        html("span.id", null, number(commit.id)),
        html("span.summary", { title: commit.summary }, commit.summary),
        html("span.faint", null, toSeconds(commit.time)),
        tally(commit),
      );
    const older =
      listed.at(-1)?.id > 1 &&
      html("a.older", { href: changed({ last: listed.length + LISTED }), tabindex: -1 }, "Older commits");
    return [listed.map(entry), older];
  }

  async function drawDetail(signal) {
    if (!latestCommit()) return notice("There are no commits yet", "They appear here as they are made.");
    const id = chosen();
    const { changes } = await call("changes", { commit: id }, signal);
    const commit = (await commits()).find((other) => other.id === id);
    // The facts of a relation that was built whole are derived again, with all that it reads.
    const isCostly = changes.some(({ itemised, gained, lost }) => !itemised && gained + lost > MOST_FETCHED);
    const opens = (change, position) => position < MOST_OPEN && (change.itemised || !isCostly);
    const visit = html(
      "a.button",
      { href: linkTo("graph", "", { commit: id === latestCommit() ? null : id }) },
      "See the store as it was",
    );
    return [
      html(
        "div.title",
        null,
        html("h2", null, `Commit ${number(id)}`),
        commit && html("span.faint", null, `${toSeconds(commit.time)} UTC`),
        id < latestCommit() && visit,
      ),
      commit && html("p.comment", null, commit.summary),
      changes.length
        ? changes.map((change, position) => relationIn(id, change, opens(change, position), signal))
        : notice("No relation gained or lost a fact"),
    ];
  }

  const heading = html(
    "header.heading",
    null,
    html("div.title", null, html("h1", null, "Commits"), html("span.faint", null, "New ones appear as they are made")),
  );
  return {
    title: "Commits",
    element: html("div.view", null, heading, html("div.split", null, log.element, detail.element)),
    update() {
      log.show([chosen(), length(), sliders(), hypothesis()], drawLog);
      detail.show([chosen(), sliders(), hypothesis()], drawDetail);
    },
    destroy: () => {
      log.cancel();
      detail.cancel();
    },
  };
}

function relationIn(commit, change, mayOpen, signal) {
  const { relation, gained, lost, itemised } = change;
  if (!itemised && gained + lost > MOST_FETCHED) {
    const rowsAt = (id, text) =>
      html("a", { href: linkTo("relation", relation, { commit: id === latestCommit() ? null : id }) }, text);
    const links = [
      gained > 0 && [" ", rowsAt(commit, "See its rows"), "."],
      lost > 0 && commit > 1 && [" ", rowsAt(commit - 1, "See the rows that it had"), "."],
    ];
    return changedRelation(
      change,
      true,
      html("p.more", null, gained ? "It was built whole." : "It was dropped whole.", links),
    );
  }
  const facts = new Region();
  const element = changedRelation(change, mayOpen && gained + lost <= MOST_FETCHED, facts.element);
  const draw = async () =>
    changedFacts((await call("changes", { commit, relation }, signal)).facts, change, { then: commit });
  const load = () => element.open && facts.show(relation, draw);
  signal.addEventListener("abort", () => facts.cancel());
  element.addEventListener("toggle", load);
  load();
  return element;
}
