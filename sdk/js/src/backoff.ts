/** Spaces out tries, with jitter. Its step doubles from 100 ms to 1 s. */
export class Backoff {
  tries = 0;

  /** Returns the wait after a failure, in milliseconds. */
  next(atLeast = 0): number {
    const step = Math.min(100 * 2 ** this.tries++, 1000);
    return Math.max(step / 2, atLeast) + Math.random() * step;
  }
}
