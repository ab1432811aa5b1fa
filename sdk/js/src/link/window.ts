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
  #queues = [0, 0, 0];

  burst(base: number): number {
    const share = Math.min(Math.max(burstTime / Math.max(base, 1), 1 / 64), 1 / 4);
    return Math.min(Math.max(this.size * share, packet), 64 << 10);
  }

  observe({ now, sentAt, queue, base, delivered, inFlight }: Sample): void {
    if (sentAt < this.#changedAt) return; // it shows the window before
    // Jitter and repairs delay some pings, and a queue delays them all.
    this.#queues = [...this.#queues.slice(1), queue];
    const standing = Math.min(...this.#queues);
    const ownBurst = (this.burst(base) / this.size) * (base + standing);
    if (standing > toleratedQueue + Math.min(ownBurst, 20)) {
      // Going under what the path holds empties the queue, which keeps its measure true.
      this.#ceiling = this.size;
      this.size = Math.max(this.size * Math.max((0.9 * base) / (base + standing), 0.5), minSize);
      [this.#step, this.#changedAt, this.#queues] = [leastStep, now, [0, 0, 0]];
    } else if (inFlight >= this.size / 2) {
      const rounds = delivered / this.size;
      const growing = this.size > this.#ceiling ? Math.min(this.#step * 1.5 ** rounds, greatestStep) : leastStep;
      this.#step = this.#ceiling === 0 ? greatestStep : growing;
      const step = this.size < 0.7 * this.#ceiling ? greatestStep / 2 : this.#step; // after a deep retreat
      this.size = Math.min(this.size + delivered * step, maxSize);
    }
  }
}
