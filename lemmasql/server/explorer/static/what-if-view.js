// Facts struck out and added, and what would follow. Nothing is saved.

import { NO_PROOF, changed, go, hypothesis, sliders, toggleStrike } from "./address.js";
import { changedFacts, changedRelation } from "./changes.js";
import { fact } from "./code.js";
import { button, counted, html, refill } from "./dom.js";
import { BASE_FACTS, editor } from "./editor.js";
import { Region, notice } from "./region.js";
import { call } from "./server.js";

const MOST_OPEN = 12; // relations

export function whatIfView() {
  const [struck, box, outcome] = [
    html("div.struck-list"),
    html("div.editor.lines"),
    new Region(html("div.scroll.padded")),
  ];
  const onSubmit = (add) => go(changed({ add, ...NO_PROOF }));
  const facts = editor(box, {
    label: "Facts to add",
    placeholder: "Facts, as in a rule file",
    completions: BASE_FACTS,
    hasLines: true,
    onSubmit,
  });
  const clear = button("Start again", () => go(changed({ add: null, strike: null, ...NO_PROOF })), { class: "quiet" });
  const form = html(
    "div.hypothesis",
    null,
    html("h2", null, "Struck out"),
    struck,
    html("h2", null, "Added"),
    box,
    html("div.actions", null, button("Try", facts.submit, { class: "primary", title: "Ctrl-Enter" }), clear),
  );

  async function draw(signal) {
    const tried = hypothesis();
    if (!tried.add && !tried.strike.length)
      return notice(
        "Nothing is being tried",
        "Strike out a base fact or add one, to see what would be gained and lost.",
      );
    const { changes, warnings } = await call("what-if", tried, signal);
    const total = (side) => changes.reduce((sum, change) => sum + change[side], 0);
    const { as_of, known_at } = sliders();
    return [
      changes.length > 0 &&
        html(
          "div.title",
          null,
          html(
            "h2",
            null,
            `${counted(total("gained"), "fact")} would be gained, and ${counted(total("lost"), "fact")} lost`,
          ),
        ),
      (as_of || known_at) &&
        html("p.comment", null, "This is tried on the latest commit and over all time, wherever the sliders stand."),
      warnings.map((warning) => html("pre.warning", null, warning)),
      changes.map((change, position) =>
        changedRelation(change, position < MOST_OPEN, changedFacts(change.facts, change, { tried: 1 })),
      ),
      !changes.length && notice("Nothing would change"),
    ];
  }

  const heading = html(
    "header.heading",
    null,
    html("div.title", null, html("h1", null, "What if"), html("span.faint", null, "Nothing is saved")),
  );
  return {
    title: "What if",
    element: html("div.view", null, heading, html("div.split", null, form, outcome.element)),
    update() {
      const { add, strike } = hypothesis();
      const line = (text) =>
        html(
          "div.struck-fact",
          null,
          fact(text),
          button("×", () => toggleStrike(text), {
            class: "quiet icon",
            "aria-label": `Restore ${text}`,
            title: "Restore",
          }),
        );
      refill(
        struck,
        strike.length ? strike.map(line) : html("p.faint", null, "Strike out a base fact in its table, or in a proof."),
      );
      facts.follow(add);
      clear.hidden = !add && !strike.length;
      outcome.show([hypothesis(), sliders()], draw);
    },
    destroy: () => {
      facts.destroy();
      outcome.cancel();
    },
  };
}
