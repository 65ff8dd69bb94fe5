// Which relations read which. A small program is one picture. A large one is a map of names, step by step, from which
// one goes to the picture around a relation.

import { changed, here, hypothesis, linkTo, sliders } from "./address.js";
import { button, counted, html, refill } from "./dom.js";
import { picture } from "./picture.js";
import { Region, notice } from "./region.js";
import { relationsAt } from "./server.js";
import { choices, dot, inRows, kindOfRelation, writeSizes } from "./widgets.js";

const MOST_PICTURED = 60; // relations, unless the reader asks for the picture

export function graphView() {
  const [heading, body] = [html("header.heading"), new Region(html("div.body"))];

  async function draw(signal) {
    const relations = await relationsAt(sliders());
    const isLarge = relations.size > MOST_PICTURED;
    const style = here().params.get("as") ?? (isLarge ? "map" : "picture");
    const styles = [
      ["Picture", "picture"],
      ["Map", "map"],
    ].map(([label, as]) => [label, changed({ as }), as === style]);
    const derived = [...relations.values()].filter((relation) => relation.derived).length;
    const summary = html("span.faint", null, `${counted(relations.size, "relation")}, ${derived} derived`);
    refill(heading, html("div.title", null, html("h1", null, "Graph"), summary, choices("switch", "Style", styles)));
    if (!relations.size)
      return notice("There are no relations yet", [
        "Add some with ",
        html("code", null, "lemmasql rules add FILE"),
        ", and they will appear here.",
      ]);
    if (style === "map") return map(relations, signal);
    return relationPicture([...relations.values()], {
      signal,
      fitted: isLarge,
      linkOf: (name) => linkTo("relation", name),
    });
  }

  return {
    title: "Graph",
    element: html("div.view", null, heading, body.element),
    update: () => body.show([sliders(), hypothesis(), here().params.get("as")], draw),
    destroy: () => body.cancel(),
  };
}

async function relationPicture(relations, { signal, linkOf, focus, fitted, isDrawn = () => true }) {
  const positions = new Map(relations.map(({ name }, position) => [name, position]));
  const boxes = relations.map((relation) => ({
    title: relation.name,
    note: "\u2007".repeat(10), // figure spaces, which keep room for the size
    kind: kindOfRelation(relation) + (relation.name === focus ? " focus" : ""),
    href: linkOf(relation.name),
  }));
  const arrows = relations.flatMap(({ name, reads }) =>
    reads
      .filter(([read]) => positions.has(read) && isDrawn(read, name))
      .map(([read, how]) => ({ from: positions.get(read), to: positions.get(name), kind: how })),
  );
  const drawn = await picture({
    boxes,
    arrows,
    direction: "LR",
    label: "The graph of relations",
    start: positions.get(focus),
    fitted,
  });
  const notes = drawn.querySelectorAll(".note");
  writeSizes(
    relations.map(({ name }, position) => [name, notes[position]]),
    sliders(),
    signal,
    inRows,
  );
  drawn.append(legend(new Set([...relations.map(kindOfRelation), ...arrows.map(({ kind }) => kind)])));
  return drawn;
}

function legend(kinds) {
  const boxes = Object.entries({ base: "base facts", derived: "derived", output: "output" }).map(([kind, text]) => [
    kind,
    dot(kind),
    text,
  ]);
  const lines = Object.entries({ not: "negated", aggregate: "aggregated" }).map(([kind, text]) => [
    kind,
    html(`span.sample.${kind}`),
    text,
  ]);
  return html(
    "div.legend",
    null,
    [...boxes, ...lines].map(([kind, ...parts]) => kinds.has(kind) && html("span", null, parts)),
  );
}

