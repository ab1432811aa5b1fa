// What the page, the worker and the audio worklet tell each other.
import type { Frame } from "./payload.js";

export type Samples = Float32Array<ArrayBuffer>;

/** Each speaker who is heard has a slot: an output of the worklet, a jitter buffer and a decoder. */
export const slotCount = 32;
export const processorName = "culvert-voice";

/** How the encoder spends its bits. The loss is the percentage that it adds repair for. */
export interface Quality {
  bitrate: number;
  loss: number;
}

export type ToWorker =
  /** The port leads to the worklet, and the block is how many samples the sound card takes at once. */
  | { type: "start"; port: MessagePort; block: number }
  | { type: "frame"; slot: number; frame: Frame }
  | { type: "free"; slot: number }
  /** Sound is sent from this many decibels, and for so many frames after. */
  | { type: "gate"; threshold: number; hangover: number }
  | { type: "quality"; quality: Quality };

export type FromWorker =
  | { type: "started" }
  | { type: "frame"; frame: Frame; level: number }
  | { type: "speaking"; slot: number; speaking: boolean }
  | { type: "failed"; message: string };

/** Audio and its time on the sound card's clock. From the worklet it is the microphone's, and also tells the worker the time. */
export interface Sound {
  at: number;
  samples: Samples;
}

export interface ToWorklet extends Sound {
  slot: number;
}
