// A box for a goal or for facts: CodeMirror, with our colours and the store's relations to complete from.

import { sliders } from "./address.js";
import { RULES, kindOf } from "./code.js";
import * as cm from "./editor/index.js";
import { relationsAt } from "./server.js";

const marks = new cm.MatchDecorator({
  regexp: new RegExp(RULES),
  decoration: (match) => cm.Decoration.mark({ class: kindOf(match) }),
});
const colours = cm.ViewPlugin.define(
  (view) => ({
    decorations: marks.createDeco(view),
    update(change) {
      this.decorations = marks.updateDeco(change, this.decorations);
    },
  }),
  { decorations: (plugin) => plugin.decorations },
);

/** A name is a relation's only outside brackets and quotes. */
function completing(offers, template) {
  return async (context) => {
    const word = context.matchBefore(/[\w.]*/);
    const before = context.state.sliceDoc(0, word.from).replace(/"(?:[^"\\]|\\.)*"/g, "");
    const isInside = before.includes('"') || before.split("(").length > before.split(")").length;
    if (isInside || (word.from === word.to && !context.explicit)) return null;
    const relations = [...(await relationsAt(sliders())).values()].filter(offers);
    const options = relations.map((relation) => ({
      label: relation.name,
      detail: `(${relation.columns.join(", ")})`,
      apply(view, _, from, to) {
        const { text, cursor } = template(relation);
        view.dispatch({ changes: { from, to, insert: text }, selection: { anchor: from + cursor } });
      },
    }));
    return { from: word.from, options };
  };
}

function variableFor(column) {
  return column.replace(/(?:^|[\W_]+)(\w?)/g, (_, letter) => letter.toUpperCase()).replace(/^(?![A-Z])/, "X");
}

export const GOALS = completing(
  () => true,
  ({ name, columns }) => {
    const text = columns.length ? `${name}(${columns.map(variableFor).join(", ")})` : name;
    return { text, cursor: text.length };
  },
);
export const BASE_FACTS = completing(
  (relation) => relation.base,
  ({ name }) => ({ text: `${name}().`, cursor: name.length + 1 }),
);

/** `onSubmit` gets the text on Enter or, if the editor `hasLines`, on Ctrl-Enter. */
export function editor(parent, { label, placeholder, completions, hasLines = false, onSubmit }) {
  const submit = (view) => {
    onSubmit(view.state.doc.toString().trim());
    return true;
  };
  const keys = [
    { key: hasLines ? "Mod-Enter" : "Enter", run: submit },
    {
      key: "Escape",
      run: (view) => {
        view.contentDOM.blur();
        return true;
      },
    },
  ];
  const view = new cm.EditorView({
    parent,
    extensions: [
      cm.Prec.high(cm.keymap.of(keys)), // below the keys of an open list of completions
      cm.basicSetup,
      colours,
      cm.placeholder(placeholder),
      cm.EditorState.languageData.of(() => [{ autocomplete: completions }]),
      cm.EditorView.contentAttributes.of({ "aria-label": label }),
      hasLines ? cm.EditorView.lineWrapping : [],
    ],
  });
  let shown = "";
  return {
    focus: () => {
      view.focus();
      view.dispatch({ selection: { anchor: 0, head: view.state.doc.length } });
    },
    submit: () => submit(view),
    /** Follows the address, but leaves what is being typed alone while that stays the same. */
    follow(text) {
      if (text !== shown) view.dispatch({ changes: { from: 0, to: view.state.doc.length, insert: text } });
      shown = text;
    },
    destroy: () => view.destroy(),
  };
}
