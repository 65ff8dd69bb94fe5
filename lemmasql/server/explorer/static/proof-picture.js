// An explanation as a picture, in which a fact that is used several times appears once.

import { counted, html } from "./dom.js";
import { picture } from "./picture.js";
import { nested, textOf } from "./proof-tree.js";

const MOST_BOXES = 150;

export async function proofPicture(lines) {
  const root = nested(lines);
  // The tree spells a step out in one place, and refers to it in the others.
  const spelt = new Map();
  for (const pending = [root]; pending.length;) {
    const line = pending.pop();
    if (line.step !== undefined && line.kind !== "repeat") spelt.set(line.step, line);
    for (const child of line.children) pending.push(child);
  }
  const resolved = (line) => (line.kind === "chain" ? line.children[0] : (spelt.get(line.step) ?? line));

  const [positions, arrows] = [new Map([[root, 0]]), []];
  let isCut = false;
  for (const [line, to] of positions) {
    for (const premise of new Set(line.children.map(resolved))) {
      if (!positions.has(premise) && positions.size < MOST_BOXES) positions.set(premise, positions.size);
      if (positions.has(premise))
        arrows.push({ from: positions.get(premise), to, kind: premise.kind === "absence" ? "not" : "" });
      else isCut = true;
    }
  }
  const boxes = [...positions.keys()].map((line) => ({
    title: textOf(line),
    note: line.note || undefined,
    kind: line.kind + (line === root ? " focus" : ""),
  }));
  const drawn = await picture({ boxes, arrows, direction: "BT", label: "The explanation as a picture" });
  if (isCut)
    drawn.append(
      html("div.legend", null, `These are the nearest ${counted(MOST_BOXES, "step")}. The tree has them all.`),
    );
  return drawn;
}
