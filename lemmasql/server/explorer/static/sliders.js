// The two sliders: when facts hold, and what the store knew.

import { changed, go, here, linkTo, sliders } from "./address.js";
import { button, debounced, fill, html, number, toSeconds } from "./dom.js";
import { latestCommit, store } from "./server.js";
import { withoutInterval } from "./table.js";

const SETTLED = 120; // milliseconds
const DAY = 86_400_000;
const MOST_TICKS = 60;

const milliseconds = (time) => Date.parse(time.length > 10 ? `${time.replace(" ", "T").replace(/Z$/, "")}Z` : time);
const written = (time) => new Date(time).toISOString().slice(0, 19).replace("T", " ").replace(" 00:00:00", "");

/** The slider stops a day before the first change, at each change, and now. */
function stops() {
  if (!store.instants.length) return [];
  const before = written(Math.floor(milliseconds(store.instants[0]) / DAY - 1) * DAY);
  const later = store.instants.filter((time) => milliseconds(time) > Date.now());
  return [before, ...store.instants.slice(0, store.instants.length - later.length), "now", ...later];
}

function slider(label, onMove, onSettle) {
  const settle = debounced(() => {
    parts.isMoving = false;
    onSettle(Number(input.value));
  }, SETTLED);
  function oninput() {
    parts.isMoving = true;
    onMove(Number(input.value));
    settle();
  }
  const input = html("input", { type: "range", "aria-label": label, oninput });
  const ticks = html("div.ticks", { "aria-hidden": "true" });
  const parts = {
    input,
    element: html("div.track", null, ticks, input),
    isMoving: false,
    set(min, max, value) {
      Object.assign(input, { min, max, disabled: max <= min });
      if (!parts.isMoving) input.value = value;
      fill(ticks, max > min && max - min < MOST_TICKS && Array.from({ length: max - min + 1 }, () => html("i")));
    },
  };
  return parts;
}

function validTime() {
  function choose(time, gesture) {
    const at = time === "now" ? written(Date.now() + 1000) : time;
    go(changed({ at, when: null, page: null, ...withoutInterval() }), gesture);
  }
  const describe = (text) => {
    typed.value = toSeconds(text);
    track.input.ariaValueText = text || "all time";
  };
  const track = slider(
    "Valid time",
    (position) => describe(stops()[position]),
    (position) => choose(stops()[position], "valid time"),
  );
  const typed = html("input.instant", {
    "aria-label": "Instant, in UTC",
    placeholder: "All time",
    title: "A date or time in UTC, or now",
    onchange: () => choose(typed.value.trim()),
  });
  let shown; // the instant that was last written into the box, which must not replace one that is being typed
  const reset = button("Reset", () => choose(null), { "aria-label": "Show all time" });
  const element = html(
    "div.slider",
    { role: "group", "aria-label": "When facts hold" },
    html("span.label", null, "Valid at"),
    track.element,
    typed,
    reset,
  );
  return {
    element,
    update() {
      const [at, all] = [sliders().as_of, stops()];
      const passed = (stop) => (stop === "now" ? Date.now() - 60_000 : milliseconds(stop)) <= milliseconds(at);
      element.hidden = !all.length && !at;
      element.classList.toggle("is-set", at !== null);
      reset.disabled = !at;
      track.set(0, all.length - 1, at ? Math.max(0, all.findLastIndex(passed)) : all.indexOf("now"));
      if (!track.isMoving && at !== shown) {
        shown = at;
        describe(at ?? "");
      }
    },
  };
}

function commits() {
  function choose(id) {
    const changes = { commit: id === latestCommit() ? null : id, then: null };
    go(here().view === "commits" ? linkTo("commits", "", changes) : changed(changes), "commit");
  }
  function describe(id) {
    const commit = store.commits.find((other) => other.id === id);
    const text = `${number(id)} of ${number(latestCommit())}`;
    fill(caption, html("b", null, text), commit && html("span.faint", null, commit.summary));
    Object.assign(caption, {
      href: linkTo("commits", id),
      title: commit ? `${toSeconds(commit.time)} UTC: ${commit.summary}` : "",
    });
    track.input.ariaValueText = `commit ${text}`;
  }
  const track = slider("Commit", describe, choose);
  const caption = html("a.caption");
  const reset = button("Latest", () => choose(latestCommit()));
  const element = html(
    "div.slider",
    { role: "group", "aria-label": "What the store knew" },
    html("span.label", null, "Commit"),
    track.element,
    caption,
    reset,
  );
  return {
    element,
    update() {
      const chosen = sliders().known_at;
      element.classList.toggle("is-set", chosen !== null);
      reset.disabled = chosen === null;
      track.set(Math.min(1, latestCommit()), latestCommit(), chosen ?? latestCommit());
      if (!track.isMoving) describe(Number(chosen) || latestCommit());
    },
  };
}

export function timeBar(element) {
  const parts = [validTime(), commits()];
  fill(
    element,
    parts.map((part) => part.element),
  );
  return { update: () => parts.forEach((part) => part.update()) };
}
