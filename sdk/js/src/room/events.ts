import { Condition } from "../async.js";
import type { CulvertError } from "../error.js";
import { Queue } from "../queue.js";
import type { Bytes, Delivery } from "../types.js";

/** Something that happened in a room. Later versions may add types, so ignore those you do not know. */
export type RoomEvent =
  /** `from` is a client's id, or 0 for the host. Nobody has checked what `data` holds. */
  | { readonly type: "message"; readonly from: number; readonly data: Bytes; readonly delivery: Delivery }
  /** To the host: before a client's first message, and after its last. */
  | { readonly type: "connected" | "disconnected"; readonly from: number }
  /** To a client of a persistent room. After `promoted` it is the host, and a `connected` follows for each client. */
  | { readonly type: "hostUnavailable" | "hostAvailable" | "promoted" }
  /** The last event. */
  | { readonly type: "closed"; readonly error: CulvertError };

const maxUnreliable = 1 << 20;
const maxReliable = 64 << 20;
/** So that empty events count too. */
const eventCost = 128;

/** Events of one kind, with their places in the order of all. */
class Lane {
  readonly queue = new Queue<{ event: RoomEvent; serial: number; cost: number }>();
  cost = 0;

  push(event: RoomEvent, serial: number): void {
    const cost = eventCost + (event.type === "message" ? event.data.length : 0);
    this.queue.push({ event, serial, cost });
    this.cost += cost;
  }

  shift(): RoomEvent | undefined {
    const entry = this.queue.shift();
    this.cost -= entry?.cost ?? 0;
    return entry?.event;
  }

  get nextSerial(): number {
    return this.queue.first?.serial ?? Infinity;
  }
}

/** The events that the game has yet to take. */
export class Events {
  readonly #reliable = new Lane();
  readonly #unreliable = new Lane();
  readonly #arrived = new Condition();
  #serial = 0;
  #ended = false;

  /** Whether the room must close, as nothing reliable can be dropped and a page cannot pause its socket. */
  get overflowing(): boolean {
    return this.#reliable.cost > maxReliable;
  }

  push(event: RoomEvent): void {
    const droppable = event.type === "message" && event.delivery !== "reliable";
    (droppable ? this.#unreliable : this.#reliable).push(event, this.#serial++);
    while (this.#unreliable.cost > maxUnreliable) this.#unreliable.shift();
    this.#ended ||= event.type === "closed";
    this.#arrived.notify();
  }

  poll(): RoomEvent | undefined {
    return (this.#unreliable.nextSerial < this.#reliable.nextSerial ? this.#unreliable : this.#reliable).shift();
  }

  async *iterate(signal?: AbortSignal): AsyncGenerator<RoomEvent, void, undefined> {
    for (;;) {
      signal?.throwIfAborted();
      const event = this.poll();
      if (event) yield event;
      else if (this.#ended) return;
      else await this.#arrived.changed(signal);
    }
  }
}
