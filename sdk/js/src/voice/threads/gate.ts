import type { Samples, Sound } from "../messages.js";
import { frameLength } from "../opus.js";

/** A frame that is to be sent. */
export interface Speech {
  timestamp: number;
  start: boolean;
  end: boolean;
  /** 127 less the decibels below full scale, and at least 1. */
  level: number;
  samples: Samples;
}

/** Cuts the microphone's sound into frames, and passes those that are speech. */
export class Gate {
  /** In decibels. At Infinity nothing is sent or kept, and at -Infinity everything is sent. */
  threshold = Infinity;
  /** How many quiet frames are sent before speech ends. */
  hangover = 0;
  readonly #send: (speech: Speech) => void;
  #samples = new Float32Array(frameLength);
  #filled = 0;
  #open = false;
  #quiet = 0;
  /** The frame before speech holds the soft start of a word. More would reach listeners so late that they would add delay. */
  #preRoll: Speech | undefined;

  constructor(send: (speech: Speech) => void) {
    this.#send = send;
  }

  add({ at, samples }: Sound): void {
    samples.forEach((sample, i) => {
      this.#samples[this.#filled++] = sample;
      if (this.#filled < frameLength) return;
      this.#judge(at + i + 1 - frameLength, this.#samples);
      this.#samples = new Float32Array(frameLength);
      this.#filled = 0;
    });
  }

  #judge(timestamp: number, samples: Samples): void {
    const decibels = 10 * Math.log10(samples.reduce((sum, sample) => sum + sample * sample, 0) / frameLength);
    const speech = { timestamp, samples, start: false, end: false, level: Math.min(Math.max(Math.round(127 + decibels), 1), 127) };
    const shut = this.threshold === Infinity;
    this.#quiet = decibels >= this.threshold ? 0 : this.#quiet + 1;
    if (this.#open) {
      speech.end = shut || this.#quiet > this.hangover;
      this.#open = !speech.end;
      this.#send(speech);
    } else if (this.#quiet === 0) {
      this.#open = true;
      if (this.#preRoll) this.#send({ ...this.#preRoll, start: true, level: speech.level });
      this.#send({ ...speech, start: !this.#preRoll });
      this.#preRoll = undefined;
    } else {
      this.#preRoll = shut ? undefined : speech;
    }
  }
}
