import type { Sound } from "../messages.js";
import { millisecond } from "../opus.js";

/** Audio that the decoder was late with puts off what follows it until the next silence, by at most this. */
const maxLate = 100 * millisecond;
const maxSounds = 256;

/** Holds one speaker's decoded audio until its time. */
export class Playout {
  readonly #sounds: Sound[] = [];
  /** How much of the first has played. */
  #played = 0;

  add(sound: Sound): void {
    if (this.#sounds.length >= maxSounds) return;
    // A crafted packet can decode to anything, and must not deafen, or spoil the mix for the others.
    sound.samples.forEach((sample, i, samples) => (samples[i] = Math.min(Math.max(sample || 0, -1), 1)));
    this.#sounds.push(sound);
  }

  /** Writes into an output that starts out silent. */
  render(now: number, output: Float32Array): void {
    for (let filled = 0; this.#sounds[0]; ) {
      const { at, samples } = this.#sounds[0];
      filled = Math.max(filled, at - now);
      if (filled >= output.length) return;
      if (this.#played > 0 || now - at <= maxLate) {
        const part = samples.subarray(this.#played, this.#played + output.length - filled);
        output.set(part, filled);
        filled += part.length;
        if ((this.#played += part.length) < samples.length) return;
      }
      this.#sounds.shift();
      this.#played = 0;
    }
  }
}
