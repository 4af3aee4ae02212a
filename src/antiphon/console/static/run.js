// One run: its timeline, and the transcript of the chosen agent.

import { call, poll } from "./api.js";
import { badge, count, duration, empty, h, moment, notice, setBadge, setText } from "./dom.js";
import { markdown } from "./markdown.js";
import { taskBox } from "./task.js";
import { timeline } from "./timeline.js";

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
  result: "Result of",
  compaction: "Compacted its context",
};
const FOLDED = ["thought", "call", "result", "compaction"];

function entry({ kind, text, label = "" }) {
  const heading = h("span.heading", {}, `${HEADINGS[kind]} `, h("b", {}, label));
  if (!FOLDED.includes(kind)) return h(`article.entry.is-${kind}`, {}, heading, markdown(text));
  return h(
    `details.entry.is-${kind}`,
    {},
    h("summary", {}, heading, h("span.gist", {}, text.slice(0, 200))),
    h("pre", {}, text),
  );
}

export function runView(id, signal) {
  let selected = "/root";
  let run;
  let shown = [];
  const title = h("h1");
  const state = badge("queued");
  const facts = h("span.facts");
  const problem = h("div");
  const speaker = h("h2");
  const transcript = h("div.transcript");
  const complain = (error) => problem.replaceChildren(notice(error.message));
  const cancel = h(
    "button.danger",
    { hidden: true, onclick: () => call(`v1/responses/${run.id}/cancel`, {}).then(refresh, complain) },
    "Cancel",
  );
  const lanes = timeline((path) => {
    selected = path;
    lanes.update(run, path);
    refresh();
  }, signal);

  // Entries that have not changed stay, and with them what the reader has opened or selected.
  function showTranscript(path, lines) {
    const keys = lines.map((line) => JSON.stringify([path, line]));
    const differs = shown.findIndex((key, at) => key !== keys[at]);
    const kept = differs < 0 ? shown.length : differs;
    while (transcript.children.length > kept) transcript.lastChild.remove();
    for (const line of lines.slice(kept)) transcript.append(entry(line));
    shown = keys;
    setText(speaker, path);
  }

  async function load() {
    const path = selected;
    const latest = await call(`console/api/runs/${encodeURIComponent(id)}?agent=${encodeURIComponent(path)}`);
    const live = ["queued", "in_progress"].includes(latest.status);
    if (path !== selected) return 400;
    run = latest;
    const tokens = run.agents.reduce(
      (sum, agent) => sum + agent.tokens.input_tokens + agent.tokens.output_tokens,
      0,
    );
    const agents = `${run.agents.length} agent${run.agents.length === 1 ? "" : "s"}`;
    setText(title, run.title || "Untitled");
    setBadge(state, run.status);
    setText(
      facts,
      [run.model, agents, `${count(tokens)} tokens`, duration(run.ms), moment(run.began), run.id].join(" · "),
    );
    if (problem.textContent !== (run.error ?? ""))
      problem.replaceChildren(run.error ? notice(run.error) : "");
    cancel.hidden = !live;
    page.hidden = false;
    lanes.update(run, path);
    showTranscript(path, run.transcript);
    return live ? 400 : 5000;
  }

  function fail(error) {
    const back = h("a", { href: "#/" }, "See all runs");
    if (error.status === 404)
      view.replaceChildren(
        h(
          "div.card",
          {},
          empty("No such run", "It was deleted, was not stored, or belongs to another key. ", back),
        ),
      );
    else complain(error);
  }

  const top = h("div.run-head", {}, h("div", {}, title, h("p", {}, state, facts)), cancel);
  const words = h("section.card", { "aria-label": "Transcript" }, speaker, transcript);
  const page = h(
    "div.stack",
    { hidden: true },
    top,
    h("div.split", {}, h("div.stack.pinned", {}, lanes.element, taskBox()), words),
  );
  const view = h("div.stack", {}, problem, page);
  const refresh = poll(signal, load, fail);
  return view;
}
