// The answers to a goal. A single answer is proved at once, and no answer gives why not.

import { here, proofLink, replaceWith } from "./address.js";
import { fact } from "./code.js";
import { html } from "./dom.js";
import { Region, notice } from "./region.js";
import { call } from "./server.js";
import { Table } from "./table.js";

export function askView(goal) {
  if (!goal) return { title: "Ask", element: notice("Type a goal in the box above"), update() {}, destroy() {} };
  const miss = new Region();
  let isNew = !here().params.has("why");

  /** Only on arrival, or the proof could never be closed. */
  function explain(facts, when) {
    if (isNew && facts.length) replaceWith(proofLink(facts, { when }));
    isNew = false;
  }

  function whenEmpty(request) {
    miss.show(request, async (signal) => {
      const found = await call("miss", request, signal);
      if (!found.fact)
        return html(
          "p",
          null,
          "No single fact is missing: what fails is a test, a negation, a choice between alternatives or an atom with a time.",
        );
      explain([found.fact], found.when);
      return html(
        "p",
        null,
        "Nothing matches ",
        html("a", { href: proofLink(found.fact, { when: found.when }) }, fact(found.fact)),
        ".",
      );
    });
    return html("div.notice", null, html("h2", null, "No answer"), miss.element);
  }

  const hint = html("p.comment", { hidden: true }, "To see a proof, ask for one fact, and set its time with the slider.");
  function onPage({ total, rows }) {
    hint.hidden = !rows.length || rows[0].facts.length > 0;
    if (rows.length) explain(total === 1 ? rows[0].facts : [], rows[0].when);
  }

  const table = new Table(goal, { whenEmpty, onPage });
  const heading = html(
    "header.heading",
    null,
    html("div.title", null, html("h1", null, "Answers")),
    html("p.goal", null, fact(goal)),
    hint,
  );
  return {
    title: goal,
    element: html("div.view", null, heading, table.element),
    update: () => table.update(),
    destroy: () => {
      table.destroy();
      miss.cancel();
    },
  };
}
