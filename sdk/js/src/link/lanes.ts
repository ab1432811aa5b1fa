// The queues of one pipe's outgoing messages.
import { Queue } from "../queue.js";
import type { Bytes } from "../types.js";
import { type Data, encode, maxPartSize, partOverhead } from "../wire/frames.js";
import type { Outbox, Source } from "./outbox.js";

/** Keeps a trickle of room or credit from cutting a message into crumbs. */
export const minPart = 1024;

interface Waiting {
  data: Data;
  at: number;
  /** Bytes that have gone. */
  offset: number;
}

/** Cuts off a message's next part. Only the first names the recipients. */
function nextPart(waiting: Waiting, room: number): Data {
  const { data, offset } = waiting;
  const payload = data.payload.subarray(offset, offset + Math.min(room, maxPartSize));
  waiting.offset += payload.length;
  return { ...data, route: offset === 0 ? data.route : [], payload, more: waiting.offset < data.payload.length };
}

// A small message may wait about a jitter buffer's worth, and a large one behind a keyframe.
const limits = { small: { wait: 100, room: 512 << 10 }, large: { wait: 200, room: 4 << 20 } };
/** A message that has begun is finished within this, so that a full link loses whole messages and not a piece of each. */
const maxAge = 2000;

/** Unreliable and sequenced messages of one size, which are dropped rather than sent late. */
export class UnreliableLane implements Source {
  readonly #outbox: Outbox;
  readonly #rank: "small" | "large";
  readonly #waiting = new Queue<Waiting>();
  #bytes = 0;
  #begun: Waiting | undefined;

  constructor(outbox: Outbox, rank: "small" | "large") {
    this.#outbox = outbox;
    this.#rank = rank;
  }

  push(now: number, data: Data): void {
    this.#waiting.push({ data, at: now, offset: 0 });
    this.#bytes += data.payload.length + partOverhead;
    while (this.#bytes > limits[this.#rank].room) this.#drop("backlog");
    this.#outbox.schedule(this.#rank, this);
  }

  take(now: number, room: number): Bytes | undefined {
    while (now - (this.#waiting.first?.at ?? now) > limits[this.#rank].wait) this.#drop("stale");
    if (this.#begun && now - this.#begun.at > maxAge) {
      this.#begun = undefined;
      this.#outbox.countDrop("stale");
    }
    const waiting = this.#begun ?? this.#shift();
    if (!waiting) return undefined;
    const part = nextPart(waiting, Math.max(room, minPart));
    this.#begun = part.more ? waiting : undefined;
    return encode(part);
  }

  clear(): void {
    this.#begun = undefined;
    while (this.#waiting.length > 0) this.#drop("pipe_closed");
  }

  #shift(): Waiting | undefined {
    const oldest = this.#waiting.shift();
    if (oldest) this.#bytes -= oldest.data.payload.length + partOverhead;
    return oldest;
  }

  #drop(reason: string): void {
    this.#shift();
    this.#outbox.countDrop(reason);
  }
}

/** Reliable messages, which wait for credit. Their sender bounds them, and is told as each goes. */
export class ReliableLane implements Source {
  readonly #outbox: Outbox;
  readonly #onGone: (payload: Bytes) => void;
  readonly #waiting = new Queue<Waiting>();
  #credit = 0;

  constructor(outbox: Outbox, onGone: (payload: Bytes) => void) {
    this.#outbox = outbox;
    this.#onGone = onGone;
  }

  /** Starts after the bytes that the relay has from an earlier connection. */
  push(data: Data, offset = 0): void {
    this.#waiting.push({ data, at: 0, offset });
    this.#outbox.schedule("reliable", this);
  }

  grant(bytes: number): void {
    this.#credit += bytes;
    this.#outbox.schedule("reliable", this);
  }

  take(_now: number, room: number): Bytes | undefined {
    const waiting = this.#waiting.first;
    if (!waiting || this.#credit < partOverhead + minPart) return undefined;
    const part = nextPart(waiting, Math.min(Math.max(room, minPart), this.#credit - partOverhead));
    this.#credit -= part.payload.length + partOverhead;
    if (!part.more) {
      this.#waiting.shift();
      this.#onGone(waiting.data.payload);
    }
    return encode(part);
  }

  /** Returns how many messages it held. */
  clear(): number {
    const unsent = this.#waiting.drain();
    for (const { data } of unsent) this.#onGone(data.payload);
    return unsent.length;
  }
}
