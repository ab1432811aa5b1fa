import type { Stats } from "../pipe.js";
import type { Quality } from "./messages.js";

/** From the best link to the worst. */
const steps = [
  { bitrate: 32_000, loss: 5 },
  { bitrate: 24_000, loss: 15 },
  { bitrate: 16_000, loss: 20 },
] as const;
/** In milliseconds. */
const maxQueueDelay = 60;
const calmChecks = 10;

/** Goes a step down at each check that finds the link queueing or dropping, and a step up after several that do not. */
export class QualityControl {
  #step = 0;
  #calm = 0;
  #drops: number | undefined;

  get quality(): Quality {
    return steps[this.#step] ?? steps[0];
  }

  /** Returns whether the quality has changed. */
  check({ queueDelay, drops }: Stats): boolean {
    const before = this.#step;
    const dropped = Object.values(drops).reduce((sum, count) => sum + count, 0);
    const troubled = queueDelay > maxQueueDelay || dropped > (this.#drops ?? dropped);
    this.#drops = dropped;
    this.#calm = troubled ? 0 : (this.#calm + 1) % calmChecks;
    if (this.#calm === 0) this.#step = troubled ? Math.min(before + 1, steps.length - 1) : Math.max(before - 1, 0);
    return this.#step !== before;
  }
}
