// The microphone and the speaker, both as base64 PCM at 24 kHz.

const RATE = 24_000;

export class Sound {
  #context = new AudioContext({ sampleRate: RATE });
  #playing = new Set();
  #until = 0;
  #microphone;

  async listen(onAudio) {
    if (!navigator.mediaDevices)
      throw new Error("Browsers allow a microphone only on localhost or over HTTPS.");
    await this.#context.audioWorklet.addModule("console/capture.js");
    const stream = await navigator.mediaDevices.getUserMedia({ audio: { echoCancellation: true } });
    this.#microphone = stream;
    if (this.#context.state === "closed") return this.mute();
    const capture = new AudioWorkletNode(this.#context, "capture", { numberOfOutputs: 0 });
    capture.port.onmessage = ({ data }) =>
      stream.active && onAudio(btoa(String.fromCharCode(...new Uint8Array(data))));
    this.#context.createMediaStreamSource(stream).connect(capture);
  }

  mute() {
    this.#microphone?.getTracks().forEach((track) => track.stop());
  }

  play(base64) {
    const samples = new Int16Array(Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0)).buffer);
    const buffer = this.#context.createBuffer(1, samples.length, RATE);
    buffer.copyToChannel(
      Float32Array.from(samples, (sample) => sample / 32768),
      0,
    );
    const source = new AudioBufferSourceNode(this.#context, { buffer });
    source.connect(this.#context.destination);
    source.onended = () => this.#playing.delete(source);
    this.#until = Math.max(this.#until, this.#context.currentTime);
    source.start(this.#until);
    this.#until += buffer.duration;
    this.#playing.add(source);
  }

  hush() {
    this.#playing.forEach((source) => source.stop());
    this.#until = 0;
  }

  close() {
    this.mute();
    this.#context.close();
  }
}
