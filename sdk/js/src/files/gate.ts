import { Condition } from "../async.js";

/** The longest that a receiver waits for others to answer their offers. After an outage their next tries are further apart. */
const [gatherTime, regatherTime] = [500, 2500];

/** Lets uploads take turns at a connection's streams, and starts them together so that they can share their data. */
export class Gate {
  readonly #freed = new Condition();
  readonly #opening = new Condition();
  readonly #expected = new Set<string>();
  #timer: ReturnType<typeof setTimeout> | undefined;

  constructor(private free: number) {}

  expect(player: string): void {
    this.#expected.add(player);
  }

  /** Says that a player's upload is ready, or never will be. */
  arrive(player: string): void {
    this.#expected.delete(player);
    if (this.#expected.size === 0) this.#open();
  }

  async inTurn(upload: () => Promise<void>, signal?: AbortSignal): Promise<void> {
    while (this.free === 0) await this.#freed.changed(signal);
    this.free--;
    try {
      await upload();
    } finally {
      this.free++;
      this.#freed.notify();
    }
  }

  async opened(again: boolean): Promise<void> {
    if (this.#expected.size === 0) return;
    this.#timer ??= setTimeout(() => this.#open(), again ? regatherTime : gatherTime);
    await this.#opening.changed();
  }

  #open(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#opening.notify();
  }
}
