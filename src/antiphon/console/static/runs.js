// The list of responses.

import { call, poll } from "./api.js";
import { badge, count, duration, empty, h, moment, notice, setBadge, setText } from "./dom.js";
import { taskBox } from "./task.js";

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
  const status = h("div");
  const newer = h("button", { onclick: () => (cursors.pop(), refresh()) }, "Newer");
  const older = h("button", { onclick: () => (cursors.push([...rows.keys()].at(-1)), refresh()) }, "Older");
  const pager = h("div.pager", { hidden: true }, newer, older);
  const head = [
    ["th", "Task"],
    ["th", "Status"],
    ["th.minor", "Model"],
    ["th.number.minor", "Agents"],
    ["th.number.minor", "Tokens"],
    ["th.number", "Duration"],
    ["th.number.minor", "Started"],
  ];
  const table = h(
    "table.runs",
    { hidden: true },
    h(
      "thead",
      {},
      h(
        "tr",
        {},
        head.map(([tag, name]) => h(tag, {}, name)),
      ),
    ),
    body,
  );

  async function load() {
    const page = await call(`console/api/runs${cursors.length ? `?before=${cursors.at(-1)}` : ""}`);
    const before = [...rows.keys()].join();
    rows = new Map(page.runs.map((run) => [run.id, rows.get(run.id) ?? makeRow(run)]));
    if (before !== [...rows.keys()].join())
      body.replaceChildren(...[...rows.values()].map((row) => row.element));
    for (const run of page.runs) {
      const { cells } = rows.get(run.id);
      setBadge(cells.status, run.status);
      setText(cells.agents, `${run.agents}`);
      setText(cells.tokens, count(run.tokens));
      setText(cells.ms, duration(run.ms));
    }
    const base = h("code", {}, new URL("v1", location.href).href);
    status.replaceChildren(
      rows.size ? "" : empty("No runs yet", "Start one above, or point an OpenAI SDK at ", base, "."),
    );
    table.hidden = !rows.size;
    newer.disabled = !cursors.length;
    older.disabled = !page.has_more;
    pager.hidden = newer.disabled && older.disabled;
    return page.runs.some((run) => run.status === "in_progress") ? 1000 : 3000;
  }

  const refresh = poll(signal, load, (error) => status.replaceChildren(notice(error.message)));
  return h(
    "div.stack.narrow",
    {},
    h("h1", {}, "Runs"),
    taskBox({ autofocus: true }),
    h("section.card.flush", {}, status, table),
    pager,
  );
}
