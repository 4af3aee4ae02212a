// Building the page. Text only ever enters it as text nodes.

export function h(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(properties)) {
    if (name.includes("-") || name === "role") element.setAttribute(name, value);
    else element[name] = value;
  }
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

// Leaves equal text alone, so that a selection survives an update.
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

const STATES = { in_progress: "running", model: "working", tool: "in a tool", compaction: "compacting" };

export function setBadge(element, state) {
  element.className = `badge is-${state}`;
  setText(element, STATES[state] ?? state);
  return element;
}

export const badge = (state) => setBadge(h("span"), state);
export const notice = (message) => h("p.notice", { role: "alert" }, message);
export const empty = (title, ...text) => h("div.empty", {}, h("strong", {}, title), h("p", {}, ...text));
export const field = (label, control) => h("label.field", {}, h("span", {}, label), control);
export const options = (names) => names.map((name) => h("option", { value: name }, name));

export const count = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;

export function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 60_000) return `${+(ms / 1000).toFixed(1)} s`;
  const seconds = Math.round(ms / 1000);
  return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
}

export function moment(seconds) {
  const date = new Date(seconds * 1000);
  const today = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], { timeStyle: "short", dateStyle: today ? undefined : "medium" });
}
