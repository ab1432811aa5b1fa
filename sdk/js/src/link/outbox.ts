import { Queue } from "../queue.js";
import type { Bytes } from "../types.js";
import { encode, type Outgoing } from "../wire/frames.js";
import type { Amounts } from "./flight.js";

/** The classes of data, in their order of service. */
export type Rank = "small" | "large" | "reliable" | "stream";

/** Something with frames to send. */
export interface Source {
  /** Returns its next frame, of about `room` bytes at most, or undefined if nothing can go. */
  take(now: number, room: number): Bytes | undefined;
}

export interface Batch {
  stream: Bytes[];
  /** Frames that may go in datagrams. */
  small: Bytes[];
  taken: Amounts;
}

/** Holds what waits to leave on one connection. Control frames go first, and within a rank sources take turns. */
export class Outbox {
  /** Messages discarded on this connection, by reason. */
  readonly drops: Record<string, number> = {};
  onWaiting: (() => void) | undefined;

  readonly #control = new Queue<Bytes>();
  /** By channel. */
  readonly #acks = new Map<number, number>();
  readonly #lines: Record<Rank, Set<Source>> = { small: new Set(), large: new Set(), reliable: new Set(), stream: new Set() };

  /** Whether a source has stood in line since the last batch, for want of room. */
  get blocked(): boolean {
    return Object.values(this.#lines).some((line) => line.size > 0);
  }

  countDrop(reason: string, count = 1): void {
    this.drops[reason] = (this.drops[reason] ?? 0) + count;
  }

  control(frame: Outgoing): void {
    this.#control.push(encode(frame));
    this.onWaiting?.();
  }

  /** Has an Ack go with the next batch, which it does not ask for. */
  acknowledge(channel: number, received: number): void {
    this.#acks.set(channel, received);
  }

  schedule(rank: Rank, source: Source): void {
    this.#lines[rank].add(source);
    this.onWaiting?.();
  }

  take(now: number, budget: Amounts): Batch {
    const acks = [...this.#acks].map(([channel, received]) => encode({ type: "ack", channel, received, delivered: 0 }));
    this.#acks.clear();
    const [stream, small]: [Bytes[], Bytes[]] = [[...acks, ...this.#control.drain()], []];
    // Small messages have a packet's worth beyond the limit, so that voice passes this member's own video.
    const voice = this.#serve("small", now, budget.unreliable + 2048, small);
    const taken = {
      unreliable: voice + this.#serve("large", now, budget.unreliable - voice, stream),
      reliable: this.#serve("reliable", now, budget.reliable, stream),
      stream: this.#serve("stream", now, budget.stream, stream),
    };
    return { stream, small, taken };
  }

  #serve(rank: Rank, now: number, budget: number, frames: Bytes[]): number {
    const line = this.#lines[rank];
    let taken = 0;
    for (const source of line) {
      if (taken >= budget) break;
      line.delete(source);
      const frame = source.take(now, Math.ceil(budget - taken));
      if (frame) {
        frames.push(frame);
        taken += frame.length;
        line.add(source); // the loop comes to it again, after the others
      }
    }
    return taken;
  }
}
