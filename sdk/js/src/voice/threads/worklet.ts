// Runs on the audio thread. It posts the microphone's samples to the worker, and plays what the worker has decoded.
import { processorName, slotCount, type Sound, type ToWorklet } from "../messages.js";
import { Playout } from "./playout.js";

// TypeScript's libraries do not describe this thread.
declare const currentFrame: number;
declare class AudioWorkletProcessor {
  readonly port: MessagePort;
}
declare function registerProcessor(name: string, processor: new () => AudioWorkletProcessor): void;

const quantum = 128;
/** The worker's clock moves in steps of this, which count as jitter. */
const postSize = 2 * quantum;

registerProcessor(
  processorName,
  class extends AudioWorkletProcessor {
    readonly #slots = Array.from({ length: slotCount }, () => new Playout());
    readonly #captured = new Float32Array(postSize);
    #filled = 0;
    #worker: MessagePort | undefined;

    constructor() {
      super();
      this.port.onmessage = ({ data: worker }: MessageEvent<MessagePort>) => {
        this.#worker = worker;
        worker.onmessage = ({ data }: MessageEvent<ToWorklet>) => this.#slots[data.slot]?.add(data);
      };
    }

    process(inputs: Float32Array[][], outputs: Float32Array[][]): boolean {
      outputs.forEach(([output], slot) => output && this.#slots[slot]?.render(currentFrame, output));
      const input = inputs[0]?.[0];
      if (input) this.#captured.set(input, this.#filled);
      if ((this.#filled += quantum) === postSize) {
        this.#worker?.postMessage({ at: currentFrame + quantum - postSize, samples: this.#captured } satisfies Sound);
        this.#captured.fill(0);
        this.#filled = 0;
      }
      return true;
    }
  },
);
