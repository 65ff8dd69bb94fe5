// Calls the server. The token goes in a header, which no other site's page can make a browser send.

const KEPT_TOKEN = "lemmasql token";
const MOST_KEPT = 40;
let token = new URLSearchParams(location.search).get("token") ?? sessionStorage.getItem(KEPT_TOKEN) ?? "";

export class Refused extends Error {
  constructor(status, { message, problems }) {
    super(message);
    this.status = status;
    this.problems = problems;
  }
}

/** Keeps the token for this tab alone, and out of the address. */
export function keepToken(given = token) {
  token = given;
  sessionStorage.setItem(KEPT_TOKEN, token);
  history.replaceState(null, "", location.pathname + location.hash);
}

export const hasToken = () => token !== "";

export async function send(route, body, signal) {
  const headers = { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) };
  let reply;
  try {
    reply = await fetch(`../v1/explore/${route}`, {
      method: body ? "POST" : "GET",
      body: JSON.stringify(body),
      headers,
      signal,
    });
  } catch (error) {
    if (signal?.aborted) throw error;
    throw new Refused(0, {
      problems: [{ message: "the server does not answer", help: "check that it is still running" }],
    });
  }
  if (reply.ok) return reply;
  const unexplained = { problems: [{ message: `the server answered with status ${reply.status}`, help: "" }] };
  throw new Refused(reply.status, (await reply.json().catch(() => null))?.error ?? unexplained);
}

export async function call(route, body, signal) {
  return (await send(route, body, signal)).json();
}

/** What is known of the store. Its `version` grows whenever an answer may have changed. */
export const store = { version: 0, name: "", commits: [], instants: [] };
export const latestCommit = () => store.commits[0]?.id ?? 0;

const kept = new Map();

/** As `call`, for an answer that several parts of the page share. */
export function shared(route, body) {
  const key = JSON.stringify([store.version, route, body]);
  if (!kept.has(key)) {
    kept.set(key, call(route, body));
    kept.get(key).catch(() => kept.delete(key));
    if (kept.size > MOST_KEPT) kept.delete(kept.keys().next().value);
  }
  return kept.get(key);
}

/** The relations by name, each with those that it `reads` and its `readers`. */
export async function relationsAt({ known_at }) {
  const answer = await shared("relations", { known_at });
  if (!answer.byName) {
    answer.byName = new Map(answer.relations.map((relation) => [relation.name, { ...relation, readers: [] }]));
    for (const { name, reads } of answer.relations)
      for (const [read] of reads) answer.byName.get(read).readers.push(name);
  }
  return answer.byName;
}

export async function sizesAt(when) {
  return new Map(Object.entries((await shared("sizes", when)).sizes));
}
