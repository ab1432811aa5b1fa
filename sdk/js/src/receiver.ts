import { concat } from "./bytes.js";
import { protocolError } from "./error.js";
import { Queue } from "./queue.js";
import type { Peer, Seat } from "./seat.js";
import type { Bytes } from "./types.js";
import { type Data, maxReliableSize, maxUnreliableSize, partOverhead } from "./wire/frames.js";

/** The reliable data that may be on its way to one pipe. */
export const receiveWindow = 512 << 10;
// A datagram can overtake the news of its sender's join. It is held for that news, but not for long.
const maxEarly = 256;
const maxEarlyWait = 400;

/** An unfinished message. */
export class Assembly {
  #parts: Bytes[] = [];
  #size = 0;
  #first: Data | undefined;

  /** Returns the whole message with its last part. A part of another message discards one that its sender gave up. */
  add(part: Data, limit: number): Bytes | undefined {
    if (part.delivery !== this.#first?.delivery || part.seq !== this.#first.seq) {
      [this.#parts, this.#size, this.#first] = [[], 0, part];
    }
    this.#size += part.payload.length;
    if (this.#size > limit) {
      if (part.delivery === "reliable") throw protocolError(`a message is over ${limit} bytes`);
      [this.#parts, this.#first] = [[], part.more ? part : undefined]; // another member's doing must not cost the connection
      return undefined;
    }
    if (part.more) {
      if (part.payload.length > 0) this.#parts.push(part.payload.slice()); // a view would keep its whole chunk
      return undefined;
    }
    const whole = concat([...this.#parts, part.payload]);
    [this.#parts, this.#first] = [[], undefined];
    return whole;
  }
}

/** Turns one seat's Data into events, and returns credit for it. */
export class Receiver {
  readonly #seat: Seat;
  readonly #early = new Queue<{ data: Data; at: number }>();
  #owed = 0;
  /** How much the game had taken when credit was last returned. */
  #repaidAt = 0;

  constructor(seat: Seat) {
    this.#seat = seat;
  }

  receive(data: Data): void {
    const [number] = data.route;
    if (number === undefined) throw protocolError("Data from a relay must name its sender");
    const from = this.#seat.peers.get(number);
    if (data.delivery === "reliable") {
      this.#receiveReliable(from, data);
      return;
    }
    const payload = data.large ? from?.large.add(data, maxUnreliableSize) : data.payload.slice();
    if (payload) this.#receiveWhole({ ...data, payload }, performance.now());
  }

  /** Tries each held message again. */
  releaseEarly(): void {
    for (const { data, at } of this.#early.drain()) {
      if (performance.now() - at <= maxEarlyWait) this.#receiveWhole(data, at);
      else this.#drop("stale");
    }
  }

  /** Returns credit: all of it, or only what the game has read if it is behind. */
  repay(): void {
    const { membership, channel, connection } = this.#seat;
    const { full, kept } = membership.inbox;
    // The relay judges a receiver by its credit, so when the game is behind that must follow its reading closely.
    const [bytes, lump] = full ? [Math.min(this.#owed, kept.taken - this.#repaidAt), 4096] : [this.#owed, receiveWindow / 16];
    if (bytes < lump) return;
    connection.outbox.control({ type: "credit", channel, bytes });
    this.#owed -= bytes;
    this.#repaidAt = kept.taken;
  }

  #receiveReliable(from: Peer | undefined, part: Data): void {
    this.#owed += part.payload.length + partOverhead;
    if (!from || !this.#seat.live) throw protocolError("reliable data came before its sender's join");
    if (this.#owed > receiveWindow) throw protocolError("reliable data came without credit");
    const payload = from.reliable.add(part, maxReliableSize);
    if (payload) this.#deliver(from, { ...part, payload });
    this.repay();
  }

  #receiveWhole(data: Data, at: number): void {
    const [number = 0] = data.route;
    const from = this.#seat.peers.get(number);
    if (!this.#seat.live || number > this.#seat.newest) {
      this.#early.push({ data, at });
      if (this.#early.length > maxEarly && this.#early.shift()) this.#drop("backlog");
    } else if (!from) {
      this.#drop("pipe_closed");
    } else if (data.delivery === "sequenced" && data.seq <= from.lastSequenced) {
      this.#drop("superseded");
    } else {
      if (data.delivery === "sequenced") from.lastSequenced = data.seq;
      this.#deliver(from, data);
    }
  }

  #deliver(from: Peer, { payload, delivery, seq }: Data): void {
    const { blocked, inbox } = this.#seat.membership;
    if (blocked.has(from.player)) {
      this.#drop("blocked"); // it was on its way before the relay heard of the block
      return;
    }
    const tally = delivery === "reliable" ? undefined : from.tallies[delivery];
    const displaced = inbox.push({ type: "message", from: from.player, data: payload, delivery, seq, missed: 0 }, tally);
    for (let n = 0; n < displaced; n++) this.#drop("backlog");
  }

  #drop(reason: string): void {
    this.#seat.connection.outbox.countDrop(reason);
  }
}
