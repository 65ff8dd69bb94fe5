// Boxes and arrows that can be dragged and zoomed. The server's Graphviz says where they go.

import { button, html, svg } from "./dom.js";
import { shared } from "./server.js";

const LONGEST_LINE = 54; // characters
const READABLE = 0.72; // A picture starts no smaller than this, even if it then does not fit.
const FAR = 0.25; // Smaller than this, no text can be read, and boxes are drawn solid.
const LARGEST_FIT = 1.15;
const MARGIN = 24;
const STEP = 60; // pixels for an arrow key
const cameras = new Map();
const ruler = document.createElement("canvas").getContext("2d");

const shortened = (text) => (text.length > LONGEST_LINE ? `${text.slice(0, LONGEST_LINE - 1)}…` : text);

function sizeOf({ title, note }) {
  const style = getComputedStyle(document.body);
  const widthOf = (text, font) => {
    ruler.font = font;
    return ruler.measureText(shortened(text)).width;
  };
  const width = Math.max(
    widthOf(title, `600 13px ${style.getPropertyValue("--mono")}`),
    widthOf(note ?? "", `11px ${style.fontFamily}`),
  );
  return [Math.ceil(Math.max(width + 26, 76)), note === undefined ? 30 : 46];
}

/**
 * A box has a `title`, a `kind` and perhaps a `note` and an `href`. An arrow goes `from` one box `to` another, by their
 * positions, and has a `kind`. If the picture is too large to read whole, it starts at the box at position `start`.
 */
export async function picture({ boxes, arrows, direction, label, start = 0, fitted = false }) {
  const sizes = boxes.map(sizeOf);
  const layout = await shared("layout", { boxes: sizes, arrows: arrows.map(({ from, to }) => [from, to]), direction });
  const paths = arrows.map(({ kind }, position) => svg("path", { class: `arrow ${kind}`, d: layout.arrows[position] }));
  const shapes = boxes.map((box, position) => drawBox(box, sizes[position], layout.boxes[position]));
  const scene = svg("g", null, paths, shapes);
  const tip = svg("path", { d: "M0,0.8 L8,4 L0,7.2 z", fill: "context-stroke" });
  const marker = svg(
    "marker",
    {
      id: "tip",
      viewBox: "0 0 8 8",
      refX: 7.5,
      refY: 4,
      markerWidth: 8,
      markerHeight: 8,
      markerUnits: "userSpaceOnUse",
      orient: "auto",
    },
    tip,
  );
  const canvas = svg("svg", { tabindex: 0, role: "group", "aria-label": label }, svg("defs", null, marker), scene);
  const camera = new Camera(canvas, scene, layout.size, layout.boxes[start], fitted ? 0 : READABLE);
  // A picture that is drawn again, as after a commit, stays where the reader has moved it.
  const [key, earlier] = [JSON.stringify([layout.boxes, start]), cameras.get(label)];
  if (earlier?.key === key && earlier.camera.isMoved)
    camera.set(earlier.camera.x, earlier.camera.y, earlier.camera.scale);
  cameras.set(label, { key, camera });

  function highlight(position) {
    const near = new Set([position]);
    arrows.forEach(({ from, to }, index) => {
      const touches = from === position || to === position;
      paths[index].classList.toggle("near", touches);
      if (touches) near.add(from).add(to);
    });
    shapes.forEach((shape, index) => shape.classList.toggle("near", near.has(index)));
    scene.classList.toggle("highlighting", position !== null);
  }

  shapes.forEach((shape, position) => {
    for (const event of ["pointerenter", "focus"]) shape.addEventListener(event, () => highlight(position));
    for (const event of ["pointerleave", "blur"]) shape.addEventListener(event, () => highlight(null));
    shape.addEventListener("focus", () => shape.matches(":focus-visible") && camera.reveal(layout.boxes[position]));
  });
  const control = (sign, name, action) => button(sign, action, { "aria-label": name, title: name });
  const zoom = [
    control("+", "Zoom in", () => camera.zoom(1.3)),
    control("−", "Zoom out", () => camera.zoom(1 / 1.3)),
    control("Fit", "Fit the picture", () => camera.fit(0)),
  ];
  return html("div.picture", null, canvas, html("div.zoom", null, zoom));
}

