// The panel that says why a fact holds, or why not.

import { NO_PROOF, changed, go, here, hypothesis, sliders } from "./address.js";
import { fact } from "./code.js";
import { button, fill, html, refill, toSeconds } from "./dom.js";
import { proofPicture } from "./proof-picture.js";
import { markStruck, proofTree } from "./proof-tree.js";
import { Region } from "./region.js";
import { shared } from "./server.js";
import { choices } from "./widgets.js";

function asked() {
  const { params } = here();
  const isTried = params.has("tried");
  const common = {
    as_of: params.get("when") ?? sliders().as_of,
    known_at: isTried ? null : (params.get("then") ?? sliders().known_at),
    hypothesis: isTried ? hypothesis() : null,
    all: params.has("all"),
    limit: params.get("limit") ?? 50,
  };
  return params.getAll("why").map((text) => ({ fact: text, ...common }));
}

export function proofPanel(element) {
  const [bar, body] = [html("header.proof-bar"), new Region(html("div.proofs"))];
  fill(element, bar, body.element);

  function close() {
    if (element.contains(document.activeElement)) document.getElementById("view").focus();
    go(changed(NO_PROOF));
  }

  /** A tree that a new commit leaves as it was stays folded as it was. */
  const trees = [];
  function tree(lines, request, position) {
    const key = JSON.stringify([lines, request.limit]);
    if (trees[position]?.key !== key) trees[position] = { key, element: proofTree(lines, request) };
    return trees[position].element;
  }

  async function explanation(request, position, isPicture) {
    const answer = await shared("why", request);
    const drawn = isPicture ? await proofPicture(answer.lines) : tree(answer.lines, request, position);
    return [verdict(answer, request), drawn];
  }

  return {
    close,
    async update() {
      const [requests, { params }] = [asked(), here()];
      const isPicture = params.get("show") === "picture";
      element.hidden = !requests.length;
      element.classList.toggle("wide", isPicture);
      if (element.hidden) {
        body.cancel();
        fill(body.element);
        return;
      }
      const all = html("input", {
        type: "checkbox",
        checked: params.has("all"),
        "data-key": "all",
        onchange: () => go(changed({ all: all.checked ? 1 : null })),
      });
      refill(
        bar,
        choices("switch", "Style of the proof", [
          ["Tree", changed({ show: null }), !isPicture],
          ["Picture", changed({ show: "picture" }), isPicture],
        ]),
        html("label", null, all, "Every derivation"),
        button("×", close, { class: "quiet icon close", "aria-label": "Close the proof", title: "Close (Esc)" }),
      );
      await body.show([requests, isPicture], async () => {
        return (
          await Promise.all(requests.map((request, position) => explanation(request, position, isPicture)))
        ).flat();
      });
      markStruck(body.element);
    },
  };
}

function verdict({ fact: text, holds, several, as_of, intervals }, request) {
  const verb = request.hypothesis ? ["Would hold", "Would not hold"] : ["Holds", "Does not hold"];
  const when = [
    as_of && (request.as_of ? `at ${toSeconds(as_of)}` : "now"),
    request.known_at && `as known at commit ${request.known_at}`,
    several && "as one of several matches",
  ];
  const stretch = ([from, to]) => {
    const words =
      [from && `${to ? "from" : "since"} ${toSeconds(from)}`, to && `until ${toSeconds(to)}`]
        .filter(Boolean)
        .join(" ") || "always";
    return from
      ? button(words, () => go(changed({ when: from })), { class: "stretch", title: "Explain it as it began" })
      : html("span.stretch", null, words);
  };
  return html(
    "header.verdict",
    null,
    html("h2", null, html("span.question", null, holds ? "Why" : "Why not"), " ", fact(text)),
    html(
      "p",
      null,
      html(`span.badge.${holds ? "holds" : "fails"}`, null, verb[holds ? 0 : 1]),
      html("span.faint", null, when.filter(Boolean).join(", ")),
    ),
    intervals.length > 0 && html("p", null, html("span.faint", null, "Valid"), intervals.map(stretch)),
  );
}
