// Colours rules, facts and SQL. Each named group is a CSS class.

import { html } from "./dom.js";

const NUMBER = String.raw`(?<number>\b\d[\d.:-]*\d\b|\b\d\b)`;
export const RULES = new RegExp(
  [
    String.raw`(?<string>"(?:[^"\\]|\\.)*")`,
    String.raw`(?<comment>(?:^|(?<=[.,] +))%.*|//.*)`,
    String.raw`(?<keyword>:-|^\s*\.[a-z]+\b|\b(?:input|output|from|not|at|during|never|warn|distinct|in)\b(?![(:]))`,
    String.raw`(?<relation>\b[A-Za-z_][\w.]*(?=\())`,
    String.raw`(?<variable>[?$]\w+|\b[A-Z]\w*)`,
    NUMBER,
  ].join("|"),
  "gm",
);
export const SQL = new RegExp(
  [
    String.raw`(?<string>'(?:[^']|'')*')`,
    String.raw`(?<name>"(?:[^"]|"")*")`,
    String.raw`(?<comment>--.*|/\*.*?\*/)`,
    String.raw`(?<keyword>\b[A-Z][A-Z_]+\b)`,
    NUMBER,
  ].join("|"),
  "g",
);

export const kindOf = (match) => `token-${Object.keys(match.groups).find((kind) => match.groups[kind] !== undefined)}`;

export function coloured(text, language = RULES, relationLink = () => null) {
  const pieces = [];
  let end = 0;
  for (const match of text.matchAll(language)) {
    const href = match.groups.relation && relationLink(match[0]);
    pieces.push(
      text.slice(end, match.index),
      html(href ? "a" : "span", { class: kindOf(match), href: href || null }, match[0]),
    );
    end = match.index + match[0].length;
  }
  return [...pieces, text.slice(end)];
}

export const fact = (text) => html("code.fact", null, coloured(text));
