// Runs on the audio thread, and posts the microphone's samples 20 ms at a time.

// TypeScript's libraries do not describe that thread.
declare class AudioWorkletProcessor {
  readonly port: MessagePort;
}
declare function registerProcessor(name: string, processor: new () => AudioWorkletProcessor): void;

registerProcessor(
  "capture",
  class extends AudioWorkletProcessor {
    readonly #frame = new Float32Array(960);
    #filled = 0;
    #connected = false;

    process([channels]: Float32Array[][]): boolean {
      for (const sample of channels?.[0] ?? []) {
        this.#frame[this.#filled++] = sample;
        if (this.#filled < this.#frame.length) continue;
        this.port.postMessage(this.#frame);
        this.#filled = 0;
      }
      // It ends with its input, but may be called before it has one.
      const connected = (channels?.length ?? 0) > 0;
      this.#connected ||= connected;
      return connected || !this.#connected;
    }
  },
);

export {};
