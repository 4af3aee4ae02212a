// A voice call, spoken or typed.

import { call, key } from "./api.js";
import { Dialogue } from "./dialogue.js";
import { empty, field, following, h, options, problemBox, setText } from "./dom.js";
import { Sound } from "./sound.js";

export function talkView(signal) {
  let line;
  let dialogue = new Dialogue();
  const model = h("select");
  const agents = h("div.choices", { role: "group", "aria-label": "Agents" });
  const aloud = h("input", { type: "checkbox", checked: true });
  const settings = h(
    "fieldset.card.settings",
    {},
    field("Front model", model),
    h("div.field", {}, h("span", {}, "Agents it may ask"), agents),
    h("label.check", {}, aloud, "Speak replies"),
  );
  const problem = problemBox();
  const complain = (error) => setText(problem, error.message);
  const stage = h(
    "section.card.stage",
    { tabIndex: 0 },
    empty(
      "Say something",
      "The front model answers small talk itself, and hands hard questions to an agent. Talk over it to interrupt.",
    ),
  );
  const microphone = h(
    "button",
    { type: "button", "aria-pressed": "false", onclick: toggleMicrophone },
    "Microphone",
  );
  const end = h("button.danger", { type: "button", hidden: true, onclick: hangUp }, "Hang up");
  const text = h("input", {
    required: true,
    autofocus: true,
    "aria-label": "Message",
    placeholder: "Type a message",
  });

  function dial() {
    const url = new URL("voice-live/realtime", location.href.split("#")[0].replace(/^http/, "ws"));
    url.search = new URLSearchParams({ model: model.value, "api-key": key.get() });
    const socket = new WebSocket(url);
    const open = new Promise((resolve) => (socket.onopen = resolve));
    const send = (type, fields) => open.then(() => socket.send(JSON.stringify({ type, ...fields })));
    line = { socket, send, sound: new Sound(), responding: false };
    socket.onmessage = ({ data }) => hear(JSON.parse(data));
    socket.onclose = () => (hangUp(), problem.firstChild || complain({ message: "The call has ended." }));
    const chosen = [...agents.querySelectorAll(":checked")];
    const session = {
      modalities: aloud.checked ? ["audio", "text"] : ["text"],
      tools: chosen.map((box) => ({ type: "foundry_agent", agent_name: box.value })),
      turn_detection: { type: "server_vad", auto_truncate: true },
      interim_response: { type: "static_interim_response", triggers: ["tool"] },
    };
    send("session.update", { session });
    dialogue = new Dialogue();
    stage.replaceChildren(dialogue.element);
    setText(problem, "");
    [settings.disabled, end.hidden] = [true, false];
    return line;
  }

  function hear(event) {
    if (event.type === "response.audio.delta") line.sound.play(event.delta);
    if (event.type === "input_audio_buffer.speech_started") line.sound.hush();
    if (event.type === "response.created" || event.type === "response.done")
      line.responding = event.type === "response.created";
    const fault = event.error ?? event.warning ?? event.response?.status_details?.error;
    if (fault && fault.code !== "response_cancel_not_active") complain(fault);
    following(stage, () => dialogue.handle(event));
  }

  function hangUp() {
    if (!line) return;
    line.socket.onclose = line.socket.onmessage = null;
    line.socket.close();
    line.sound.close();
    line = undefined;
    [settings.disabled, end.hidden, microphone.ariaPressed] = [false, true, "false"];
  }

  async function toggleMicrophone() {
    const { sound, send } = line ?? dial();
    const on = microphone.ariaPressed === "false";
    microphone.ariaPressed = `${on}`;
    if (!on) return (sound.mute(), send("input_audio_buffer.clear"));
    await sound
      .listen((audio) => send("input_audio_buffer.append", { audio }))
      .catch((error) => {
        microphone.ariaPressed = "false";
        complain({ message: `The microphone cannot be used. ${error.message}` });
      });
  }

  function onsubmit(event) {
    event.preventDefault();
    const { sound, send, responding } = line ?? dial();
    sound.hush();
    if (responding) send("response.cancel");
    send("conversation.item.create", {
      item: { type: "message", role: "user", content: [{ type: "input_text", text: text.value }] },
    });
    send("response.create");
    dialogue.beginTurn(undefined, text.value);
    stage.scrollTop = stage.scrollHeight;
    text.value = "";
  }

  call("console/api/setup").then((setup) => {
    model.append(...options(setup.models));
    const boxes = Object.entries(setup.agents).map(([name, description]) =>
      h(
        "label.check",
        { title: description ?? "" },
        h("input", { type: "checkbox", checked: true, value: name }),
        name,
      ),
    );
    agents.append(
      ...(boxes.length
        ? boxes
        : [h("span.facts", {}, "None yet. Add ", h("code", {}, "[agents.NAME]"), " to the config.")]),
    );
    if (!setup.speech) [aloud.checked, aloud.disabled, microphone.disabled] = [false, true, true];
    const message =
      setup.problem ?? (setup.speech ? null : "Speech needs the extra “voice”. Typing works without it.");
    if (message) complain({ message });
  }, complain);
  signal.addEventListener("abort", hangUp);
  const controls = h("form.controls", { onsubmit }, microphone, text, h("button.primary", {}, "Send"), end);
  return h("div.stack.narrow.talk", {}, h("h1", {}, "Talk"), settings, problem, stage, controls);
}
