// All that is on show is in the address, after the #, so that it can be shared and Back works.
//
//   #/relation/owns?sort=-percent&at=2024-06-01&why=owns(borealis, cobalt, 60)

/** These follow the reader from view to view: the two sliders, and the changes that are being tried. */
const CARRIED = ["at", "commit", "add", "strike"];
export const NO_PROOF = { why: null, when: null, then: null, tried: null, limit: null };

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

export function here() {
  const [, path, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  const [view, ...rest] = path.split("/");
  return { path, view: view || "graph", subject: decoded(rest.join("/")), params: new URLSearchParams(query) };
}

function written(path, params, changes) {
  for (const [name, value] of Object.entries(changes)) {
    params.delete(name);
    for (const one of [value].flat()) if (one !== null && one !== undefined && one !== "") params.append(name, one);
  }
  return `#/${path}${params.size ? `?${params}` : ""}`;
}

/** The address of this view with some parameters changed. A null removes one, and a list gives it several values. */
export function changed(changes) {
  const { path, params } = here();
  return written(path, params, changes);
}

/** The address of another view. */
export function linkTo(view, subject = "", changes = {}) {
  const carried = new URLSearchParams([...here().params].filter(([name]) => CARRIED.includes(name)));
  return written(subject === "" ? view : `${view}/${encodeURIComponent(subject)}`, carried, changes);
}

export const proofLink = (facts, more = {}) => changed({ ...NO_PROOF, why: facts, ...more });

let lastGesture = { name: "", time: 0 };
const SAME_GESTURE = 1500; // milliseconds

/** The steps of one `gesture`, such as the letters typed in a filter, are one step for Back. */
export function go(address, gesture = "") {
  if (address === location.hash) return;
  const goesOn = gesture && gesture === lastGesture.name && performance.now() - lastGesture.time < SAME_GESTURE;
  lastGesture = { name: gesture, time: performance.now() };
  history[goesOn ? "replaceState" : "pushState"](null, "", address);
  dispatchEvent(new HashChangeEvent("hashchange"));
}

/** Where the sliders stand, as the server takes it. */
export function sliders() {
  const { params } = here();
  return { as_of: params.get("at"), known_at: params.get("commit") };
}

export function hypothesis() {
  const { params } = here();
  return { add: params.get("add") ?? "", strike: params.getAll("strike") };
}

export function toggleStrike(fact) {
  const { strike } = hypothesis();
  go(changed({ strike: strike.includes(fact) ? strike.filter((other) => other !== fact) : [...strike, fact] }));
}

/** Goes on to an address that the reader did not choose, and so should not have to go Back through. */
export function replaceWith(address) {
  history.replaceState(null, "", address);
  dispatchEvent(new HashChangeEvent("hashchange"));
}
