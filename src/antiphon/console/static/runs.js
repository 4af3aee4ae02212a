// The list of responses.

import { call, poll } from "./api.js";
import { badge, count, duration, empty, h, moment, problemBox, setBadge, setChildren, setText } from "./dom.js";
import { taskBox } from "./task.js";

const COLUMNS = {
  Task: "th",
  Status: "th",
  Model: "th.minor",
  Agents: "th.number.minor",
  Tokens: "th.number.minor",
  Duration: "th.number",
  Started: "th.number.minor",
};

function makeRow(run) {
  const title = run.title || (run.continues ? "Tool outputs" : "Untitled");
  const cells = {
    status: badge(run.status),
    agents: h("td.number.minor"),
    tokens: h("td.number.minor"),
    ms: h("td.number"),
  };
  const element = h(
    "tr",
    {},
    h("td.title", {}, h("a", { href: `#/run/${run.id}`, title }, run.continues && "↳ ", title)),
    h("td", {}, cells.status),
    h("td.minor.model", { title: run.model }, run.model),
    cells.agents,
    cells.tokens,
    cells.ms,
    h("td.number.minor", {}, moment(run.began)),
  );
  return { element, cells };
}

export function runsView(signal) {
  const cursors = [];
  let rows = new Map();
  const body = h("tbody");
  const problem = problemBox();
  const base = h("code", {}, new URL("v1", location.href).href);
  const none = empty("No runs yet", "Start one above, or point an OpenAI SDK at ", base, ".");
  const newer = h("button", { onclick: () => (cursors.pop(), refresh()) }, "Newer");
  const older = h("button", { onclick: () => (cursors.push([...rows.keys()].at(-1)), refresh()) }, "Older");
  const pager = h("div.pager", { hidden: true }, newer, older);
  const head = Object.entries(COLUMNS).map(([name, tag]) => h(tag, {}, name));
  const table = h("table.runs", {}, h("thead", {}, h("tr", {}, head)), body);
  const card = h("section.card.flush", { hidden: true }, none, table);

  async function load() {
    const page = await call(`console/api/runs${cursors.length ? `?before=${cursors.at(-1)}` : ""}`);
    rows = new Map(page.runs.map((run) => [run.id, rows.get(run.id) ?? makeRow(run)]));
    setChildren(body, Array.from(rows.values(), (row) => row.element));
    for (const run of page.runs) {
      const { cells } = rows.get(run.id);
      setBadge(cells.status, run.status);
      setText(cells.agents, `${run.agents}`);
      setText(cells.tokens, count(run.tokens));
      setText(cells.ms, duration(run.ms));
    }
    setText(problem, "");
    [card.hidden, none.hidden, table.hidden] = [false, rows.size > 0, !rows.size];
    newer.disabled = !cursors.length;
    older.disabled = !page.has_more;
    pager.hidden = newer.disabled && older.disabled;
    return page.runs.some((run) => run.status === "in_progress") ? 1000 : 3000;
  }

  const refresh = poll(signal, load, (error) => setText(problem, error.message));
  return h("div.stack.narrow", {}, h("h1", {}, "Runs"), taskBox({ autofocus: true }), problem, card, pager);
}
