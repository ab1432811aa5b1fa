// Streams take what the link has spare. A page's timers are coarse, and nearly stop in a hidden tab, so pongs set the
// pace: each frees a small burst of a window that grows while pings find no queue, and shrinks when they do.

const packet = 1100;
const minSize = 2 * packet;
const maxSize = 2 << 20;
/** How much of the rate leaves at once, in milliseconds, which is the most that voice waits behind. */
const burstTime = 3;
const toleratedQueue = 4;
// After a queue the window creeps up by the least step each round trip, and by more once it is past where that formed.
const leastStep = 0.02;
const greatestStep = 0.25;

export interface Sample {
  now: number;
  sentAt: number;
  queue: number;
  /** The round trip with no queue. */
  base: number;
  delivered: number;
  inFlight: number;
}

export class StreamWindow {
  /** The most bytes of streams in flight. */
  size = 8 * packet;
  #step = greatestStep;
  #ceiling = 0;
  #changedAt = 0;
  #jitter = 0;
  #lastQueue = 0;
  /** The run of pings that have all found a queue. */
  #run: { since: number; count: number; least: number } | undefined;

  burst(base: number): number {
    const share = Math.min(Math.max(burstTime / Math.max(base, 1), 1 / 64), 1 / 4);
    return Math.min(Math.max(this.size * share, packet), 64 << 10);
  }

  observe({ now, sentAt, queue, base, delivered, inFlight }: Sample): void {
    // One hiccup must not pass for jitter, which excuses a queue.
    this.#jitter += (Math.min(Math.abs(queue - this.#lastQueue), 2 * this.#jitter + 1, 20) - this.#jitter) / 16;
    this.#lastQueue = queue;
    if (sentAt < this.#changedAt) return; // it shows the window before

    // Jitter and repairs delay some pings, and a queue delays them all.
    const ownBurst = Math.min((this.burst(base) / this.size) * base, 20);
    const { since = sentAt, count = 0, least = queue } = this.#run ?? {};
    const queued = queue > toleratedQueue + ownBurst + 2 * this.#jitter;
    this.#run = queued ? { since, count: count + 1, least: Math.min(least, queue) } : undefined;
    if (this.#run && this.#run.count >= 3 && sentAt - since >= 8 * this.#jitter) {
      // Going under what the path holds empties the queue, which keeps its measure true.
      this.#ceiling = this.size;
      this.size = Math.max(this.size * Math.max((0.9 * base) / (base + this.#run.least), 0.5), minSize);
      [this.#step, this.#changedAt, this.#run] = [leastStep, now, undefined];
    } else if (!queued && inFlight >= this.size / 2) {
      const rounds = delivered / this.size;
      const growing = this.size > this.#ceiling ? Math.min(this.#step * 1.5 ** rounds, greatestStep) : leastStep;
      this.#step = this.#ceiling === 0 ? greatestStep : growing;
      const step = this.size < 0.7 * this.#ceiling ? greatestStep / 2 : this.#step; // after a deep retreat
      this.size = Math.min(this.size + delivered * step, maxSize);
    }
  }
}
