// A part of the page that waits for the server, with its loading, empty and error states.

import { button, html, refill } from "./dom.js";
import { Refused, store } from "./server.js";

export function notice(title, ...details) {
  return html(
    "div.notice",
    null,
    html("h2", null, title),
    details.map((detail) => detail && html("p", null, detail)),
  );
}

/** Messages mark names with backticks. */
export function sentence(text) {
  const pieces = (text.charAt(0).toUpperCase() + text.slice(1)).split("`");
  return pieces.map((piece, position) => (position % 2 ? html("code", null, piece) : piece));
}

export function failure(error, retry) {
  if (!(error instanceof Refused)) console.error(error);
  const problems = error.problems ?? [{ message: `this page failed: ${error.message}`, help: "" }];
  // The lines that start with a space or a line number point at the place, or list the rows at fault.
  const details = (error.message ?? "")
    .split("\n")
    .filter((line) => /^( |\d+ \|)/.test(line) && !/^ +(help:|--> <)/.test(line));
  const mayPass = [0, 429].includes(error.status) || error.status >= 500;
  return html(
    "div.failure",
    { role: "alert" },
    problems.map(({ message, help }) => [
      html("strong", null, sentence(message)),
      help && html("p", null, sentence(help)),
    ]),
    details.length > 0 && html("pre", null, details.join("\n")),
    retry && mayPass && button("Try again", retry),
  );
}

export class Region {
  constructor(element = html("div")) {
    this.element = element;
    element.classList.add("region");
  }

  /**
   * Shows what `draw` gives, unless neither the store nor the `inputs` have changed. What was there stays, dimmed,
   * until then. Only the latest call counts, and the `signal` that `draw` gets cancels the requests of earlier ones.
   */
  async show(inputs, draw) {
    const key = JSON.stringify([store.version, inputs]);
    if (key === this.key) return;
    this.cancel();
    this.key = key;
    const { signal } = (this.controller = new AbortController());
    this.element.setAttribute("aria-busy", "true");
    let content;
    try {
      content = await draw(signal);
    } catch (error) {
      if (signal.aborted) return;
      content = failure(error, () => {
        this.cancel();
        this.show(inputs, draw);
      });
    }
    if (signal.aborted) return;
    refill(this.element, content);
    this.element.removeAttribute("aria-busy");
  }

  cancel() {
    this.controller?.abort();
    this.key = null;
    this.element.removeAttribute("aria-busy");
  }
}
