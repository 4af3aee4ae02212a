// The transcript of a call, built from Voice Live events, with the timings of each turn.

import { badge, duration, h, setBadge } from "./dom.js";

// A new tab keeps the call alive, and it inherits the key only from an opener.
const linkTo = (id) => h("a", { href: `#/run/${id}`, target: "_blank", rel: "opener" }, "Open run");

export class Dialogue {
  element = h("div.dialogue", { role: "log", "aria-label": "Conversation" });
  #items = new Map();
  #turn;
  #calls = new Map();

  // Times count from when the server ends the caller's turn, or from sending the text.
  beginTurn(id, text) {
    const words = h("span", {}, text);
    this.#turn = { at: performance.now(), timing: h("small.timing") };
    this.#add(id, words, h("div.said.mine", {}, h("p", {}, words), this.#turn.timing));
  }

  handle(event) {
    const item = this.#items.get(event.item_id);
    switch (event.type) {
      case "input_audio_buffer.speech_stopped":
        return this.beginTurn(event.item_id, "…");
      case "conversation.item.input_audio_transcription.completed":
        return event.transcript ? item.replaceChildren(event.transcript) : item.closest(".said").remove();
      case "response.output_item.added":
        return this.#open(event.item);
      case "response.text.delta":
      case "response.audio_transcript.delta":
        item.append(event.delta);
        return this.#time();
      case "conversation.item.truncated":
        return item
          ?.closest(".said")
          .append(h("small", {}, `interrupted after ${duration(event.audio_end_ms)}`));
      case "response.foundry_agent_call_arguments.done":
        return item.querySelector("q").append(`${JSON.parse(event.arguments).input ?? ""}`);
      case "response.foundry_agent_call.in_progress":
        return event.agent_response_id && item.append(linkTo(event.agent_response_id));
      case "response.foundry_agent_call.completed":
      case "response.foundry_agent_call.failed":
        setBadge(item.querySelector(".badge"), event.type.split(".").at(-1));
        return this.#finish(this.#calls.get(event.item_id));
      case "response.done":
        return (
          event.response.status === "completed" &&
          event.response.conversation_id &&
          this.#finish(this.#turn, event.response)
        );
    }
  }

  #open(item) {
    if (item.type === "message") {
      const words = h("span");
      this.#add(item.id, words, h("div.said", {}, h("p", {}, words)));
    } else if (item.type === "foundry_agent_call") {
      const call = h("div.errand", {}, badge("in_progress"), h("b", {}, item.name), h("q"));
      this.#calls.set(item.id, this.#turn);
      if (this.#turn) this.#turn.delegated = true;
      this.#add(item.id, call, call);
    }
  }

  #time() {
    if (!this.#turn || this.#turn.reacted) return;
    this.#turn.reacted = true;
    this.#turn.timing.prepend(h("span", {}, `first reaction ${duration(performance.now() - this.#turn.at)}`));
  }

  // The answer is final when the agent has written it, or else when the front model has.
  #finish(turn, response) {
    if (!turn || turn.finished || (response && turn.delegated)) return;
    turn.finished = true;
    turn.timing.append(h("span", {}, `final answer ${duration(performance.now() - turn.at)}`));
  }

  #add(id, target, element) {
    this.#items.set(id, target);
    this.element.append(element);
  }
}
