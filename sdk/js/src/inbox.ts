import { Condition } from "./async.js";
import type { PipeEvent } from "./events.js";
import { Queue } from "./queue.js";
import { partOverhead } from "./wire/frames.js";

/** How much reliable data may wait before its senders are slowed. */
const keptRoom = 1 << 20;
/** Holds a moment of several members' video. */
const droppableRoom = 4 << 20;

/** The highest number that the game has taken from one sender, of one delivery. */
export interface Tally {
  newest: number;
}

interface Arrival {
  event: PipeEvent;
  order: number;
  cost: number;
  tally: Tally | undefined;
}

class Arrivals extends Queue<Arrival> {
  added = 0;
  taken = 0;

  take(): Arrival | undefined {
    const arrival = this.shift();
    this.taken += arrival?.cost ?? 0;
    return arrival;
  }
}

/** Holds a pipe's events, in order, until the game takes them. */
export class Inbox {
  readonly arrived = new Condition();
  readonly kept = new Arrivals();
  /** Offers of streams that are waiting. */
  offers = 0;
  /** Unreliable messages have a queue apart, so that the oldest can be dropped from among the rest. */
  readonly #droppable = new Arrivals();
  #arrivals = 0;

  get full(): boolean {
    return this.kept.added - this.kept.taken >= keptRoom;
  }

  /** Takes a tally with a message that may be dropped, and returns how many such it displaced. */
  push(event: PipeEvent, tally?: Tally): number {
    const queue = tally ? this.#droppable : this.kept;
    const cost = (event.type === "message" ? event.data.length : 0) + partOverhead;
    queue.push({ event, order: this.#arrivals++, cost, tally });
    queue.added += cost;
    if (event.type === "stream") this.offers++;
    let dropped = 0;
    for (; this.#droppable.added - this.#droppable.taken > droppableRoom; dropped++) this.#droppable.take();
    this.arrived.notify();
    return dropped;
  }

  shift(): PipeEvent | undefined {
    const droppableFirst = (this.#droppable.first?.order ?? Infinity) < (this.kept.first?.order ?? Infinity);
    const { event, tally } = (droppableFirst ? this.#droppable : this.kept).take() ?? {};
    if (event?.type === "stream") this.offers--;
    // Counted now, so that the inbox's own drops show too.
    if (event?.type === "message" && tally && event.seq > tally.newest) {
      event.missed = tally.newest > 0 ? event.seq - tally.newest - 1 : 0;
      tally.newest = event.seq;
    }
    return event;
  }
}
