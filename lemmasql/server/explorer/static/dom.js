// Makes elements. A string child always becomes text, and no module sets HTML, so users' text stays text.

const SVG = "http://www.w3.org/2000/svg";

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (typeof value === "function") element.addEventListener(name.replace(/^on/, ""), value);
    else if (value !== null && value !== undefined && value !== false)
      element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

/** Replaces the children. Nested lists are flattened, and what is null, false or empty is left out. */
export function fill(element, ...children) {
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) if (child) fragment.append(child);
  element.replaceChildren(fragment);
  return element;
}

/** `tag` may have classes, as in "p.faint". An attribute such as `onclick` takes a function. */
export function html(tag, attributes, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = filled(document.createElement(name), attributes, children);
  if (classes.length) element.classList.add(...classes);
  return element;
}

export function svg(tag, attributes, ...children) {
  return filled(document.createElementNS(SVG, tag), attributes, children);
}

export function button(label, onclick, attributes = {}) {
  return html("button", { type: "button", onclick, ...attributes }, label);
}

/** Redraws part of a page. If that had the focus, the element that takes its place gets it. */
export function refill(element, ...children) {
  const identity = (control) => control.dataset.key ?? control.getAttribute("aria-label") ?? control.textContent;
  const focused = element.contains(document.activeElement) ? document.activeElement : null;
  fill(element, children);
  if (focused?.isConnected) focused.focus({ preventScroll: true });
  else if (focused) {
    const controls = [...element.querySelectorAll("a[href], button:enabled, input, summary, [tabindex]")];
    const heir = controls.find((control) => identity(control) === identity(focused));
    (heir ?? element.closest("[tabindex]"))?.focus({ preventScroll: true });
  }
  return element;
}

/** Up and down move among a container's `selector`s, of which only one is a stop for Tab. */
export function roving(container, selector) {
  const visible = () => [...container.querySelectorAll(selector)].filter((item) => item.checkVisibility());
  container.addEventListener("focusin", ({ target }) => {
    if (!target.matches(selector)) return;
    for (const item of container.querySelectorAll(`${selector}[tabindex="0"]`)) item.tabIndex = -1;
    target.tabIndex = 0;
  });
  container.addEventListener("keydown", (event) => {
    if (!event.target.matches(selector) || !["ArrowDown", "ArrowUp", "Home", "End"].includes(event.key)) return;
    const items = visible();
    const position = items.indexOf(event.target);
    event.preventDefault();
    items[{ ArrowDown: position + 1, ArrowUp: position - 1, Home: 0, End: items.length - 1 }[event.key]]?.focus();
  });
}

export function debounced(action, milliseconds) {
  let timer;
  return (...given) => {
    clearTimeout(timer);
    timer = setTimeout(() => action(...given), milliseconds);
  };
}

export const number = (value) => value.toLocaleString("en");
export const counted = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
export const compact = (value) => (value < 10_000 ? number(value) : SHORT.format(value));
export const toSeconds = (time) => time.replace(/\.\d+$/, "");
