import { millisecond } from "./opus.js";

// The delay covers all but a thirty-third of the last few seconds' frames. A later one is cheaper to conceal than to wait for.
const historySize = 200;
const lateShare = 33;
const margin = 2 * millisecond;
// Until there are enough frames to tell, the jitter is taken to be what it last was.
const enoughFrames = 25;
const firstJitter = 20 * millisecond;
export const maxJitter = 500 * millisecond;

/** Follows how long frames take to come. A transit is a frame's arrival less its timestamp, so it also follows the clocks' drift. */
export class Delay {
  #recent: number[] = [];
  #sorted: number[] = [];
  #jitter = firstJitter;

  get isEmpty(): boolean {
    return this.#sorted.length === 0;
  }

  /** What to add to a timestamp to get its time to play. There must have been a frame. */
  get target(): number {
    return this.#transit(0) + Math.max(this.#spread, this.#jitter) + margin;
  }

  add(transit: number): void {
    const sorted = this.#sorted;
    const oldest = this.#recent.push(transit) > historySize ? this.#recent.shift() : undefined;
    if (oldest !== undefined) sorted.splice(sorted.indexOf(oldest), 1);
    sorted.splice(sorted.findLastIndex((other) => other < transit) + 1, 0, transit);
    if (sorted.length >= enoughFrames) this.#jitter = this.#spread;
  }

  /** For when the transits no longer hold. The jitter likely does. */
  forget(): void {
    this.#recent = [];
    this.#sorted = [];
  }

  get #spread(): number {
    return Math.min(this.#transit(-1 - Math.floor(this.#sorted.length / lateShare)) - this.#transit(0), maxJitter);
  }

  #transit(rank: number): number {
    return this.#sorted.at(rank) ?? 0;
  }
}
