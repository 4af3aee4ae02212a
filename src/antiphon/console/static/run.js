// One run: its timeline, and the transcript of the chosen agent.

import { call, poll } from "./api.js";
import { badge, count, duration, empty, h, moment, plural, problemBox, setBadge, setText } from "./dom.js";
import { taskBox } from "./task.js";
import { timeline } from "./timeline.js";
import { transcript } from "./transcript.js";

const LIVE_POLL_MS = 400;
const ENDED_POLL_MS = 5000; // A continuation may yet come.

function factsOf(run) {
  const total = run.agents.reduce((sum, { tokens }) => sum + tokens.input_tokens + tokens.output_tokens, 0);
  const agents = plural(run.agents.length, "agent");
  return [run.model, agents, `${count(total)} tokens`, duration(run.ms), moment(run.began)].join(" · ");
}

export function runView(id, signal) {
  let selected = "/root";
  let run;
  const title = h("h1");
  const state = badge("queued");
  const facts = h("span.facts");
  const latestId = h("span.id.minor");
  const problem = problemBox();
  const cancel = h(
    "button.danger",
    { hidden: true, onclick: () => call(`v1/responses/${run.id}/cancel`, {}).then(refresh, fail) },
    "Cancel",
  );
  const words = transcript();
  const lanes = timeline((path) => {
    selected = path;
    lanes.update(run, path);
    refresh();
  }, signal);

  async function load() {
    const path = selected;
    const latest = await call(`console/api/runs/${encodeURIComponent(id)}?agent=${encodeURIComponent(path)}`);
    if (path !== selected) return LIVE_POLL_MS;
    run = latest;
    const live = ["queued", "in_progress"].includes(run.status);
    [page.hidden, missing.hidden, cancel.hidden] = [false, true, !live];
    title.title = run.title;
    setText(title, run.title || "Untitled");
    setBadge(state, run.status);
    setText(facts, factsOf(run));
    setText(latestId, run.id);
    setText(problem, run.error ?? "");
    lanes.update(run, path);
    words.update(
      run.agents.find((agent) => agent.path === path),
      run.transcript,
    );
    return live ? LIVE_POLL_MS : ENDED_POLL_MS;
  }

  function fail(error) {
    if (error.status === 404) [page.hidden, missing.hidden] = [true, false];
    setText(problem, missing.hidden ? error.message : "");
  }

  const missing = h(
    "div.card",
    { hidden: true },
    empty(
      "No such run",
      "It was deleted, was not stored, or belongs to another key.",
      h("br"),
      h("a", { href: "#/" }, "See all runs"),
    ),
  );
  const page = h(
    "div.stack",
    { hidden: true },
    h("div.run-head", {}, h("div", {}, title, h("p", {}, state, facts, latestId)), cancel),
    h("div.split", {}, lanes.element, words.element, taskBox()),
  );
  const refresh = poll(signal, load, fail);
  return h("div.stack", {}, problem, missing, page);
}
