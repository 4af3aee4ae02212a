// The frame around the views: routing, the key and the theme.

import { key } from "./api.js";
import { field, h, problemBox } from "./dom.js";
import { runView } from "./run.js";
import { runsView } from "./runs.js";
import { talkView } from "./talk.js";

const main = document.querySelector("main");
const forget = document.querySelector("#forget");
let leaving = new AbortController();

function show(view) {
  leaving.abort();
  leaving = new AbortController();
  forget.hidden = !key.get();
  main.replaceChildren(view(leaving.signal));
  (main.querySelector("[autofocus]") ?? main).focus();
}

function route() {
  const [, name, id] = location.hash.split("/");
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = (link.hash === "#/talk") === (name === "talk") ? "page" : null;
  }
  show(name === "talk" ? talkView : name === "run" ? (signal) => runView(id, signal) : runsView);
}

function keyView() {
  const input = h("input", { type: "password", required: true, autofocus: true, pattern: "[ -~]+" });
  const onsubmit = (event) => {
    event.preventDefault();
    key.set(input.value.trim());
    route();
  };
  return h(
    "form.card.sign-in",
    { onsubmit },
    h("h1", {}, "This server needs a key"),
    problemBox(key.get() && "That key is not valid."),
    field("API key", input),
    h("button.primary", {}, "Continue"),
  );
}

const root = document.documentElement;
root.dataset.theme = localStorage.getItem("theme") ?? "";
document.querySelector("#theme").onclick = () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  localStorage.setItem("theme", root.dataset.theme);
};
forget.onclick = () => (key.set(""), route());
addEventListener("hashchange", route);
addEventListener("unauthorized", () => main.querySelector(".sign-in") || show(keyView));
route();
