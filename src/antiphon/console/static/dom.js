// Building the page. Text only ever enters it as text nodes.

export function h(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(properties)) {
    if (name.includes("-") || name === "role") element.setAttribute(name, value);
    else element[name] = value;
  }
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

// Leaves equal text alone, so that a selection survives an update.
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// Moves only what is out of place, so that the focus survives an update.
export function setChildren(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  children.forEach((child, at) => {
    if (parent.children[at] !== child) parent.insertBefore(child, parent.children[at] ?? null);
  });
}

// Keeps the end of a pane in view through a change, unless the reader has scrolled away from it.
export function following(pane, change) {
  const atEnd = pane.scrollHeight - pane.scrollTop - pane.clientHeight < 24;
  change();
  if (atEnd) pane.scrollTop = pane.scrollHeight;
}

const STATES = { in_progress: "running", model: "working", tool: "in a tool", compaction: "compacting" };

export function setBadge(element, state) {
  element.className = `badge is-${state}`;
  setText(element, STATES[state] ?? state);
  return element;
}

export const badge = (state) => setBadge(h("span"), state);
export const problemBox = (message) => h("p.notice", { role: "alert" }, message); // It hides when empty.
export const empty = (title, ...text) => h("div.empty", {}, h("strong", {}, title), h("p", {}, ...text));
export const field = (label, control) => h("label.field", {}, h("span", {}, label), control);
export const options = (names) => names.map((name) => h("option", { value: name }, name));

export const count = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;
export const plural = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

export function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 60_000) return `${+(ms / 1000).toFixed(1)} s`;
  const seconds = Math.round(ms / 1000);
  return `${Math.floor(seconds / 60)} min${seconds % 60 ? ` ${seconds % 60} s` : ""}`;
}

export function moment(seconds) {
  const date = new Date(seconds * 1000);
  const today = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], { timeStyle: "short", dateStyle: today ? undefined : "medium" });
}
