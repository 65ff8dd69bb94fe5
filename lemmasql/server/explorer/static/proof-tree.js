// An explanation as a tree that folds. The server sends its lines in order, each with its depth.

import { changed, go, hypothesis, toggleStrike } from "./address.js";
import { coloured, fact } from "./code.js";
import { button, html, roving } from "./dom.js";

const MOST_OPEN = 80; // lines, at first
const AT_A_TIME = 200; // children of one line
const MOST_SOLUTIONS = 5000;
const PROSE = new Set(["chain", "gap", "rule", "alternative"]);

/** Gives each line its `children`, and returns the first. Only the first line to use a rule `quotes` it. */
export function nested(lines) {
  const [path, totals, quoted] = [[], [], new Set()];
  for (const line of lines) {
    const quotes = line.rule && !quoted.has(line.rule.text);
    quoted.add(line.rule?.text);
    path[line.depth] = { ...line, quotes, children: [] };
    path[line.depth - 1]?.children.push(path[line.depth]);
    if (line.kind === "total") totals.push(path[line.depth]);
  }
  // A line for the only solution of a total would just say its value again.
  for (const total of totals) {
    const [only, ...others] = total.children;
    if (only?.kind === "contribution" && !only.note && !others.length) total.children = only.children;
  }
  return path[0];
}

/** A gap's text ends with a hint for the command line. */
export const textOf = (line) => (line.kind === "gap" ? line.text.replace(/; raise --limit.*/, "") : line.text);

export function proofTree(lines, request) {
  const depths = lines.map((line) => line.depth).sort((a, b) => a - b);
  const openAbove = lines.length > MOST_OPEN ? Math.max(1, depths[MOST_OPEN] - 1) : Infinity;
  const tree = html(
    "ul.tree",
    { role: "tree", "aria-label": "Steps", onkeydown: steer },
    item(nested(lines), { openAbove, request }),
  );
  tree.firstChild.tabIndex = 0;
  roving(tree, "[role=treeitem]");
  return tree;
}

function item(line, context) {
  const isBranch = line.children.length > 0;
  const canStrike = line.kind === "base" && line.relation !== undefined;
  const text =
    PROSE.has(line.kind) && line.note !== "not reached" ? html("span.prose", null, textOf(line)) : fact(line.text);
  const canGrow = textOf(line) !== line.text && context.request.limit < MOST_SOLUTIONS;
  const more = () => go(changed({ limit: Math.min(MOST_SOLUTIONS, context.request.limit * 10) }));
  const row = html(
    "div.line",
    {
      onclick: ({ target }) =>
        isBranch && !target.closest("button") && getSelection().isCollapsed && fold(element.ariaExpanded === "false"),
    },
    html("span.mark", { "aria-hidden": "true" }),
    html(
      "div.said",
      null,
      text,
      line.note && html("span.note", { title: line.rule?.text }, clauses(line.note)),
      line.kind === "contribution" && html("code.preview", null, line.children.map(textOf).join(", ")),
      line.quotes && html("code.rule-text", null, coloured(line.rule.text.replace(/\s*\n\s*/g, " "))),
    ),
    canStrike &&
      button("Strike out", () => toggleStrike(line.text), {
        class: "quiet strike",
        tabindex: -1,
        "data-fact": line.text,
      }),
    canGrow && button("Show more", more, { tabindex: -1 }),
  );
  const element = html(
    `li.${line.kind}`,
    {
      role: "treeitem",
      tabindex: -1,
      "aria-label": `${textOf(line)} ${line.note}`,
      onfold: (event) => isBranch && fold(event.detail),
    },
    row,
  );

  /** Children are drawn when they are first shown, since a proof may have many thousands. */
  function fold(isOpen) {
    if (isOpen && !element.querySelector("ul")) element.append(children(line.children, context));
    element.ariaExpanded = String(isOpen);
    if (element.isConnected) markStruck(element);
  }

  if (isBranch) fold(line.depth < context.openAbove);
  return element;
}

/** A note wraps between its clauses if it can, and so not in the middle of a date. */
const clauses = (note) => note.split(/(?<=, )(?=valid |commit )/).map((clause) => html("span", null, clause));

function children(lines, context) {
  const group = html("ul", { role: "group" });
  function grow(from) {
    group.append(...lines.slice(from, from + AT_A_TIME).map((line) => item(line, context)));
    const left = lines.length - from - AT_A_TIME;
    if (left <= 0) return;
    const more = button(
      `Show more of the other ${left}`,
      () => {
        grow(from + AT_A_TIME);
        rest.nextSibling.focus();
        rest.remove();
      },
      { tabindex: -1 },
    );
    const rest = html("li.gap", { role: "treeitem", tabindex: -1 }, html("div.line", null, more));
    group.append(rest);
  }
  grow(0);
  return group;
}

function steer(event) {
  const { key, target } = event;
  if (target.role !== "treeitem" || event.ctrlKey || event.metaKey || event.altKey) return;
  const fold = (detail) => target.dispatchEvent(new CustomEvent("fold", { detail }));
  const isOpen = target.ariaExpanded === "true";
  const isPressed = key === "Enter" || key === " ";
  if (key === "ArrowRight" && isOpen) target.querySelector("[role=treeitem]").focus();
  else if (key === "ArrowLeft" && !isOpen) target.parentElement.closest("[role=treeitem]")?.focus();
  else if (key === "ArrowRight" || key === "ArrowLeft" || (isPressed && target.ariaExpanded)) fold(!isOpen);
  else if (isPressed) target.firstChild.querySelector("button:not(.strike)")?.click();
  else if (key === "x") target.firstChild.querySelector(".strike")?.click();
  else return;
  event.preventDefault();
}

export function markStruck(element) {
  const { strike } = hypothesis();
  for (const control of element.querySelectorAll("button.strike")) {
    const isStruck = strike.includes(control.dataset.fact);
    control.textContent = isStruck ? "Restore" : "Strike out";
    control.parentElement.classList.toggle("is-struck", isStruck);
  }
}
