// Small parts that several views have.

import { compact, counted, html, number } from "./dom.js";
import { sizesAt } from "./server.js";

/** Each choice is a label, its address, and whether it is the current one. */
export function choices(style, label, listed) {
  const links = listed.map(([text, href, isCurrent]) => html("a", { href, "aria-current": isCurrent && "page" }, text));
  return html(`nav.${style}`, { "aria-label": label }, links);
}

export const kindOfRelation = (relation) => (relation.output ? "output" : relation.derived ? "derived" : "base");
export const dot = (kind) => html(`span.dot.${kind}`, { "aria-hidden": "true" });

export function tally({ gained, lost }) {
  return html(
    "span.tally",
    null,
    gained > 0 && html("span.gained", { title: "gained" }, `+${number(gained)}`),
    lost > 0 && html("span.lost", { title: "lost" }, `−${number(lost)}`),
  );
}

/** Sizes come later than names, as those of an earlier commit must be derived again. `labels` are elements by name. */
export async function writeSizes(labels, when, signal, written = compact) {
  const sizes = await sizesAt(when).catch(() => new Map());
  if (signal.aborted) return;
  for (const [name, label] of labels) {
    label.textContent = sizes.has(name) ? written(sizes.get(name)) : "";
    label.closest("a")?.classList.toggle("is-empty", sizes.get(name) === 0);
  }
}

export const inRows = (size) => (size < 10_000 ? counted(size, "row") : `${compact(size)} rows`);
