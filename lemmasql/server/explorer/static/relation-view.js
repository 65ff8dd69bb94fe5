// One relation: its rows, its rules, its SQL, and the graph around it.

import { NO_PROOF, changed, here, hypothesis, linkTo, sliders } from "./address.js";
import { SQL, coloured, RULES } from "./code.js";
import { button, fill, html, refill } from "./dom.js";
import { neighbourhood } from "./graph-view.js";
import { Region, notice } from "./region.js";
import { call, relationsAt } from "./server.js";
import { Table } from "./table.js";
import { choices } from "./widgets.js";

const TABS = { rows: "Rows", rules: "Rules", sql: "SQL", graph: "Graph" };
const STEPS = [1, 2, 3];

export function relationView(name) {
  const [title, tabs] = [new Region(), html("div")];
  const details = new Region(html("div.body"));
  const find = async () => (await relationsAt(sliders())).get(name);
  const table = new Table(name, { isBase: async () => Boolean((await find())?.base), whenEmpty });
  let updates = 0;

  function whenEmpty({ as_of }) {
    const whyNot = html("a", { href: linkTo("ask", "", { goal: name }) }, "Why not?");
    return notice(as_of ? `No rows hold at ${as_of}` : "There are no rows", whyNot);
  }

  async function drawTitle() {
    const relation = (await find().catch(() => null)) ?? {};
    const badges = Object.entries({ base: "base facts", derived: "derived", output: "output", temporal: "over time" });
    return [
      html(
        "div.title",
        null,
        html("h1.name", null, name),
        badges.map(([kind, text]) => relation[kind] && html(`span.badge.${kind}`, null, text)),
      ),
      relation.comment && html("p.comment", { title: relation.comment }, relation.comment),
    ];
  }

  async function drawDetails(tab, signal) {
    const relations = await relationsAt(sliders());
    const request = { name, known_at: sliders().known_at };
    if (!relations.has(name)) return missing(name);
    if (tab === "rules") return rules((await call("rules", request, signal)).rules, relations);
    if (tab === "sql") return sql((await call("sql", request, signal)).sql);
    const steps = Number(here().params.get("steps")) || 1;
    const drawn = await neighbourhood(relations, name, steps, signal);
    drawn.append(
      choices(
        "switch",
        "Steps",
        STEPS.map((count) => [count > 1 ? `${count} steps` : "1 step", changed({ steps: count }), count === steps]),
      ),
    );
    return drawn;
  }

  return {
    title: name,
    element: html(
      "div.view",
      null,
      html("header.heading.tabbed", null, title.element, tabs),
      table.element,
      details.element,
    ),
    async update() {
      const [{ params }, serial] = [here(), ++updates];
      const tab = Object.hasOwn(TABS, params.get("tab")) ? params.get("tab") : "rows";
      const link = (key) => changed({ tab: key === "rows" ? null : key, ...(key === "graph" && NO_PROOF) });
      refill(
        tabs,
        choices(
          "tabs",
          "About the relation",
          Object.entries(TABS).map(([key, label]) => [label, link(key), key === tab]),
        ),
      );
      title.show(sliders().known_at, drawTitle);
      const showsRows = tab === "rows" && Boolean(await find().catch(() => null));
      if (serial !== updates) return;
      table.element.hidden = !showsRows;
      details.element.hidden = showsRows;
      if (tab !== this.tab) {
        details.cancel();
        fill(details.element);
      }
      this.tab = tab;
      if (showsRows) table.update();
      else details.show([tab, sliders(), hypothesis(), params.get("steps")], (signal) => drawDetails(tab, signal));
    },
    destroy: () => {
      updates++;
      table.destroy();
      details.cancel();
    },
  };
}

function missing(name) {
  const { known_at } = sliders();
  const latest = known_at && html("a", { href: changed({ commit: null }) }, "Go to the latest commit");
  return notice(
    known_at ? `There was no relation ${name} at commit ${known_at}` : `There is no relation ${name}`,
    latest || "The list has those that there are.",
  );
}

function rules(listed, relations) {
  if (!listed.length) return notice("No rule declares it", "Its facts were added by hand.");
  const link = (other) => relations.has(other) && linkTo("relation", other, { tab: "rules" });
  const rule = ({ file, line, text }) =>
    html(
      "figure.rule",
      null,
      html("figcaption", null, `${file}:${line}`),
      html("pre", null, coloured(text, RULES, link)),
    );
  return html("div.scroll.padded", null, listed.map(rule));
}

function sql(text) {
  if (!text) return notice("No SQL derives it", "It has only base facts.");
  const copy =
    navigator.clipboard &&
    button("Copy", async ({ target }) => {
      await navigator.clipboard.writeText(text);
      target.textContent = "Copied";
    });
  const caption = html("figcaption", null, "As it is compiled, reading other relations by name", copy);
  return html(
    "div.scroll.padded",
    null,
    html("figure.rule", null, caption, html("pre.sql", { tabindex: 0 }, coloured(text, SQL))),
  );
}
