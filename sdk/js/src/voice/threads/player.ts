import { ignore } from "../../async.js";
import { JitterBuffer, type Step } from "../buffer.js";
import type { Samples, Sound } from "../messages.js";
import { format, millisecond } from "../opus.js";

/** WebCodecs has no call for concealment, but libopus conceals a frame that has no bytes. This is one of 20 ms. */
const emptyPacket = Uint8Array.of(0xf8);
const maxPending = 128;
/** A malformed packet closes a decoder. The next is made no sooner than this after the last. */
const decoderSpacing = 200 * millisecond;
const fadeLength = 2.5 * millisecond;

/** Turns one speaker's frames into timed audio. */
export class Player {
  // WebCodecs cannot ask for the copy of a lost frame.
  readonly buffer = new JitterBuffer({ canRepair: false });
  readonly #play: (sound: Sound) => void;
  readonly #onSpeaking: (speaking: boolean) => void;
  /** When the next step begins. */
  #time: number;
  #speaking = false;
  #decoder: AudioDecoder | undefined;
  #decoderMadeAt = -Infinity;
  /** The decoder gives one output for each of these, in order. */
  #pending: (Step & { at: number })[] = [];
  #skipped: Samples | undefined;

  constructor(now: number, play: (sound: Sound) => void, onSpeaking: (speaking: boolean) => void) {
    this.#time = now;
    this.#play = play;
    this.#onSpeaking = onSpeaking;
  }

  advance(now: number): void {
    while (this.#time < now) {
      const step = this.buffer.pull(this.#time);
      if (step.action !== "silence") this.#decode(step);
      this.#time += step.play;
    }
    if (this.#speaking !== this.buffer.speaking) this.#onSpeaking((this.#speaking = this.buffer.speaking));
  }

  close(): void {
    if (this.#decoder?.state === "configured") this.#decoder.close();
  }

  #decode(step: Step): void {
    if (this.#decoder?.state !== "configured") {
      if (this.#time - this.#decoderMadeAt < decoderSpacing) return;
      this.#decoderMadeAt = this.#time;
      this.#pending = [];
      this.#decoder = new AudioDecoder({ output: (data) => this.#take(data), error: ignore });
      this.#decoder.configure(format);
    }
    if (this.#pending.length === maxPending) return;
    this.#pending.push({ ...step, at: this.#time });
    this.#decoder.decode(new EncodedAudioChunk({ type: "key", timestamp: 0, data: step.packet ?? emptyPacket }));
  }

  #take(data: AudioData): void {
    const decoded = new Float32Array(data.numberOfFrames);
    data.copyTo(decoded, { planeIndex: 0, format: "f32-planar" });
    data.close();
    const step = this.#pending.shift();
    if (!step) return;
    if (step.action === "skip") {
      this.#skipped = decoded;
      return;
    }
    const samples = resample(decoded.subarray(0, step.samples), step.play);
    this.#skipped?.subarray(0, fadeLength).forEach((from, i) => (samples[i] = mix(from, samples[i], i / fadeLength)));
    this.#skipped = undefined;
    this.#play({ at: step.at, samples });
  }
}

function mix(from = 0, to = 0, share: number): number {
  return from + (to - from) * share;
}

/** Linear interpolation is enough for a change of 1%. */
function resample(samples: Samples, length: number): Samples {
  if (samples.length === length) return samples;
  const stride = (samples.length - 1) / (length - 1);
  return new Float32Array(length).map((_, i) => {
    const before = Math.floor(i * stride);
    return mix(samples[before], samples[before + 1], i * stride - before);
  });
}