function drawBox({ title, note, kind, href, name }, [width, height], [x, y]) {
  return svg(
    href ? "a" : "g",
    { class: `box ${kind}`, href, "data-key": name ?? title, transform: `translate(${x} ${y})` },
    svg("title", null, [title, note].filter(Boolean).join("\n")),
    svg("rect", { x: -width / 2, y: -height / 2, width, height, rx: 7 }),
    svg("text", { class: "title", y: note === undefined ? 4.5 : -3 }, shortened(title)),
    note !== undefined && svg("text", { class: "note", y: 13.5 }, shortened(note)),
  );
}

/** Which part of the scene is in sight. It follows the size of the canvas until the reader moves it. */
class Camera {
  constructor(canvas, scene, size, start, smallest) {
    Object.assign(this, { canvas, scene, size, start, x: 0, y: 0, scale: 1, isMoved: false });
    new ResizeObserver(() => this.isMoved || this.fit(smallest)).observe(canvas);
    canvas.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    canvas.addEventListener("pointerdown", (event) => this.drag(event));
    canvas.addEventListener("dragstart", (event) => event.preventDefault());
    canvas.addEventListener("keydown", (event) => this.key(event));
  }

  set(x, y, scale = this.scale) {
    Object.assign(this, { x, y, scale, isMoved: true });
    this.scene.classList.toggle("far", scale < FAR);
    this.scene.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
  }

  fit(smallest) {
    const room = [this.canvas.clientWidth, this.canvas.clientHeight];
    if (!room[0] || !room[1]) return;
    const whole = Math.min(LARGEST_FIT, ...room.map((length, axis) => (length - 2 * MARGIN) / this.size[axis]));
    const scale = Math.max(whole, smallest, 0.01);
    const [x, y] = room.map((length, axis) => {
      const spare = length - this.size[axis] * scale;
      const centred = length / 2 - this.start[axis] * scale;
      return spare >= 0 ? spare / 2 : Math.min(MARGIN, Math.max(spare - MARGIN, centred));
    });
    this.set(x, y, scale);
    this.isMoved = !smallest;
  }

  zoom(factor, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2) {
    const change = Math.min(3, Math.max(0.01, this.scale * factor)) / this.scale;
    this.set(x - (x - this.x) * change, y - (y - this.y) * change, this.scale * change);
  }

  reveal([x, y]) {
    const [left, top, width, height] = [
      this.x + x * this.scale,
      this.y + y * this.scale,
      this.canvas.clientWidth,
      this.canvas.clientHeight,
    ];
    if (left < STEP || top < MARGIN || left > width - STEP || top > height - MARGIN)
      this.set(this.x + width / 2 - left, this.y + height / 2 - top);
  }

  /** A pinch on a touchpad arrives as a wheel with Ctrl. */
  wheel(event) {
    event.preventDefault();
    const { left, top } = this.canvas.getBoundingClientRect();
    if (event.ctrlKey || event.metaKey)
      this.zoom(Math.exp(-Math.max(-30, Math.min(30, event.deltaY)) / 120), event.clientX - left, event.clientY - top);
    else this.set(this.x - event.deltaX, this.y - event.deltaY);
  }

  /** The pointer is captured only once it has moved, so that a click still reaches a box. */
  drag(down) {
    if (down.button) return;
    const [x, y, ending] = [this.x - down.clientX, this.y - down.clientY, new AbortController()];
    const move = (event) => {
      if (Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) > 4)
        this.canvas.setPointerCapture(down.pointerId);
      if (this.canvas.hasPointerCapture(down.pointerId)) this.set(x + event.clientX, y + event.clientY);
    };
    addEventListener("pointermove", move, { signal: ending.signal });
    for (const end of ["pointerup", "pointercancel"])
      addEventListener(end, () => ending.abort(), { signal: ending.signal });
  }

  key(event) {
    const pan = (x, y) => () => this.set(this.x + x * STEP, this.y + y * STEP);
    const zoom = (factor) => () => this.zoom(factor);
    const actions = {
      ArrowLeft: pan(1, 0),
      ArrowRight: pan(-1, 0),
      ArrowUp: pan(0, 1),
      ArrowDown: pan(0, -1),
      "+": zoom(1.3),
      "=": zoom(1.3),
      "-": zoom(1 / 1.3),
      0: () => this.fit(0),
    };
    if (!Object.hasOwn(actions, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    actions[event.key]();
  }
}
