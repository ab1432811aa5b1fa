const interval = 2000;
/** A request that has waited so long is a problem, though it may yet be answered. */
const slowAfter = 3000;
/** Figures of this age have missed a refresh. */
export const staleAfter = interval + slowAfter;

/** Ends early when the tab is shown again, as its figures are then old. */
function rest(): Promise<void> {
  return new Promise((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      document.removeEventListener("visibilitychange", wake);
      resolve();
    };
    const timer = setTimeout(wake, interval);
    document.addEventListener("visibilitychange", wake);
  });
}

/** Repeats a load while the page is visible, one at a time, and knows how far what it loaded can be trusted. */
export class Feed {
  #loadedAt: number | undefined;
  #askedAt: number | undefined;
  #error: unknown;
  #finished = false;

  /** With once, it stops at the first success. */
  constructor(readonly load: () => Promise<void>, readonly once = false) {}

  get loaded(): boolean {
    return this.#loadedAt !== undefined;
  }

  /** What keeps it from loading, if anything does. */
  get problem(): unknown {
    const slow = this.#askedAt !== undefined && performance.now() - this.#askedAt > slowAfter;
    return this.#error ?? (slow ? "the broker is not answering" : undefined);
  }

  /** The age in milliseconds of what it last loaded, unless that is current. */
  get staleFor(): number | undefined {
    if (this.#loadedAt === undefined || this.#finished) return undefined;
    const age = performance.now() - this.#loadedAt;
    return this.problem !== undefined || age > staleAfter ? age : undefined;
  }

  async run(signal: AbortSignal, onOutcome: () => void): Promise<void> {
    for (let first = true; !signal.aborted && !this.#finished; first = false) {
      const rested = rest();
      if (first || !document.hidden) await this.#attempt(signal, onOutcome);
      await rested;
    }
  }

  async #attempt(signal: AbortSignal, onOutcome: () => void): Promise<void> {
    this.#askedAt = performance.now();
    this.#error = await this.load().catch((error: unknown) => error);
    this.#askedAt = undefined;
    if (this.#error === undefined) {
      this.#loadedAt = performance.now();
      this.#finished = this.once;
    }
    if (!signal.aborted) onOutcome();
  }
}
