// The list of relations.

import { here, hypothesis, linkTo, sliders } from "./address.js";
import { fill, html, roving } from "./dom.js";
import { Region } from "./region.js";
import { relationsAt } from "./server.js";
import { dot, kindOfRelation, writeSizes } from "./widgets.js";

const GROUPS = { output: "Outputs", derived: "Derived", base: "Base facts" };

/** Where there is no room, the component in front of a Soufflé name is cut before the name itself. */
function nameOf(name) {
  const start = name.lastIndexOf(".") + 1;
  return html(
    "span.name",
    null,
    start > 0 && html("span.component", null, name.slice(0, start)),
    html("span", null, name.slice(start)),
  );
}

export function sidebar(element) {
  const list = new Region(html("div.list", { tabindex: -1 }));
  const links = () => [...list.element.querySelectorAll("a")];
  const finder = html("input", {
    type: "search",
    placeholder: "Find a relation",
    "aria-label": "Find a relation",
    oninput: narrow,
    onkeydown: enter,
  });
  const none = html("p.faint.none", { hidden: true }, "No relation has that in its name.");
  fill(element, finder, none, list.element);
  roving(list.element, "a");

  function narrow() {
    const wanted = finder.value.trim().toLowerCase();
    const { view, subject } = here();
    for (const link of links()) {
      link.hidden = !link.dataset.key.toLowerCase().includes(wanted);
      link.ariaCurrent = view === "relation" && link.dataset.key === subject ? "page" : null;
      link.tabIndex = -1;
    }
    const shown = links().filter((link) => !link.hidden);
    const stop =
      shown.find((link) => link === document.activeElement) ?? shown.find((link) => link.ariaCurrent) ?? shown[0];
    if (stop) stop.tabIndex = 0;
    none.hidden = !wanted || shown.length > 0;
  }

  function enter(event) {
    const shown = links().filter((link) => !link.hidden);
    const best = shown.find((link) => link.dataset.key === finder.value.trim()) ?? shown[0];
    if (event.key === "ArrowDown") {
      event.preventDefault();
      shown[0]?.focus();
    }
    if (event.key === "Enter" && best) {
      best.click();
      document.getElementById("view").focus();
    }
  }

  async function draw(signal) {
    const relations = [...(await relationsAt(sliders())).values()].sort((a, b) => a.name.localeCompare(b.name, "en"));
    const sizes = new Map(relations.map(({ name }) => [name, html("span.size")]));
    const lengths = relations.map(({ name }) => name.length).sort((a, b) => a - b);
    element.parentElement.style.setProperty("--usual-name", lengths[Math.floor(lengths.length * 0.75)] ?? 0);
    writeSizes(sizes, sliders(), signal);
    return Object.entries(GROUPS).map(([kind, title]) => {
      const link = ({ name }) =>
        html(
          "a",
          { href: linkTo("relation", name), "data-key": name, title: name },
          dot(kind),
          nameOf(name),
          sizes.get(name),
        );
      return html(
        "section",
        null,
        html("h2", null, title),
        relations.filter((relation) => kindOfRelation(relation) === kind).map(link),
      );
    });
  }

  let revealed = "";
  return {
    focus: () => {
      finder.focus();
      finder.select();
    },
    async update() {
      await list.show([sliders(), hypothesis()], draw);
      narrow();
      const current = list.element.querySelector("[aria-current]");
      if (current && current.dataset.key !== revealed) current.scrollIntoView({ block: "nearest" });
      revealed = current?.dataset.key;
    },
  };
}
