// The agent tree, with a lane of time beside each agent. All the marks of one kind are one SVG path.

import { badge, count, duration, h, setBadge, setChildren, setText } from "./dom.js";

const ROW = 32;
const LONGEST_ARROW = 8 * ROW;
const TICK_GAP = 64;
const TICK_STEPS_MS = [
  ...[5, 10, 20, 50, 100, 200, 500],
  ...[1, 2, 5, 10, 15, 30].map((seconds) => seconds * 1000),
  ...[1, 2, 5, 10, 15, 30, 60].map((minutes) => minutes * 60_000),
];
const BARS = { waiting: 3, queued: 8, tool: 14, model: 14, compaction: 14, hosted: 6 };
const LEGEND = {
  model: "model call",
  tool: "tool call",
  queued: "queued",
  waiting: "waiting",
  failed: "failed",
  spawn: "task",
  mail: "mail",
};

function svg(tag, className) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  element.setAttribute("class", className);
  return element;
}

function ticks(ms, width) {
  const least = ms / Math.max(width / TICK_GAP, 3);
  const step = TICK_STEPS_MS.find((each) => each >= least) ?? least;
  return Array.from({ length: Math.ceil(ms / step) }, (_, at) => at * step);
}

// Unless it is `whole`, a long arrow shows only its ends: in a large team the shafts would hide the lanes.
function arrow(x, from, to, whole) {
  const way = Math.sign(to - from);
  const shaft = whole || Math.abs(to - from) <= LONGEST_ARROW ? "" : `v${14 * way}M${x} ${to - 16 * way}`;
  return `M${x} ${from}${shaft}V${to - 8 * way}m-3 ${-4 * way}l3 ${4 * way}l3 ${-4 * way}`;
}

function makeRow(path, onSelect) {
  const name = h("span.name", { title: path }, path.split("/").at(-1));
  name.style.paddingLeft = `${Math.min(path.split("/").length - 2, 8) * 14}px`;
  const row = { state: badge("queued"), tokens: h("span.number.minor"), cached: h("span.number.minor") };
  const properties = {
    role: "treeitem",
    "aria-level": path.split("/").length - 1,
    onclick: () => onSelect(path),
  };
  row.element = h("div.lane", properties, name, row.state, row.tokens, row.cached);
  return row;
}

export function timeline(onSelect, signal) {
  const rows = new Map();
  const drawing = svg("svg", "marks");
  const paths = Object.fromEntries(
    ["grid", "seam", ...Object.keys(BARS), "failed", "spawn", "mail"].map((kind) => [
      kind,
      svg("path", `is-${kind}`),
    ]),
  );
  drawing.append(...Object.values(paths));
  drawing.ariaHidden = "true";
  const axis = h("div.axis");
  const tree = h("div", { role: "tree", "aria-label": "Agents", onkeydown, onmousemove });
  let run, selected;

  function onkeydown(event) {
    const at = run.agents.findIndex((agent) => agent.path === selected);
    const next =
      run.agents[{ ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: run.agents.length - 1 }[event.key]];
    if (!next) return;
    event.preventDefault();
    onSelect(next.path);
    rows.get(next.path).element.focus();
  }

  function onmousemove(event) {
    const box = drawing.getBoundingClientRect();
    const ms = ((event.clientX - box.left) / box.width) * run.ms;
    const path = run.agents[Math.floor((event.clientY - box.top) / ROW)]?.path;
    const span = run.spans.findLast(
      ([agent, , start, end]) => agent === path && start <= ms && ms <= (end ?? run.ms),
    );
    tree.title = span
      ? `${span[4] || LEGEND[span[1]] || span[1]}: ${duration((span[3] ?? run.ms) - span[2])}`
      : "";
  }

  function draw() {
    if (!run) return;
    const width = axis.clientWidth;
    const height = run.agents.length * ROW;
    const total = Math.max(run.ms, 10);
    const x = (ms) => +((ms / total) * width).toFixed(1);
    const lanes = new Map(run.agents.map((agent, at) => [agent.path, at * ROW + ROW / 2]));
    const marks = Object.fromEntries(Object.keys(paths).map((kind) => [kind, ""]));
    for (const [agent, kind, start, end, , failed] of run.spans) {
      const length = x(end ?? total) - x(start);
      if (!lanes.has(agent) || (length < 1 && ["waiting", "queued"].includes(kind))) continue;
      const shown = Math.max(length - 1, 2);
      marks[failed ? "failed" : kind] +=
        `M${x(start)} ${lanes.get(agent) - BARS[kind] / 2}h${shown}v${BARS[kind]}h${-shown}z`;
    }
    for (const [at, author, recipient, kind] of run.mail) {
      if (!lanes.has(author) || !lanes.has(recipient)) continue;
      const [from, to] = [lanes.get(author), lanes.get(recipient)];
      const whole = lanes.get(selected) === Math.max(from, to);
      marks[kind === "task" ? "spawn" : "mail"] += arrow(x(at), from, to, whole);
    }
    const times = ticks(total, width);
    marks.grid = times.map((ms) => `M${x(ms)} 0v${height}`).join("");
    marks.seam = run.continuations.map((ms) => `M${x(ms)} 0v${height}`).join("");
    for (const [kind, path] of Object.entries(paths)) path.setAttribute("d", marks[kind]);
    drawing.style.width = `${width}px`;
    drawing.style.height = `${height}px`;
    const labels = times
      .filter((ms) => x(ms) < width - 28)
      .map((ms) => {
        const label = h("span", {}, ms ? duration(ms) : "0");
        label.style.left = `${x(ms)}px`;
        return label;
      });
    axis.replaceChildren(...labels);
  }

  function update(latest, path) {
    [run, selected] = [latest, path];
    for (const agent of run.agents) {
      if (!rows.has(agent.path)) rows.set(agent.path, makeRow(agent.path, onSelect));
      const row = rows.get(agent.path);
      const { input_tokens: read, cached_tokens: cached, output_tokens: written } = agent.tokens;
      setBadge(row.state, agent.state);
      setText(row.tokens, read + written ? count(read + written) : "");
      setText(row.cached, read ? `${Math.round((100 * cached) / read)}%` : "");
      row.element.ariaSelected = agent.path === selected;
      row.element.tabIndex = agent.path === selected ? 0 : -1;
    }
    setChildren(tree, Array.from(run.agents, (agent) => rows.get(agent.path).element));
    draw();
  }

  const resizing = new ResizeObserver(draw);
  resizing.observe(axis);
  signal.addEventListener("abort", () => resizing.disconnect());
  const head = h(
    "div.lane.head",
    {},
    h("span", {}, "Agent"),
    h("span", {}, "State"),
    h("span.number.minor", {}, "Tokens"),
    h("span.number.minor", {}, "Cached"),
    axis,
  );
  const legend = h(
    "div.legend",
    {},
    Object.entries(LEGEND).map(([kind, name]) => h(`span.is-${kind}`, {}, name)),
  );
  const element = h(
    "section.card.flush",
    { "aria-label": "Timeline" },
    h("div.lanes", {}, head, h("div.plot", {}, tree, drawing)),
    legend,
  );
  return { element, update };
}
