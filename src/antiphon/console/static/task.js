// The box that starts a team on a task.

import { call } from "./api.js";
import { h, options, problemBox, setText } from "./dom.js";

export function taskBox({ autofocus = false } = {}) {
  const task = h("textarea", {
    rows: 2,
    required: true,
    autofocus,
    "aria-label": "Task",
    placeholder: "Give a team a task. Enter starts it; Shift+Enter adds a line.",
    onkeydown(event) {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      form.requestSubmit();
    },
  });
  const model = h("select", { "aria-label": "Model or agent", hidden: true });
  const start = h("button.primary", {}, "Start");
  const problem = problemBox();
  const complain = (error) => setText(problem, error.message);

  async function onsubmit(event) {
    event.preventDefault();
    if (start.disabled || !task.value.trim()) return;
    start.disabled = true;
    const request = {
      model: model.value || null,
      input: task.value,
      multi_agent: { enabled: true },
      background: true,
    };
    await call("v1/responses", request).then(({ id }) => (location.hash = `#/run/${id}`), complain);
    start.disabled = false;
  }

  function offer(setup) {
    model.append(...options([...setup.models, ...Object.keys(setup.agents)]));
    model.hidden = !model.length;
    setText(problem, setup.problem ?? "");
  }

  call("console/api/setup").then(offer, () => {}); // The view around it says why the server does not answer.
  const form = h("form.card.task", { onsubmit }, task, model, start, problem);
  return form;
}
