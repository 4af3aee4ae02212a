// What one agent was told, and what it said and did.

import { count, following, h, plural, setText } from "./dom.js";
import { markdown } from "./markdown.js";

const HEADINGS = {
  user: "User",
  developer: "Developer",
  task: "Task from",
  message: "Message from",
  answer: "Answer from",
  failure: "Failure of",
  interruption: "Interruption of",
  said: "Said",
  writing: "Writing…",
  thought: "Thought",
  call: "Called",
  compaction: "Compacted its context",
};
const FOLDED = ["thought", "call", "compaction"];

function entry({ kind, text, label = "", result }, open) {
  const heading = h("span.heading", {}, `${HEADINGS[kind]} `, h("b", {}, label));
  if (!FOLDED.includes(kind)) return h(`article.entry.is-${kind}`, {}, heading, markdown(text));
  return h(
    `details.entry.is-${kind}`,
    { open },
    h("summary", {}, heading, h("span.gist", {}, text.slice(0, 200))),
    h("pre", {}, text),
    result !== undefined && [h("span.heading", {}, "Result"), h("pre", {}, result)],
  );
}

function usage({ model_calls, input_tokens, cached_tokens, output_tokens }) {
  const read = `${count(input_tokens)} in (${count(cached_tokens)} cached)`;
  return `${plural(model_calls, "model call")} · ${read} · ${count(output_tokens)} out`;
}

export function transcript() {
  let shown = [];
  const speaker = h("h2");
  const used = h("small");
  const entries = h("div.transcript", { tabIndex: 0 });

  // Entries that have not changed stay, and with them what the reader has opened or selected.
  function update({ path, tokens }, lines) {
    if (speaker.textContent !== path) {
      entries.replaceChildren();
      shown = [];
    }
    setText(speaker, path);
    setText(used, usage(tokens));
    const keys = lines.map((line) => JSON.stringify(line));
    following(entries, () => {
      while (entries.children.length > lines.length) entries.lastChild.remove();
      const before = [...entries.children];
      lines.forEach((line, at) => {
        if (!before[at]) entries.append(entry(line, false));
        else if (shown[at] !== keys[at]) before[at].replaceWith(entry(line, before[at].open));
      });
    });
    shown = keys;
  }

  const head = h("div.speaker", {}, speaker, used);
  return { element: h("section.card.flush", { "aria-label": "Transcript" }, head, entries), update };
}