/** The relations within some steps of one, upstream and downstream. Only arrows on such a way are drawn. */
export function neighbourhood(relations, focus, steps, signal) {
  const [near, ways] = [new Set([focus]), new Set()];
  const way = (from, to) => JSON.stringify([from, to]);
  for (const isUpstream of [true, false]) {
    const distances = new Map([[focus, 0]]);
    for (const [name, distance] of distances) {
      const { reads, readers } = relations.get(name);
      for (const next of distance < steps ? (isUpstream ? reads.map(([read]) => read) : readers) : []) {
        if (!distances.has(next)) distances.set(next, distance + 1);
        near.add(next);
        ways.add(isUpstream ? way(next, name) : way(name, next));
      }
    }
  }
  const linkOf = (name) =>
    linkTo("relation", name, name === focus ? {} : { tab: "graph", steps: here().params.get("steps") });
  return relationPicture(
    [...near].map((name) => relations.get(name)),
    { signal, linkOf, focus, isDrawn: (from, to) => ways.has(way(from, to)) },
  );
}

/** A stratum is one step after the latest of those that it reads. The relations come in the order of their strata. */
function inSteps(relations) {
  const steps = [];
  const stepOf = new Map();
  for (const [stratum, members] of Map.groupBy(relations.values(), (relation) => relation.stratum)) {
    const earlier = members.flatMap(({ reads }) => reads.map(([read]) => stepOf.get(read) ?? 0));
    const step = stratum && 1 + earlier.reduce((a, b) => Math.max(a, b), 0);
    for (const { name } of members) stepOf.set(name, step);
    (steps[step] ??= []).push(...(stratum ? [members] : members.map((member) => [member])));
  }
  return steps;
}

function map(relations, signal) {
  const [chips, sizes] = [new Map(), new Map()];
  const hint = "Point at a relation to see what it reads and what reads it. Open one for the picture around it.";
  const status = html("p.map-status", null, hint);

  function highlight(relation) {
    const [reads, readers] = [new Set(relation?.reads.map(([read]) => read)), new Set(relation?.readers)];
    for (const [name, chip] of chips) {
      chip.classList.toggle("is-read", reads.has(name));
      chip.classList.toggle("is-reader", readers.has(name));
    }
    const told = relation && [
      html("code", null, relation.name),
      html("span.is-read", null, `reads ${reads.size}`),
      html("span.is-reader", null, `is read by ${readers.size}`),
    ];
    refill(status, told ?? hint);
  }

  function chip(relation) {
    const [on, off, { name }] = [() => highlight(relation), () => highlight(null), relation];
    sizes.set(name, html("span.size"));
    const attributes = {
      href: linkTo("relation", name, { tab: "graph" }),
      "data-key": name,
      onpointerenter: on,
      onfocus: on,
      onpointerleave: off,
      onblur: off,
    };
    chips.set(name, html("a.chip", attributes, dot(kindOfRelation(relation)), name, sizes.get(name)));
    return chips.get(name);
  }

  const byName = (a, b) => a.name.localeCompare(b.name, "en");
  const listed = (members) => html("div.chips", null, members.sort(byName).map(chip));
  const steps = inSteps(relations).flatMap((strata, step) => {
    const [title, cycles] = [step ? `Step ${step}` : "Base facts", strata.filter((members) => members.length > 1)];
    const alone = listed(strata.filter((members) => members.length === 1).flat());
    const recursions = cycles.map((members) =>
      html("div.cycle", null, html("h3", null, `A recursion of ${members.length}`), listed(members)),
    );
    return {
      step,
      title,
      size: strata.flat().length,
      section: html("section", null, html("h2", null, title), html("div", null, alone, recursions)),
    };
  });
  writeSizes(sizes, sliders(), signal);
  return [
    steps.length > 1 && stepBars(steps),
    status,
    html(
      "div.map",
      null,
      steps.map(({ section }) => section),
    ),
  ];
}

/** The shape of the whole program: how many relations each step has. A bar leads to its step. */
function stepBars(steps) {
  const largest = Math.max(...steps.map(({ size }) => size));
  const bars = steps.map(({ step, title, size, section }) => {
    const [bar, label] = [html(step ? "i.derived" : "i.base"), `${title}: ${counted(size, "relation")}`];
    bar.style.height = `${Math.max(2, (38 * size) / largest)}px`;
    return button([bar, step ? String(step) : "base"], () => section.scrollIntoView(), {
      class: "quiet",
      title: label,
      "aria-label": label,
    });
  });
  return html("nav.steps", { "aria-label": "Steps" }, bars);
}
