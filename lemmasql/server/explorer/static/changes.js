// What relations gained and lost, in a commit or in a what-if.

import { proofLink } from "./address.js";
import { fact } from "./code.js";
import { counted, html } from "./dom.js";
import { tally } from "./widgets.js";

/** A click on a fact explains it. `context` has the parameters that say in which state of the store. */
export function changedFacts(facts, { gained, lost }, context) {
  const line = ({ change, fact: text, interval, when }) => {
    // The address is made late, since the view's own parameters may change while the list stays.
    const aim = ({ currentTarget }) => (currentTarget.href = proofLink(text, { when, ...context }));
    const sign = html("span.sign", { role: "img", "aria-label": change }, change === "gained" ? "+" : "−");
    const attributes = { href: proofLink(text, { when, ...context }), onclick: aim, onpointerenter: aim };
    return html(`a.change.${change}`, attributes, sign, fact(text), interval && html("span.interval", null, interval));
  };
  const left = gained + lost - facts.length;
  return [facts.map(line), left > 0 && html("p.more", null, `${counted(left, "more fact")} not listed`)];
}

export function changedRelation(change, isOpen, ...content) {
  const summary = html(
    "summary",
    { "data-key": change.relation },
    html("span.name", null, change.relation),
    tally(change),
  );
  return html("details.changed", { open: isOpen }, summary, content);
}
